//! What a host is, learned in one round trip before anything is planned.

pub mod bundle;
pub mod certificates;
mod data_dirs;
pub mod endpoint;
pub mod etcd;
pub mod etcd_storage;
pub mod family;
mod features;
#[cfg(test)]
pub mod fixture;
pub mod identity;
pub mod key_pair;
pub mod kubeconfig;
pub mod migration;
pub mod node;
pub mod paths;
pub mod pki;
pub mod placement;
pub mod pod;
pub mod probe;
pub mod resolver;
pub mod rotation;
pub mod state;
pub mod static_pod;
pub mod survey;
pub mod unfinished;
pub mod view;
pub mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use self::family::Family;
pub use self::placement::Placement;
pub use self::probe::{Observation, Probe};
pub use self::state::HostState;
use self::state::{Attempt, Evidence, Job};
pub use self::survey::{Machine, Survey};
pub use self::view::ClusterView;
use crate::diagnostic::{Context, Result};
use crate::inventory::host::Architecture;
use crate::inventory::network::Tunnel;
use crate::inventory::{Host, Version};
use crate::shell::Script;
use crate::text::joined;

/// A file that a component is configured to read, and that is absent or empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MissingFile {
    pub component: String,
    pub path: String,
}

#[derive(Clone, Debug)]
pub struct Installed {
    pub version: Version,
    /// Set when somebody else installed it.
    pub foreign_path: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub kernel: String,
    /// As `uname -r` prints it.
    pub kernel_release: String,
    pub systemd: Option<u32>,
    /// What the firmware says of the machine's maker.
    pub vendor: String,
    /// The file from which cloud-init writes /etc/hosts at each boot.
    pub hosts_template: Option<String>,
    /// The interfaces whose IPv6 routes come from router advertisements.
    pub advertised: BTreeSet<String>,
    pub hardware: String,
    pub hostname: String,
    pub cpus: u64,
    pub memory_mib: u64,
    pub free_disk_mib: u64,
    pub glibc: Option<Version>,
    pub time: i64,
    /// In seconds.
    pub uptime: i64,
    /// Seconds by which the host's clock is ahead of the operator's.
    pub clock_offset: i64,
    pub listening: BTreeSet<u16>,
    /// On a host that is no node: the policy and then the rules of iptables' INPUT chain, each with whether it is IPv6's.
    pub input_chain: Vec<(bool, String)>,
    /// Each interface's addresses.
    pub addresses: Vec<(String, IpNet)>,
    /// What the kubelet is told to report.
    node_ips: Vec<IpAddr>,
    mtus: BTreeMap<String, u64>,
    default_routes: BTreeMap<String, String>,
    pub has: features::Features,
    pub cgroup_controllers: BTreeSet<String>,
    /// The running services that kprov must keep out of Kubernetes' way, as has_manager.sh names them.
    pub managers: BTreeSet<String>,
    pub package_managers: BTreeSet<String>,
    /// The runtimes, and etcd, that have a systemd unit.
    pub units: BTreeSet<String>,
    processes: BTreeSet<String>,
    pub installed: BTreeMap<String, Installed>,
    pub evidence: Evidence,
    pub state: HostState,
    /// Whether another run holds the host.
    pub is_locked: bool,
    pub missing_files: BTreeSet<MissingFile>,
    pub certificates: Vec<certificates::Certificate>,
    pub pki: pki::Pki,
    pub data_dirs: data_dirs::DataDirs,
    /// The files of `Facts::probe`, and what the resolver's probe printed.
    pub seen: Observation,
}

const CERTIFICATES: &str = "certificates";
const GATHERED: &str = "gathered";
const UNGATHERED: &str = "cannot gather the host's facts";

/// Defines `missing_files`.
pub fn missing_files() -> Script {
    named_files().then(sh!("missing_files"))
}

/// Defines `named_files`.
pub fn named_files() -> Script {
    sh!("named_files")
}

/// Defines `has_manager`.
pub fn has_manager() -> Script {
    sh!("has_manager")
}

