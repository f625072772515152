//! The certificates, keys and kubeconfigs that a host needs and lacks, and how each can be had again.

pub mod cross_sign;
pub mod key_rotation;
pub mod kubelet;
pub mod own_ca;
pub mod reload;
pub mod repair;
pub mod rotating;

use std::fmt;

use crate::facts::pki::{CLUSTER_CA, CREDENTIALS, Credential, Defect, Kind, Pki};
use crate::facts::{Machine, paths};
use crate::inventory::Target;
use crate::kubeadm::static_pod;
use crate::shell::quote_if_needed;

/// Stand for kprov's own requests, and for the renewal of certificates.
pub const KUBECTL: &str = "kubectl";
pub const KUBEADM: &str = "kubeadm";
pub const KUBELET: &str = "kubelet";
/// Where kubespray keeps what `pki` links to.
const OTHER_FOLDER: &str = "/etc/kubernetes/ssl/";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadFile {
    pub path: String,
    pub defect: Defect,
    /// The components that read it.
    pub users: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Remedy<'a> {
    Issue,
    CopyFrom(Machine<'a>),
    /// The CA's certificate, which each kubeconfig holds too.
    TakeFromKubeconfig,
    BootstrapKubelet,
    /// One of kprov's own files, which the inventory gives.
    Write,
}

impl fmt::Display for BadFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.defect {
            Defect::Missing => "is missing or empty",
            Defect::Damaged => "is damaged",
            Defect::Mismatched => "does not match its certificate or public key",
            Defect::OtherIssuer => "is of another CA",
            Defect::Replaced => "is not the CA that signed this host's certificates",
            Defect::UnlikePeers => "is not the same on every control plane",
        };
        write!(f, "{} {what}", self.path)
    }
}

/// The static pods that kubeadm gives the file to.
fn usual_readers(name: &str) -> &'static [Target] {
    use Target::{Etcd, KubeApiserver, KubeControllerManager, KubeScheduler};
    match name {
        "ca.crt" | "front-proxy-ca.crt" | "sa.key" => &[KubeApiserver, KubeControllerManager],
        "ca.key" | "controller-manager.conf" => &[KubeControllerManager],
        "scheduler.conf" => &[KubeScheduler],
        "etcd/ca.crt" => &[Etcd, KubeApiserver],
        _ if name.starts_with("etcd/server.") || name.starts_with("etcd/peer.") => &[Etcd],
        _ if ["apiserver", "front-proxy-client", "sa.pub"].iter().any(|start| name.starts_with(start)) => {
            &[KubeApiserver]
        }
        _ => &[],
    }
}

/// A member that is still to join gets its files then, and one that leaves needs them no more.
fn keeps_etcd(machine: Machine) -> bool {
    machine.holds_etcd() && !machine.is_gaining_etcd() && !machine.is_leaving_etcd()
}

fn is_read_by(machine: Machine, pod: Target, path: &str) -> bool {
    let is_service = pod == Target::Etcd && keeps_etcd(machine) && !machine.runs_etcd_pod();
    let settings = if is_service { paths::ETCD_SETTINGS.into() } else { static_pod::manifest_path(pod) };
    match machine.facts.seen.text(&settings) {
        _ if !is_service && !static_pod::is_expected(machine, pod) => false,
        none if none.is_empty() => {
            !path.contains("etcd") || machine.inventory.cluster.etcd.external.is_none()
        }
        text => text.contains(path) || text.contains(&path.replace(paths::PKI, OTHER_FOLDER)),
    }
}

