//! A live control plane's pods, files and certificate.

use std::rc::Rc;

use serde::Deserialize;

use super::{pod_comparison, serving_names};
use crate::diagnostic::Result;
use crate::document;
use crate::facts::etcd_storage::Storage;
use crate::facts::static_pod::StaticPod;
use crate::facts::{Machine, Observation, Probe, paths};
use crate::inventory::Target;
use crate::kubeadm::config::{self, files};
use crate::kubeadm::encryption::{self, Encryption, Stage};
use crate::kubeadm::etcd::{self, storage};
use crate::kubeadm::manifests::{GENERATED, generate, generated_in};
use crate::kubeadm::static_pod;
use crate::kubeadm::version;
use crate::resource::{Change, Disruption, Need, Resource, Restart, content};
use crate::shell::Script;

const SUMMARY: &str = "configure the control plane";
/// Turning encryption on or off takes more than one round over the control planes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Round {
    Settings,
    StartEncrypting,
    StopDecrypting,
}

pub struct ControlPlane<'a> {
    machine: Machine<'a>,
    encryption: Rc<Encryption>,
    stage: Stage,
    generate: Script,
}

impl<'a> ControlPlane<'a> {
    pub fn new(machine: Machine<'a>, encryption: Rc<Encryption>, round: Round) -> Result<Option<Self>> {
        let first = encryption.first_stage(machine);
        let stage = match (round, encryption.goal) {
            (Round::Settings, _) => first,
            (Round::StartEncrypting, Stage::On | Stage::Local) | (Round::StopDecrypting, Stage::Off)
                if first != encryption.goal =>
            {
                encryption.goal
            }
            _ => return Ok(None),
        };
        Ok(Some(Self { machine, encryption, stage, generate: generate(machine, stage)? }))
    }

    fn summary(&self) -> String {
        match (self.encryption.is_changing, self.stage) {
            _ if self.machine.host.is_dedicated_etcd() => "configure etcd".into(),
            (false, _) => SUMMARY.into(),
            (true, Stage::Off) => format!("{SUMMARY}, with no encryption key"),
            (true, Stage::Readable) => format!("{SUMMARY}, to read encrypted Secrets and write plain ones"),
            (true, Stage::Local) => {
                format!("{SUMMARY}, to read through the KMS and write with the local key")
            }
            (true, Stage::On) => format!("{SUMMARY}, to encrypt Secrets"),
        }
    }

    /// The file of the host that ran init is kept current, for operators who go on with kubeadm alone.
    fn write_kubeadm_config(&self, change: &mut Change, seen: &Observation) -> Result<()> {
        let old = document::from_yaml_stream(&seen.text(paths::KUBEADM_CONFIG), "").unwrap_or_default();
        if let Some(init) = old.first().filter(|first| first["kind"] == "InitConfiguration") {
            let shared = config::shared(self.machine.inventory, self.stage)?;
            // kubeadm reads no file of mixed API versions.
            let fresh = config::init(self.machine)?.document;
            let init = if init["apiVersion"] == fresh["apiVersion"] { init } else { &fresh };
            if old[1..] != shared {
                change.write(
                    seen,
                    paths::KUBEADM_CONFIG,
                    document::to_yaml_stream([init].into_iter().chain(&shared))?,
                    0o600,
                );
            }
        }
        Ok(())
    }

    fn replace_pod(
        &self,
        pod: Target,
        generated: &Observation,
        change: &mut Change,
        seen: &Observation,
    ) -> Result<()> {
        let (machine, path) = (self.machine, static_pod::manifest_path(pod));
        let old = document::from_yaml(&seen.text(&path), &path).unwrap_or_default();
        let text = keep_membership(&generated.text(&path), &seen.text(&path));
        let new = document::from_yaml(&text, &path)?;
        let differs = pod_comparison::differs(pod, &old, &new);
        if !differs && !seen.has(&paths::pending(&pod.name())) {
            return Ok(());
        }
        if differs && pod == Target::Etcd {
            let [old, new] = [&old, &new].map(StaticPod::of);
            storage::check_unmoved(Storage::of_pod(&old), Storage::of_pod(&new))?;
            etcd::version::check_images(&old.image, &new.image)?;
        }
        change.reasons.extend(static_pod::manifest_fault(pod, seen));
        if differs {
            static_pod::replace(machine, pod, (&text, &new), change, seen);
            return Ok(());
        }
        // A run was cut off either side of the write, so the manifest before this one is not known.
        change.restarts.push(Restart::of_pod(pod));
        change.evidence.push(static_pod::log(pod));
        change.reasons.push(format!("an earlier run was cut off while it restarted {}", pod.name()));
        change.then(static_pod::await_interrupted(machine, pod, &new));
        Ok(())
    }
}

/// etcd reads `--initial-cluster` only at its first start, and a member that joined has another value than init gives.
fn keep_membership(generated: &str, live: &str) -> String {
    let is_membership = |line: &&str| {
        line.trim_start().starts_with("- --initial-cluster=") || line.contains("--initial-cluster-state=")
    };
    let mut own: Vec<&str> = live.split_inclusive('\n').filter(is_membership).collect();
    if own.is_empty() {
        return generated.into();
    }
    let swap = |line| if is_membership(&line) { std::mem::take(&mut own).concat() } else { line.to_owned() };
    generated.split_inclusive('\n').map(swap).collect()
}

impl Resource for ControlPlane<'_> {
    fn probe(&self) -> Probe {
        use paths::*;
        Probe::paths([
            MANIFESTS,
            PATCHES,
            API_SERVER_FILES,
            CONTROLLER_MANAGER_FILES,
            SCHEDULER_FILES,
            KUBEADM_CONFIG,
            ETCD_CLIENT_FILES,
            PENDING,
            paths::API_SERVER_CERTIFICATE,
        ])
        .command(GENERATED, self.generate.clone())
        .cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let machine = self.machine;
        let Some(generated) = generated_in(seen)? else {
            return Ok(Need::later(self.summary(), "kubeadm to be installed"));
        };

        let mut change = Change::new(self.summary());
        self.write_kubeadm_config(&mut change, seen)?;
        files::write_for_pods(machine, &self.encryption, self.stage, &mut change, seen)?;
        let restore_certificate = if machine.host.is_dedicated_etcd() {
            None
        } else {
            serving_names::converge(machine, &mut change, seen)?
        };
        let reissues = restore_certificate.is_some();
        change.recovery = Some(Vec::from_iter(restore_certificate));
        for pod in Target::PODS.into_iter().filter(|pod| static_pod::is_expected(machine, *pod)) {
            self.replace_pod(pod, &generated, &mut change, seen)?;
        }
        if !reissues && change.edits().next().is_none() {
            change.recovery = None;
        }
        if reissues {
            change.then(serving_names::tidy());
            change.disruption = Disruption::TakesTurn;
        }
        let is_at_goal = self.stage.encrypts() && self.stage == self.encryption.goal;
        if self.encryption.is_changing && is_at_goal && !change.steps.is_empty() {
            change.mark_pending(encryption::REWRITE);
        }
        Ok(change.into())
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        match version::is_behind(self.machine) {
            true => Ok(Need::later(self.summary(), "the new kubeadm")),
            false => self.need(seen),
        }
    }

    fn content(&self) -> Result<String> {
        let mut change = Change::default();
        files::write_for_pods(
            self.machine,
            &self.encryption,
            self.stage,
            &mut change,
            &Observation::default(),
        )?;
        Ok(format!("{} {}", content::digest(&change), self.generate))
    }
}
