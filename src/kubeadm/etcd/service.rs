//! etcd as a systemd service, which kubeadm takes for an external one.
//!
//! What says who a member is, is written once and then kept, so an adopted member keeps its name and certificates.

use std::time::Duration;

use super::{members, storage, version};
use crate::diagnostic::Result;
use crate::facts::etcd_storage::{DEFAULT_DATA_DIR, Settings, Storage, parse_settings};
use crate::facts::paths::{self, ETCD_JOINING, ETCD_SETTINGS};
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::{Target, Version};
use crate::kubeadm::config::arguments;
use crate::kubeadm::defaults;
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::scripts;
use crate::resource::change::EtcdMember;
use crate::resource::release::{Program, Release};
use crate::resource::unit::{self, Unit};
use crate::resource::{Action, Change, Disruption, Need, Resource, Restart, Step};
use crate::shell::Script;
use crate::text::https_url;

const KEPT_PROGRAM: &str = "/var/lib/kprov/staging/previous-etcd";

/// The argument that a variable stands for, unless it says who the member is.
pub fn argument_of(variable: &str) -> Option<String> {
    let name = variable.strip_prefix("ETCD_")?.to_lowercase().replace('_', "-");
    let is_identity = ["name", "data-dir"].contains(&name.as_str())
        || name.starts_with("initial-")
        || ["-urls", "-file", "-cert-auth"].iter().any(|end| name.ends_with(end));
    (!is_identity).then_some(name)
}

/// Losing a variable that only restates etcd's default is no difference.
fn differs(live: &Settings, wanted: &Settings) -> bool {
    let is_idle = |variable: &String, value: &String| {
        let is_default = |name: String| defaults::is_default(Target::Etcd, &name, value);
        !wanted.contains_key(variable) && argument_of(variable).is_some_and(is_default)
    };
    let plain = |(variable, value): (&String, &String)| (variable.clone(), defaults::plain(value).to_owned());
    live.iter().filter(|(variable, value)| !is_idle(variable, value)).map(plain).ne(wanted.iter().map(plain))
}

fn text(settings: &Settings) -> String {
    let lines = settings.iter().map(|(name, value)| format!("{name}={}\n", serde_json::json!(value)));
    format!(
        "# kprov keeps this equal to cluster.etcd.args, but for the member's name, addresses and files.\n{}",
        lines.collect::<String>()
    )
}

pub struct EtcdService<'a> {
    pub machine: Machine<'a>,
    pub unit: Unit,
    /// If set, the member gets only this version, on its way to the next minor.
    pub patch: Option<Version>,
}

