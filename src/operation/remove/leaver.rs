//! Taking one host out of the cluster, alive or dead.

#[cfg(test)]
mod decision_tests;

use std::net::IpAddr;
use std::rc::Rc;

use crate::diagnostic::{Diagnostic, Result};
use crate::facts::etcd::{Etcd, Member};
use crate::facts::unfinished::{self, RemovalRecord};
use crate::facts::{Machine, Observation, Probe, Survey};
use crate::kubeadm::etcd::listing::member_of;
use crate::kubeadm::tasks::stored;
use crate::kubeadm::{backup, drain};
use crate::playbook::{Task, boxed};
use crate::resource::change::EtcdMember;
use crate::resource::eviction::Eviction;
use crate::resource::{Action, Change, Need, Resource, Step};
use crate::shell::Script;

#[derive(Debug)]
pub struct Leaver {
    pub name: String,
    /// Whether the host answers, as the node or as a blank machine in its place.
    pub is_reached: bool,
    pub member: Option<Member>,
    is_drained: bool,
    /// Set by `--no-drain`.
    pub skips_drain: bool,
    /// Whether another node is drained after it.
    pub is_followed: bool,
    address: Option<IpAddr>,
    record: RemovalRecord,
}

impl Leaver {
    pub fn find(survey: &Survey, etcd: &Etcd, name: &str) -> Result<Self> {
        let (inventory, node) = (survey.inventory, survey.node(name));
        let host = inventory.hosts.get(name);
        let machine = host.and_then(|host| survey.machine(host));
        let listed_at =
            machine.map(|machine| machine.address()).or(host.and_then(|host| host.address).map(|one| one.0));
        let address = node.and_then(|node| node.addresses().first().copied()).or(listed_at);
        let may_hold_etcd = inventory.cluster.etcd.external.is_none()
            && (host.is_some_and(|host| inventory.holds_etcd(host))
                || machine.is_some_and(|machine| machine.holds_etcd())
                || etcd.members.iter().any(|member| address.is_some_and(|address| member.is_at(address)))
                || node.map_or(host.is_none(), |node| node.is_control_plane()));
        let member = if may_hold_etcd { member_of(survey, etcd, name, address)? } else { None };

        let records = survey.state_holders().map(|holder| holder.facts.unfinished_removal(name));
        let earlier = records.collect::<Result<Vec<_>>>()?.into_iter().flatten().next();
        if node.is_none() && member.is_none() && earlier.is_none() {
            inventory.host(name)?;
        }
        // A kubelet that is silent, or gone with a reinstall, would never confirm an eviction.
        let is_replaced = machine.is_some_and(|machine| !machine.facts.is_node()) && listed_at == address;
        Ok(Self {
            name: name.into(),
            is_reached: machine.is_some(),
            member,
            is_drained: node.is_some_and(|node| !node.is_silent()) && !is_replaced,
            skips_drain: false,
            is_followed: false,
            address,
            record: earlier
                .unwrap_or(RemovalRecord { was_schedulable: node.is_some_and(|node| !node.is_cordoned()) }),
        })
    }

    /// Refuses to break etcd's quorum, and takes the member out of `etcd` for the next leaver's check.
    pub fn check_quorum(&self, etcd: &mut Etcd) -> Result<()> {
        let Some(member) = &self.member else { return Ok(()) };
        if !etcd.can_remove(member) {
            return Err(Diagnostic::new(format!("removing {} would leave etcd without a quorum", self.name))
                .caused_by(etcd.describe())
                .hint("remove dead members first; if the quorum is lost, see `kprov etcd restore --from-member`"));
        }
        etcd.members.retain(|other| other != member);
        Ok(())
    }

    /// All but the wipe, a stage each. They run on the lead.
    pub fn stages(self: Rc<Self>, survey: &Survey) -> Vec<Vec<Task>> {
        let backup = self
            .member
            .as_ref()
            .map(|_| backup::change(survey.inventory, &format!("before-removal-of-{}", self.name)));
        let drained = self.clone();
        vec![
            vec![Task::fixed("backup", backup.map(|change| (survey.lead.name.as_str(), change)))],
            vec![Task::of_command("drain", move |lead| {
                Ok((lead.is_lead() && drained.is_drained).then(|| boxed(DrainLeaver(lead, drained.clone()))))
            })],
            vec![Task::of_command("remove", move |lead| {
                Ok(lead.is_lead().then(|| boxed(RemoveNode(lead, self.clone()))))
            })],
        ]
    }

    fn on_those_that_stay(&self, survey: &Survey, step: Step) -> Vec<Step> {
        let staying =
            survey.state_holders().filter(|holder| holder.facts.is_node() && holder.name() != self.name);
        staying.map(|holder| step.clone().on(holder.name())).collect()
    }

    fn write_record(&self, survey: &Survey) -> Vec<Step> {
        self.on_those_that_stay(
            survey,
            Step::put_record(&unfinished::removal_path(&self.name), &unfinished::to_text(&self.record)),
        )
    }
}

struct DrainLeaver<'a>(Machine<'a>, Rc<Leaver>);

