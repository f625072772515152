//! What a host is, learned in one round trip before anything is planned.

pub mod bundle;
pub mod certificates;
pub mod etcd;
mod machine;
pub mod paths;
pub mod probe;
pub mod resolver;
pub mod survey;
pub mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use self::probe::{Observation, Probe};
use crate::inventory::host::Architecture;
use crate::inventory::values::Version;
use crate::shell::Script;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Membership {
    #[default]
    Blank,
    /// kubeadm, started by an earlier run, is still at work.
    Joining,
    /// kubeadm, started by an earlier run, failed or was cut off.
    Failed,
    /// kubeadm is done, but the run that started it is not.
    Joined,
    Member,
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
    pub hardware: String,
    pub hostname: String,
    pub cpus: u64,
    pub memory_mib: u64,
    pub free_disk_mib: u64,
    pub glibc: Option<Version>,
    pub time: i64,
    /// Seconds by which the host's clock is ahead of the operator's.
    pub clock_offset: i64,
    pub listening: BTreeSet<u16>,
    /// Each interface's addresses.
    pub addresses: Vec<(String, IpNet)>,
    mtus: BTreeMap<String, u64>,
    default_routes: BTreeMap<String, String>,
    features: BTreeSet<String>,
    pub installed: BTreeMap<String, Installed>,
    pub membership: Membership,
    pub certificates: Vec<certificates::Certificate>,
    /// The files of `Facts::probe`, and what the resolver's probe printed.
    pub seen: Observation,
}

const CERTIFICATES: &str = "certificates";
const GATHERED: &str = "gathered";

impl Facts {
    pub fn probe() -> Probe {
        use paths::*;
        Probe::paths(["/etc/os-release", "/etc/machine-id", FORMAT, CLUSTER_NAME, LOCK, BUILDING, JOB_STATUS])
            .and(Probe::paths([
                INSTALLED,
                PENDING,
                JOIN_PATCHES_RECORD,
                CA,
                KUBEADM_CONFIG,
                API_SERVER_MANIFEST,
                ENCRYPTION,
            ]))
            .and(Probe::paths([
                ADOPTING,
                ADOPTED,
                ETCD_SETTINGS,
                ETCD_MANIFEST,
                ETCD_CA,
                SEED_INFO,
                SEED_CA,
                SEED_ENCRYPTION,
            ]))
            .command(CERTIFICATES, certificates::script())
            .command(GATHERED, Script::new(include_str!("gather.sh")))
            .and(resolver::probe())
    }

    pub fn parse(mut seen: Observation) -> Self {
        let mut facts = Self::default();
        for line in seen.printed(GATHERED).lines() {
            facts.learn(&line.split_whitespace().collect::<Vec<_>>());
        }
        facts.certificates = certificates::parse(&seen.printed(CERTIFICATES), facts.time);
        seen.outputs.retain(|name, _| ![GATHERED, CERTIFICATES].contains(name));
        for path in seen.files_below(paths::INSTALLED) {
            if let Some(version) = seen.text(path).lines().next().and_then(Version::parse) {
                let name = path.trim_start_matches(paths::INSTALLED).to_owned();
                facts.installed.insert(name, Installed { version, foreign_path: None });
            }
        }
        let is_node = facts.has("kubelet.conf")
            || [paths::CA, paths::API_SERVER_MANIFEST, paths::ETCD_MANIFEST]
                .iter()
                .any(|path| seen.has(path));
        facts.membership = match (seen.has(paths::BUILDING), seen.text(paths::JOB_STATUS).trim()) {
            (true, "") if facts.has("job") => Membership::Joining,
            (true, "0") if is_node => Membership::Joined,
            (true, _) if is_node => Membership::Failed,
            _ if is_node => Membership::Member,
            _ => Membership::Blank,
        };
        facts.seen = seen;
        facts
    }

    fn learn(&mut self, words: &[&str]) {
        let number = |word: &str| word.parse::<u64>().unwrap_or_default();
        match *words {
            ["time", seconds] => self.time = seconds.parse().unwrap_or_default(),
            ["uname", kernel, hardware] => (self.kernel, self.hardware) = (kernel.into(), hardware.into()),
            ["hostname", name] => self.hostname = name.into(),
            ["cpus", count] => self.cpus = number(count),
            ["memory", kib] => self.memory_mib = number(kib) / 1024,
            ["disk", .., free_kib, _, _] => self.free_disk_mib = number(free_kib) / 1024,
            ["glibc", _, version] => self.glibc = Version::parse(&format!("{version}.0")),
            ["has", feature] => drop(self.features.insert(feature.into())),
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

    /// One of the `has` lines of gather.sh.
    pub fn has(&self, feature: &str) -> bool {
        self.features.contains(feature)
    }

    pub fn is_node(&self) -> bool {
        matches!(self.membership, Membership::Joined | Membership::Member)
    }

    pub fn runs_etcd_service(&self) -> bool {
        self.seen.has(paths::ETCD_SETTINGS) && !self.seen.has(paths::ETCD_JOINING)
    }

    /// Whether it belongs to a cluster that is not, or not yet, kprov's.
    pub fn awaits_adoption(&self) -> bool {
        self.seen.has(paths::ADOPTING)
            || self.membership != Membership::Blank && !self.seen.has(paths::CLUSTER_NAME)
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

    pub fn default_address(&self, ipv6: bool) -> Option<IpAddr> {
        self.default_route(ipv6, "src").and_then(|source| source.parse().ok()).or_else(|| {
            let interface = self.default_route(ipv6, "dev")?;
            let own = self.addresses.iter().filter(|(name, _)| name == interface);
            own.map(|(_, range)| range.addr()).find(|address| address.is_ipv6() == ipv6)
        })
    }
}
