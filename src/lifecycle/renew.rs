//! Renewing certificates from the CAs on the control planes. Nothing here needs a working API to begin.

use std::time::Duration;

use super::{Job, Procedure};
use crate::diagnostic::{Diagnostic, Result};
use crate::document;
use crate::facts::certificates::{KUBELET_CLIENT, WARNING_DAYS};
use crate::facts::survey::{Site, Survey};
use crate::inventory::patch::Target;
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::scripts::kubeadm_with;
use crate::kubeadm::tasks::static_pod;
use crate::kubeadm::{config, renewal};
use crate::resource::change::{Action, Change, Step};
use crate::shell::Script;

const DEADLINE: Duration = Duration::from_secs(300);

/// The kubelet starts over from the bootstrap file, and asks the API for a certificate of its own.
const REBOOTSTRAP: &str = r#"(umask 077; printf %s "$relayed" | base64 -d >/etc/kubernetes/bootstrap-kubelet.conf)
rm -f /etc/kubernetes/kubelet.conf /var/lib/kubelet/pki/kubelet-client*
systemctl restart kubelet"#;
const IS_REBOOTSTRAPPED: &str = r#"[ -e "$certificate" ] || fail "the kubelet has no certificate yet"
rm -f /etc/kubernetes/bootstrap-kubelet.conf"#;

const PODS_ARE_UP: &str = r#"kube get --raw /readyz
for port in 10257 10259; do kube --insecure-skip-tls-verify --server https://localhost:$port get --raw /healthz; done"#;

/// A kubelet renews its own certificate in time, unless it was off or cut off.
fn kubelet_is_stranded(site: &Site) -> bool {
    let own = site.facts.certificates.iter().find(|certificate| certificate.path == KUBELET_CLIENT);
    !site.host.is_etcd() && own.map_or(!site.facts.has("kubelet.conf"), |own| own.days_left < WARNING_DAYS)
}

fn job<'a>(
    site: Site<'a>,
    task: &'static str,
    summary: &str,
    steps: impl IntoIterator<Item = Step>,
) -> Job<'a> {
    Job { site, task, change: Change { steps: steps.into_iter().collect(), ..Change::new(summary) } }
}

pub fn procedure<'a>(survey: &'a Survey<'a>) -> Result<Procedure<'a>> {
    let members: Vec<Site> = survey.selected_sites().filter(|site| site.facts.is_node()).collect();
    let certificates = members.iter().flat_map(|site| &site.facts.certificates);
    if let Some(ca) = certificates.clone().find(|certificate| certificate.is_ca && certificate.has_expired())
    {
        return Err(Diagnostic::new(format!("the CA {} expired on {}", ca.path, ca.expires))
            .hint("kprov does not replace a CA; see the Kubernetes manual on rotating one"));
    }
    let (inventory, patience) = (survey.inventory, survey.inventory.cluster.rollout.timeout());
    let functions = renewal::functions(inventory)?;
    let call = |doing, name| Step::long(doing, DEADLINE, functions.clone().then(Script::new(name)));
    let holders = members.iter().filter(|site| site.host.is_essential());
    let mut stages = vec![
        holders
            .map(|site| job(*site, "renew", "renew the certificates", [call("renewing", "renew_files")]))
            .collect(),
    ];

    let stranded: Vec<Site> = members.iter().copied().filter(kubelet_is_stranded).collect();
    let cluster = document::to_yaml(&config::cluster(inventory, Stage::Off)?.document)?;
    let credentials = stranded.iter().map(|site| {
        let user = format!("system:node:{}", site.name());
        let produce = kubeadm_with(
            &cluster,
            &[
                "kubeconfig",
                "user",
                "--org",
                "system:nodes",
                "--client-name",
                &user,
                "--validity-period",
                "2h",
            ],
        );
        let relay =
            Action::Relay { from: survey.lead.name.clone(), produce, consume: Script::new(REBOOTSTRAP) };
        job(*site, "kubelet", "give the kubelet short-lived credentials", [relay.into()])
    });
    stages.push(credentials.collect());

    let restarts = members.iter().filter(|site| site.host.is_control_plane()).map(|site| {
        let healthy = Step::wait(
            "waiting for the control plane",
            patience,
            site.kubectl().then(Script::new(PODS_ARE_UP)),
        );
        let mut job =
            job(*site, "restart", "restart the control plane", [call("restarting", "restart_pods"), healthy]);
        job.change.restarts = Target::PODS[1..].iter().map(|pod| pod.name()).collect();
        job.change.evidence.push(static_pod::log(Target::KubeApiserver));
        job
    });
    // With the API down there is nothing to keep up, and no server may be healthy alone.
    if survey.view.is_none() {
        stages.push(restarts.collect());
    } else {
        stages.extend(restarts.map(|job| vec![job]));
    }
    let issued = Step::wait(
        "waiting for the kubelet's certificate",
        patience,
        Script::new(IS_REBOOTSTRAPPED).with("certificate", KUBELET_CLIENT),
    );
    stages.push(
        stranded
            .iter()
            .map(|site| job(*site, "kubelet", "have the kubelet get its own certificate", [issued.clone()]))
            .collect(),
    );
    Ok(stages)
}
