//! Renewing certificates from the CAs on the control planes. Nothing here needs a working API to begin.

use std::time::Duration;

use crate::diagnostic::{Diagnostic, Result};
use crate::document;
use crate::facts::certificates::{self, KUBELET_CLIENT, WARNING_DAYS};
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::inventory::patch::Target;
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::scripts::kubeadm_with;
use crate::kubeadm::tasks::static_pod;
use crate::kubeadm::{config, renewal};
use crate::playbook::{Task, boxed, in_stages};
use crate::resource::change::{Action, Change, Restart, Step};
use crate::resource::{Need, Resource};
use crate::shell::Script;

const DEADLINE: Duration = Duration::from_secs(300);
const KUBELET_CONF: &str = "/etc/kubernetes/kubelet.conf";
const BOOTSTRAP_CONF: &str = "/etc/kubernetes/bootstrap-kubelet.conf";
const ANSWERS: &str = "the API answers";

/// What kubeadm can issue from a CA, by the file's name below `pki/` with no suffix.
const LEAVES: [&str; 7] = [
    "apiserver",
    "apiserver-kubelet-client",
    "apiserver-etcd-client",
    "front-proxy-client",
    "etcd/server",
    "etcd/peer",
    "etcd/healthcheck-client",
];
const KUBECONFIGS: [&str; 3] = ["admin", "controller-manager", "scheduler"];

/// The kubelet starts over from the bootstrap file, and asks the API for a certificate of its own.
const REBOOTSTRAP: &str = r#"(umask 077; printf %s "$relayed" | base64 -d >/etc/kubernetes/bootstrap-kubelet.conf)
rm -f /etc/kubernetes/kubelet.conf /var/lib/kubelet/pki/kubelet-client*
systemctl restart kubelet"#;
const IS_REBOOTSTRAPPED: &str = r#"[ -s "$certificate" ] && [ -s /etc/kubernetes/kubelet.conf ] || fail "the kubelet has no certificate yet"
rm -f /etc/kubernetes/bootstrap-kubelet.conf"#;

const PODS_ARE_UP: &str = r#"kube get --raw /readyz
for port in 10257 10259; do kube --insecure-skip-tls-verify --server https://localhost:$port get --raw /healthz; done"#;

pub fn tasks() -> Vec<Task> {
    let is_plane = |machine: Machine| machine.facts.is_node() && machine.host.is_control_plane();
    let stages = [
        Task::of_command("renew", |machine| {
            let holds_keys = machine.facts.is_node() && machine.host.holds_cluster_state();
            Ok(holds_keys.then(|| boxed(Certificates(machine))))
        }),
        // A control plane's pods restart only under a kubelet that runs.
        Task::of_command("kubelet", move |machine| {
            Ok((is_plane(machine) && is_stranded(machine)).then(|| boxed(KubeletCredentials(machine))))
        }),
        Task::of_command("restart", move |machine| {
            Ok(is_plane(machine).then(|| boxed(RestartControlPlane(machine))))
        }),
        Task::of_command("kubelet", move |machine| {
            Ok(match machine.facts.is_node() && !machine.host.is_dedicated_etcd() {
                true if is_stranded(machine) && !is_plane(machine) => {
                    Some(boxed(KubeletCredentials(machine)))
                }
                true => Some(boxed(KubeletBootstrapped(machine))),
                false => None,
            })
        }),
    ];
    in_stages(stages.map(|task| vec![task]))
}

/// A kubelet renews its own certificate in time, unless it was off or cut off.
fn is_stranded(machine: Machine) -> bool {
    let own = machine.facts.certificates.iter().find(|certificate| certificate.path == KUBELET_CLIENT);
    !machine.facts.has("kubelet.conf") || own.is_some_and(|own| own.days_left < WARNING_DAYS)
}

/// The phase of `kubeadm init` that makes this file, and all the files of that phase.
pub fn phase_that_issues(path: &str) -> Option<([String; 2], Vec<String>)> {
    let (stem, suffix) = path.rsplit_once('.')?;
    let name = stem.strip_prefix("/etc/kubernetes/")?;
    if suffix == "conf" {
        return KUBECONFIGS.contains(&name).then(|| (["kubeconfig".into(), name.into()], vec![path.into()]));
    }
    let name =
        name.strip_prefix("pki/").or(name.strip_prefix("ssl/")).filter(|name| LEAVES.contains(name))?;
    Some((["certs".into(), name.replace('/', "-")], vec![format!("{stem}.crt"), format!("{stem}.key")]))
}

fn api_probe(machine: Machine) -> Probe {
    Probe::default()
        .command(ANSWERS, machine.kubectl().then(Script::new("kube get --raw /readyz")).with("seconds", 10))
}

