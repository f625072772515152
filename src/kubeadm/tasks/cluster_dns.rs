//! CoreDNS's upstream servers and stub zones, and a Service at the inventory's DNS address.
//!
//! The Corefile is shared with whoever else edits it. kubeadm's upgrade drops its comments, so a record names kprov's part.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::stored;
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::facts::view::ClusterView;
use crate::inventory::values::Address;
use crate::resource::change::{Change, Diff, Restart};
use crate::resource::{Need, Resource};
use crate::shell::Script;
use crate::text::joined;

const RECORD: &str = "corefile";
const COREFILE: stored::Place = ("coredns", "Corefile");
const SERVICE: &str = "coredns";

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Settings {
    upstreams: Vec<IpAddr>,
    stub_zones: BTreeMap<String, Vec<IpAddr>>,
}

/// Each server block, with the lines before it.
fn blocks(corefile: &str) -> Vec<String> {
    let (mut blocks, mut depth) = (vec![String::new()], 0);
    for line in corefile.lines() {
        blocks.last_mut().into_iter().for_each(|block| *block += &format!("{line}\n"));
        let code = line.split('#').next().unwrap_or_default();
        depth += code.matches('{').count() as isize - code.matches('}').count() as isize;
        blocks.extend((depth == 0 && code.contains('}')).then(String::new));
    }
    blocks
}

fn zone_of(block: &str) -> &str {
    let header = block.lines().map(str::trim).find(|line| line.ends_with('{') && !line.starts_with('#'));
    header.unwrap_or_default().trim_end_matches(['{', ' ']).trim_end_matches(":53")
}

fn edit(corefile: &str, previous: &Settings, wanted: &Settings) -> Result<String> {
    let is_ours = |zone: &str| previous.stub_zones.contains_key(zone) || wanted.stub_zones.contains_key(zone);
    let mut kept: Vec<String> =
        blocks(corefile).into_iter().filter(|block| !is_ours(zone_of(block))).collect();
    if !wanted.upstreams.is_empty() || !previous.upstreams.is_empty() {
        let is_forward = |line: &&str| line.trim_start().starts_with("forward . ");
        let root = kept.iter_mut().find(|block| zone_of(block) == ".");
        let Some((line, root)) =
            root.and_then(|root| Some((root.lines().find(is_forward)?.to_owned(), root)))
        else {
            return Err(Diagnostic::new(
                "the Corefile has no `forward .` line for cluster.coredns.upstreams",
            ));
        };
        let servers = if wanted.upstreams.is_empty() {
            "/etc/resolv.conf".into()
        } else {
            joined(&wanted.upstreams, " ")
        };
        let (indent, options) =
            (line.split("forward").next().unwrap_or_default(), if line.ends_with('{') { " {" } else { "" });
        *root = root.replacen(&line, &format!("{indent}forward . {servers}{options}"), 1);
    }
    let stub = |(zone, servers): (&String, &Vec<IpAddr>)| {
        format!("{zone}:53 {{\n    errors\n    cache 30\n    forward . {}\n}}\n", joined(servers, " "))
    };
    Ok(kept.into_iter().chain(wanted.stub_zones.iter().map(stub)).collect())
}

pub struct ClusterDns<'a>(pub Machine<'a>);

impl ClusterDns<'_> {
    fn settings(&self) -> Settings {
        let (coredns, plain) =
            (&self.0.inventory.cluster.coredns, |all: &[Address]| all.iter().map(|one| one.0).collect());
        let stub_zones =
            coredns.stub_zones.iter().map(|(zone, servers)| (zone.to_string(), plain(servers))).collect();
        Settings { upstreams: plain(&coredns.upstreams), stub_zones }
    }

    fn configure(&self, view: &ClusterView, change: &mut Change) -> Result<()> {
        let (machine, wanted) = (self.0, self.settings());
        let previous: Settings = serde_json::from_value(stored::record(view, RECORD)?).unwrap_or_default();
        let before = view.object("ConfigMap", COREFILE.0).and_then(|map| map["data"][COREFILE.1].as_str());
        let Some(before) = before.filter(|_| wanted != Settings::default() || previous != wanted) else {
            return Ok(());
        };
        let after = edit(before, &previous, &wanted)?;
        if !after.split_whitespace().eq(before.split_whitespace()) {
            let restart = Script::new("kube rollout restart Deployment/coredns");
            change.then(machine.kubectl().then(stored::set_key(COREFILE, &after)).then(restart));
            change.restarts.push(Restart::Workload("Deployment/coredns".into()));
            change.diffs.push(Diff { subject: "the Corefile".into(), before: before.into(), after });
        }
        stored::keep_records(machine, view, &[(RECORD, json!(wanted))], change)
    }
}

impl Resource for ClusterDns<'_> {
    fn probe(&self) -> Probe {
        let addresses = Script::new("kube get services -o jsonpath='{.items[*].spec.clusterIP}'");
        let probe = Probe::default().cluster();
        if self.0.inventory.network.own_dns_address().is_some() {
            probe.command("addresses", self.0.kubectl().then(addresses))
        } else {
            probe
        }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut change = Change::new("configure the cluster's DNS");
        let Some(view) = &seen.cluster else {
            let is_plain = self.settings() == Settings::default()
                && self.0.inventory.network.own_dns_address().is_none();
            return Ok(if is_plain {
                Need::Nothing
            } else {
                Need::later(change.summary, "the API to answer")
            });
        };
        let is_served =
            |address: &IpAddr| seen.printed("addresses").split(' ').any(|one| one == address.to_string());
        if let Some(address) =
            self.0.inventory.network.own_dns_address().filter(|address| !is_served(address))
        {
            let ports = ["UDP", "TCP"]
                .map(|protocol| json!({"name": protocol.to_lowercase(), "port": 53, "protocol": protocol}));
            let spec = json!({"clusterIP": address, "selector": {"k8s-app": "kube-dns"}, "ports": ports});
            let service =
                json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": SERVICE}, "spec": spec});
            let create = Script::new(r#"printf %s "$service" | kube create -f -"#).with("service", service);
            change.then(self.0.kubectl().then(create));
            change.diffs.push(Diff {
                subject: format!("the Service {SERVICE}"),
                before: String::new(),
                after: format!("{address}\n"),
            });
        }
        self.configure(view, &mut change)?;
        change.proves_itself = true;
        Ok(change.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dropping_the_settings_gives_the_corefile_back_with_other_peoples_zones() {
        let theirs = ".:53 {\n    forward . /etc/resolv.conf {\n       max_concurrent 1000\n    }\n}\nown.test:53 {\n    whoami\n}\n";
        let server = vec![IpAddr::from([192, 0, 2, 53])];
        let settings =
            Settings { upstreams: server.clone(), stub_zones: [("corp.test".into(), server)].into() };

        let edited = edit(theirs, &Settings::default(), &settings).unwrap();

        assert!(
            edited.contains("    forward . 192.0.2.53 {\n") && edited.contains("\ncorp.test:53 {\n"),
            "{edited}"
        );
        assert_eq!(edit(&edited, &settings, &settings).unwrap(), edited);
        assert_eq!(edit(&edited, &settings, &Settings::default()).unwrap(), theirs);
    }
}
