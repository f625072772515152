//! The systemd units of a host: the container runtime, the kubelet, and kprov's own.

use std::collections::BTreeMap;

use super::finding::{Finding, Part};
use super::{commands, logs};
use crate::document;
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::host::ContainerRuntime;
use crate::kubeadm::backup::SCHEDULED_STEP;
use crate::kubeadm::tasks::kubelet;
use crate::resource::containerd::{self, config};
use crate::resource::unit::in_words;
use crate::shell::Script;
use crate::text::counted;

const UNITS: &str = "units";
pub const CRI: &str = "CRI";
/// Each is judged only where it is installed, so that an edit which is not applied yet is no fault.
const OPTIONAL: [(&str, Part); 5] = [
    ("kprov-haproxy", Part::Balancer),
    ("kprov-keepalived", Part::Balancer),
    ("kprov-network", Part::Routes),
    ("kprov-backup.timer", Part::Upkeep),
    ("kprov-renew.timer", Part::Upkeep),
];
const JOBS: [(&str, &str); 2] = [("kprov-backup", "backup"), ("kprov-renew", "renewal of certificates")];

#[derive(Clone, Debug, Default)]
struct State {
    load: String,
    active: String,
    at_boot: String,
    restarts: usize,
}

pub struct Units<'a> {
    machine: Machine<'a>,
    states: BTreeMap<String, State>,
    /// Empty unless the backup timer is at work, or failed when it last was.
    backup_step: String,
}

fn required(machine: Machine) -> Vec<&'static str> {
    let for_pods = machine
        .runtime()
        .map(|_| machine.running_runtime())
        .into_iter()
        .flat_map(|runtime| [runtime.name(), "kubelet"]);
    for_pods.chain((machine.holds_etcd() && !machine.runs_etcd_pod()).then_some("etcd")).collect()
}

pub fn probe(machine: Machine) -> Probe {
    let names =
        required(machine).into_iter().chain(OPTIONAL.map(|(name, _)| name)).chain(JOBS.map(|(name, _)| name));
    let show = Script::new("systemctl show -p Id,LoadState,ActiveState,UnitFileState,NRestarts").args(names);
    let probe = Probe::paths([kubelet::CONFIG, config::FILE, SCHEDULED_STEP]).command(UNITS, show);
    match machine.runtime().map(|_| machine.running_runtime()) {
        Some(ContainerRuntime::CriO) => {
            probe.command(CRI, machine.crictl().args(["--timeout", "10s", "version"]))
        }
        Some(_) => probe.command(CRI, Script::new(containerd::CRI_IS_LOADED)),
        None => probe,
    }
}

fn parse(printed: &str) -> BTreeMap<String, State> {
    let state = |block: &str| {
        let values: BTreeMap<&str, &str> = block.lines().filter_map(|line| line.split_once('=')).collect();
        let value = |key| values.get(key).copied().unwrap_or_default().to_owned();
        let (load, active, at_boot) = (value("LoadState"), value("ActiveState"), value("UnitFileState"));
        let restarts = value("NRestarts").parse().unwrap_or_default();
        Some((
            values.get("Id")?.trim_end_matches(".service").into(),
            State { load, active, at_boot, restarts },
        ))
    };
    printed.split("\n\n").filter_map(state).collect()
}

impl<'a> Units<'a> {
    pub fn new(machine: Machine<'a>, seen: &Observation) -> Self {
        Self {
            machine,
            states: seen.printed(UNITS).map(|printed| parse(&printed)).unwrap_or_default(),
            backup_step: seen.text(SCHEDULED_STEP).trim().into(),
        }
    }

    fn is_installed(&self, unit: &str) -> bool {
        self.states.get(unit).is_some_and(|state| state.load != "not-found")
    }

