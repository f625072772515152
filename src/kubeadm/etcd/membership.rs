//! Hosts of a live cluster that gain or lose their member of etcd's service, as the role `etcd` comes and goes.

use std::time::Duration;

use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::facts::pki::ETCD_CA;
use crate::facts::{Machine, Survey, paths};
use crate::kubeadm::backup;
use crate::kubeadm::scripts;
use crate::resource::change::EtcdMember;
use crate::resource::{Action, Change, Disruption, Unconditional};
use crate::text::joined;

fn has_data(machine: &Machine) -> bool {
    let facts = machine.facts;
    facts.runs_etcd_service() || facts.has.etcd_objects && facts.seen.has(paths::ETCD_CA)
}

/// Refuses a change of members that could leave the API servers with an empty etcd, or with fewer members than meant.
pub fn check(survey: &Survey, findings: &mut Findings) {
    if !survey.has_cluster() || !survey.inventory.cluster.etcd.is_service() {
        return;
    }
    let (leavers, wanted): (Vec<_>, Vec<_>) = survey.etcd_machines().partition(Machine::is_leaving_etcd);
    let names = |machines: &[Machine]| joined(machines.iter().map(Machine::name), ", ");
    if !wanted.iter().any(has_data) {
        let error = Diagnostic::new(format!(
            "the inventory puts etcd on {}, and its data is not there",
            names(&wanted)
        ));
        let hint = match leavers.is_empty() {
            true => "give the role `etcd` to the hosts that have the data, or restore a backup".into(),
            false => {
                format!("give {} the role `etcd` too, apply, and only then take it away", names(&leavers))
            }
        };
        return findings.error(error.hint(hint));
    }
    for machine in wanted.iter().filter(|machine| machine.is_gaining_etcd() && machine.is_selected()) {
        let (facts, refusal) = (machine.facts, |text: &str| Diagnostic::new(text).on(machine.name()));
        let is_ours = facts.seen.has(paths::ETCD_CA);
        if facts.has.etcd_data && !is_ours {
            findings.error(refusal("the host has the data of another etcd").hint("move that data away"));
        } else if [2379, 2380].iter().any(|port| facts.listening.contains(port)) && !is_ours {
            let hint = "stop the program that `ss -ltnp` names";
            findings.error(refusal("etcd's port 2379 or 2380 is already in use").hint(hint));
        }
    }
    let Some(leaver) = leavers.iter().find(|leaver| leaver.is_selected()) else { return };
    let left_out: Vec<Machine> =
        survey.state_holders().filter(|holder| !holder.is_selected() && !holder.is_leaving_etcd()).collect();
    if !left_out.is_empty() {
        let error = Diagnostic::new(format!(
            "the host is to leave etcd, and --limit leaves out {}",
            names(&left_out)
        ));
        findings.error(error.on(leaver.name()).hint("apply to every control plane and member of etcd"));
    }
    let has_key = |machine: &Machine| machine.facts.pki.shared_keys.contains_key(ETCD_CA);
    if has_key(leaver) && !survey.state_holders().any(|other| !other.is_leaving_etcd() && has_key(&other)) {
        let error =
            Diagnostic::new("the host is to leave etcd, and may have the last copy of the key of etcd's CA");
        findings.error(
            error.on(leaver.name()).hint("copy /etc/kubernetes/pki/etcd/ca.key to a member that stays"),
        );
    }
}

/// The settings go last, so a run that is cut off finds the host still to leave.
pub fn leave(machine: Machine) -> Result<Option<Unconditional>> {
    if !machine.is_leaving_etcd() {
        return Ok(None);
    }
    let survey = machine.survey;
    let backup = backup::change(machine.inventory, &format!("before-{}-left-etcd", machine.name()));
    let mut change = Change::new("leave etcd, and delete the member's copy of the data");
    change.reasons.push("the host does not have the role `etcd`".into());
    change.warnings.push(format!("{} will first {}", survey.lead.name, backup.summary));
    change.steps.extend(backup.steps.into_iter().map(|step| step.on(&survey.lead.name)));
    let running = survey.etcd.as_ref().and_then(|etcd| etcd.member_running_on(machine.name()));
    change.then(Action::RemoveEtcdMember(match running {
        Some(member) => EtcdMember::WithId(member.id.clone()),
        None => EtcdMember::At(machine.address()),
    }));
    if !machine.host.is_control_plane() {
        backup::hand_over(machine, &survey.lead.name, &mut change);
    }
    let script = scripts::before_dismantling(machine)?.then(sh!("leave"));
    let script = script.with("is_control_plane", machine.host.is_control_plane());
    change.long("taking etcd off the host", Duration::from_secs(600), script);
    (change.disruption, change.proves_itself) = (Disruption::TakesTurn, true);
    Ok(Some(Unconditional(change)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;

    /// What the guard says when `wanted` have the role and `running` have a member.
    fn verdict(
        wanted: &[&str],
        running: &[&str],
        selected: &[&str],
        edit: impl FnOnce(&mut Fixture),
    ) -> String {
        let mut cluster = Fixture::with_etcd_on(&["cp1", "cp2", "w1"], wanted);
        running.iter().for_each(|host| cluster.put(host, paths::ETCD_SETTINGS, "ETCD_NAME=any"));
        edit(&mut cluster);
        let mut findings = Findings::default();
        check(&cluster.survey(selected), &mut findings);
        joined(findings.errors.iter().map(Diagnostic::in_one_line), "\n")
    }

    const ALL: &[&str] = &["cp1", "cp2", "w1"];

    #[test]
    fn members_change_only_while_one_that_has_the_data_stays() {
        assert_eq!(verdict(&["cp1", "w1"], &["cp1", "cp2"], ALL, |_| {}), "");
        assert!(verdict(&["w1"], &["cp1", "cp2"], ALL, |_| {}).contains("its data is not there"));
        assert!(verdict(&["w1"], &[], &["w1"], |_| {}).contains("its data is not there"));
    }

    #[test]
    fn no_member_leaves_while_one_that_is_to_take_its_place_is_left_out() {
        let said = verdict(&["cp1", "w1"], &["cp1", "cp2"], &["cp1", "cp2"], |_| {});

        assert!(said.contains("--limit leaves out w1"), "{said}");
    }

    #[test]
    fn the_last_key_of_etcds_ca_does_not_leave() {
        let said = verdict(&["cp1"], &["cp1", "w1"], ALL, |cluster| {
            cluster.facts.get_mut("w1").unwrap().pki.shared_keys.insert(ETCD_CA, vec![1]);
        });

        assert!(said.contains("last copy"), "{said}");
    }
}
