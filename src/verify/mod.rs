//! End-to-end checks, judged by what is running. One that cannot apply is skipped with its reason.

mod add_ons;
mod cluster;
mod hosts;
mod test_pods;

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use serde::Serialize;

use self::cluster::Expectations;
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::event::{Event, timed};
use crate::engine::fleet::Fleet;
use crate::facts::survey::{Machine, Survey};
use crate::kubeadm::phases::KubeadmAddOn;
use crate::shell::Script;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Passed,
    Failed,
    Skipped,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub host: Option<String>,
    pub result: Verdict,
    pub detail: String,
    /// A failure would mean only that the inventory has an edit which is not applied.
    #[serde(skip)]
    is_of_settings: bool,
}

impl Check {
    fn new(name: &'static str, result: Verdict, detail: impl Into<String>) -> Self {
        Self { name, host: None, result, detail: detail.into(), is_of_settings: false }
    }

    /// Passes with `detail` unless there are faults.
    fn of(name: &'static str, faults: Vec<String>, detail: impl Into<String>) -> Self {
        match faults.is_empty() {
            true => Self::new(name, Verdict::Passed, detail),
            false => Self::new(name, Verdict::Failed, faults.join("; ")),
        }
    }

    fn of_settings(self) -> Self {
        Self { is_of_settings: true, ..self }
    }

    fn from_error(name: &'static str, error: &Diagnostic) -> Self {
        let said = error.excerpts.last().and_then(|excerpt| excerpt.lines.last()).or(error.cause.as_ref());
        Self::new(
            name,
            Verdict::Failed,
            said.iter().fold(error.message.clone(), |text, said| format!("{text}: {said}")),
        )
    }

    fn on(self, machine: Machine) -> Self {
        Self { host: Some(machine.name().into()), ..self }
    }
}

pub struct Verifier<'a> {
    fleet: &'a Fleet<'a>,
    survey: &'a Survey<'a>,
    machines: Vec<Machine<'a>>,
    /// Set when the run has left edits of the inventory pending, so that the cluster may differ from it.
    pub expects_drift: bool,
}

impl<'a> Verifier<'a> {
    /// Checks the selected nodes that `is_sound`.
    pub fn new(fleet: &'a Fleet<'a>, survey: &'a Survey<'a>, is_sound: impl Fn(&str) -> bool) -> Self {
        Self {
            fleet,
            survey,
            expects_drift: false,
            machines: survey
                .selected_machines()
                .filter(|machine| !machine.host.is_dedicated_etcd() && is_sound(machine.name()))
                .collect(),
        }
    }

    fn waiting(&self, doing: &str) {
        (self.fleet.tell)(Event::Waiting { host: &self.survey.lead.name, task: "verify", doing });
    }

    async fn timed<T>(&self, what: &str, work: impl Future<Output = T>) -> T {
        timed(self.fleet.tell, &self.survey.lead.name, what, work).await
    }

    async fn kubectl(&self, script: Script, deadline: Duration) -> Result<crate::shell::Output> {
        self.fleet
            .session(&self.survey.lead.name)?
            .run_long(&self.survey.kubectl().then(script), deadline)
            .await
    }