    fn expected(&self) -> impl Iterator<Item = &'static str> {
        let optional = OPTIONAL.into_iter().map(|(name, _)| name).filter(|name| self.is_installed(name));
        required(self.machine).into_iter().chain(optional)
    }

    pub fn stopped(&self) -> impl Iterator<Item = String> {
        let is_stopped = |unit: &&str| self.states.get(*unit).is_some_and(|state| state.active != "active");
        self.expected().filter(is_stopped).map(String::from)
    }

    /// How often systemd has started each again since somebody last did.
    pub fn restarts(&self) -> impl Iterator<Item = (String, usize)> {
        required(self.machine)
            .into_iter()
            .filter_map(|unit| Some((unit.into(), self.states.get(unit)?.restarts)))
    }

    fn with_journal(&self, finding: Finding, unit: &str) -> Finding {
        let journal = Script::new("journalctl --no-pager -n 100 -o cat -u").arg(unit);
        finding.follow_up(self.machine.name(), journal, logs::quote)
    }

    pub fn judge(&self, unit: &str, part: Part) -> Option<Finding> {
        let (machine, name) = (self.machine, in_words(unit));
        let Some(state) = self.states.get(unit) else {
            let finding = Finding::error(part, format!("systemd does not tell whether {name} runs"));
            return Some(finding.advice("look at `systemctl status` on the host"));
        };
        let apply = commands::apply(machine.inventory);
        let error = |problem: &str| Finding::error(part, format!("{name} {problem}")).command(apply.clone());
        Some(match (&*state.load, &*state.active) {
            ("masked", _) => {
                let unmask = commands::on_host(machine, &format!("systemctl unmask {unit}"));
                error("is masked").command(commands::then_apply(machine.inventory, unmask))
            }
            ("not-found", _) => error("has no systemd unit"),
            (_, "inactive") => {
                error("is not running").evidence([format!("its unit is inactive and {}", state.at_boot)])
            }
            (_, "active" | "reloading") if state.at_boot == "disabled" => {
                Finding::warning(part, format!("{name} would not start at boot")).command(apply)
            }
            (_, "active" | "reloading") => return None,
            (_, active) => {
                let evidence = format!("its unit is {active}, after {}", counted(state.restarts, "restart"));
                self.with_journal(error("keeps exiting").may_follow().evidence([evidence]), unit).advice(
                    "`apply` puts kprov's files and programs back; if the log names something else, fix that",
                )
            }
        })
    }

    pub fn judge_runtime(&self, runtime: ContainerRuntime, seen: &Observation) -> Vec<Finding> {
        let (machine, unit) = (self.machine, runtime.name());
        if let (ContainerRuntime::Containerd, Err(error)) =
            (runtime, config::parse(&seen.text(config::FILE), config::FILE))
        {
            let finding = Finding::error(Part::Runtime, format!("{} is not valid TOML", config::FILE));
            let finding = finding.evidence([error.in_one_line()]).advice("correct the file, or move it away");
            return vec![finding.command(commands::apply(machine.inventory))];
        }
        let of_unit = self.judge(unit, Part::Runtime);
        let is_active = self.states.get(unit).is_some_and(|state| state.active == "active");
        let of_cri = seen.outputs.get(CRI).filter(|output| is_active && !output.succeeded()).map(|output| {
            let finding = match output.status {
                containerd::CRI_NOT_LOADED => {
                    let finding =
                        Finding::error(Part::Runtime, "containerd runs, but its CRI plugin did not load");
                    self.with_journal(finding, unit).command(commands::apply(machine.inventory))
                }
                _ => Finding::error(Part::Runtime, format!("{unit} runs, but does not answer"))
                    .evidence(String::from_utf8_lossy(&output.stderr).lines().last())
                    .command(commands::on_host(machine, &format!("systemctl restart {unit}"))),
            };
            finding.may_follow()
        });
        of_cri.into_iter().chain(of_unit).collect()
    }

    /// One that keeps exiting is active for a moment each time, but never gets as far as listening.
    pub fn judge_kubelet(&self, seen: &Observation) -> Option<Finding> {
        let machine = self.machine;
        let config = document::from_yaml(&seen.text(kubelet::CONFIG), "").unwrap_or_default();
        let port =
            |(key, default)| config[key].as_u64().and_then(|port| port.try_into().ok()).unwrap_or(default);
        let ports: [u16; 2] = [("healthzPort", 10248), ("port", 10250)].map(port);
        let listens = machine.host.is_dedicated_etcd()
            || ports.iter().any(|port| machine.facts.listening.contains(port));
        let is_deaf = || {
            let finding =
                Finding::error(Part::Kubelet, "the kubelet keeps exiting, or has not finished starting");
            self.with_journal(finding.may_follow(), "kubelet").command(commands::apply(machine.inventory))
        };
        self.judge("kubelet", Part::Kubelet).or_else(|| (!listens).then(is_deaf))
    }

    /// `None` if the host has none of them.
    pub fn judge_optional(&self) -> Option<Vec<Finding>> {
        let installed: Vec<_> = OPTIONAL.into_iter().filter(|(name, _)| self.is_installed(name)).collect();
        let failed_job = |(unit, what): (&str, &str)| {
            let step = if unit == "kprov-backup" { &self.backup_step } else { "" };
            let outcome = match step {
                "encrypt" => "could not be encrypted, so none was kept",
                "copy" => "was not copied off the host: cluster.etcd.backup.copy_command failed",
                _ => "failed",
            };
            let finding = Finding::warning(Part::Upkeep, format!("the last scheduled {what} {outcome}"));
            let start = commands::on_host(self.machine, &format!("systemctl start {unit}.service"));
            let active = &self.states.get(unit)?.active;
            let has_failed =
                self.is_installed(unit) && (active == "failed" || active == "inactive" && !step.is_empty());
            has_failed.then(|| self.with_journal(finding, unit).command(start))
        };
        let findings = installed.iter().filter_map(|(name, part)| self.judge(name, *part));
        (!installed.is_empty()).then(|| findings.chain(JOBS.into_iter().filter_map(failed_job)).collect())
    }
}
