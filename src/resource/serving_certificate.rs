//! Approval of a kubelet's request for a serving certificate.
//!
//! A request is approved only if the node itself made it, and every name in it
//! is one that the inventory gives that node.

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509CertificationRequest, parse_x509_pem};

use super::{Cause, Change, Need, Resource, Step};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::{Machine, Observation, Probe};
use crate::shell::Script;
use crate::text::joined;

pub const CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet-server-current.pem";
const SUMMARY: &str = "approve the kubelet's serving certificate";

pub struct ServingCertificate<'a>(pub Machine<'a>);

impl Resource for ServingCertificate<'_> {
    fn probe(&self) -> Probe {
        Probe::default().cluster().command("issued", Script::new("test -e").arg(CERTIFICATE))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let machine = self.0;
        let user = format!("system:node:{}", machine.name());
        let requests = seen.cluster.iter().flat_map(|view| view.typed::<CertificateSigningRequest>());
        let (pending, answered): (Vec<_>, Vec<_>) = requests
            .filter(|request| request.spec.signer_name == "kubernetes.io/kubelet-serving")
            .filter(|request| request.spec.username.as_ref() == Some(&user))
            .partition(is_pending);
        let own: Vec<String> =
            machine.addresses().iter().map(ToString::to_string).chain([machine.name().into()]).collect();
        let is_own = |request: &CertificateSigningRequest| {
            requested_names(request).is_some_and(|(subject, names)| {
                subject == user && names.iter().all(|name| own.contains(name))
            })
        };
        let is_current = |request: &CertificateSigningRequest| !machine.is_moving() || is_own(request);
        let safe: Vec<&str> = pending
            .iter()
            .filter(|request| is_own(request))
            .filter_map(|request| request.metadata.name.as_deref())
            .collect();
        if safe.is_empty() {
            let node = seen.cluster.as_ref().and_then(|view| view.node(machine.name()));
            let has_no_address =
                node.is_some_and(|node| node.awaits_cloud() && node.reported_addresses().is_empty());
            return match pending.first() {
                _ if seen.succeeded("issued") || answered.iter().any(is_current) => Ok(Need::Nothing),
                // It asks only once it has addresses, which a controller that this run does not install will give it.
                None if has_no_address && machine.inventory.cluster.cloud_controller.is_none() => {
                    Ok(Need::Nothing)
                }
                None => Ok(Need::later(SUMMARY, "the kubelet to ask for one")),
                Some(request) => Err(Diagnostic::new(format!(
                    "the kubelet asks for names other than {}",
                    joined(&own, ", ")
                ))
                .hint(format!(
                    "read it with `kubectl describe csr {}`, and approve it yourself",
                    request.metadata.name.as_deref().unwrap_or_default()
                ))),
            };
        }
        let mut change = Change::new(SUMMARY);
        change.then(Step::on_lead(machine.survey, Script::new("kube certificate approve --").args(safe)));
        let issued = Script::new("test -e").arg(CERTIFICATE);
        change.wait("waiting for the certificate", machine.timeout(), issued);
        change.cause = Cause::Routine;
        Ok(change.proven())
    }
}

pub fn is_pending(request: &CertificateSigningRequest) -> bool {
    request.status.iter().flat_map(|status| &status.conditions).flatten().next().is_none()
}

/// The subject's common name, and the alternative names.
fn requested_names(request: &CertificateSigningRequest) -> Option<(String, Vec<String>)> {
    let (_, pem) = parse_x509_pem(&request.spec.request.0).ok()?;
    let (_, request) = X509CertificationRequest::from_der(&pem.contents).ok()?;
    let subject =
        request.certification_request_info.subject.iter_common_name().next()?.as_str().ok()?.to_owned();
    let names = request.requested_extensions()?.filter_map(|extension| match extension {
        ParsedExtension::SubjectAlternativeName(alternatives) => Some(&alternatives.general_names),
        _ => None,
    });
    Some((subject, names.flatten().map(name_as_text).collect::<Option<_>>()?))
}

/// A DNS name or an IP address. Other kinds of name have no place in a server's certificate.
pub fn name_as_text(name: &GeneralName) -> Option<String> {
    match *name {
        GeneralName::DNSName(name) => Some(name.to_lowercase()),
        GeneralName::IPAddress(bytes) => {
            let ipv4 = <[u8; 4]>::try_from(bytes).map(std::net::IpAddr::from);
            ipv4.or(<[u8; 16]>::try_from(bytes).map(Into::into)).ok().map(|address| address.to_string())
        }
        _ => None,
    }
}