impl Facts {
    /// `etcd_data` is the folder in which the inventory wants etcd's data.
    pub fn probe(etcd_data: &str) -> Probe {
        use paths::*;
        let system = ["/etc/os-release", "/etc/machine-id"];
        let state =
            [FORMAT, CLUSTER_NAME, CLUSTER_UID, LOCK, BUILDING, JOB_STATUS, INSTALLED, PENDING, UNFINISHED];
        let history = [
            JOIN_PATCHES_RECORD,
            KUBEADM_RECORD,
            PACKAGES_RECORD,
            ADOPTING,
            ADOPTED,
            LAST_RESTORE,
            STAGED_INFO,
            STAGED_CA,
            STAGED_ENCRYPTION,
            STAGED_ROTATION,
        ];
        let cluster = [KUBEADM_CONFIG, MANIFESTS, ENCRYPTION, ETCD_SETTINGS, ROTATION];
        let gather = missing_files()
            .then(has_manager())
            .then(sh!("gather"))
            .with("etcd_data", etcd_data)
            .with("peers", PEERS)
            .with("ca_bundles", joined(Family::all().flat_map(|family| &family.ca_bundles), " "))
            .with("package_managers", joined(Family::all().flat_map(|family| &family.managers), " "));
        Probe::paths([&system[..], &state, &history, &cluster, &data_dirs::FILES].concat())
            .and(Probe::paths(pki::files()))
            .command(CERTIFICATES, certificates::script())
            .command(GATHERED, gather)
            .and(resolver::probe())
            .and(migration::probe())
    }

    /// Fails unless the probe ran to its end, since a fact that was never printed would read as absent.
    pub fn parse(mut seen: Observation, is_dedicated_etcd: bool) -> Result<Self> {
        let (mut facts, gathered) = (Self::default(), seen.printed_or(GATHERED, UNGATHERED)?);
        gathered.lines().for_each(|line| facts.learn(&line.split_whitespace().collect::<Vec<_>>()));
        let features = gathered.lines().filter_map(|line| Some((line.strip_prefix("has ")?, true)));
        facts.has = serde_json::from_value(features.collect()).context(UNGATHERED)?;
        facts.certificates = certificates::parse(&seen.output(CERTIFICATES)?.text(), facts.time);
        facts.pki = pki::Pki::of(&seen);
        for path in pki::files().filter(|path| path != paths::CA && path != paths::ETCD_CA) {
            seen.files.remove(&path);
        }
        facts.node_ips = survey::address::node_ips(&seen);
        facts.data_dirs = data_dirs::DataDirs::of(&seen);
        seen.files.retain(|path, _| !data_dirs::FILES.contains(&path.as_str()));
        seen.outputs.retain(|name, _| ![GATHERED, CERTIFICATES].contains(name));
        for path in seen.files_below(paths::INSTALLED) {
            if let Some(version) = seen.text(path).lines().next().and_then(Version::parse) {
                let name = path.trim_start_matches(paths::INSTALLED).to_owned();
                facts.installed.insert(name, Installed { version, foreign_path: None });
            }
        }
        facts.seen = seen;
        facts.evidence = facts.complete_evidence(is_dedicated_etcd);
        facts.state = HostState::of(facts.evidence);
        migration::foresee(&mut facts);
        Ok(facts)
    }

    /// Adds what the host's files show to what gather.sh printed.
    fn complete_evidence(&self, is_dedicated_etcd: bool) -> Evidence {
        let seen = &self.seen;
        Evidence {
            attempt: match seen.text(paths::BUILDING).trim() {
                _ if !seen.has(paths::BUILDING) => Attempt::None,
                "join" | "etcd" => Attempt::Join,
                _ => Attempt::Init,
            },
            job: match seen.text(paths::JOB_STATUS).trim() {
                "" => self.evidence.job,
                "0" => Job::Succeeded,
                _ => Job::Failed,
            },
            has_kubelet_credentials: self.has.kubelet_conf,
            has_cluster_files: [paths::CA, paths::API_SERVER_MANIFEST, paths::ETCD_MANIFEST]
                .iter()
                .any(|path| seen.has(path)),
            has_served: self.evidence.has_served,
            is_being_upgraded: seen.has(paths::TURN),
            is_etcd_service_only: is_dedicated_etcd && self.runs_etcd_service(),
        }
    }