    /// Gives the nodes and kubeadm's add-ons time to come up. `checks` then says what did not.
    pub async fn await_ready(&self) -> Result<()> {
        let view = self.fleet.view(self.survey, Instant::now()).await?;
        let expected = Expectations::new(self.survey.inventory, &view, &self.machines);
        let timeout = self.survey.inventory.cluster.rollout.timeout();
        let limit = format!("--timeout={}s", timeout.as_secs());
        let is_unready =
            |machine: &&Machine| view.node(machine.name()).is_none_or(|node| node.why_not_ready().is_some());
        let unready = self.machines.iter().filter(is_unready);
        let nodes: Vec<String> = unready.map(|machine| format!("node/{}", machine.name())).collect();
        if expected.has_pod_network && !nodes.is_empty() {
            self.waiting("waiting for the nodes to be Ready");
            let wait = Script::new("kube wait --for condition=Ready").arg(&limit).args(nodes);
            if !self.timed("nodes become Ready", self.kubectl(wait, timeout * 2)).await?.succeeded() {
                return Ok(());
            }
        }
        // CoreDNS needs kube-proxy, so it is the last to be ready.
        let in_order = [KubeadmAddOn::KubeProxy, KubeadmAddOn::Coredns].into_iter();
        for add_on in in_order.filter(|add_on| expected.why_not_running(*add_on).is_none()) {
            self.waiting(&format!("waiting for {}", add_on.name()));
            let wait = Script::new("kube rollout status").arg(&limit).arg(format!(
                "{}/{}",
                add_on.kind(),
                add_on.name()
            ));
            self.timed(&format!("{} rolls out", add_on.name()), self.kubectl(wait, timeout * 2)).await?;
        }
        // A new node gives the add-ons' DaemonSets a pod to start.
        let began = Instant::now();
        while began.elapsed() < timeout
            && add_ons::check(self, &view, expected.other_node_is_down)
                .await
                .is_some_and(|check| check.result == Verdict::Failed)
        {
            self.waiting("waiting for the add-ons");
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
        Ok(())
    }

    /// A lone member is judged through the API server.
    async fn check_etcd_members(&self) -> Option<Check> {
        if self.survey.etcd_machines().count() < 2 {
            return None;
        }
        let etcd = crate::engine::etcd::look(self.fleet, self.survey).await;
        let is_sound = etcd.all_are_healthy() && etcd.members.iter().all(|member| !member.is_learner);
        Some(Check::new(
            "etcd-members",
            if is_sound { Verdict::Passed } else { Verdict::Failed },
            etcd.describe(),
        ))
    }

    /// The cluster is taken as it has been at some moment after `since`.
    pub async fn checks(&self, since: Instant, makes_pods: bool) -> Vec<Check> {
        let on_hosts = stream::iter(&self.machines)
            .map(|machine| {
                timed(self.fleet.tell, machine.name(), "verify the host", hosts::check(self.fleet, *machine))
            })
            .buffered(self.fleet.parallel);
        let (on_hosts, view) = tokio::join!(on_hosts.concat(), self.fleet.view(self.survey, since));
        let mut checks = on_hosts;
        checks.extend(self.check_etcd_members().await);
        let view = match view {
            Ok(view) => view,
            Err(error) => return checks.into_iter().chain([Check::from_error("nodes", &error)]).collect(),
        };
        let expected = Expectations::new(self.survey.inventory, &view, &self.machines);
        checks.extend(self.machines.iter().flat_map(|machine| expected.check_node(*machine)));
        checks.extend(KubeadmAddOn::ALL.map(|add_on| expected.check_add_on(add_on)));
        checks.extend(add_ons::check(self, &view, expected.other_node_is_down).await);
        self.excuse_drift(&mut checks);
        let obstacle = match () {
            () if !expected.has_pod_network => Some(cluster::NO_NETWORK),
            () if !makes_pods => Some("nothing changed; `kprov verify` makes test pods"),
            () if checks.iter().any(|check| check.result == Verdict::Failed) => {
                Some("an earlier check failed")
            }
            () => None,
        };
        match obstacle {
            Some(reason) => checks.push(Check::new(test_pods::NAME, Verdict::Skipped, reason)),
            None => checks.extend(self.timed("run test pods", test_pods::check(self, &expected)).await),
        }
        self.excuse_drift(&mut checks);
        checks
    }

    fn excuse_drift(&self, checks: &mut [Check]) {
        for check in checks
            .iter_mut()
            .filter(|check| self.expects_drift && check.is_of_settings && check.result == Verdict::Failed)
        {
            check.result = Verdict::Skipped;
            check.detail = format!("pending: {}", check.detail);
        }
    }
}