impl Resource for DrainLeaver<'_> {
    fn probe(&self) -> Probe {
        drain::probe()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let Self(Machine { survey, .. }, leaver) = self;
        let mut change =
            Change { steps: leaver.write_record(survey), ..Change::new(format!("drain {}", leaver.name)) };
        let Some(placement) = &seen.placement else {
            return Ok(Need::later(change.summary, "the API to answer"));
        };
        let eviction = Eviction::of(survey, &leaver.name).leaving();
        let policy = &survey.inventory.hosts.get(&leaver.name).unwrap_or(&survey.inventory.shared).drain;
        if leaver.skips_drain || !policy.enabled {
            change.summary = format!("do not drain {}", leaver.name);
            change.warnings.extend(eviction.undrained(placement));
            change.blockers.extend(eviction.loss(placement).filter(|_| !leaver.skips_drain));
        } else {
            drain::drain(survey, &eviction, placement, &mut change);
            let moved = eviction.moved(placement, false);
            change.steps.extend(leaver.is_followed.then(|| Action::Settle(eviction, moved).into()));
        }
        // Once it is marked as removed, there is no way back.
        if survey.view.iter().flat_map(|view| view.removed_hosts()).all(|host| host != leaver.name) {
            let uncordon = leaver.record.was_schedulable.then(|| drain::uncordon(survey, &leaver.name));
            let forget = Script::new("rm -f").arg(unfinished::removal_path(&leaver.name));
            change.recovery =
                Some(uncordon.into_iter().chain(leaver.on_those_that_stay(survey, forget.into())).collect());
        }
        Ok(change.proven())
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        self.need(seen).map(|need| drain::in_plan(need, seen))
    }
}

struct RemoveNode<'a>(Machine<'a>, Rc<Leaver>);

impl Resource for RemoveNode<'_> {
    fn probe(&self) -> Probe {
        Probe::default().cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let Self(lead, leaver) = self;
        let (name, survey) = (leaver.name.as_str(), lead.survey);
        let summary = format!(
            "take {name} out of {}the cluster",
            if leaver.member.is_some() { "etcd and " } else { "" }
        );
        let Some(view) = &seen.cluster else { return Ok(Need::later(summary, "the API to answer")) };
        if view.node(name).is_none()
            && view.removed_hosts().any(|host| host == name)
            && leaver.member.is_none()
        {
            return Ok(Need::Nothing);
        }
        let mut change = Change { steps: leaver.write_record(survey), ..Change::new(summary) };
        // First, so that a run that is cut off does not bring the host back.
        change.then(lead.kubectl().then(stored::mark_removed(name, true)));
        // Before the Node, whose address is how a rerun finds the member.
        change.steps.extend(
            leaver
                .member
                .iter()
                .map(|member| Action::RemoveEtcdMember(EtcdMember::WithId(member.id.clone())).into()),
        );
        // The member may have been etcd's leader.
        let delete = lead.kubectl().then(Script::new("kube delete node --ignore-not-found --").arg(name));
        // The cluster would keep its pods for another minute, and count them against each DaemonSet.
        let delete = delete.then(Eviction::release_pods(name));
        change.wait("deleting the Node", lead.timeout(), delete);
        if leaver
            .address
            .is_some_and(|address| address.to_string() == survey.inventory.cluster.endpoint().host)
        {
            change.warnings.push(
                "cluster.endpoint is this host's address, so nodes have no API until you move it".into(),
            );
        }
        if !leaver.is_reached {
            let spared = if leaver.is_drained && !leaver.skips_drain {
                "not wiped"
            } else {
                "neither drained nor wiped"
            };
            change.warnings.push(format!(
                "{name} is not reached, so it is {spared}; if it comes back, `kprov reset` it"
            ));
        }
        change.proves_itself = leaver.member.is_some();
        Ok(change.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::etcd::Answer;
    use crate::facts::etcd::tests::etcd;
    use crate::facts::fixture::Fixture;

    fn member_id(cluster: &Fixture, etcd: &Etcd, name: &str) -> Result<Option<String>> {
        Ok(Leaver::find(&cluster.survey(&[]), etcd, name)?.member.map(|member| member.id))
    }

    #[test]
    fn a_member_at_the_leavers_old_address_is_spared_if_another_host_runs_it() {
        let mut cluster = Fixture::of(&["cp1", "cp2", "cp4"]);
        cluster.nodes.push(("cp3".into(), 3));
        let mut etcd = etcd(&[1, 2, 3], &[1, 2]);
        etcd.members[2].name = "cp4".into();
        assert_eq!(member_id(&cluster, &etcd, "cp3"), Ok(None));

        etcd.answers.insert("cp4".into(), Answer::Healthy("3".into()));
        assert_eq!(member_id(&cluster, &etcd, "cp3"), Ok(None));
    }

    #[test]
    fn the_leavers_own_member_goes_though_a_blank_host_has_its_address() {
        let mut cluster = Fixture::of(&["cp1", "cp2", "cp4"]);
        cluster.reinstall("cp4");
        cluster.nodes[2].0 = "cp3".into();

        assert_eq!(member_id(&cluster, &etcd(&[1, 2, 3], &[1, 2]), "cp3"), Ok(Some("3".into())));
    }

    #[test]
    fn a_member_whose_peer_url_is_a_host_name_is_found_by_its_own_answer_or_not_guessed() {
        let cluster = Fixture::of(&["cp1", "cp2", "cp3"]);
        let mut etcd = etcd(&[1, 2, 3], &[1, 2, 3]);
        (etcd.members[2].name, etcd.members[2].peer_urls) =
            ("third".into(), vec!["https://third.example:2380".into()]);
        assert_eq!(member_id(&cluster, &etcd, "cp3"), Ok(Some("3".into())));

        etcd.answers.remove("cp3");
        assert!(member_id(&cluster, &etcd, "cp3").unwrap_err().message.contains("cannot tell"));
    }

    #[test]
    fn while_etcd_cannot_be_asked_only_a_worker_can_leave() {
        let cluster = Fixture::of(&["cp1", "cp2", "w1"]);

        assert!(member_id(&cluster, &Etcd::default(), "cp2").is_err());
        assert_eq!(member_id(&cluster, &Etcd::default(), "w1"), Ok(None));
    }
}
