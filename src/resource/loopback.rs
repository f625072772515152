//! Workers that reach the API on their own loopback address though the cluster has an endpoint, as kubespray's do.

use std::net::SocketAddr;

use super::{Cause, Change, Diff, Need, Resource};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::kubeconfig::Kubeconfig;
use crate::facts::{Machine, Observation, Probe};
use crate::shell::Script;

const KUBELET_CONF: &str = "/etc/kubernetes/kubelet.conf";
const NGINX_CONFIG: &str = "/etc/nginx/nginx.conf";

pub fn server(machine: Machine) -> String {
    format!("https://127.0.0.1:{}", machine.inventory.cluster.api_port())
}

pub fn is_used_by(kubeconfig: &str) -> bool {
    Kubeconfig::parse(kubeconfig).cluster.is_on_loopback()
}

pub struct KubeletOnLoopback<'a>(pub Machine<'a>);

impl Resource for KubeletOnLoopback<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([KUBELET_CONF])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (mut change, server) =
            (Change::new("have the kubelet go through the local balancer"), server(self.0));
        if !is_used_by(&seen.text(KUBELET_CONF)) {
            let answers = Script::new("kube get --raw /readyz --server").arg(&server);
            let answers = self.0.kubectl_as_kubelet().then(answers);
            change.wait("waiting for the local balancer", self.0.timeout(), answers);
            let point = r#"sed -i "s| server: .*| server: $server|" /etc/kubernetes/kubelet.conf"#;
            change.then(Script::new(point).with("server", &server));
            change.mark_pending("kubelet");
            let after = format!("server: {server}\n");
            change.diffs.push(Diff { subject: "kubelet.conf".into(), before: String::new(), after });
        }
        Ok(change.into())
    }
}

/// The static pod that an adopted worker has in place of kprov's haproxy. It reloads, and does not restart.
pub struct Nginx<'a>(pub Machine<'a>);

impl Resource for Nginx<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([NGINX_CONFIG, &crate::facts::paths::pending("nginx")])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, text, note) = (self.0, seen.text(NGINX_CONFIG), crate::facts::paths::pending("nginx"));
        let line = |(_, address)| {
            format!("server {};", SocketAddr::new(address, machine.inventory.cluster.api_port()))
        };
        let wanted: Vec<String> = machine.survey.api_servers().map(line).collect();
        let is_upstream = |line: &&str| line.trim().starts_with("server ") && line.trim().ends_with(';');
        let present: Vec<&str> = text.lines().filter(is_upstream).map(str::trim).collect();
        if present.is_empty() {
            return Err(Diagnostic::new(format!("{NGINX_CONFIG} lists no API server"))
                .hint("put kubespray's file back"));
        }
        let mut change = Change::new("give the local nginx the control planes");
        if present.len() != wanted.len() || !wanted.iter().all(|line| present.contains(&line.as_str())) {
            let mut lines: String = wanted.iter().map(|line| format!("    {line}\n")).collect();
            let swap = |line| if is_upstream(&line) { std::mem::take(&mut lines) } else { line.to_owned() };
            change.amend(seen, NGINX_CONFIG, text.split_inclusive('\n').map(swap).collect::<String>());
        }
        if !change.steps.is_empty() || seen.has(&note) {
            change.mark_pending("nginx");
            change.then(sh!("reload_nginx").then(Script::new("rm -f").arg(note)));
        }
        change.cause = Cause::routine_if(!machine.survey.is_api_down());
        Ok(change.into())
    }
}
