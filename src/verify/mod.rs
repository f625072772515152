//! The checks of `health`, the inventory's settings, and test pods. One that cannot apply is skipped with its reason.

mod settings;
mod test_pods;

use std::time::{Duration, Instant};

use self::test_pods::Test;
use crate::diagnostic::{Diagnostic, Result};
use crate::engine;
use crate::engine::event::timed;
use crate::engine::{Event, Fleet, Limit};
use crate::facts::{Machine, Survey};
use crate::health::expectations::{Expectations, NO_NETWORK};
use crate::health::{Check, Examiner, Verdict, commands, workloads};
use crate::kubeadm::phases::KubeadmAddOn;
use crate::kubeadm::{leaders, version};
use crate::resource::change::repeating;
use crate::shell::Script;

/// A virtual IP takes some seconds to settle, and so does a node that has just booted.
const SHORTEST_WAIT: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_secs(2);

pub struct Verifier<'a> {
    fleet: &'a Fleet<'a>,
    survey: &'a Survey<'a>,
    /// The nodes to check.
    machines: Vec<Machine<'a>>,
    etcd_hosts: Vec<Machine<'a>>,
    pub unreachable: &'a [Diagnostic],
    /// Set when the run has left edits of the inventory pending, so that the cluster may differ from it.
    pub expects_drift: bool,
    /// Set when the run has restarted something, after which the controllers may not be at work yet.
    pub has_restarted: bool,
}

