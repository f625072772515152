//! The kubelet's service, and on a node its configuration file.

use serde_json::Value;

use super::stored::{self, StoredDocument};
use crate::diagnostic::Result;
use crate::document::{self, leaves};
use crate::facts::{Machine, Observation, Probe, paths};
use crate::kubeadm::config::{credential_providers, files, kubelet};
use crate::resource::unit::{self, Unit};
use crate::resource::{Change, Need, Resource, Restart, Step, data_dir};
use crate::shell::Script;

pub const CONFIG: &str = "/var/lib/kubelet/config.yaml";
const SUMMARY: &str = "configure the kubelet";

pub fn is_healthy(config: &Value) -> Script {
    let port = config["healthzPort"].as_u64().filter(|port| *port > 0);
    sh!("kubelet_is_healthy")
        .with("url", port.map(|port| format!("http://localhost:{port}")).unwrap_or_default())
}

pub fn restart(machine: Machine) -> Step {
    Step::long("restarting kubelet", machine.timeout(), unit::restart_afresh("kubelet"))
}

/// `seen` has the configuration file, which the restart left as it was.
pub fn await_health(machine: Machine, seen: &Observation) -> Step {
    let config = document::from_yaml(&seen.text(CONFIG), CONFIG).unwrap_or_default();
    Step::wait("waiting for kubelet to be healthy", machine.timeout(), is_healthy(&config))
}

/// Before kubeadm runs: installed and enabled. kubeadm starts it.
pub struct KubeletService(pub Unit);

impl Resource for KubeletService {
    fn probe(&self) -> Probe {
        self.0.probe()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut change = Change::new("set up the kubelet's service");
        if self.0.write_files(&mut change, seen) || !seen.succeeded("enabled") {
            change.then(Script::new("systemctl daemon-reload"));
        }
        self.0.enable(&mut change, seen);
        change.remove(seen, &paths::pending(self.0.name));
        Ok(change.into())
    }
}

/// On a node: running with the stored configuration and this host's own settings.
pub struct Kubelet<'a> {
    pub machine: Machine<'a>,
    pub unit: Unit,
}

/// The flag in kprov's unit wins. Without it, one that somebody else gave the kubelet stays.
pub fn check_data_dir(machine: Machine) -> Result<()> {
    let (folders, wanted) = (&machine.facts.data_dirs, machine.host.kubelet.data_dir.as_deref());
    if !folders.has_kubelet_unit {
        return Ok(());
    }
    data_dir::check_unmoved(
        machine,
        "kubelet",
        folders.kubelet(),
        wanted.unwrap_or(folders.kubelet_without_kprov()),
    )
}

impl Kubelet<'_> {
    /// The file is kubeadm's, so its mode changes only with `private_files`. The unit tells what that was.
    fn config_mode(&self, seen: &Observation) -> u32 {
        let mode_of = |path: &str| seen.files.get(path).map(|file| file.mode);
        let was_private = self.unit.files.iter().all(|(path, _)| mode_of(path) == Some(0o600));
        mode_of(CONFIG)
            .filter(|_| !was_private && !self.unit.is_private)
            .unwrap_or(self.machine.host.file_mode())
    }

    /// The kubelet does not start while one of the programs is missing.
    fn check_credential_providers(&self) -> Vec<Step> {
        let kubelet = &self.machine.host.kubelet;
        let check = r#"[ -x "$program" ] || fail "the credential provider $program is not installed""#;
        let programs = kubelet
            .credential_providers
            .keys()
            .map(|name| format!("{}/{name}", kubelet.credential_provider_dir()));
        programs.map(|program| Script::new(check).with("program", program).into()).collect()
    }

    fn wanted(&self, live: &Value, seen: &Observation) -> Result<Value> {
        let shared = kubelet::shared(self.machine.inventory)?;
        let mut wanted = match &seen.cluster {
            Some(view) => StoredDocument::read(view, stored::KUBELET, shared)?.next,
            // A broken kubelet may be the very reason that the API is down.
            None => leaves::reconcile(live, &Value::Null, &shared),
        };
        // kubeadm sets this for each node.
        if let Some(endpoint) = live.get("containerRuntimeEndpoint") {
            wanted["containerRuntimeEndpoint"] = endpoint.clone();
        }
        json_patch::merge(&mut wanted, &kubelet::host_patch(self.machine)?);
        Ok(wanted)
    }
}

impl Resource for Kubelet<'_> {
    fn probe(&self) -> Probe {
        self.unit.probe().path(CONFIG).path(files::KUBELET_PATCH).path(credential_providers::FILE).cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let live = document::from_yaml(&seen.text(CONFIG), CONFIG).unwrap_or_default();
        let wanted = self.wanted(&live, seen)?;
        check_data_dir(self.machine)?;
        let mut change = Change::new(SUMMARY);
        files::write_for_kubelet(self.machine, &mut change, seen)?;
        let mut must_restart = self.unit.write_files(&mut change, seen);
        if !credential_providers::are_used(self.machine.host) {
            change.remove(seen, credential_providers::FILE);
        }
        if !leaves::equivalent(&live, &wanted) {
            let text = document::to_sorted_yaml(&leaves::reconcile(&live, &live, &wanted))?;
            must_restart |= change.write(seen, CONFIG, text, self.config_mode(seen));
        } else {
            change.write(seen, CONFIG, seen.bytes(CONFIG), self.config_mode(seen));
        }
        self.unit.enable(&mut change, seen);
        if must_restart || self.unit.is_due(seen) {
            let timeout = self.machine.timeout();
            self.unit.restart(&mut change, seen, timeout, is_healthy(&wanted));
            change.restarts.push(Restart::Kubelet);
            change.steps.splice(..0, self.check_credential_providers());
        }
        Ok(change.into())
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        match self.machine.inventory.cluster.minor() {
            _ if self.machine.facts.is_node() => self.need(seen),
            ..=24 => Ok(Need::later(SUMMARY, "the node to join")),
            _ => Ok(Need::Nothing),
        }
    }
}
