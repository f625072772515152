//! The CAs that a rotation goes from and to.

use std::collections::BTreeSet;

use serde_json::json;

use crate::diagnostic::{Diagnostic, Result};
use crate::facts::key_pair::certificates_in;
use crate::facts::pki::{self, CLUSTER_CA, ETCD_CA, FRONT_PROXY_CA};
use crate::facts::probe::parse_files;
use crate::facts::rotation::{self, CaChange, KeyPair, Rotation};
use crate::facts::{Machine, Observation, Probe, Survey, paths};
use crate::kubeadm::pki::{bad_files, cross_sign::cross_sign, own_ca, users};
use crate::kubeadm::{config, scripts};
use crate::shell::Script;

const MADE: &str = "new CAs";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Ca {
    Cluster,
    FrontProxy,
    Etcd,
}

impl Ca {
    pub fn credential(self) -> &'static str {
        match self {
            Self::Cluster => CLUSTER_CA,
            Self::FrontProxy => FRONT_PROXY_CA,
            Self::Etcd => ETCD_CA,
        }
    }
}

/// Those that are named, or else all that kprov manages. Fails unless the hosts' files are sound.
pub fn choose(survey: &Survey, named: &[Ca]) -> Result<BTreeSet<Ca>> {
    let is_external = survey.inventory.cluster.etcd.external.is_some();
    let managed = [Ca::Cluster, Ca::FrontProxy].into_iter().chain((!is_external).then_some(Ca::Etcd));
    let chosen: BTreeSet<Ca> =
        if named.is_empty() { managed.collect() } else { named.iter().copied().collect() };
    for machine in survey.machines().filter(|machine| machine.facts.is_node()) {
        if let Some(file) = bad_files(machine).first() {
            return Err(Diagnostic::new(file.to_string()).on(machine.name()).hint(file.hint(machine)));
        }
        let reads = |pod: &str| users(machine, paths::ETCD_CA).iter().any(|user| user == pod);
        let has_other_files = machine.host.is_control_plane() && !reads("kube-apiserver")
            || machine.holds_etcd() && !reads("etcd");
        if chosen.contains(&Ca::Etcd) && (is_external || has_other_files) {
            let error = Diagnostic::new(format!(
                "etcd's CA cannot be rotated, as the host does not read it from {}",
                paths::ETCD_CA
            ));
            return Err(error.on(machine.name()).hint("rotate the others, with --ca cluster,front-proxy"));
        }
    }
    Ok(chosen)
}

/// Reads the present CAs, and has kubeadm make new ones in a private mount, which leaves the host as it is.
pub fn probe(lead: Machine, chosen: &BTreeSet<Ca>) -> Result<Probe> {
    let mut cluster = config::cluster_with_local_etcd(lead.inventory, &[])?;
    cluster["certificatesDir"] = json!(paths::PKI);
    let mut script = Script::new("mount -n -t tmpfs tmpfs /etc/kubernetes");
    for ca in chosen {
        script = script.then(scripts::issue(lead, cluster.clone(), &ca.credential().replace('/', "-"))?);
    }
    let script = script.group(">&2").then(Script::new("show_files").arg(paths::PKI));
    Ok(Probe::paths(pki::files()).command(MADE, scripts::in_private_mounts(script)))
}

fn pair_in(seen: &Observation, name: &str) -> Result<KeyPair> {
    let [certificate, key] = ["crt", "key"].map(|end| format!("{}{name}.{end}", paths::PKI));
    match &certificates_in(seen.bytes(&certificate))[..] {
        _ if !seen.has(&key) => {
            Err(Diagnostic::new(format!("{key} is missing")).hint("kprov rotates only a CA whose key it has"))
        }
        [only] => Ok(KeyPair { certificate: only.clone(), key: seen.text(&key) }),
        _ => Err(Diagnostic::new(format!("{certificate} does not hold exactly one certificate"))
            .hint("finish the rotation that was begun by hand")),
    }
}

/// `seen` has `probe`.
pub fn rotation(lead: Machine, chosen: &BTreeSet<Ca>, seen: &Observation) -> Result<Rotation> {
    let made = seen.output(MADE)?.or_fail_quietly("kubeadm cannot make new CAs")?;
    let made = Observation { files: parse_files(&made.stdout)?, ..Observation::default() };
    let mut rotation = Rotation { format: rotation::FORMAT, id: crate::text::timestamp(), cas: [].into() };
    for (ca, name) in chosen.iter().map(|ca| (*ca, ca.credential())) {
        let old = pair_in(seen, name).map_err(|error| error.on(lead.name()))?;
        let own = if ca == Ca::Cluster { own_ca::pair(lead.inventory)? } else { None };
        let new = own.map_or_else(|| pair_in(&made, name), Ok)?;
        if new.public_key() == old.public_key() {
            return Err(Diagnostic::new("the cluster has the CA of cluster.certificates.ca already").hint(
                "put the new CA there, with a new key, or rotate the others with --ca front-proxy,etcd",
            ));
        }
        let cross_certificate = (ca == Ca::Cluster).then(|| cross_sign(&new.certificate, &old)).flatten();
        rotation.cas.insert(name.into(), CaChange { old, new, cross_certificate });
    }
    Ok(rotation)
}
