//! etcd as a systemd service, which kubeadm takes for an external one.
//!
//! What says who a member is, is written once and then kept, so an adopted member keeps its name and certificates.

use std::collections::BTreeMap;
use std::time::Duration;

use super::members;
use crate::diagnostic::Result;
use crate::facts::paths::{self, ETCD_JOINING, ETCD_SETTINGS};
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::kubeadm::config::arguments;
use crate::kubeadm::encryption::Stage;
use crate::resource::change::{Action, Change, Step};
use crate::resource::unit::Unit;
use crate::resource::{Need, Resource};
use crate::shell::Script;
use crate::text::https_url;

pub type Settings = BTreeMap<String, String>;

const SET_ASIDE: &str = r#"systemctl stop etcd 2>/dev/null || true
[ ! -e /var/lib/etcd/member ] || mv /var/lib/etcd/member "$(mktemp -d "$state/failed-attempt-etcd.XXX")""#;
const SEED_CA: &str = r#"mkdir -p /etc/kubernetes/pki/etcd
[ ! -e "$seed/pki/etcd/ca.key" ] || cp -p "$seed/pki/etcd/ca.crt" "$seed/pki/etcd/ca.key" /etc/kubernetes/pki/etcd"#;

pub fn parse(text: &str) -> Settings {
    let assignments =
        text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
    let plain = |value: &str| serde_json::from_str::<String>(value).unwrap_or(value.into());
    assignments.map(|(name, value)| (name.trim().into(), plain(value.trim()))).collect()
}

/// The argument that a variable stands for, unless it says who the member is.
pub fn argument_of(variable: &str) -> Option<String> {
    let name = variable.strip_prefix("ETCD_")?.to_lowercase().replace('_', "-");
    let is_identity = ["name", "data-dir"].contains(&name.as_str())
        || name.starts_with("initial-")
        || ["-urls", "-file", "-cert-auth"].iter().any(|end| name.ends_with(end));
    (!is_identity).then_some(name)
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
            ("DATA_DIR", "/var/lib/etcd".into()),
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

    fn start(&self, seen: &Observation) -> Result<Change> {
        let machine = self.machine;
        let first = machine.survey.first_etcd().filter(|first| first.name() != machine.name());
        let mut change = Change::new(if first.is_some() { "join etcd" } else { "start etcd" });
        change.steps.extend(first.map(|_| Action::DropEtcdMember(machine.address()).into()));
        change.steps.extend(seen.has(ETCD_JOINING).then(|| Script::new(SET_ASIDE).into()));
        change.write(seen, ETCD_JOINING, "", 0o600);
        let is_seeded = first.is_none() && machine.facts.seen.has(paths::SEED_INFO);
        change.steps.extend(is_seeded.then(|| Script::new(SEED_CA).with("seed", paths::SEED).into()));
        members::issue(machine, &members::CERTIFICATES, &mut change)?;
        self.unit.write_files(&mut change, seen);
        change.write(seen, ETCD_SETTINGS, text(&self.with_arguments(self.identity(first.is_some()))), 0o600);
        if let Some(first) = first {
            let note = Script::new(r#"echo "ETCD_INITIAL_CLUSTER=$members" >>"#).arg(ETCD_SETTINGS);
            change.then(members::add_learner(machine, first, note));
        } else if is_seeded {
            change.then(super::restore_seed(machine)?);
        }
        let start = Script::new("systemctl daemon-reload; systemctl -q enable etcd; systemctl restart etcd");
        change.then(Step::long("starting etcd", Duration::from_secs(300), start));
        change.steps.extend(first.map(|first| members::promote(machine, first)));
        change.then(Step::wait("waiting for etcd", machine.timeout(), members::has_leader(machine)));
        // A control plane goes on to take the cluster's keys from the seed.
        let done = [ETCD_JOINING, &paths::pending("etcd")].map(String::from).into_iter();
        change.then(
            Script::new("rm -rf")
                .args(done.chain(machine.host.is_dedicated_etcd().then(|| paths::SEED.into()))),
        );
        change.quote_journal("etcd");
        (change.takes_turn, change.proves_itself) = (true, true);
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
        let (machine, live) = (self.machine, parse(&seen.text(ETCD_SETTINGS)));
        let (wanted, mut change) = (self.with_arguments(live.clone()), Change::new("configure etcd"));
        let must_restart = (wanted != live && change.amend(seen, ETCD_SETTINGS, text(&wanted)))
            | self.unit.write_files(&mut change, seen);
        self.unit.enable(&mut change, seen);
        if must_restart || self.unit.is_due(seen) {
            self.unit.restart(&mut change, seen, machine.timeout(), members::has_leader(machine));
            change.restarts.push("etcd".into());
            change.warnings.extend(
                (machine.survey.etcd_machines().count() == 1)
                    .then(|| "it is the only member, so the API is down meanwhile".into()),
            );
        }
        Ok(change.into())
    }
}
