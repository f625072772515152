//! etcd on hosts of its own: a static pod under a kubelet that belongs to no cluster.

use std::rc::Rc;

use serde_json::json;

use super::members;
use crate::diagnostic::Result;
use crate::document;
use crate::facts::{HostState, Machine, Observation, Probe, paths, resolver};
use crate::inventory::Target;
use crate::kubeadm::config::{self, files};
use crate::kubeadm::encryption::{Encryption, Stage};
use crate::kubeadm::scripts::{self, kubeadm_with};
use crate::kubeadm::static_pod;
use crate::kubeadm::tasks::kubelet;
use crate::resource::change::EtcdMember;
use crate::resource::unit::Unit;
use crate::resource::{Action, Change, Disruption, Need, Resource, Restart};
use crate::shell::Script;

const KUBELET_CONFIG: &str = "/etc/kubernetes/kprov/etcd-kubelet.yaml";

const GENERATE: &str = r#"printf %s "$config" | sed "s|MEMBERS|$members|" | env -i PATH="$PATH" kubeadm init phase etcd local --config /dev/stdin"#;

/// Writes the manifest of a member that joins. The script needs its `--initial-cluster` as `$members`.
pub fn generate_joining(machine: Machine) -> Result<Script> {
    let joining = [("initial-cluster", "MEMBERS"), ("initial-cluster-state", "existing")];
    Ok(Script::new(GENERATE).with("config", config::with_local_etcd(machine, &joining)?))
}

pub struct StandaloneKubelet<'a> {
    pub machine: Machine<'a>,
    pub unit: Unit,
}

impl Resource for StandaloneKubelet<'_> {
    fn probe(&self) -> Probe {
        self.unit.probe().path(KUBELET_CONFIG)
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let machine = self.machine;
        let mut settings = config::kubelet::of(
            machine.inventory,
            machine.host,
            resolver::effective_file(&machine.facts.seen),
        )?
        .document;
        let standalone = json!({
            "authentication": {"webhook": {"enabled": false}, "x509": null},
            "authorization": {"mode": "AlwaysAllow"},
            "enableServer": false,
            "rotateCertificates": null,
            "serverTLSBootstrap": null,
        });
        json_patch::merge(&mut settings, &standalone);
        kubelet::check_data_dir(machine)?;
        let mut change = Change::new("run a kubelet for etcd alone");
        let changed = self.unit.write_files(&mut change, seen)
            | change.write(seen, KUBELET_CONFIG, document::to_yaml(&settings)?, 0o644);
        self.unit.enable(&mut change, seen);
        if changed || self.unit.is_due(seen) {
            change.then(Script::new("mkdir -p").arg(paths::MANIFESTS));
            self.unit.restart(&mut change, seen, machine.timeout(), kubelet::is_healthy(&settings));
            change.restarts.extend(seen.succeeded("active").then_some(Restart::Kubelet));
        }
        Ok(change.into())
    }
}

pub struct NewMember<'a> {
    pub machine: Machine<'a>,
    pub encryption: Rc<Encryption>,
    /// Of `storage::probe`.
    pub storage_probe: Probe,
}

impl Resource for NewMember<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([paths::PATCHES]).and(self.storage_probe.clone())
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let machine = self.machine;
        let first = machine.survey.first_etcd().filter(|first| first.name() != machine.name());
        let timeout = machine.timeout();
        let mut change = Change::new(if first.is_some() { "join etcd" } else { "start etcd" });
        if first.is_some() {
            change.then(Action::RemoveEtcdMember(EtcdMember::At(machine.address())));
        }
        if machine.facts.state != HostState::Blank {
            change.then(scripts::clear_failed_attempt(machine)?);
            change.then(Script::new("systemctl start kubelet"));
        }
        change.then(
            Script::new("echo etcd >").arg(paths::BUILDING).then(Script::new("rm -f").arg(paths::JOB_STATUS)),
        );
        files::write_for_pods(machine, &self.encryption, Stage::Off, &mut change, seen)?;
        change.then(Script::new("mkdir -p").arg(paths::PATCHES));
        members::issue(machine, &members::CERTIFICATES, &mut change)?;
        let is_restored = first.is_none() && machine.facts.has_staged_backup();
        if let Some(first) = first {
            change.then(Action::AddEtcdLearner { via: first.address(), then: generate_joining(machine)? });
            change.then(Action::PromoteEtcdLearner { via: first.address() });
        } else {
            if is_restored {
                change.then(super::restore_staged(machine, seen)?);
            }
            change.then(kubeadm_with(
                &config::with_local_etcd(machine, &[])?,
                &["init", "phase", "etcd", "local"],
            ));
        }
        change.wait("waiting for etcd", timeout, members::has_leader(machine));
        change.steps.extend(is_restored.then(|| super::space::clear_restored_alarms(machine)));
        change.then(Script::new("rm -rf").args([paths::BUILDING, paths::STAGED_BACKUP]));
        change.evidence.push(static_pod::log(Target::Etcd));
        (change.disruption, change.proves_itself) = (Disruption::TakesTurn, true);
        Ok(change.into())
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        self.need(&seen.without_outputs())
    }
}
