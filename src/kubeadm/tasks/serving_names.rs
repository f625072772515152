//! The names in the API server's certificate. The server reloads it by itself, so nothing restarts.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::diagnostic::Result;
use crate::document::strings;
use crate::facts::{Machine, Observation, paths};
use crate::kubeadm::config;
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::pki::rotating;
use crate::kubeadm::scripts::kubeadm_with;
use crate::resource::serving_certificate::name_as_text;
use crate::resource::{Change, Diff, Step};
use crate::shell::Script;

const RESTORE: &str = r#"[ ! -e "$stage/old/apiserver.key" ] || mv "$stage"/old/* /etc/kubernetes/pki"#;
const STAGE_FOLDER: &str = "/etc/kubernetes/pki/.kprov";

fn canonical(name: &str) -> String {
    name.parse::<IpAddr>().map_or(name.to_lowercase(), |address| address.to_string())
}

pub fn issued(certificate: &[u8]) -> Option<BTreeSet<String>> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(certificate).ok()?;
    let certificate = pem.parse_x509().ok()?;
    let names = certificate.subject_alternative_name().ok()??;
    Some(names.value.general_names.iter().filter_map(name_as_text).collect())
}

/// The names that kubeadm adds to the inventory's.
fn standard(machine: Machine) -> Vec<String> {
    let names =
        ["kubernetes", "kubernetes.default", "kubernetes.default.svc", machine.name()].map(String::from);
    let qualified = format!("kubernetes.default.svc.{}", machine.inventory.cluster.domain());
    let addresses = machine
        .inventory
        .network
        .api_address()
        .into_iter()
        .chain([machine.address()])
        .map(|address| address.to_string());
    names.into_iter().chain([qualified, machine.inventory.cluster.endpoint().host]).chain(addresses).collect()
}

/// Adds the steps that reissue the certificate if its names are wrong. Returns the step that undoes them.
pub fn converge(machine: Machine, change: &mut Change, seen: &Observation) -> Result<Option<Step>> {
    let mut cluster = config::cluster(machine.inventory, Stage::Off)?.document;
    let asked: Vec<String> = strings(&cluster["apiServer"]["certSANs"]).map(canonical).collect();
    // One that is missing or damaged is issued by an earlier task.
    let Some(present) = issued(seen.bytes(paths::API_SERVER_CERTIFICATE)) else { return Ok(None) };
    // A name that somebody else put in stays. kprov's own are those of its record.
    let recorded =
        seen.cluster.as_ref().map(|view| super::stored::record(view, "kubeadm-config")).transpose()?;
    let recorded = recorded.unwrap_or_default();
    let mut dropped: Vec<String> = strings(&recorded["apiServer"]["certSANs"]).map(canonical).collect();
    // Clients use the old way to the API until they have moved, and those outside the cluster even longer.
    if let Some(moving) = machine.survey.endpoint_move()? {
        dropped.retain(|name| *name != canonical(moving.old_host()) && name != "127.0.0.1");
    }
    let kept = present.iter().filter(|name| !dropped.contains(name)).cloned();
    let wanted: BTreeSet<String> = kept.chain(asked).chain(standard(machine)).collect();
    if wanted == present {
        return Ok(None);
    }
    cluster["apiServer"]["certSANs"] = serde_json::json!(wanted);
    cluster["certificatesDir"] = STAGE_FOLDER.into();
    let text = config::with_cluster(machine, &cluster)?;
    let issue = kubeadm_with(&text, &["init", "phase", "certs", "apiserver"]);
    let install =
        sh!("install_certificate").with("chain", rotating::cross_certificate(machine).unwrap_or_default());
    change.then(sh!("stage_certificate").then(issue).then(install).with("stage", STAGE_FOLDER));
    change.creates.extend([
        paths::API_SERVER_CERTIFICATE.into(),
        paths::API_SERVER_CERTIFICATE.replace(".crt", ".key"),
    ]);
    let names = wanted.difference(&present).map(|name| name.replace('*', "any"));
    let serves =
        Script::new(r#"for name do kube --tls-server-name "$name" get --raw /version >/dev/null; done"#);
    let timeout = machine.timeout();
    change.wait(
        "waiting for the new certificate to be served",
        timeout,
        machine.kubectl().then(serves.over(names)),
    );
    let [before, after] =
        [&present, &wanted].map(|names| names.iter().map(|name| format!("{name}\n")).collect());
    change.diffs.push(Diff { subject: "the names in the API server's certificate".into(), before, after });
    Ok(Some(Script::new(RESTORE).with("stage", STAGE_FOLDER).into()))
}

/// Drops the old pair, once it is no longer needed for an undo.
pub fn tidy() -> Script {
    Script::new("rm -rf").arg(STAGE_FOLDER)
}
