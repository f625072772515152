//! What the host's other managers are told, so that they leave Kubernetes alone. None of it restarts a part of a node.

use super::release::Program;
use super::{Cause, Change, Need, OWNED_HEADER, Resource};
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe};
use crate::shell::Script;
use crate::text::joined;

const NETWORKD: &str = "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n";
const POD_INTERFACES: [&str; 11] = [
    "cni0",
    "kprov0",
    "cali*",
    "tunl*",
    "vxlan.calico",
    "vxlan-v6.calico",
    "flannel*",
    "cilium_*",
    "ovn0",
    "kube-ipvs0",
    "nodelocaldns",
];
/// An environment file of the operator's still wins over this.
const NO_PROXY: &str = "[Service]\nEnvironment=HTTP_PROXY= HTTPS_PROXY= http_proxy= https_proxy=\n";
/// Where the programs of pod networks, containers and volumes lie.
const TRUSTED_FOLDERS: [&str; 5] =
    ["/opt/cni", "/run/containerd", "/var/lib/containerd", "/var/lib/containers", "/var/lib/kubelet"];

/// A file for a manager that the host has.
struct Setting {
    /// As has_manager.sh names it.
    manager: &'static str,
    path: String,
    text: String,
    reload: &'static str,
}

pub struct Coexistence(Vec<Setting>);

impl Coexistence {
    pub fn new(machine: Machine) -> Option<Self> {
        let mut settings = all(machine);
        settings
            .retain(|setting| machine.facts.managers.contains(setting.manager) || machine.host.is_stand_in());
        (!settings.is_empty()).then_some(Self(settings))
    }
}

fn all(machine: Machine) -> Vec<Setting> {
    let setting = |manager, path: &str, text: &str, reload| Setting {
        manager,
        path: path.into(),
        text: format!("{OWNED_HEADER}{text}"),
        reload,
    };
    let unmanaged = joined(POD_INTERFACES.map(|name| format!("interface-name:{name}")), ";");
    let programs = Program::ALL.map(Program::name).into_iter().chain([
        "containerd-shim-runc-v2",
        "ctr",
        "etcdctl",
        "etcdutl",
    ]);
    let own = [&machine.host.containerd.data_dir, &machine.host.kubelet.data_dir]
        .into_iter()
        .filter_map(Option::as_deref);
    let trusted = programs.map(|name| format!("path={}/{name}", machine.host.bin_dir()));
    let crio = Program::Crio.folder(machine.host);
    let trusted = trusted
        .chain(TRUSTED_FOLDERS.into_iter().chain([&*crio]).chain(own).map(|folder| format!("dir={folder}/")));
    let mut settings = vec![
        // networkd reads it when it next starts, which is when it would remove routes.
        setting("systemd-networkd", "/etc/systemd/networkd.conf.d/kprov.conf", NETWORKD, ":"),
        setting(
            "NetworkManager",
            "/etc/NetworkManager/conf.d/90-kprov.conf",
            &format!("[keyfile]\nunmanaged-devices+={unmanaged}\n"),
            "systemctl reload NetworkManager",
        ),
        setting(
            "fapolicyd",
            "/etc/fapolicyd/rules.d/25-kprov.rules",
            &joined(trusted.map(|object| format!("allow perm=any all : {object}\n")), ""),
            "systemctl restart fapolicyd",
        ),
    ];
    // The runtime keeps systemd's proxy, for its pulls. The others talk only to the cluster.
    let runs_etcd_service = machine.holds_etcd() && !machine.runs_etcd_pod();
    for unit in ["kubelet", "kprov-"].into_iter().chain(runs_etcd_service.then_some("etcd")) {
        let path = format!("/etc/systemd/system/{unit}.service.d/kprov-no-proxy.conf");
        settings.push(setting("systemd-proxy", &path, NO_PROXY, "systemctl daemon-reload"));
    }
    settings
}

impl Resource for Coexistence {
    fn probe(&self) -> Probe {
        Probe::paths(self.0.iter().map(|setting| &setting.path))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (mut change, mut changed) = (Change::default(), indexmap::IndexSet::new());
        for setting in &self.0 {
            if change.write(seen, &setting.path, &setting.text, 0o644) {
                change.then(Script::new(setting.reload));
                changed.insert(setting.manager);
            }
        }
        let managers = changed.iter().map(|name| name.replace("systemd-proxy", "systemd's proxy"));
        change.summary = format!("keep {} out of Kubernetes' way", joined(managers, " and "));
        // Loosening a security policy needs consent.
        change.cause = Cause::routine_if(!changed.contains("fapolicyd"));
        change.recovery = Some(Vec::new());
        Ok(change.into())
    }

    /// The node itself finds out which managers it has.
    fn at_boot(&self) -> Result<Need> {
        let mut change = Change::new("keep the host's other managers out of Kubernetes' way");
        let write = r#"has_manager "$manager" || exit 0; remember "$path"; mkdir -p "${path%/*}"; printf %s "$text" >"$path""#;
        let mut script = crate::facts::has_manager();
        for Setting { manager, path, text, reload } in &self.0 {
            let one =
                Script::new(write).then(Script::new(reload)).with("manager", manager).with("path", path);
            script = script.then(one.with("text", text).subshell());
        }
        change.then(script);
        Ok(change.into())
    }
}
