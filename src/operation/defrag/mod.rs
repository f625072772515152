//! `etcd defrag`: check that every member is healthy and has room, back up, and defragment one member at a time.

mod tasks;

use super::guards;
use super::{Operation, Result, Start, bad_input};
use crate::diagnostic::{Context, Diagnostic};
use crate::engine::{self, Fleet, Scope};
use crate::facts::{Machine, Survey};
use crate::kubeadm::etcd::storage;
use crate::plan::review::Purpose;
use crate::playbook::Task;
use crate::shell::Script;

pub struct Defrag<'a> {
    /// The hosts of `--limit`.
    pub scope: Scope<'a>,
}

async fn free_bytes(fleet: &Fleet<'_>, machine: Machine<'_>) -> crate::diagnostic::Result<u64> {
    const UNKNOWN: &str = "cannot tell how much room etcd's disk has";
    let folder = storage::current_data_dir(machine)?.unwrap_or_default();
    let ask = Script::new(r#"df -B1 --output=avail "$folder" | tail -n 1"#).with("folder", folder);
    fleet.session(machine.name())?.run(ask).await?.or_fail(UNKNOWN)?.text().trim().parse().context(UNKNOWN)
}

impl Operation for Defrag<'_> {
    fn purpose(&self, survey: &Survey) -> Option<Purpose> {
        let is_alone = survey.etcd_machines().count() == 1;
        let outage = is_alone.then(|| "the API, while etcd's only member is defragmented".into());
        Some(Purpose { what: "Defragment: etcd, one member at a time.".into(), outage })
    }

    /// The backup is made on a control plane, whichever members are meant.
    fn scope(&self) -> Scope<'_> {
        let selected =
            self.scope.inventory.hosts.values().filter(|host| host.holds_cluster_state()).collect();
        Scope { selected, ..self.scope.clone() }
    }

    async fn tasks(&self, Start { fleet, surveyed, .. }: Start<'_>) -> Result<Vec<Task>> {
        guards::require_cluster(surveyed)?;
        let survey = &surveyed.survey;
        let is_meant = |machine: &Machine| self.scope.selected.iter().any(|host| host.name == machine.name());
        if !survey.etcd_machines().any(|machine| is_meant(&machine)) {
            let error = Diagnostic::new("no selected host holds a member of etcd");
            return Err(bad_input(error.hint("widen --limit; an external etcd needs its own tools")));
        }
        let etcd = engine::etcd::look(fleet, survey).await;
        etcd.require_members()?;
        if !etcd.all_are_healthy() {
            let error =
                Diagnostic::new("a member stops answering while it is defragmented, so all must be healthy");
            return Err(error.caused_by(etcd.describe()).hint("`kprov doctor` looks for the cause").into());
        }
        let members =
            survey.etcd_machines().filter(|machine| etcd.member_running_on(machine.name()).is_some());
        let members: Vec<Machine> = members.filter(is_meant).collect();
        if etcd.is_full() && members.len() < etcd.members.len() {
            let error =
                Diagnostic::new("etcd's NOSPACE alarm can be cleared only once every member has room");
            return Err(bad_input(error.hint("leave --limit out, and list every member in the inventory")));
        }
        for member in &members {
            let free = free_bytes(fleet, *member).await.map_err(|error| error.on(member.name()))?;
            tasks::check_room(&etcd, *member, free)?;
        }
        Ok(tasks::stages(survey, &etcd, members))
    }
}
