//! The files that name a node's address, its certificates, and the restart that reads them.

use std::net::IpAddr;
use std::time::Duration;

use regex::{Captures, Regex};
use serde_json::json;

use super::{CORRECT, has_member, refusal};
use crate::diagnostic::{Context, Result};
use crate::document::{self, strings};
use crate::facts::kubeconfig::Kubeconfig;
use crate::facts::survey::address::NOTE;
use crate::facts::{Machine, Observation, Probe, paths};
use crate::inventory::Target;
use crate::kubeadm::etcd::members;
use crate::kubeadm::tasks::{kubelet, serving_names};
use crate::kubeadm::{config, scripts, static_pod};
use crate::resource::{Action, Change, Diff, Need, Resource, Restart, Step, serving_certificate, unit};
use crate::shell::Script;
use crate::text::{https_url, joined};

const STAGE: &str = "/etc/kubernetes/pki/.kprov-address";
const KUBECONFIGS: [&str; 5] = ["admin", "super-admin", "controller-manager", "scheduler", "kubelet"];
/// Clients stop before their servers.
const PODS: [Target; 4] =
    [Target::KubeControllerManager, Target::KubeScheduler, Target::KubeApiserver, Target::Etcd];
const BOOT: &str = "boot";
const OLD_API: &str = "the API at the old address";

pub struct NewAddress<'a> {
    machine: Machine<'a>,
    former: Vec<IpAddr>,
}

fn kubeconfig_path(name: &str) -> String {
    format!("/etc/kubernetes/{name}.conf")
}

/// Each of the `former` addresses, where it stands whole, becomes the `wanted` one of its IP family.
pub(super) fn renumbered(text: &str, former: &[IpAddr], wanted: &[IpAddr]) -> Result<String> {
    let mut text = text.to_owned();
    for new in wanted {
        let word = Regex::new(if new.is_ipv6() { "[[:xdigit:]:]+" } else { "[0-9.]+" })
            .context("cannot look for addresses")?;
        let swap = |found: &Captures| match found[0].parse() {
            Ok(old) if former.contains(&old) => new.to_string(),
            _ => found[0].to_owned(),
        };
        text = word.replace_all(&text, swap).into();
    }
    Ok(text)
}

impl<'a> NewAddress<'a> {
    pub fn new(machine: Machine<'a>) -> Option<Self> {
        machine.is_moving().then(|| Self { machine, former: machine.former_addresses() })
    }

    fn renumbered(&self, seen: &Observation, path: &str) -> Result<String> {
        renumbered(&seen.text(path), &self.former, &self.machine.addresses())
    }

    fn has(&self, address: IpAddr) -> bool {
        self.machine.facts.interface_at(address).is_some()
    }

    /// A copy of a machine has the node's certificates too, so the original must be gone.
    fn check_is_no_copy(&self, seen: &Observation, change: &mut Change) -> Result<()> {
        let (machine, boot) = (self.machine, seen.printed(BOOT)?);
        let node = machine.survey.node(machine.name()).filter(|node| !node.is_silent());
        if seen.succeeded(OLD_API) {
            change.blockers.push(refusal(
                machine,
                "another machine serves this cluster's API at the old one",
                CORRECT,
            ));
        } else if node.and_then(|node| node.boot_id()).is_some_and(|theirs| theirs != boot.trim()) {
            let hint = format!("{CORRECT}; if this machine has just booted, run again in a minute");
            change.blockers.push(refusal(machine, "another machine still reports as that node", hint));
        }
        Ok(())
    }

    fn issue_certificates(&self, seen: &Observation, change: &mut Change) -> Result<()> {
        let machine = self.machine;
        let mut names = Vec::from_iter(machine.host.is_control_plane().then_some("apiserver"));
        names.extend(["etcd/server", "etcd/peer"].into_iter().filter(|_| has_member(machine)));
        if names.is_empty() {
            return Ok(());
        }
        let mut cluster = config::cluster_with_local_etcd(machine.inventory, &[])?;
        let mut kept = serving_names::issued(seen.bytes(paths::API_SERVER_CERTIFICATE)).unwrap_or_default();
        kept.retain(|name| name.parse().ok().is_none_or(|address| !self.former.contains(&address)));
        kept.extend(strings(&cluster["apiServer"]["certSANs"]).map(String::from));
        // etcd holds a peer's certificate to the source address, which may be the old one while the host has both.
        let lingering = self.former.iter().filter(|old| self.has(**old)).map(ToString::to_string);
        let of_peer = Vec::from_iter(
            strings(&cluster["etcd"]["local"]["peerCertSANs"]).map(String::from).chain(lingering),
        );
        cluster["apiServer"]["certSANs"] = json!(kept);
        cluster["etcd"]["local"]["peerCertSANs"] = json!(of_peer);
        cluster["certificatesDir"] = STAGE.into();
        let text = config::with_cluster(machine, &cluster)?;
        let issue =
            |name: &&str| scripts::kubeadm_with(&text, &["init", "phase", "certs", &name.replace('/', "-")]);
        let script = names.iter().map(issue).fold(sh!("stage"), Script::then);
        change.long(
            "issuing certificates",
            machine.timeout(),
            script.then(sh!("install").over(&names)).with("stage", STAGE),
        );
        change.creates.extend(names.iter().map(|name| format!("{}{name}.crt", paths::PKI)));
        Ok(())
    }