impl EtcdService<'_> {
    fn with_arguments(&self, mut identity: Settings) -> Settings {
        let [.., etcd] = arguments::of_all(self.machine.inventory, Stage::Off);
        identity.retain(|name, _| argument_of(name).is_none());
        let variable = |name: &str| format!("ETCD_{}", name.to_uppercase().replace('-', "_"));
        identity.extend(etcd.all().map(|(name, value)| (variable(name), value.into())));
        identity
    }

    fn identity(&self, joins: bool) -> Settings {
        let (name, [clients, peers]) =
            (self.machine.name(), [2379, 2380].map(|port| https_url(self.machine.address(), port)));
        let file = |name| format!("/etc/kubernetes/pki/etcd/{name}");
        let mut settings = vec![
            ("NAME", name.to_owned()),
            ("DATA_DIR", DEFAULT_DATA_DIR.into()),
            ("LISTEN_CLIENT_URLS", format!("{clients},https://127.0.0.1:2379")),
            ("ADVERTISE_CLIENT_URLS", clients),
            ("LISTEN_PEER_URLS", peers.clone()),
            ("INITIAL_ADVERTISE_PEER_URLS", peers.clone()),
            ("CLIENT_CERT_AUTH", "true".into()),
            ("TRUSTED_CA_FILE", file("ca.crt")),
            ("CERT_FILE", file("server.crt")),
            ("KEY_FILE", file("server.key")),
            ("PEER_CLIENT_CERT_AUTH", "true".into()),
            ("PEER_TRUSTED_CA_FILE", file("ca.crt")),
            ("PEER_CERT_FILE", file("peer.crt")),
            ("PEER_KEY_FILE", file("peer.key")),
        ];
        // One that joins learns the others' names when it is added.
        settings.push(if joins {
            ("INITIAL_CLUSTER_STATE", "existing".into())
        } else {
            ("INITIAL_CLUSTER", format!("{name}={peers}"))
        });
        settings.into_iter().map(|(name, value)| (format!("ETCD_{name}"), value)).collect()
    }

    /// Within the member's own restart, so that one member at a time has the new version. Returns the undo.
    fn replace_program(&self, change: &mut Change) -> Result<Option<Step>> {
        let machine = self.machine;
        let Some(release) = Release::new(machine, Program::Etcd)
            .filter(|_| version::changes(machine) == Ok(true))
            .map(|release| release.at(self.patch))
        else {
            return Ok(None);
        };
        let Need::Change(install) = release.need(&Observation::default())? else { return Ok(None) };
        let installed = machine.facts.installed.get(Program::Etcd.name());
        let program =
            installed.and_then(|old| old.foreign_path.clone()).unwrap_or_else(|| Program::Etcd.path(machine));
        let script = |code| {
            Script::new(code)
                .with("kept", KEPT_PROGRAM)
                .with("program", &program)
                .with("record", format!("{}etcd", paths::INSTALLED))
        };
        change.summary = install.summary;
        change.then(script(include_str!("sh/keep_program.sh")));
        change.steps.extend(install.steps);
        change.proves_itself = true;
        Ok(Some(script(include_str!("sh/put_program_back.sh")).into()))
    }

    fn start(&self, seen: &Observation) -> Result<Change> {
        let machine = self.machine;
        let first = machine.survey.first_etcd().filter(|first| first.name() != machine.name());
        let mut change = Change::new(if first.is_some() { "join etcd" } else { "start etcd" });
        change
            .steps
            .extend(first.map(|_| Action::RemoveEtcdMember(EtcdMember::At(machine.address())).into()));
        // A member that joins must start empty.
        if seen.has(ETCD_JOINING) || first.is_some() && machine.facts.has.etcd_data {
            change.then(scripts::before_dismantling(machine)?.then(sh!("set_attempt_aside")));
        }
        change.write(seen, ETCD_JOINING, "", 0o600);
        let is_restored = first.is_none() && machine.facts.has_staged_backup();
        change
            .steps
            .extend(is_restored.then(|| sh!("copy_staged_ca").with("staged", paths::STAGED_BACKUP).into()));
        members::issue(machine, &members::CERTIFICATES, &mut change)?;
        self.unit.write_files(&mut change, seen);
        change.write(seen, ETCD_SETTINGS, text(&self.with_arguments(self.identity(first.is_some()))), 0o600);
        if let Some(first) = first {
            let note = Script::new(r#"echo "ETCD_INITIAL_CLUSTER=$members" >>"#).arg(ETCD_SETTINGS);
            change.then(Action::AddEtcdLearner { via: first.address(), then: note });
        } else if is_restored {
            change.then(super::restore_staged(machine, seen)?);
        }
        let start = Script::new("systemctl daemon-reload; systemctl -q enable etcd")
            .then(unit::restart_afresh("etcd"));
        change.long("starting etcd", Duration::from_secs(300), start);
        change.steps.extend(first.map(|first| Action::PromoteEtcdLearner { via: first.address() }.into()));
        change.wait("waiting for etcd", machine.timeout(), members::has_leader(machine));
        change.steps.extend(is_restored.then(|| super::space::clear_restored_alarms(machine)));
        // The lead goes on to take the cluster's keys from the staged backup.
        let done = [ETCD_JOINING, &paths::pending("etcd")].map(String::from).into_iter();
        change.then(
            Script::new("rm -rf").args(done.chain((!machine.is_lead()).then(|| paths::STAGED_BACKUP.into()))),
        );
        change.quote_journal("etcd");
        (change.disruption, change.proves_itself) = (Disruption::TakesTurn, true);
        Ok(change)
    }
}

impl Resource for EtcdService<'_> {
    fn probe(&self) -> Probe {
        self.unit.probe().path(ETCD_SETTINGS).path(ETCD_JOINING)
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        if !self.machine.facts.runs_etcd_service() {
            return self.start(seen).map(Need::from);
        }
        let (machine, live) = (self.machine, parse_settings(&seen.text(ETCD_SETTINGS)));
        let wanted = if self.patch.is_some() { live.clone() } else { self.with_arguments(live.clone()) };
        let mut change = Change::new("configure etcd");
        storage::check_unmoved(Storage::of_service(&live), Storage::of_service(&wanted))?;
        let put_program_back = self.replace_program(&mut change)?;
        let must_restart = put_program_back.is_some()
            | (differs(&live, &wanted) && change.amend(seen, ETCD_SETTINGS, text(&wanted)))
            | self.unit.write_files(&mut change, seen);
        self.unit.enable(&mut change, seen);
        if must_restart || self.unit.is_due(seen) {
            self.unit.restart(&mut change, seen, machine.timeout(), members::has_leader(machine));
            change.restarts.push(Restart::Etcd);
            if let Some((recovery, step)) = change.recovery.as_mut().zip(put_program_back) {
                recovery.insert(0, step);
            }
        }
        Ok(change.into())
    }
}
