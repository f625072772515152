//! What a wipe must not destroy: the last copy of the data or the CA, and a vote that etcd still counts.

use crate::diagnostic::{self, Diagnostic};
use crate::facts::etcd::Etcd;
use crate::facts::{HostState, Machine, Survey, paths};
use crate::kubeadm::etcd::listing::{member_of, unlisted_members};
use crate::text::joined;

/// Taking the listed members apart would leave these to run on, as a part of the cluster or as a second one.
pub fn check_lists_every_member(survey: &Survey, etcd: &Etcd) -> diagnostic::Result<()> {
    let unlisted = unlisted_members(survey, etcd);
    if unlisted.is_empty() || etcd.leader.is_none() {
        return Ok(());
    }
    let names = joined(unlisted.iter().map(|member| format!("{} at {}", member.name, member.place())), ", ");
    Err(Diagnostic::new(format!("etcd has members that the inventory does not list: {names}"))
        .hint("list their hosts, or take them out with `kprov remove --unlisted`"))
}

/// Fails unless the hosts that stay are known to have the cluster's keys and data, and to do without this one's vote.
pub fn check_goes_on_without(machine: Machine, etcd: &Etcd) -> diagnostic::Result<()> {
    let (survey, facts) = (machine.survey, machine.facts);
    let stays = |other: Machine| !other.is_selected() && other.facts.is_node();
    let is_plane = machine.host.is_control_plane() || facts.seen.has(paths::API_SERVER_MANIFEST);
    let has_member =
        machine.holds_etcd() || facts.seen.has(paths::ETCD_MANIFEST) || facts.runs_etcd_service();
    let has_stayer_with_etcd = survey.etcd_machines().any(stays);
    let is_last =
        is_plane && !survey.control_plane_machines().any(stays) || has_member && !has_stayer_with_etcd;
    if is_last && (facts.belongs_to_a_cluster() || facts.has_staged_backup()) {
        return Err(Diagnostic::new("the host may have the last copy of etcd's data or of the CA")
            .caused_by("no control plane or member of etcd that stays, and answers, has them")
            .hint(
                "`kprov reset --all` ends the cluster, and `kprov etcd restore` needs no reset before it",
            ));
    }
    let may_be_member =
        has_member && has_stayer_with_etcd && (facts.state != HostState::Blank || facts.runs_etcd_service());
    if may_be_member && member_of(survey, etcd, machine.name(), Some(machine.address()))?.is_some() {
        let hint = format!("use `kprov remove {} {}`", survey.inventory.file(), machine.name());
        return Err(Diagnostic::new("the host is a member of an etcd that goes on").hint(hint));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::etcd::tests::etcd;
    use crate::facts::fixture::Fixture;

    fn refusal_of(cluster: &Fixture, selected: &[&str], etcd: &Etcd) -> Option<String> {
        let survey = cluster.survey(selected);
        let first = survey.selected_machines().next().unwrap();
        check_goes_on_without(first, etcd).err().map(|error| error.message.clone())
    }

    #[test]
    fn the_control_planes_cannot_all_be_wiped_under_a_limit() {
        let cluster = Fixture::of(&["cp1", "cp2", "w1"]);

        assert!(refusal_of(&cluster, &["cp1", "cp2"], &Etcd::default()).unwrap().contains("last copy"));
        assert_eq!(refusal_of(&cluster, &["w1"], &Etcd::default()), None);
    }

    #[test]
    fn a_control_plane_is_wiped_only_once_the_others_are_known_not_to_list_it() {
        let cluster = Fixture::of(&["cp1", "cp2", "cp3"]);
        let refusal = |etcd| refusal_of(&cluster, &["cp3"], &etcd);

        assert!(refusal(etcd(&[1, 2, 3], &[1, 2])).unwrap().contains("is a member"));
        assert!(refusal(Etcd::default()).unwrap().contains("cannot tell"));
        assert_eq!(refusal(etcd(&[1, 2], &[1, 2])), None);
    }

    #[test]
    fn an_inventory_that_lacks_a_member_cannot_end_the_cluster() {
        let cluster = Fixture::of(&["cp1", "cp2"]);

        let error = check_lists_every_member(&cluster.survey(&[]), &etcd(&[1, 2, 3], &[1, 2])).unwrap_err();

        assert!(error.message.contains("cp3 at 192.0.2.3"));
    }
}
