//! The operator's own CA for the cluster, which is often an intermediate one.

use x509_parser::pem::parse_x509_pem;

use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::facts::key_pair::{certificates_in, public_half_of, public_key_in};
use crate::facts::pki::CLUSTER_CA;
use crate::facts::rotation::KeyPair;
use crate::facts::{Machine, Observation, Survey, paths};
use crate::inventory::Inventory;
use crate::inventory::certificates::OwnCa;
use crate::resource::Change;
use crate::shell::quote_if_needed;

const KEY: [&str; 3] = ["cluster", "certificates", "ca"];

/// Without the rest of its chain, since the cluster would admit every client of a root that it trusted.
fn certificate(own: &OwnCa) -> String {
    certificates_in(own.cert.text.as_bytes()).into_iter().next().unwrap_or_default()
}

fn fault(certificate: &str) -> Option<&'static str> {
    let block = parse_x509_pem(certificate.as_bytes()).ok();
    let Some(parsed) = block.as_ref().and_then(|(_, block)| block.parse_x509().ok()) else {
        return Some("holds no certificate in PEM form");
    };
    let may_sign = parsed.key_usage().ok().flatten().is_none_or(|usage| usage.value.key_cert_sign());
    match parsed.is_ca() && may_sign {
        false => Some("does not start with a CA that may sign certificates"),
        true => (!parsed.validity().is_valid()).then_some("has expired, or is not valid yet"),
    }
}

pub fn check(inventory: &Inventory, findings: &mut Findings) {
    let Some(own) = &inventory.cluster.certificates.ca else { return };
    if let Some(fault) = fault(&certificate(own)) {
        let error =
            Diagnostic::new(format!("{} {fault}", own.cert.path.display())).at(inventory.locate(&KEY));
        findings.error(error.hint("put the CA that is to sign the cluster's certificates first in the file"));
    }
}

pub fn pair(inventory: &Inventory) -> Result<Option<KeyPair>> {
    let Some(own) = &inventory.cluster.certificates.ca else { return Ok(None) };
    let key = format!("{}\n", crate::text::as_on_unix(&own.key.reveal()?).trim());
    let pair = KeyPair { certificate: certificate(own), key };
    if public_half_of(pair.key.as_bytes()) != Some(pair.public_key()) {
        let error = Diagnostic::new(format!(
            "cluster.certificates.ca.key is not the key of {}",
            own.cert.path.display()
        ));
        return Err(error
            .at(inventory.locate(&KEY))
            .hint("give that certificate's key, as PEM with no passphrase"));
    }
    Ok(Some(pair))
}

/// kubeadm init takes a CA that it finds.
pub fn write(machine: Machine, change: &mut Change) -> Result<()> {
    if machine.survey.is_offline {
        return Ok(());
    }
    if let Some(pair) = pair(machine.inventory)? {
        change.write(&Observation::default(), paths::CA, &pair.certificate, 0o644);
        change.write_secret(&Observation::default(), paths::CA_KEY, Some(&pair.key));
    }
    Ok(())
}

/// If the cluster neither has the inventory's CA nor is on its way to it.
pub fn drift(survey: &Survey) -> Option<Diagnostic> {
    let wanted = public_key_in(certificate(survey.inventory.cluster.certificates.ca.as_ref()?).as_bytes())?;
    let lead = survey.machine(survey.lead).filter(|lead| lead.facts.is_node())?;
    let command = format!("kprov certs rotate-ca {} --ca cluster", quote_if_needed(survey.inventory.file()));
    (!lead.facts.pki.trusted.get(CLUSTER_CA)?.contains(&wanted)).then(|| {
        Diagnostic::new("the cluster has another CA than cluster.certificates.ca")
            .hint(format!("`{command}` moves to it"))
    })
}
