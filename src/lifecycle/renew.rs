//! Renewing certificates from the CAs on the control planes. Nothing here needs a working API to begin.

use std::time::Duration;

use super::{Job, Procedure};
use crate::diagnostic::{Diagnostic, Result};
use crate::document;
use crate::facts::certificates::{KUBELET_CLIENT, WARNING_DAYS};
use crate::facts::survey::{Machine, Survey};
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
fn kubelet_is_stranded(machine: &Machine) -> bool {
    let own = machine.facts.certificates.iter().find(|certificate| certificate.path == KUBELET_CLIENT);
    !machine.host.is_dedicated_etcd()
        && own.map_or(!machine.facts.has("kubelet.conf"), |own| own.days_left < WARNING_DAYS)
}

fn job<'a>(
    machine: Machine<'a>,
    task: &'static str,
    summary: &str,
    steps: impl IntoIterator<Item = Step>,
) -> Job<'a> {
    Job { machine, task, change: Change { steps: steps.into_iter().collect(), ..Change::new(summary) } }
}

pub fn procedure<'a>(survey: &'a Survey<'a>) -> Result<Procedure<'a>> {
    let members: Vec<Machine> =
        survey.selected_machines().filter(|machine| machine.facts.is_node()).collect();
    let certificates = members.iter().flat_map(|machine| &machine.facts.certificates);
    if let Some(ca) = certificates.clone().find(|certificate| certificate.is_ca && certificate.has_expired())
    {
        return Err(Diagnostic::new(format!("the CA {} expired on {}", ca.path, ca.expires))
            .hint("kprov does not replace a CA; see the Kubernetes manual on rotating one"));
    }
    let (inventory, timeout) = (survey.inventory, survey.inventory.cluster.rollout.timeout());
    let functions = renewal::functions(inventory)?;
    let call = |doing, name| Step::long(doing, DEADLINE, functions.clone().then(Script::new(name)));
    let holders = members.iter().filter(|machine| machine.host.holds_cluster_state());
    let mut stages = vec![
        holders
            .map(|machine| {
                job(*machine, "renew", "renew the certificates", [call("renewing", "renew_files")])
            })
            .collect(),
    ];

    let stranded: Vec<Machine> = members.iter().copied().filter(kubelet_is_stranded).collect();
    let cluster = document::to_yaml(&config::cluster(inventory, Stage::Off)?.document)?;
    let credentials = stranded.iter().map(|machine| {
        let user = format!("system:node:{}", machine.name());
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
        job(*machine, "kubelet", "give the kubelet short-lived credentials", [relay.into()])
    });
    stages.push(credentials.collect());

    let restarts = members.iter().filter(|machine| machine.host.is_control_plane()).map(|machine| {
        let healthy = Step::wait(
            "waiting for the control plane",
            timeout,
            machine.kubectl().then(Script::new(PODS_ARE_UP)),
        );
        let mut job = job(
            *machine,
            "restart",
            "restart the control plane",
            [call("restarting", "restart_pods"), healthy],
        );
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
        timeout,
        Script::new(IS_REBOOTSTRAPPED).with("certificate", KUBELET_CLIENT),
    );
    stages.push(
        stranded
            .iter()
            .map(|machine| {
                job(*machine, "kubelet", "have the kubelet get its own certificate", [issued.clone()])
            })
            .collect(),
    );
    Ok(stages)
}
