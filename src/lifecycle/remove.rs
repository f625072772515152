//! Taking one host out of the cluster, alive or dead.

use std::net::IpAddr;

use super::{Job, Procedure};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::etcd::Etcd;
use crate::facts::survey::{Machine, Survey};
use crate::facts::view::Node;
use crate::kubeadm::drain;
use crate::kubeadm::tasks::stored;
use crate::resource::change::{Action, Change};
use crate::shell::Script;

pub struct Leaver<'a> {
    pub name: &'a str,
    pub node: Option<Node<'a>>,
    /// Absent when the host cannot be reached, or is not in the inventory.
    pub machine: Option<Machine<'a>>,
    address: Option<IpAddr>,
}

impl<'a> Leaver<'a> {
    pub fn find(survey: &'a Survey<'a>, etcd: &Etcd, name: &'a str) -> Result<Self> {
        let (host, node) =
            (survey.inventory.host(name), survey.view.as_ref().and_then(|view| view.node(name)));
        let member = etcd.members.iter().find(|member| member.name == name);
        if node.is_none() && member.is_none() {
            host.clone()?;
        }
        let machine = host.clone().ok().and_then(|host| survey.machine(host));
        let addresses = [
            machine.map(|machine| machine.address()),
            node.and_then(|node| node.addresses().first().copied()),
            host.ok().and_then(|host| host.address).map(|address| address.0),
            member.and_then(|member| member.addresses.first().copied()),
        ];
        Ok(Self { name, node, machine, address: addresses.into_iter().flatten().next() })
    }

    /// A kubelet that has stopped reporting would never confirm an eviction.
    pub fn can_be_drained(&self) -> bool {
        self.node.is_some_and(|node| !node.is_silent())
            && self.machine.is_some_and(|machine| machine.facts.is_node())
    }

    /// Refuses to break etcd's quorum, and takes the member out of `etcd` for the next leaver's check.
    pub fn check_quorum(&self, etcd: &mut Etcd) -> Result<Option<IpAddr>> {
        let Some(member) =
            self.address.map(|address| etcd.member_at(address)).transpose()?.flatten().cloned()
        else {
            return Ok(None);
        };
        if !etcd.can_remove(&member) {
            return Err(Diagnostic::new(format!("removing {} would leave etcd without a quorum", self.name))
                .caused_by(etcd.describe())
                .hint("remove dead members first; if the quorum is lost, see `kprov etcd restore --from-member`"));
        }
        etcd.members.retain(|other| *other != member);
        Ok(self.address)
    }

    /// All but the wipe. These run on the lead.
    pub fn procedure(&self, lead: Machine<'a>, member: Option<IpAddr>) -> Procedure<'a> {
        let (name, survey) = (self.name, lead.survey);
        let mut jobs = Vec::new();
        if self.can_be_drained() {
            let mut change = Change::new(format!("drain {name}"));
            change.then(drain::drain(survey, name));
            let was_open = self.node.is_some_and(|node| node.0["spec"]["unschedulable"] != true);
            change.recovery = was_open.then(|| vec![drain::uncordon(survey, name)]);
            jobs.push(Job { machine: lead, task: "drain", change });
        }
        let mut change = Change::new(format!(
            "take {name} out of {}the cluster",
            if member.is_some() { "etcd and " } else { "" }
        ));
        // First, so that a run that is cut off does not bring the host back.
        change.then(lead.kubectl().then(stored::mark_removed(name, true)));
        change.then(lead.kubectl().then(Script::new("kube delete node --ignore-not-found --").arg(name)));
        change.steps.extend(member.map(|address| Action::DropEtcdMember(address).into()));
        if self.address.is_some_and(|address| address.to_string() == survey.inventory.cluster.endpoint().host)
        {
            change.warnings.push("cluster.endpoint is this host's address, so no node can join until a control plane has it again".into());
        }
        if self.machine.is_none() {
            change.warnings.push(format!("{name} is not reached, so it is neither drained nor wiped; if it comes back, `kprov reset` it"));
        }
        jobs.push(Job { machine: lead, task: "remove", change });
        jobs.into_iter().map(|job| vec![job]).collect()
    }
}