    /// The facts that the host will have once a restore has taken Kubernetes off it.
    pub fn dismantled(&self) -> Self {
        use paths::*;
        let mut facts = self.clone();
        (facts.evidence, facts.state, facts.listening) = Default::default();
        (facts.certificates, facts.pki, facts.missing_files) = Default::default();
        (facts.has.kubelet_conf, facts.has.etcd_data, facts.has.etcd_objects) = Default::default();
        let gone = [CA, ROTATION, ENCRYPTION, ETCD_SETTINGS, ETCD_CA, BUILDING, TURN, SETTLING, CLUSTER_UID];
        let is_below = |path: &str| [STAGED_BACKUP, MANIFESTS].iter().any(|folder| path.starts_with(folder));
        facts.seen.files.retain(|path, _| !gone.contains(&path.as_str()) && !is_below(path));
        facts
    }

    /// Takes in one line of gather.sh.
    pub fn learn(&mut self, words: &[&str]) {
        let number = |word: &str| word.parse::<u64>().unwrap_or_default();
        match *words {
            ["time", seconds] => self.time = seconds.parse().unwrap_or_default(),
            ["uptime", seconds] => self.uptime = seconds.parse().unwrap_or_default(),
            ["uname", kernel, hardware] => (self.kernel, self.hardware) = (kernel.into(), hardware.into()),
            ["release", release] => self.kernel_release = release.into(),
            ["systemd", version, ..] => self.systemd = version.parse().ok(),
            ["vendor", ref words @ ..] => self.vendor = words.join(" "),
            ["hosts-template", path] => self.hosts_template = Some(path.into()),
            ["advertised", interface] => drop(self.advertised.insert(interface.into())),
            ["input", program, ref rule @ ..] => {
                self.input_chain.push((program.starts_with("ip6"), rule.join(" ")))
            }
            ["hostname", name] => self.hostname = name.into(),
            ["cpus", count] => self.cpus = number(count),
            ["memory", kib] => self.memory_mib = number(kib) / 1024,
            ["disk", .., free_kib, _, _] => self.free_disk_mib = number(free_kib) / 1024,
            ["glibc", _, version] => self.glibc = Version::parse(&format!("{version}.0")),
            ["locked"] => self.is_locked = true,
            ["served"] => self.evidence.has_served = true,
            // A job that is not alive and has left no status has died.
            ["job", "recorded"] => self.evidence.job = Job::Failed,
            ["job", "alive"] => self.evidence.job = Job::Running,
            ["missing", component, path] => {
                self.missing_files.insert(MissingFile { component: component.into(), path: path.into() });
            }
            ["cgroup", name] => drop(self.cgroup_controllers.insert(name.into())),
            ["manager", name] => drop(self.managers.insert(name.into())),
            ["package-manager", name] => drop(self.package_managers.insert(name.into())),
            ["unit", name] => drop(self.units.insert(name.into())),
            ["process", name] => drop(self.processes.insert(name.into())),
            ["mtu", interface, bytes] => drop(self.mtus.insert(interface.into(), number(bytes))),
            ["port", hex] => self.listening.extend(u16::from_str_radix(hex, 16)),
            ["address", _, interface, _, address, ..] => {
                let range = address.parse().or(address.parse::<IpAddr>().map(IpNet::from));
                self.addresses.extend(range.map(|range| (interface.to_owned(), range)));
            }
            [family @ ("route4" | "route6"), ..] => {
                self.default_routes.entry(family.into()).or_insert(words.join(" "));
            }
            ["foreign", name, path, ref printed @ ..] => {
                let found = Version::find_in(&printed.join(" "));
                let installed = found.map(|version| Installed { version, foreign_path: Some(path.into()) });
                self.installed.extend(installed.map(|installed| (name.to_owned(), installed)));
            }
            _ => {}
        }
    }

    /// Whether etcd or a program of the control plane has a process. The kernel keeps 15 letters of a name.
    pub fn is_running(&self, program: &str) -> bool {
        self.processes.contains(&format!("{program:.15}"))
    }

    /// How the `bridge` network is set up here, if it is.
    pub fn tunnel(&self) -> Option<Tunnel> {
        let has = &self.has;
        let ways = [
            (has.vxlan, Tunnel::Vxlan),
            (has.wireguard, Tunnel::Wireguard),
            (has.direct_routes, Tunnel::None),
        ];
        ways.into_iter().find_map(|(is_set_up, tunnel)| is_set_up.then_some(tunnel))
    }

    /// When the last run that changed the host took its lock.
    pub fn last_locked(&self) -> Option<i64> {
        crate::text::unix_time(self.seen.text(paths::LOCK).rsplit_once("since ")?.1.trim())
    }