impl<'a> Verifier<'a> {
    pub fn new(
        fleet: &'a Fleet<'a>,
        survey: &'a Survey<'a>,
        is_meant: impl Fn(&Machine<'a>) -> bool,
    ) -> Self {
        let sound = survey.machines().filter(is_meant);
        let (etcd_hosts, machines) = sound.partition(|machine| machine.host.is_dedicated_etcd());
        Self {
            fleet,
            survey,
            machines,
            etcd_hosts,
            unreachable: &[],
            expects_drift: false,
            has_restarted: false,
        }
    }

    fn waiting(&self, doing: &str, until: Option<Limit>) {
        (self.fleet.tell)(Event::waiting(&self.survey.lead.name, "verify", doing, until));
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
    /// Returns whether the nodes can run pods.
    async fn await_ready(&self) -> Result<bool> {
        let view = self.fleet.view(self.survey, Instant::now()).await?;
        let expected = Expectations::new(self.survey.inventory, &view, &self.machines);
        let timeout = self.survey.inventory.cluster.rollout.timeout();
        let waiting = |doing: &str| self.waiting(doing, Some(Limit::from_now(timeout)));
        if self.has_restarted && self.survey.has_cluster() {
            waiting(leaders::WAITING);
            let (wait, deadline) = repeating(timeout, leaders::are_at_work(self.survey));
            self.timed("controllers lead", self.kubectl(wait, deadline)).await?;
        }
        let limit = format!("--timeout={}s", timeout.as_secs());
        let is_unready =
            |machine: &&Machine| view.node(machine.name()).is_none_or(|node| node.why_not_ready().is_some());
        let unready = self.machines.iter().filter(is_unready);
        let nodes: Vec<String> = unready.map(|machine| format!("node/{}", machine.name())).collect();
        if expected.has_pod_network && !nodes.is_empty() {
            waiting("waiting for the nodes to be Ready");
            let wait = Script::new("kube wait --for condition=Ready").arg(&limit).args(nodes);
            if !self.timed("nodes become Ready", self.kubectl(wait, timeout * 2)).await?.succeeded() {
                return Ok(false);
            }
        }
        // CoreDNS needs kube-proxy, so it is the last to be ready.
        let in_order = [KubeadmAddOn::KubeProxy, KubeadmAddOn::Coredns].into_iter();
        for add_on in in_order.filter(|add_on| expected.why_not_running(*add_on).is_none()) {
            waiting(&format!("waiting for {}", add_on.name()));
            let wait = Script::new("kube rollout status").arg(&limit).arg(format!(
                "{}/{}",
                add_on.kind(),
                add_on.name()
            ));
            self.timed(&format!("{} rolls out", add_on.name()), self.kubectl(wait, timeout * 2)).await?;
        }
        if let Some(dns) =
            workloads::other_dns(self.survey.inventory, &view).filter(|_| expected.has_pod_network)
        {
            waiting("waiting for the cluster's DNS");
            let name = dns["metadata"]["name"].as_str().unwrap_or_default();
            let wait = Script::new("kube rollout status deployment").args([name, &limit]);
            self.kubectl(wait, timeout * 2).await?;
        }
        // A new node gives the add-ons' DaemonSets a pod to start.
        let (began, awaited) = (Instant::now(), workloads::awaited(self.survey, &view));
        while !awaited.is_empty() && began.elapsed() < timeout {
            let findings =
                workloads::of_add_ons(self.fleet, self.survey, &awaited, expected.other_node_is_down);
            if findings.await?.iter().all(|finding| !finding.may_follow) {
                break;
            }
            self.waiting("waiting for the add-ons", Some(Limit::since(began, timeout)));
            tokio::time::sleep(PAUSE).await;
        }
        Ok(expected.has_pod_network)
    }

    /// One look at the hosts as `now` shows them. Also says whether what has failed may yet come up by itself.
    async fn look(&self, now: &Survey<'_>, lost: &[Diagnostic]) -> Result<(Vec<Check>, bool)> {
        let machines =
            self.etcd_hosts.iter().chain(&self.machines).filter_map(|machine| now.machine(machine.host));
        let (machines, unreachable) = (machines.collect::<Vec<_>>(), [self.unreachable, lost].concat());
        let examiner = Examiner::new(self.fleet, now, &unreachable);
        let exam =
            Examiner { machines: machines.clone(), more: settings::probe, ..examiner }.examine().await?;
        let may_recover = exam.may_recover();
        let mut checks = exam.checks;
        let has_settings =
            |machine: &Machine| !machine.host.is_dedicated_etcd() && !version::stays_behind(*machine);
        for machine in machines.into_iter().filter(has_settings) {
            let Some(seen) = exam.seen.get(machine.name()) else { continue };
            let runtime_answers = exam.hosts.get(machine.name()).is_some_and(|host| host.runtime_answers);
            let of_node = now.view.as_ref().map(|view| settings::of_node(machine, view.node(machine.name())));
            let own = settings::of_host(machine, seen, runtime_answers).into_iter().chain(of_node);
            checks.extend(own.map(|check| check.on(machine)));
        }
        let skipped = KubeadmAddOn::ALL.into_iter().filter(|add_on| !add_on.is_wanted(now.inventory));
        for (add_on, view) in skipped.filter_map(|add_on| Some((add_on, now.view.as_ref()?))) {
            let absent = settings::of_skipped(add_on, view);
            let is_replaced =
                add_on == KubeadmAddOn::Coredns && workloads::other_dns(now.inventory, view).is_some();
            checks.extend((absent.has_failed() || !is_replaced).then_some(absent));
        }
        checks.extend(
            lost.iter().map(|error| Check { host: error.host.clone(), ..Check::from_error("host", error) }),
        );
        Ok((checks, may_recover))
    }

    /// Looks again and again, until nothing fails that waiting could help, or the time is up.
    async fn settled_checks(&self, mut is_stale: bool, deadline: Instant) -> Result<Vec<Check>> {
        let until = Limit::from_now(deadline.saturating_duration_since(Instant::now()));
        loop {
            let began = Instant::now();
            let (checks, may_recover) = if is_stale {
                let now = engine::survey_again(self.fleet, self.survey).await?;
                self.look(&now.survey, &now.unreachable).await?
            } else {
                self.look(self.survey, &[]).await?
            };
            let Some(failed) =
                checks.iter().find(|check| check.has_failed()).filter(|_| may_recover && began < deadline)
            else {
                return Ok(checks);
            };
            self.waiting(&format!("waiting for the check {} to pass", failed.name), Some(until));
            // A slow look means a busy host, which needs the time to come up.
            tokio::time::sleep(began.elapsed().clamp(PAUSE, 5 * PAUSE)).await;
            is_stale = true;
        }
    }

    /// Gives what a run has started or restarted until `cluster.rollout.timeout` to come up.
    pub async fn after_changes(&self, makes_pods: bool) -> Vec<Check> {
        let deadline = Instant::now() + self.survey.inventory.cluster.rollout.timeout();
        (self.fleet.tell)(Event::Phase { name: "ready" });
        // What keeps it from waiting will fail a check.
        let runs_pods = self.await_ready().await.unwrap_or_default();
        self.checks(true, deadline, makes_pods, runs_pods).await
    }

    pub async fn of_unchanged(&self, makes_pods: bool) -> Vec<Check> {
        self.checks(false, Instant::now(), makes_pods, false).await
    }

    async fn with_test_pods(
        &self,
        started: Option<Test<'_>>,
        expected: &Expectations<'_>,
    ) -> Result<Vec<Check>> {
        self.waiting("running test pods", None);
        let test = if started.is_some() { started } else { Test::start(self).await? };
        match test {
            Some(test) => test.finish(expected).await,
            None => Ok(Vec::new()),
        }
    }

    /// If the nodes are known to run pods, the test's server starts while they are examined.
    async fn checks(
        &self,
        is_stale: bool,
        deadline: Instant,
        makes_pods: bool,
        runs_pods: bool,
    ) -> Vec<Check> {
        (self.fleet.tell)(Event::Phase { name: "verify" });
        let mut has_made_pods = makes_pods && runs_pods;
        // A start that fails is tried again after the checks, and then reported.
        let started = if has_made_pods { Test::start(self).await.unwrap_or_default() } else { None };
        let checks = self.settled_checks(is_stale, deadline.max(Instant::now() + SHORTEST_WAIT)).await;
        let mut checks = checks.unwrap_or_else(|error| vec![Check::from_error("hosts", &error)]);
        self.excuse_drift(&mut checks);
        let view = self.fleet.latest_view().await.filter(|_| !checks.iter().any(Check::has_failed));
        let expected =
            view.as_ref().map(|view| Expectations::new(self.survey.inventory, view, &self.machines));
        let skipped = |reason| vec![Check::new(test_pods::NAME, Verdict::Skipped, reason)];
        checks.extend(match expected {
            None => skipped("an earlier check failed"),
            Some(expected) if !expected.has_pod_network => skipped(NO_NETWORK),
            Some(_) if !makes_pods && is_stale => {
                skipped("nothing restarted; `kprov verify` makes test pods")
            }
            Some(_) if !makes_pods => skipped("nothing changed; `kprov verify` makes test pods"),
            Some(expected) => {
                has_made_pods = true;
                let tested = self.timed("run test pods", self.with_test_pods(started, &expected)).await;
                tested.unwrap_or_else(|error| vec![Check::from_error(test_pods::NAME, &error)])
            }
        });
        if has_made_pods {
            checks.extend(test_pods::remove(self).await);
        }
        self.excuse_drift(&mut checks);
        for check in checks.iter_mut().filter(|check| check.has_failed() && check.hint.is_none()) {
            let command =
                commands::kprov(self.survey.inventory, if check.is_of_settings { "apply" } else { "doctor" });
            check.hint = Some(format!("run `{command}`"));
        }
        checks
    }

    fn excuse_drift(&self, checks: &mut [Check]) {
        for check in checks
            .iter_mut()
            .filter(|check| self.expects_drift && check.is_of_settings && check.result == Verdict::Failed)
        {
            check.result = Verdict::Skipped;
            check.detail = format!("pending: {}", check.detail);
            (check.cause, check.hint) = (None, None);
        }
    }
}
