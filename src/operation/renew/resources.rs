//! A host's certificates and its kubelet's credentials, and the restart that loads them.

use std::time::Duration;

use crate::diagnostic::{Diagnostic, Result};
use crate::facts::certificates::{self, KUBELET_CLIENT, WARNING_DAYS};
use crate::facts::pki::{self, Credential};
use crate::facts::{Machine, Observation, Probe};
use crate::kubeadm::pki::{kubelet, repair};
use crate::kubeadm::{renewal, restart};
use crate::resource::{Change, Need, Resource, Unconditional};

const DEADLINE: Duration = Duration::from_secs(300);
const BOOTSTRAP_CONF: &str = "/etc/kubernetes/bootstrap-kubelet.conf";

/// A kubelet renews its own certificate in time, unless it was off or cut off.
pub fn is_stranded(machine: Machine) -> bool {
    let own = machine.facts.certificates.iter().find(|certificate| certificate.path == KUBELET_CLIENT);
    !machine.facts.has.kubelet_conf
        || !kubelet::reasons(machine).is_empty()
        || own.is_some_and(|own| own.days_left < WARNING_DAYS)
}

pub struct Certificates<'a>(pub Machine<'a>);

impl Resource for Certificates<'_> {
    fn probe(&self) -> Probe {
        Probe::paths(pki::files()).command("certificates", certificates::script())
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, before) = (self.0, &self.0.facts.certificates);
        if let Some(ca) = before.iter().find(|certificate| certificate.is_ca && certificate.has_expired()) {
            return Err(Diagnostic::new(format!("the CA {} expired on {}", ca.path, ca.expires))
                .hint("kprov rotates a CA only before it expires; see the Kubernetes manual"));
        }
        let mut now = certificates::parse(&seen.output("certificates")?.text(), machine.facts.time);
        // kubeadm passes over the client certificate of an etcd that is somebody else's.
        now.retain(|one| {
            let is_renewed = |own: Credential| own.issuer().is_some() && own.name != "kubelet";
            Credential::of_file(&one.path).is_some_and(is_renewed)
                && (machine.holds_etcd() || !one.path.contains("etcd"))
        });
        if !now.is_empty() && now.iter().all(|one| before.iter().all(|old| old.serial != one.serial)) {
            return Ok(Need::Nothing);
        }
        let mut change = Change::default();
        let repairs = repair::Certificates(machine).repair(&mut change, seen)?;
        change.summary +=
            if repairs.is_empty() { "renew the certificates" } else { ", and renew the certificates" };
        let renew = renewal::functions(machine.inventory)?.then("renew_files");
        change.long("renewing", DEADLINE, renew);
        Ok(change.into())
    }
}

pub struct KubeletCredentials<'a>(pub Machine<'a>);

impl Resource for KubeletCredentials<'_> {
    fn need(&self, _: &Observation) -> Result<Need> {
        let machine = self.0;
        let mut change = kubelet::bootstrap(machine)?;
        // A control plane's own certificates are loaded only by the restart that follows.
        change.steps.extend((!machine.host.is_control_plane()).then(|| kubelet::await_certificate(machine)));
        Ok(change.into())
    }
}

pub struct KubeletBootstrapped<'a>(pub Machine<'a>);

impl Resource for KubeletBootstrapped<'_> {
    fn probe(&self) -> Probe {
        Probe { stats: vec![BOOTSTRAP_CONF.into()], ..Probe::default() }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut change = Change::new("have the kubelet get its own certificate");
        // A kubelet that holds its certificate in kubelet.conf will never write the file that is waited for.
        let rotates =
            is_stranded(self.0) || self.0.facts.certificates.iter().any(|one| one.path == KUBELET_CLIENT);
        let is_waiting = rotates && seen.stats.contains_key(BOOTSTRAP_CONF);
        change.steps.extend(is_waiting.then(|| kubelet::await_certificate(self.0)));
        change.quote_journal("kubelet");
        Ok(change.into())
    }
}

pub fn restart_control_plane(machine: Machine) -> Unconditional {
    let mut change = Change::new("restart the control plane");
    restart::clients_of_the_ca(machine, &machine.facts.seen, &mut change);
    Unconditional(change)
}