    /// The CA of the host's cluster, also if `ca.crt` is lost.
    pub fn ca(&self) -> String {
        self.pki.ca_of_kubeconfigs.clone().unwrap_or_else(|| self.seen.text(paths::CA))
    }

    pub fn is_node(&self) -> bool {
        matches!(self.state, HostState::Joined | HostState::Member)
    }

    /// Whether it has the credentials or data of a cluster that has run.
    pub fn belongs_to_a_cluster(&self) -> bool {
        self.is_node() || self.state == HostState::PartlyInitialized
    }

    /// Whether kprov has ever changed the host, and not wiped it since.
    pub fn is_managed(&self) -> bool {
        self.seen.has(paths::FORMAT)
    }

    /// Whether a restore has left a backup here, for the next init to start from.
    pub fn has_staged_backup(&self) -> bool {
        self.seen.has(paths::STAGED_INFO)
    }

    /// Empty on a host without etcd's service.
    pub fn etcd_settings(&self) -> etcd_storage::Settings {
        etcd_storage::parse_settings(&self.seen.text(paths::ETCD_SETTINGS))
    }

    pub fn runs_etcd_service(&self) -> bool {
        self.seen.has(paths::ETCD_SETTINGS) && !self.seen.has(paths::ETCD_JOINING)
    }

    /// Whether it belongs to a cluster that is not, or not yet, kprov's.
    pub fn awaits_adoption(&self) -> bool {
        self.seen.has(paths::ADOPTING)
            || self.state != HostState::Blank && !self.seen.has(paths::CLUSTER_NAME)
    }

    pub fn architecture(&self) -> Option<Architecture> {
        match self.hardware.as_str() {
            "x86_64" => Some(Architecture::Amd64),
            "aarch64" | "arm64" => Some(Architecture::Arm64),
            _ => None,
        }
    }

    /// The distribution's `ID` and `ID_LIKE`.
    pub fn distribution(&self) -> Vec<String> {
        let release = self.seen.text("/etc/os-release");
        let values =
            release.lines().filter_map(|line| line.strip_prefix("ID=").or(line.strip_prefix("ID_LIKE=")));
        values
            .flat_map(|value| value.trim_matches(['"', '\'']).split_whitespace())
            .map(String::from)
            .collect()
    }

    pub fn interface_at(&self, address: IpAddr) -> Option<&str> {
        self.addresses.iter().find(|(_, range)| range.addr() == address).map(|(name, _)| name.as_str())
    }

    pub fn mtu_at(&self, address: IpAddr) -> u64 {
        self.interface_at(address).and_then(|name| self.mtus.get(name).copied()).unwrap_or(1500)
    }

    fn default_route(&self, ipv6: bool, field: &str) -> Option<&str> {
        let route = self.default_routes.get(if ipv6 { "route6" } else { "route4" })?;
        route.split(' ').skip_while(|word| *word != field).nth(1)
    }

    pub fn default_interface(&self) -> Option<&str> {
        self.default_route(false, "dev").or(self.default_route(true, "dev"))
    }

    /// Those that a host without `address` may take in one IP family. An interface's primary address comes first.
    pub fn addresses_for(&self, host: &Host, ipv6: bool) -> Vec<IpAddr> {
        if !host.selects_address(ipv6) {
            return Vec::from_iter(self.default_address(ipv6));
        }
        let subnets = || host.address_subnets.iter().filter(|subnet| subnet.0.addr().is_ipv6() == ipv6);
        let fits = |(interface, range): &&(String, IpNet)| {
            range.addr().is_ipv6() == ipv6
                && host.address_interface.as_deref().is_none_or(|wanted| wanted == interface)
                && (subnets().count() == 0 || subnets().any(|subnet| subnet.0.contains(&range.addr())))
        };
        self.addresses.iter().filter(fits).map(|(_, range)| range.addr()).collect()
    }

    pub fn default_address(&self, ipv6: bool) -> Option<IpAddr> {
        self.default_route(ipv6, "src").and_then(|source| source.parse().ok()).or_else(|| {
            let interface = self.default_route(ipv6, "dev")?;
            let own = self.addresses.iter().filter(|(name, _)| name == interface);
            own.map(|(_, range)| range.addr()).find(|address| address.is_ipv6() == ipv6)
        })
    }
}
