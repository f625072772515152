//! kubeadm's own add-ons on a live cluster: turned on, turned off and reconfigured.

use serde_json::{Value, json};

use super::foreign_dns;
use super::stored::{self, StoredDocument};
use crate::diagnostic::Result;
use crate::facts::kubeconfig;
use crate::facts::{ClusterView, Machine, Observation, Probe, paths};
use crate::kubeadm::config;
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::kubeadm::scripts::kubeadm_with;
use crate::resource::{Cause, Change, Diff, Need, Resource, Restart, Step, loopback};
use crate::shell::Script;

const WAYS: &str = "kube-proxy-endpoints";

const PROXY_ACCESS: stored::Place = ("kube-proxy", "kubeconfig.conf");

pub fn proxy_kubeconfig(view: &ClusterView) -> Option<&str> {
    view.entry(PROXY_ACCESS.0, PROXY_ACCESS.1)
}

/// Says whether its kubeconfig changes. The pods read that only when they start.
pub fn point_proxy_at(server: &str, lead: Machine, view: &ClusterView, change: &mut Change) -> bool {
    let before = proxy_kubeconfig(view).unwrap_or_default();
    let after = kubeconfig::with_value(before, "server", server);
    let differs = after != before;
    if differs {
        change.then(lead.kubectl().then(stored::set_key(PROXY_ACCESS, &after)));
        change.diffs.push(Diff { subject: "kube-proxy's kubeconfig".into(), before: before.into(), after });
    }
    differs
}

pub struct AddOnState<'a> {
    pub machine: Machine<'a>,
    pub add_on: KubeadmAddOn,
}

impl AddOnState<'_> {
    fn record_key(&self) -> &'static str {
        if self.add_on == KubeadmAddOn::Coredns { "coredns-image" } else { "kube-proxy-image" }
    }

    pub fn workload(&self) -> String {
        format!("{}/{}", self.add_on.kind(), self.add_on.name())
    }

    fn image_settings(&self) -> Result<Value> {
        let cluster = config::cluster(self.machine.inventory, Stage::Off)?.document;
        let own = if self.add_on == KubeadmAddOn::Coredns { &cluster["dns"] } else { &Value::Null };
        let repository = own.get("imageRepository").unwrap_or(&cluster["imageRepository"]);
        Ok(crate::document::without_blanks(json!({"repository": repository, "tag": own["imageTag"]})))
    }

    /// A pod keeps the /etc/hosts that it started with, and with it the default endpoint's addresses.
    fn ways_to_the_api(&self) -> Value {
        let is_default = self.machine.inventory.cluster.endpoint.is_none();
        let planes = self.machine.survey.api_servers().filter(|_| is_default).map(|(_, address)| address);
        json!(planes.collect::<std::collections::BTreeSet<_>>())
    }

    /// During an undo, pods that keep exiting are the ones being replaced.
    pub fn rolled_out(&self, is_undo: bool) -> Step {
        self.await_rollout(if is_undo { Script::default() } else { sh!("keeps_exiting") })
    }

    /// Waits until no pod of it is being replaced.
    pub fn at_rest(&self) -> Step {
        self.await_rollout(sh!("is_held_up"))
    }

    /// `early_end` may end the wait, for better or worse, before the rollout has ended.
    fn await_rollout(&self, early_end: Script) -> Step {
        let app = if self.add_on == KubeadmAddOn::Coredns { "kube-dns" } else { "kube-proxy" };
        let check = early_end.then(sh!("is_rolled_out"));
        let check = self.machine.kubectl().then(check).with("app", app).with("workload", self.workload());
        // A DaemonSet goes node by node.
        let nodes = u32::try_from(self.machine.inventory.hosts.len()).unwrap_or(u32::MAX);
        let timeout = self.machine.timeout() + std::time::Duration::from_secs(15) * nodes;
        Step::wait(format!("waiting for {}", self.add_on.name()), timeout, check)
    }

    fn remove(&self, change: &mut Change) {
        let name = self.add_on.name();
        change.summary = format!("remove {name}");
        let mut objects = vec![self.workload(), format!("ConfigMap/{name}")];
        objects.extend((self.add_on == KubeadmAddOn::Coredns).then(|| "Service/kube-dns".into()));
        change
            .then(self.machine.kubectl().then(Script::new("kube delete --ignore-not-found").args(&objects)));
        change.deletions.extend(objects);
        change.warnings.push(match self.add_on {
            KubeadmAddOn::Coredns => "pods cannot resolve names until another DNS add-on runs".into(),
            KubeadmAddOn::KubeProxy => "kube-proxy's rules stay on each node until it reboots".into(),
        });
    }

    fn install(&self, previous: &Value, wanted: &Value, change: &mut Change) -> Result<()> {
        let name = self.add_on.name();
        change.summary = format!("install {name}");
        let text = config::for_init(self.machine, Stage::Off)?;
        change.then(kubeadm_with(&text, &["init", "phase", "addon", name]));
        if !previous.is_null() && previous != wanted {
            change.summary = format!("change {name}'s image");
            let [before, after] = [previous, wanted].map(|settings| format!("{settings}\n"));
            change.diffs.push(Diff { subject: format!("{name}'s image"), before, after });
            change.restarts.push(Restart::Workload(self.workload()));
            change.then(self.rolled_out(false));
        }
        Ok(())
    }

    fn take_over(&self, deployment: &Value, view: &ClusterView, change: &mut Change) -> Result<()> {
        foreign_dns::check(deployment, &self.machine.inventory.cluster.coredns)?;
        self.install(&Value::Null, &Value::Null, change)?;
        change.summary = "take over CoreDNS".into();
        change.warnings.push(foreign_dns::warning(deployment));
        change.restarts.push(Restart::Workload(self.workload()));
        change.then(self.rolled_out(false));
        let old = [Some(deployment), view.object("ConfigMap", "coredns")].into_iter().flatten();
        let put_back = self.machine.kubectl().then(foreign_dns::put_back(old));
        change.recovery = Some(vec![put_back.into(), self.rolled_out(true)]);
        Ok(())
    }

    /// kubeadm points it at the endpoint, again at each upgrade. A move of the endpoint has a task of its own.
    fn point_at_loopback(&self, view: &ClusterView, change: &mut Change) -> Result<bool> {
        let machine = self.machine;
        let is_due = machine.inventory.cluster.uses_loopback()
            && machine.survey.endpoint_move()?.is_none()
            && !proxy_kubeconfig(view).is_some_and(loopback::is_used_by);
        Ok(is_due && point_proxy_at(&loopback::server(machine), machine, view, change))
    }

    fn configure_proxy(
        &self,
        view: &ClusterView,
        change: &mut Change,
        seen: &Observation,
    ) -> Result<[stored::ConfigMapEntry; 2]> {
        let machine = self.machine;
        let mut wanted = config::kube_proxy(machine.inventory)?.document;
        // kubeadm's own default, which means the same.
        if wanted["mode"] == "iptables"
            && view.stored(stored::KUBE_PROXY.0, stored::KUBE_PROXY.1)?["mode"] == ""
        {
            wanted["mode"] = "".into();
        }
        let stored = StoredDocument::read(view, stored::KUBE_PROXY, wanted)?;
        let undo = stored.store(machine, change)?;
        let note = paths::pending("kube-proxy");
        let (known, ways) = (stored::record(view, WAYS)?, self.ways_to_the_api());
        // A move to or from the default name restarts it once every node has moved.
        let is_moving = machine.survey.endpoint_move()?.is_some() && [&known, &ways].contains(&&json!([]));
        let is_outdated =
            (!known.is_null() && known != ways && !is_moving) | self.point_at_loopback(view, change)?;
        if undo.is_some() || seen.has(&note) || is_outdated {
            change.summary =
                if undo.is_some() { "configure kube-proxy" } else { "restart kube-proxy" }.into();
            change.cause = if change.steps.is_empty() { Cause::Membership } else { Cause::Edit };
            change.mark_pending("kube-proxy");
            change.restarts.push(Restart::Workload(self.workload()));
            let restart =
                Step::from(machine.kubectl().then(Script::new("kube rollout restart").arg(self.workload())));
            let steps =
                |is_undo| [restart.clone(), self.rolled_out(is_undo), Script::new("rm -f").arg(&note).into()];
            change.steps.extend(steps(false));
            change.recovery = undo.map(|undo| [undo.into()].into_iter().chain(steps(true)).collect());
            let log = Script::new("kube logs -l k8s-app=kube-proxy --tail 10");
            change.evidence.push(("log of kube-proxy".into(), machine.kubectl().then(log)));
        }
        Ok([(WAYS, ways), stored.into_record()])
    }
}