pub fn users(machine: Machine, path: &str) -> Vec<String> {
    let name = path.trim_start_matches(paths::PKI).trim_start_matches("/etc/kubernetes/");
    let (is_plane, holds_etcd) = (machine.host.is_control_plane(), keeps_etcd(machine));
    // With an external CA, no host has a CA's key.
    let signs = || !is_plane || is_read_by(machine, Target::KubeControllerManager, paths::CA_KEY);
    let other = match name {
        "admin.conf" => is_plane.then_some(KUBECTL),
        "etcd/ca.crt" | "etcd/healthcheck-client.crt" | "etcd/healthcheck-client.key" => {
            holds_etcd.then_some(KUBECTL)
        }
        "front-proxy-ca.key" => (is_plane && signs()).then_some(KUBEADM),
        "etcd/ca.key" => (holds_etcd && signs()).then_some(KUBEADM),
        _ if machine.host.is_dedicated_etcd() => None,
        "ca.crt" => Some(KUBELET),
        _ => (name.contains("kubelet.conf") || name.starts_with("/var/lib/kubelet/"))
            .then_some(KUBELET)
            .filter(|_| !machine.facts.has.bootstrap_kubelet_conf),
    };
    let pods = usual_readers(name).iter().filter(|pod| is_read_by(machine, **pod, path));
    pods.map(|pod| pod.name()).chain(other.map(String::from)).collect()
}

/// The host whose copy of a shared key counts: one of more than half of those that have a whole one.
fn reference<'a>(machine: Machine<'a>, name: &str) -> Option<Machine<'a>> {
    let key = |holder: &Machine<'a>| holder.facts.pki.shared_keys.get(name);
    let holders = machine.survey.state_holders().filter(|holder| holder.facts.is_node());
    let holders: Vec<Machine> = holders.filter(|holder| key(holder).is_some()).collect();
    let is_of_majority = |one: &&Machine<'a>| {
        holders.iter().filter(|other| key(other) == key(one)).count() * 2 > holders.len()
    };
    holders.iter().find(is_of_majority).copied()
}

/// As the facts show them.
pub fn bad_files(machine: Machine) -> Vec<BadFile> {
    let mut bad = bad_files_in(machine, &machine.facts.pki);
    for missing in machine.facts.missing_files.iter().filter(|_| machine.facts.is_node()) {
        let path = missing.path.replace(OTHER_FOLDER, paths::PKI);
        if Credential::of_file(&path).is_none() {
            let (path, users) = (missing.path.clone(), vec![missing.component.clone()]);
            bad.push(BadFile { path, defect: Defect::Missing, users });
        }
    }
    bad
}

/// Only kubeadm's own files.
fn bad_files_in(machine: Machine, pki: &Pki) -> Vec<BadFile> {
    let mut bad = Vec::new();
    for credential in CREDENTIALS.into_iter().filter(|_| machine.facts.is_node()) {
        // Control planes turn to a new CA or service account key one at a time.
        let is_rotated = matches!(machine.survey.rotation(), Ok(Some(one)) if one.cas.contains_key(credential.name))
            || credential.kind == Kind::ServiceAccountKey
                && key_rotation::Key::ServiceAccount.is_rotating(machine.survey);
        let is_unlike_peers =
            pki.shared_keys.get(credential.name).filter(|_| !is_rotated).is_some_and(|own| {
                let peer = reference(machine, credential.name);
                peer.and_then(|peer| peer.facts.pki.shared_keys.get(credential.name)) != Some(own)
            });
        for (path, is_public) in credential.files().into_iter().zip([true, false]) {
            let unlike = (is_unlike_peers && is_public).then_some(Defect::UnlikePeers);
            let Some(defect) = pki.defects.get(&path).copied().or(unlike) else { continue };
            let users = users(machine, &path);
            bad.extend((!users.is_empty()).then_some(BadFile { path, defect, users }));
        }
    }
    bad
}

impl BadFile {
    pub fn credential(&self) -> Option<Credential> {
        Credential::of_file(&self.path)
    }

    /// Whether a process can have started with it, and so may hold the wrong one.
    pub fn is_loadable(&self) -> bool {
        !matches!(self.defect, Defect::Missing | Defect::Damaged)
    }

