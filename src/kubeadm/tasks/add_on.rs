//! kubeadm's own add-ons on a live cluster: turned on, turned off and reconfigured.

use serde_json::{Value, json};

use super::kubeadm_with;
use super::stored::{self, Stored};
use crate::diagnostic::Result;
use crate::facts::paths;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Site;
use crate::facts::view::ClusterView;
use crate::kubeadm::config;
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::phases::AddOn;
use crate::resource::change::{Change, Diff, Step};
use crate::resource::{Need, Resource};
use crate::shell::Script;

/// kube-proxy has no probe, so a pod counts as available even if it is about to exit.
const STAYS_UP: &str = r#"sleep 5
kube get pods -l k8s-app=kube-proxy -o jsonpath='{.items[*].status.containerStatuses[*].restartCount}' |
    grep -qv '[1-9]' || fail "kube-proxy keeps exiting""#;

pub struct AddOnState<'a> {
    pub site: Site<'a>,
    pub add_on: AddOn,
}

impl AddOnState<'_> {
    fn record_key(&self) -> &'static str {
        if self.add_on == AddOn::Coredns { "coredns-image" } else { "kube-proxy-image" }
    }

    fn workload(&self) -> String {
        format!("{}/{}", self.add_on.kind(), self.add_on.name())
    }

    fn image_settings(&self) -> Result<Value> {
        let cluster = config::cluster(self.site.inventory, Stage::Off)?.document;
        let own = if self.add_on == AddOn::Coredns { &cluster["dns"] } else { &Value::Null };
        let repository = own.get("imageRepository").unwrap_or(&cluster["imageRepository"]);
        Ok(crate::document::without_blanks(json!({"repository": repository, "tag": own["imageTag"]})))
    }

    fn rolled_out(&self, then: &'static str) -> Step {
        let patience = self.site.inventory.cluster.rollout.timeout();
        let status = Script::new("kube rollout status")
            .arg(self.workload())
            .arg(format!("--timeout={}s", patience.as_secs()));
        let script = self.site.kubectl().then(status).then(Script::new(then));
        Step::long(format!("waiting for {}", self.add_on.name()), patience * 2, script)
    }

    fn remove(&self, change: &mut Change) {
        let name = self.add_on.name();
        change.summary = format!("remove {name}");
        let mut objects = vec![self.workload(), format!("ConfigMap/{name}")];
        objects.extend((self.add_on == AddOn::Coredns).then(|| "Service/kube-dns".into()));
        change.then(self.site.kubectl().then(Script::new("kube delete --ignore-not-found").args(objects)));
        change.warnings.push(match self.add_on {
            AddOn::Coredns => "pods cannot resolve names until another DNS add-on runs".into(),
            AddOn::KubeProxy => "kube-proxy's rules stay on each node until it reboots".into(),
        });
    }

    fn install(&self, previous: &Value, wanted: &Value, change: &mut Change) -> Result<()> {
        let name = self.add_on.name();
        change.summary = format!("install {name}");
        let text = config::for_init(self.site, Stage::Off)?;
        change.then(kubeadm_with(&text, &["init", "phase", "addon", name]));
        if !previous.is_null() && previous != wanted {
            change.summary = format!("change {name}'s image");
            let [before, after] = [previous, wanted].map(|settings| format!("{settings}\n"));
            change.diffs.push(Diff { subject: format!("{name}'s image"), before, after });
            change.restarts.push(name.into());
            change.then(self.rolled_out(""));
        }
        Ok(())
    }

    fn configure_proxy(&self, view: &ClusterView, change: &mut Change, seen: &Observation) -> Result<()> {
        let site = self.site;
        let stored = Stored::read(view, stored::KUBE_PROXY, config::kube_proxy(site.inventory)?.document)?;
        let undo = stored.store(site, change)?;
        let note = paths::pending("kube-proxy");
        if undo.is_some() || seen.has(&note) {
            change.summary = "configure kube-proxy".into();
            change.owe_restart("kube-proxy");
            change.restarts.push("kube-proxy".into());
            let restart =
                Step::from(site.kubectl().then(Script::new("kube rollout restart").arg(self.workload())));
            let steps = [restart, self.rolled_out(STAYS_UP), Script::new("rm -f").arg(note).into()];
            change.steps.extend(steps.clone());
            change.recovery = undo.map(|undo| [undo.into()].into_iter().chain(steps).collect());
            let log = Script::new("kube logs -l k8s-app=kube-proxy --tail 10");
            change.evidence.push(("log of kube-proxy".into(), site.kubectl().then(log)));
        }
        stored.keep_record(site, view, change)
    }
}

impl Resource for AddOnState<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([paths::pending("kube-proxy")]).cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (site, add_on) = (self.site, self.add_on);
        let is_wanted = add_on.is_wanted(site.inventory);
        let mut change = Change::new(format!("record {}'s settings", add_on.name()));
        let Some(view) = &seen.cluster else {
            return Ok(if is_wanted {
                Need::later(change.summary, "the API to answer")
            } else {
                Need::Nothing
            });
        };
        let is_present = view.object(add_on.kind(), add_on.name()).is_some();
        let previous = stored::record(view, self.record_key())?;
        let wanted = if is_wanted { self.image_settings()? } else { Value::Null };
        // With no record, it is somebody else's add-on of the same name.
        if !is_wanted && is_present && !previous.is_null() {
            self.remove(&mut change);
        } else if is_wanted && (!is_present || !previous.is_null() && previous != wanted) {
            self.install(&previous, &wanted, &mut change)?;
        }
        let is_routine = change.steps.is_empty();
        if is_wanted && add_on == AddOn::KubeProxy {
            self.configure_proxy(view, &mut change, seen)?;
        }
        stored::keep_record(site, view, self.record_key(), &wanted, &mut change)?;
        (change.is_routine, change.proves_itself) = (is_routine && change.restarts.is_empty(), true);
        Ok(change.into())
    }
}