impl Resource for AddOnState<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([paths::pending("kube-proxy")]).cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, add_on) = (self.machine, self.add_on);
        let is_wanted = add_on.is_wanted(machine.inventory);
        let mut change = Change::new(format!("record {}'s settings", add_on.name()));
        let Some(view) = &seen.cluster else {
            return Ok(if is_wanted { Need::once_api_answers(change.summary) } else { Need::Nothing });
        };
        let is_present = view.object(add_on.kind(), add_on.name()).is_some();
        let foreign = view.object("Deployment", add_on.name()).filter(|one| foreign_dns::is_kubesprays(one));
        let previous = stored::record(view, self.record_key())?;
        let wanted = if is_wanted { self.image_settings()? } else { Value::Null };
        // With no record, it is somebody else's add-on of the same name.
        if !is_wanted && is_present && !previous.is_null() {
            self.remove(&mut change);
        } else if is_wanted && (!is_present || !previous.is_null() && previous != wanted) {
            self.install(&previous, &wanted, &mut change)?;
        } else if let Some(foreign) = foreign.filter(|_| is_wanted && previous.is_null()) {
            self.take_over(foreign, view, &mut change)?;
        }
        let is_routine = change.steps.is_empty();
        let mut records = vec![(self.record_key(), wanted)];
        if is_wanted && add_on == KubeadmAddOn::KubeProxy {
            records.extend(self.configure_proxy(view, &mut change, seen)?);
        }
        stored::keep_records(machine, view, &records, &mut change)?;
        if is_routine && change.diffs.is_empty() {
            change.cause = Cause::Routine;
        }
        Ok(change.proven())
    }
}
