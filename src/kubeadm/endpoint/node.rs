//! A node's part in a move: proof that it reaches the new endpoint, and then its kubeconfigs.

use super::{endpoint_url, node_url};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::endpoint::EndpointMove;
use crate::facts::kubeconfig::{self, Kubeconfig};
use crate::facts::{Machine, Observation, Probe, paths};
use crate::inventory::Target;
use crate::kubeadm::restart;
use crate::kubeadm::tasks::kubelet;
use crate::resource::{Change, Diff, Need, Resource, Restart};
use crate::shell::Script;

const REACHES: &str = "reaches the endpoint";
const ASK: &str = "kube get --request-timeout 10s --raw /readyz --server";
const KUBECONFIGS: [&str; 5] = ["admin", "super-admin", "controller-manager", "scheduler", "kubelet"];

fn path_of(name: &str) -> String {
    format!("/etc/kubernetes/{name}.conf")
}

pub struct Try<'a>(pub Machine<'a>, pub &'a EndpointMove);

impl Resource for Try<'_> {
    /// The operator's load balancer can be tried before any change, under a name that every certificate has.
    fn probe(&self) -> Probe {
        let Self(machine, moving) = *self;
        if machine.inventory.cluster.endpoint.is_none() || moving.has_begun {
            return Probe::default();
        }
        let ask = Script::new(ASK).arg(endpoint_url(machine)).args(["--tls-server-name", "kubernetes"]);
        Probe::default().command(REACHES, machine.kubectl_as_kubelet().then(ask))
    }

    fn need(&self, _: &Observation) -> Result<Need> {
        let machine = self.0;
        let mut change = Change::new(format!("reach the API at {}", machine.inventory.cluster.endpoint()));
        for server in indexmap::IndexSet::from([endpoint_url(machine), node_url(machine)]) {
            let ask = machine.kubectl_as_kubelet().then(Script::new(ASK).arg(&server));
            change.wait(format!("waiting for {server} to answer"), machine.timeout(), ask);
        }
        Ok(change.proven())
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        if let Some(output) = seen.outputs.get(REACHES) {
            let message = format!("the node does not reach this cluster's API at {}", endpoint_url(self.0));
            let hint = "have cluster.endpoint lead to every control plane, with TLS passed through";
            output.clone().or_fail(message).map_err(|error: Diagnostic| error.hint(hint))?;
        }
        self.need(seen)
    }
}

pub struct Kubeconfigs<'a>(pub Machine<'a>);

impl Kubeconfigs<'_> {
    /// `None` where the present server stays. A control plane's components keep to its own API server.
    fn new_server(&self, name: &str, present: &str) -> Option<String> {
        let machine = self.0;
        let is_loopback = kubeconfig::is_loopback(present);
        let wanted = match name {
            _ if is_loopback && machine.host.is_control_plane() => return None,
            _ if is_loopback && machine.inventory.cluster.uses_loopback() => return None,
            "admin" | "super-admin" => endpoint_url(machine),
            _ if !machine.host.is_control_plane() => node_url(machine),
            "kubelet" if present != machine.api_server() => endpoint_url(machine),
            _ => machine.api_server(),
        };
        (wanted != present).then_some(wanted)
    }

    fn restart_reader(&self, name: &str, change: &mut Change, seen: &Observation) {
        let machine = self.0;
        let note = match name {
            "kubelet" => {
                change.steps.extend([kubelet::restart(machine), kubelet::await_health(machine, seen)]);
                change
                    .restarts
                    .extend((!change.restarts.contains(&Restart::Kubelet)).then_some(Restart::Kubelet));
                change.quote_journal("kubelet");
                name.into()
            }
            "controller-manager" | "scheduler" => {
                let pod =
                    if name == "scheduler" { Target::KubeScheduler } else { Target::KubeControllerManager };
                restart::pods(machine, &[pod], seen, change);
                restart::note(pod)
            }
            _ => return,
        };
        change.mark_pending(&note);
        change.then(Script::new("rm -f").arg(paths::pending(&note)));
    }
}

impl Resource for Kubeconfigs<'_> {
    fn probe(&self) -> Probe {
        Probe::paths(KUBECONFIGS.map(path_of)).path(kubelet::CONFIG).path(paths::MANIFESTS)
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut change = Change::new("point the node's kubeconfigs at the new endpoint");
        for (name, path) in KUBECONFIGS.map(|name| (name, path_of(name))) {
            let text = seen.text(&path);
            let Some(present) = &Kubeconfig::parse(&text).cluster.server else { continue };
            let Some(server) = self.new_server(name, present) else { continue };
            change.write_secret(seen, &path, Some(&kubeconfig::with_value(&text, "server", &server)));
            let [before, after] = [present, &server].map(|server| format!("server: {server}\n"));
            change.diffs.push(Diff { subject: format!("the server in {name}.conf"), before, after });
            self.restart_reader(name, &mut change, seen);
        }
        Ok(change.into())
    }
}