    /// `None` if only a backup has the file, or kprov cannot tell which copy is the right one.
    pub fn remedy<'a>(&self, machine: Machine<'a>) -> Option<Remedy<'a>> {
        let Some(credential) = self.credential() else {
            let has_key = |plane: Machine| plane.facts.seen.has(paths::ENCRYPTION);
            let is_known =
                self.path != paths::ENCRYPTION || machine.survey.control_plane_machines().any(has_key);
            return (self.path.starts_with("/etc/kubernetes/kprov/") && is_known).then_some(Remedy::Write);
        };
        let can_sign = |signer: Machine, ca: &str| {
            let is_own = signer.facts.pki.shared_keys.contains_key(ca);
            is_own || reference(signer, ca).is_some() && !is_of_another_cluster(signer, ca)
        };
        match (credential.kind, credential.issuer()) {
            (Kind::Kubeconfig, _) if credential.name == KUBELET => {
                let lead = machine.survey.machine(machine.survey.lead)?;
                can_sign(lead, CLUSTER_CA).then_some(Remedy::BootstrapKubelet)
            }
            (_, Some(ca)) => can_sign(machine, ca).then_some(Remedy::Issue),
            _ if is_of_another_cluster(machine, credential.name) || self.is_foreign_cluster_ca() => None,
            _ => reference(machine, credential.name).map(Remedy::CopyFrom).or_else(|| {
                let is_known = self.path == paths::CA && machine.facts.pki.ca_of_kubeconfigs.is_some();
                is_known.then_some(Remedy::TakeFromKubeconfig)
            }),
        }
    }

    fn is_foreign_cluster_ca(&self) -> bool {
        self.path == paths::CA && self.defect == Defect::UnlikePeers
    }

    pub fn hint(&self, machine: Machine) -> String {
        let apply = format!("`kprov apply {}`", quote_if_needed(machine.inventory.file()));
        match self.remedy(machine) {
            Some(Remedy::Issue | Remedy::BootstrapKubelet) => format!("{apply} issues it again"),
            Some(Remedy::CopyFrom(peer)) => format!("{apply} copies it from {}", peer.name()),
            Some(Remedy::TakeFromKubeconfig | Remedy::Write) => format!("{apply} writes it again"),
            None if self.defect == Defect::UnlikePeers => {
                "find out which copy is the cluster's, and put that one on every control plane".into()
            }
            None if self.credential().is_some_and(|credential| credential.issuer().is_some()) => {
                "kprov has no key of its CA to issue it with; get it from whoever holds that key".into()
            }
            None => "copy it from another control plane, or from a backup".into(),
        }
    }
}

/// The cluster's CA is what tells whose a host is, so a whole one is never overwritten.
fn is_of_another_cluster(machine: Machine, name: &str) -> bool {
    name == CLUSTER_CA && machine.facts.pki.defects.get(paths::CA) == Some(&Defect::Replaced)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;

    /// Each control plane's service account key is the byte given, and 0 stands for a missing one.
    fn sources(keys: &[u8]) -> Vec<String> {
        let names = &["cp1", "cp2", "cp3"][..keys.len()];
        let mut cluster = Fixture::of(names);
        for (name, key) in names.iter().zip(keys) {
            cluster.put(name, paths::API_SERVER_MANIFEST, "/etc/kubernetes/pki/sa.pub");
            let pki = &mut cluster.facts.get_mut(*name).unwrap().pki;
            match key {
                0 => drop(pki.defects.insert("/etc/kubernetes/pki/sa.pub".into(), Defect::Missing)),
                _ => drop(pki.shared_keys.insert("sa", vec![*key])),
            }
        }
        let source = |machine| match bad_files(machine).first().map(|file| file.remedy(machine)) {
            None => "fine".into(),
            Some(Some(Remedy::CopyFrom(peer))) => peer.name().to_owned(),
            Some(_) => "unknown".into(),
        };
        cluster.survey(&[]).machines().map(source).collect()
    }

    #[test]
    fn a_shared_key_is_copied_only_from_a_majority_of_those_that_have_one() {
        assert_eq!(sources(&[1, 1, 1]), ["fine", "fine", "fine"]);
        assert_eq!(sources(&[2, 1, 1]), ["cp2", "fine", "fine"]);
        assert_eq!(sources(&[0, 0, 1]), ["cp3", "cp3", "fine"]);
        assert_eq!(sources(&[0, 1, 2]), ["unknown", "unknown", "unknown"]);
        assert_eq!(sources(&[0]), ["unknown"]);
    }
}