fn await_kubelet_certificate(machine: Machine) -> Step {
    let check = Script::new(IS_REBOOTSTRAPPED).with("certificate", KUBELET_CLIENT);
    Step::wait("waiting for the kubelet's certificate", machine.timeout(), check)
}

struct Certificates<'a>(Machine<'a>);

impl Resource for Certificates<'_> {
    fn probe(&self) -> Probe {
        Probe::default().command("certificates", certificates::script())
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, before) = (self.0, &self.0.facts.certificates);
        if let Some(ca) = before.iter().find(|certificate| certificate.is_ca && certificate.has_expired()) {
            return Err(Diagnostic::new(format!("the CA {} expired on {}", ca.path, ca.expires))
                .hint("kprov does not replace a CA; see the Kubernetes manual on rotating one"));
        }
        let mut now = certificates::parse(&seen.printed("certificates"), machine.facts.time);
        // kubeadm passes over the client certificate of an etcd that is somebody else's.
        now.retain(|one| {
            phase_that_issues(&one.path).is_some() && (machine.holds_etcd() || !one.path.contains("etcd"))
        });
        if !now.is_empty() && now.iter().all(|one| before.iter().all(|old| old.serial != one.serial)) {
            return Ok(Need::Nothing);
        }
        let mut change = Change::new("renew the certificates");
        let missing =
            machine.facts.missing_files.iter().filter_map(|missing| phase_that_issues(&missing.path));
        for ([phase, name], files) in missing.collect::<std::collections::BTreeSet<_>>() {
            change.summary += &format!(", and issue the missing {}", files.join(" and "));
            // kubeadm issues only what is wholly absent.
            change.then(Script::new("rm -f").args(&files));
            change.then(kubeadm_with(
                &config::with_local_etcd(machine, &[])?,
                &["init", "phase", &phase, &name],
            ));
            change.creates.extend(files);
        }
        let renew = renewal::functions(machine.inventory)?.then(Script::new("renew_files"));
        change.then(Step::long("renewing", DEADLINE, renew));
        Ok(change.into())
    }
}

struct KubeletCredentials<'a>(Machine<'a>);

impl Resource for KubeletCredentials<'_> {
    fn probe(&self) -> Probe {
        if self.0.host.is_control_plane() { api_probe(self.0) } else { Probe::default() }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let machine = self.0;
        let cluster = document::to_yaml(&config::cluster(machine.inventory, Stage::Off)?.document)?;
        let user = format!("system:node:{}", machine.name());
        let words = [
            "kubeconfig",
            "user",
            "--org",
            "system:nodes",
            "--client-name",
            &user,
            "--validity-period",
            "2h",
        ];
        let mut change =
            Change::new("give the kubelet short-lived credentials, with which it gets a new certificate");
        change.then(Action::Relay {
            from: machine.survey.lead.name.clone(),
            produce: kubeadm_with(&cluster, &words),
            consume: Script::new(REBOOTSTRAP),
        });
        // A control plane's own certificates are loaded only by the restart that follows.
        change.steps.extend((!machine.host.is_control_plane()).then(|| await_kubelet_certificate(machine)));
        change.is_down_already = machine.host.is_control_plane() && !seen.succeeded(ANSWERS);
        change.restarts.push(Restart::Kubelet);
        change.creates.push(KUBELET_CONF.into());
        change.quote_journal("kubelet");
        change.proves_itself = true;
        Ok(change.into())
    }
}

struct KubeletBootstrapped<'a>(Machine<'a>);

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
        change.steps.extend(is_waiting.then(|| await_kubelet_certificate(self.0)));
        change.quote_journal("kubelet");
        Ok(change.into())
    }
}

struct RestartControlPlane<'a>(Machine<'a>);

impl Resource for RestartControlPlane<'_> {
    fn probe(&self) -> Probe {
        api_probe(self.0)
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, mut change) = (self.0, Change::new("restart the control plane"));
        let restart = renewal::functions(machine.inventory)?.then(Script::new("restart_pods"));
        change.then(Step::long("restarting", DEADLINE, restart));
        change.then(Step::wait(
            "waiting for the control plane",
            machine.timeout(),
            machine.kubectl().then(Script::new(PODS_ARE_UP)),
        ));
        change.restarts = vec![Restart::ApiServer, Restart::ControllerManager, Restart::Scheduler];
        change.evidence.push(static_pod::log(Target::KubeApiserver));
        // After an expiry, no API server may become healthy before the others have restarted too.
        change.is_down_already = !seen.succeeded(ANSWERS);
        change.proves_itself = true;
        Ok(change.into())
    }
}
