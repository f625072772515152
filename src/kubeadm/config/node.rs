//! The InitConfiguration and the JoinConfiguration.

use serde_json::{Value, json};

use super::{arguments, of_kind};
use crate::diagnostic::{Context, Result};
use crate::document::without_blanks;
use crate::facts::node::GROUP_LABEL;
use crate::facts::{Machine, paths};
use crate::inventory::host::Check;
use crate::inventory::patching::{self, Patched};
use crate::inventory::taint::Taint;
use crate::inventory::{Host, Target};
use crate::kubeadm::etcd::storage::configured_data_dir;
use crate::kubeadm::phases::{self, Subcommand};
use crate::text::joined;
use crate::{crypto, secret};

pub struct JoinSecrets {
    pub token_id: String,
    pub token_secret: String,
    pub ca_hash: String,
    pub certificate_key: String,
}

impl JoinSecrets {
    pub fn placeholders() -> Self {
        let zeros = |count| "0".repeat(count);
        Self { token_id: zeros(6), token_secret: zeros(16), ca_hash: zeros(64), certificate_key: zeros(64) }
    }

    pub fn fresh(ca: &str) -> Result<Self> {
        let (_, pem) =
            x509_parser::pem::parse_x509_pem(ca.as_bytes()).context("cannot read the cluster's CA")?;
        let certificate = pem.parse_x509().context("cannot read the cluster's CA")?;
        let secrets = Self {
            token_id: crypto::random_hex::<3>()?,
            token_secret: crypto::random_bytes::<16>()?.iter().map(|byte| base36(*byte)).collect(),
            ca_hash: crypto::sha256(certificate.public_key().raw),
            certificate_key: crypto::random_hex::<32>()?,
        };
        secret::register(&secrets.token());
        secret::register(&secrets.token_secret);
        secret::register(&secrets.certificate_key);
        Ok(secrets)
    }

    pub fn token(&self) -> String {
        format!("{}.{}", self.token_id, self.token_secret)
    }
}

fn base36(byte: u8) -> char {
    char::from_digit(u32::from(byte) % 36, 36).unwrap_or('0')
}

/// The kubelet refuses to start with most labels below kubernetes.io and k8s.io. Those go through the API.
pub fn may_be_kubelet_label(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_within = |parent: &str| domain == parent || domain.ends_with(&format!(".{parent}"));
    !is_within("kubernetes.io") && !is_within("k8s.io")
}

pub fn ignored_preflight_errors(machine: Machine, more: &[&str]) -> Vec<String> {
    let preflight = &machine.host.preflight;
    let implied = preflight.ignore.iter().filter_map(|check| match check {
        Check::Cpus => Some("NumCPU"),
        Check::Memory => Some("Mem"),
        Check::Cgroups | Check::Kernel => Some("SystemVerification"),
        _ => None,
    });
    let mut names: Vec<String> = more
        .iter()
        .copied()
        .chain(implied)
        .chain(preflight.kubeadm_ignore.iter().map(|name| &**name))
        .map(Into::into)
        .collect();
    // A file system of its own has a lost+found, which kubeadm takes for data.
    if machine.facts.has.etcd_disk && machine.runs_etcd_pod() {
        names.extend(
            configured_data_dir(machine.inventory)
                .map(|folder| format!("DirAvailable-{}", folder.replace('/', "-"))),
        );
    }
    if preflight.ignore.contains(&Check::Ports) {
        names.extend(crate::preflight::ports(machine).iter().map(|port| format!("Port-{port}")));
    }

    // kubeadm refuses `all` beside another name.
    if names.iter().any(|name| name.eq_ignore_ascii_case("all")) { vec!["all".into()] } else { names }
}

pub fn kubelet_labels(host: &Host) -> String {
    let labels = host.labels.iter().filter(|(key, _)| may_be_kubelet_label(key));
    let group =
        host.groups.iter().filter(|_| host.is_stand_in()).map(|group| format!("{GROUP_LABEL}={group}"));
    joined(labels.map(|(key, value)| format!("{key}={value}")).chain(group), ",")
}

/// A node that joins by itself goes by its own host name and address.
fn registration(machine: Machine) -> Value {
    let (host, labels) = (machine.host, kubelet_labels(machine.host));
    let addresses = joined(machine.addresses().into_iter().filter(|_| !host.is_stand_in()), ",");
    let flags = [("node-ip", addresses.as_str()), ("node-labels", &labels)];
    json!({
        "name": (!host.is_stand_in()).then_some(&host.name),
        "criSocket": host.runtime.socket(),
        "kubeletExtraArgs": arguments::encode(machine.inventory, flags.into_iter().filter(|(_, value)| !value.is_empty())),
        "ignorePreflightErrors": ignored_preflight_errors(machine, &[]),
        // kprov pulls what the node runs. kubeadm would also pull skipped add-ons, and its own sandbox image.
        "imagePullPolicy": "Never",
    })
}

fn finish(machine: Machine, command: Subcommand, mut fields: Value) -> Result<Patched> {
    let (kind, target) = match command {
        Subcommand::Init => ("InitConfiguration", Target::KubeadmInit),
        _ => ("JoinConfiguration", Target::KubeadmJoin),
    };
    fields["nodeRegistration"] = registration(machine);
    fields["skipPhases"] = json!(phases::skipped(machine.inventory, command));
    if !super::files::patches(machine, None)?.is_empty() {
        fields["patches"] = json!({"directory": paths::PATCHES.trim_end_matches('/')});
    }
    let mut document = of_kind(machine.inventory, kind, fields);
    let taint = |taint: &Taint| {
        without_blanks(json!({"key": taint.key, "value": taint.value, "effect": taint.effect}))
    };
    // An absent list would mean kubeadm's default, so the empty one is written out.
    document["nodeRegistration"]["taints"] =
        machine.host.lasting_taints().iter().chain(&machine.host.registration_taints).map(taint).collect();
    patching::apply(document, machine.host, target, |_| false)
}

fn local_endpoint(machine: Machine) -> Value {
    json!({"advertiseAddress": machine.address(), "bindPort": machine.inventory.cluster.api_port()})
}

pub fn init(machine: Machine) -> Result<Patched> {
    // kubeadm always makes a token. Nobody is told this one.
    let fields = json!({"bootstrapTokens": [{"ttl": "1m0s"}], "localAPIEndpoint": local_endpoint(machine)});
    finish(machine, Subcommand::Init, fields)
}

pub fn join(machine: Machine, secrets: &JoinSecrets) -> Result<Patched> {
    let mut fields = json!({"discovery": {"bootstrapToken": {
        "apiServerEndpoint": machine.inventory.cluster.endpoint(),
        "token": secrets.token(),
        "caCertHashes": [format!("sha256:{}", secrets.ca_hash)],
    }}});
    if machine.host.is_control_plane() {
        fields["controlPlane"] =
            json!({"localAPIEndpoint": local_endpoint(machine), "certificateKey": secrets.certificate_key});
    }
    finish(machine, Subcommand::Join, fields)
}
