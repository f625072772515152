//! What a kubelet trusts, and its client and serving certificates.

use std::rc::Rc;

use super::goal::Goal;
use crate::diagnostic::Result;
use crate::facts::kubeconfig::Kubeconfig;
use crate::facts::pki::{self, Pki, is_signed};
use crate::facts::{Machine, Observation, Probe, paths};
use crate::kubeadm::config;
use crate::kubeadm::pki::kubelet::{await_certificate, bootstrap_with};
use crate::kubeadm::tasks::kubelet;
use crate::resource::serving_certificate::{self, ServingCertificate};
use crate::resource::{Change, Need, Resource, Restart, Step};
use crate::shell::Script;

const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
const BOOTSTRAP: &str = "/etc/kubernetes/bootstrap-kubelet.conf";
const NOTE: &str = "kubelet";

pub struct Kubelet<'a>(Machine<'a>, Rc<Goal>);

impl<'a> Kubelet<'a> {
    pub fn new(machine: Machine<'a>, goal: Rc<Goal>) -> Option<Self> {
        (goal.cluster_ca().is_some() && !machine.host.is_dedicated_etcd()).then_some(Self(machine, goal))
    }

    /// The kubelet keeps its way to the API, which may be its own API server or a local load balancer.
    fn bootstrap(&self, seen: &Observation) -> Result<Vec<Step>> {
        let present = seen.text(if seen.has(KUBECONFIG) { KUBECONFIG } else { BOOTSTRAP });
        let server = Kubeconfig::parse(&present).cluster.server;
        let is_plain = |url: &String| {
            url.chars().all(|letter| letter.is_ascii_alphanumeric() || ":/.-_[]".contains(letter))
        };
        let keep = server.filter(is_plain).map(|server| format!("s| server: .*| server: {server}|"));
        Ok(bootstrap_with(self.0, &format!("{}\n{}", self.1.trust_edit(), keep.unwrap_or_default()))?.steps)
    }
}

impl Resource for Kubelet<'_> {
    fn probe(&self) -> Probe {
        let own = [BOOTSTRAP, serving_certificate::CERTIFICATE, kubelet::CONFIG, &paths::pending(NOTE)];
        Probe::paths(pki::files()).and(Probe::paths(own))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let Self(machine, goal) = self;
        let Some(ca) = goal.cluster_ca() else { return Ok(Need::Nothing) };
        let (signer, other) = ca.pairs(goal.stage);
        let mut change = Change::new("restart the kubelet with the CAs that it is to trust");
        // A control plane's files have changed with its other kubeconfigs.
        if machine.host.is_worker() {
            change.amend(seen, paths::CA, ca.bundle(goal.stage));
            let edit = Script::new("sed -i").args([&goal.trust_edit(), KUBECONFIG]);
            change.steps.extend((!goal.is_trusted_by(&seen.text(KUBECONFIG))).then(|| edit.into()));
        }
        if is_signed(seen.bytes(serving_certificate::CERTIFICATE), other.certificate.as_bytes()) {
            change.then(Script::new("rm -f").arg(serving_certificate::CERTIFICATE));
        }
        let needs_certificate = Pki::of(seen).issuers.get("kubelet") != Some(&signer.public_key());
        if change.steps.is_empty() && !needs_certificate && !seen.has(&paths::pending(NOTE)) {
            return Ok(Need::Nothing);
        }
        let timeout = machine.timeout();
        if needs_certificate {
            change.summary = "have the kubelet get a new certificate".into();
            change.steps.extend(self.bootstrap(seen)?);
        } else {
            change.then(kubelet::restart(*machine));
        }
        change.steps.extend((needs_certificate || seen.has(BOOTSTRAP)).then(|| await_certificate(*machine)));
        let is_admitted = machine.kubectl_as_kubelet().then("kube get --request-timeout 10s --raw /readyz");
        change.then(kubelet::await_health(*machine, seen));
        change.wait("waiting for the API to admit the kubelet", timeout, is_admitted);
        change.then(Script::new("rm -f").arg(paths::pending(NOTE)));
        change.mark_pending(NOTE);
        change.restarts.push(Restart::Kubelet);
        change.quote_journal("kubelet");
        Ok(change.into())
    }
}

/// Unlike at a join, an earlier request of the node's may have been answered already.
pub struct ServingRequest<'a>(ServingCertificate<'a>);

impl<'a> ServingRequest<'a> {
    pub fn new(machine: Machine<'a>, goal: &Goal) -> Result<Option<Self>> {
        let asks = config::kubelet::of(machine.inventory, machine.host, None)?.document["serverTLSBootstrap"]
            == true;
        let is_meant = asks && goal.cluster_ca().is_some() && !machine.host.is_dedicated_etcd();
        Ok(is_meant.then_some(Self(ServingCertificate(machine))))
    }
}

impl Resource for ServingRequest<'_> {
    fn probe(&self) -> Probe {
        self.0.probe()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        Ok(match self.0.need(seen)? {
            Need::Nothing if !seen.succeeded("issued") => {
                Need::later("approve the kubelet's serving certificate", "the kubelet to ask for one")
            }
            need => need,
        })
    }
}