    fn write_files(&self, seen: &Observation, change: &mut Change) -> Result<()> {
        for path in KUBECONFIGS.map(kubeconfig_path).into_iter().filter(|path| seen.has(path)) {
            let text = self.renumbered(seen, &path)?;
            let server = |text: &str| {
                format!("server: {}\n", Kubeconfig::parse(text).cluster.server.unwrap_or_default())
            };
            let (before, after) = (server(&seen.text(&path)), server(&text));
            if before != after {
                change.write_secret(seen, &path, Some(&text));
                change.diffs.push(Diff { subject: format!("the server in {path}"), before, after });
            }
        }
        let [of_kubeadm, of_operator] = paths::KUBELET_FLAGS;
        let mut flags = self.renumbered(seen, of_kubeadm)?;
        if !flags.contains("--node-ip=") {
            let flag = format!("ARGS=\"--node-ip={} ", joined(self.machine.addresses(), ","));
            flags = flags.replacen("ARGS=\"", &flag, 1);
        }
        change.amend(seen, of_kubeadm, flags);
        let others = [of_operator, paths::KUBEADM_CONFIG, paths::ETCD_SETTINGS].map(String::from);
        for path in others.into_iter().chain(PODS.into_iter().rev().map(static_pod::manifest_path)) {
            change.amend(seen, &path, self.renumbered(seen, &path)?);
        }
        Ok(())
    }

    fn restart(&self, seen: &Observation, change: &mut Change) -> Result<()> {
        let machine = self.machine;
        let pods = Vec::from_iter(PODS.into_iter().filter(|pod| static_pod::is_expected(machine, *pod)));
        // The kubelet then asks for one with its new address.
        change.then(Script::new("rm -f").arg(serving_certificate::CERTIFICATE));
        if has_member(machine) && !machine.runs_etcd_pod() {
            change.long("restarting etcd", machine.timeout(), unit::restart_afresh("etcd"));
            change.restarts.push(Restart::Etcd);
            change.quote_journal("etcd");
        }
        let restart = scripts::processes().then(sh!("restart").over(pods.iter().map(|pod| pod.name())));
        change.long("restarting kubelet", Duration::from_secs(300), restart);
        if has_member(machine) {
            change.then(Action::MoveEtcdMember { from: self.former.clone() });
            change.wait("waiting for etcd", machine.timeout(), members::has_leader(machine));
        }
        for pod in pods.into_iter().rev() {
            let path = static_pod::manifest_path(pod);
            let answers = static_pod::answers(&document::from_yaml(&self.renumbered(seen, &path)?, &path)?);
            change.wait(
                format!("waiting for {}", pod.name()),
                machine.timeout(),
                machine.kubectl().then(answers),
            );
            change.restarts.push(Restart::of_pod(pod));
            change.evidence.push(static_pod::log(pod));
        }
        change.then(kubelet::await_health(machine, seen));
        change.restarts.push(Restart::Kubelet);
        change.quote_journal("kubelet");
        Ok(())
    }
}

impl Resource for NewAddress<'_> {
    fn probe(&self) -> Probe {
        let machine = self.machine;
        let files = [
            paths::KUBEADM_CONFIG,
            paths::ETCD_SETTINGS,
            paths::MANIFESTS,
            paths::API_SERVER_CERTIFICATE,
            kubelet::CONFIG,
        ];
        let probe = Probe::paths(files)
            .and(Probe::paths(paths::KUBELET_FLAGS))
            .and(Probe::paths(KUBECONFIGS.map(kubeconfig_path)));
        let probe = probe.command(BOOT, Script::new("cat /proc/sys/kernel/random/boot_id"));
        match self.former.first().filter(|old| machine.host.is_control_plane() && !self.has(**old)) {
            Some(old) => {
                let ask = Script::new("kube get --raw /livez --server")
                    .arg(https_url(*old, machine.inventory.cluster.api_port()));
                probe.command(OLD_API, machine.kubectl().then(ask).with("seconds", 3))
            }
            None => probe,
        }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let machine = self.machine;
        let [from, to] = [&self.former, &machine.addresses()].map(|addresses| joined(addresses, ","));
        let mut change = Change::new(format!("change the node's address from {from} to {to}"));
        self.check_is_no_copy(seen, &mut change)?;
        change.then(Step::put_record(&paths::pending(NOTE), &format!("{from},{to}")));
        self.issue_certificates(seen, &mut change)?;
        self.write_files(seen, &mut change)?;
        self.restart(seen, &mut change)?;
        if machine.host.is_control_plane() {
            change.warnings.push(
                "a kubeconfig, DNS record or load balancer of yours that names the old address must follow"
                    .into(),
            );
        }
        Ok(change.proven())
    }
}
