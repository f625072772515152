//! What `apply`, a join and a restore must keep up while CAs are rotated.

use serde_json::json;

use crate::diagnostic::Result;
use crate::document::to_yaml;
use crate::facts::key_pair::{certificates_in, public_key_in};
use crate::facts::paths::API_SERVER_CERTIFICATE;
use crate::facts::pki::{CLUSTER_CA, is_signed};
use crate::facts::rotation::CaChange;
use crate::facts::{Machine, Observation, Probe, paths};
use crate::resource::{Cause, Change, Need, Resource};

pub const SIGNER_PATCH: &str = "/etc/kubernetes/kprov/patches/kube-controller-manager-signer+json.yaml";

/// The controller manager refuses to sign with a file of two certificates. The last of a repeated flag counts.
pub fn signer_flag() -> String {
    format!("--cluster-signing-cert-file={}", paths::SIGNING_CA)
}

pub fn signer_patch() -> Result<String> {
    to_yaml(&json!([{"op": "add", "path": "/spec/containers/0/command/-", "value": signer_flag()}]))
}

fn cluster_change<'a>(machine: Machine<'a>) -> Result<Option<&'a CaChange>> {
    let rotation = machine.survey.rotation()?.filter(|_| machine.host.is_control_plane());
    Ok(rotation.and_then(|rotation| rotation.cas.get(CLUSTER_CA)))
}

/// What the host's API server sends after its own certificate, or will once it has joined.
pub fn cross_certificate<'a>(machine: Machine<'a>) -> Option<&'a str> {
    let (ca, signer) = (cluster_change(machine).ok()??, signing_ca(machine).ok()??);
    ca.cross_certificate.as_deref().filter(|_| public_key_in(signer.as_bytes()) == Some(ca.new.public_key()))
}

/// The first of two certificates in the `ca.crt` that this control plane has, or will get from the lead.
pub fn signing_ca(machine: Machine) -> Result<Option<String>> {
    let source =
        if machine.facts.is_node() { Some(machine) } else { machine.survey.machine(machine.survey.lead) };
    let Some((source, _)) = source.zip(cluster_change(machine)?) else { return Ok(None) };
    let path = if source.facts.is_node() { paths::CA } else { paths::STAGED_CA };
    let cas = certificates_in(source.facts.seen.bytes(path));
    Ok(cas.first().filter(|_| cas.len() > 1).cloned())
}

/// For a control plane that is about to join, or to start from a backup.
pub fn write_files(machine: Machine, change: &mut Change) -> Result<()> {
    let blank = Observation::default();
    if let Some(rotation) = machine.survey.rotation()?.filter(|_| machine.host.is_control_plane()) {
        change.write_secret(&blank, paths::ROTATION, Some(&rotation.to_text()));
    }
    if let Some(certificate) = signing_ca(machine)? {
        change.write(&blank, paths::SIGNING_CA, certificate, 0o644);
    }
    Ok(())
}

/// kubeadm leaves it out of each certificate that it issues for the API server.
pub struct CrossCertificate<'a>(&'a CaChange, &'a str);

impl<'a> CrossCertificate<'a> {
    pub fn new(machine: Machine<'a>) -> Result<Option<Self>> {
        Ok(cluster_change(machine)?
            .and_then(|change| Some(Self(change, change.cross_certificate.as_deref()?))))
    }
}

impl Resource for CrossCertificate<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([API_SERVER_CERTIFICATE, paths::CA])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let Self(rotated, cross) = self;
        let mut change = Change::new("let clients of the old CA trust the API server");
        if let [own] = &certificates_in(seen.bytes(API_SERVER_CERTIFICATE))[..]
            && certificates_in(seen.bytes(paths::CA)).len() > 1
            && is_signed(own.as_bytes(), rotated.new.certificate.as_bytes())
        {
            change.amend(seen, API_SERVER_CERTIFICATE, format!("{own}{cross}"));
        }
        change.cause = Cause::Routine;
        Ok(change.into())
    }
}
