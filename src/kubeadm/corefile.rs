//! kprov's part of the Corefile, which is shared with whoever else edits it.
//!
//! kubeadm's upgrade drops its comments, so a record of the settings names that part.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::diagnostic::{Diagnostic, Result};
use crate::inventory::cluster::CoreDns;
use crate::inventory::values::{Address, Domain};
use crate::text::joined;

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    upstreams: Vec<IpAddr>,
    stub_zones: BTreeMap<String, Vec<IpAddr>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    hosts: BTreeMap<String, Vec<IpAddr>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    rewrites: BTreeMap<String, String>,
    /// No part of the file, but of the same record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u16>,
}

impl Settings {
    pub fn of(coredns: &CoreDns) -> Self {
        let plain = |all: &[Address]| all.iter().map(|one| one.0).collect();
        let by_name = |table: &BTreeMap<Domain, Vec<Address>>| {
            table.iter().map(|(name, all)| (name.to_string(), plain(all))).collect()
        };
        Self {
            upstreams: plain(&coredns.upstreams),
            stub_zones: by_name(&coredns.stub_zones),
            hosts: by_name(&coredns.hosts),
            rewrites: coredns.rewrites.iter().map(|(from, to)| (from.to_string(), to.to_string())).collect(),
            replicas: coredns.replicas.map(Into::into),
        }
    }

    /// The directives that it adds to the root zone, each as its lines.
    fn directives(&self) -> Vec<Vec<String>> {
        let rewrites = self.rewrites.iter().map(|(from, to)| vec![format!("rewrite name exact {from} {to}")]);
        let entries = self
            .hosts
            .iter()
            .flat_map(|(name, all)| all.iter().map(move |address| format!("   {address} {name}")));
        let hosts =
            ["hosts {".into()].into_iter().chain(entries).chain(["   fallthrough".into(), "}".into()]);
        rewrites.chain((!self.hosts.is_empty()).then(|| hosts.collect())).collect()
    }
}

/// `root` is the block of the zone `.`.
fn with_directives(root: &str, previous: &Settings, wanted: &Settings) -> Result<String> {
    let mut lines: Vec<String> = root.lines().map(String::from).collect();
    for own in [previous.directives(), wanted.directives()].concat() {
        let is_own = |some: &[String]| {
            some.iter().zip(&own).all(|(a, b)| a.split_whitespace().eq(b.split_whitespace()))
        };
        if let Some(start) = lines.windows(own.len()).position(is_own) {
            lines.drain(start..start + own.len());
        }
    }
    if !wanted.hosts.is_empty() && lines.iter().any(|line| line.split_whitespace().next() == Some("hosts")) {
        return Err(Diagnostic::new(
            "the Corefile has a `hosts` block that is not kprov's, and CoreDNS takes only one",
        )
        .hint("move its entries into cluster.coredns.hosts, and delete it"));
    }
    let end = lines.len().saturating_sub(1);
    lines.splice(end..end, wanted.directives().concat().iter().map(|line| format!("    {line}")));
    Ok(lines.iter().map(|line| format!("{line}\n")).collect())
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

/// The root zone's upstream servers, if all of them are plain addresses.
pub fn upstreams_in(corefile: &str) -> Vec<IpAddr> {
    let root = blocks(corefile).into_iter().find(|block| zone_of(block) == ".").unwrap_or_default();
    let servers = root.lines().find_map(|line| line.trim().strip_prefix("forward . ")).unwrap_or_default();
    servers
        .trim_end_matches('{')
        .split_whitespace()
        .map(|word| word.parse().ok())
        .collect::<Option<_>>()
        .unwrap_or_default()
}

pub fn edit(corefile: &str, previous: &Settings, wanted: &Settings) -> Result<String> {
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
    match kept.iter_mut().find(|block| zone_of(block) == ".") {
        Some(root) => *root = with_directives(root, previous, wanted)?,
        None if wanted.directives().is_empty() => {}
        None => {
            return Err(Diagnostic::new(
                "the Corefile has no zone `.` for cluster.coredns.hosts and rewrites",
            ));
        }
    }
    let stub = |(zone, servers): (&String, &Vec<IpAddr>)| {
        format!("{zone}:53 {{\n    errors\n    cache 30\n    forward . {}\n}}\n", joined(servers, " "))
    };
    Ok(kept.into_iter().chain(wanted.stub_zones.iter().map(stub)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dropping_the_settings_gives_the_corefile_back_with_other_peoples_zones() {
        let theirs = ".:53 {\n    forward . /etc/resolv.conf {\n       max_concurrent 1000\n    }\n}\nown.test:53 {\n    whoami\n}\n";
        let server = vec![IpAddr::from([192, 0, 2, 53])];
        let settings = Settings {
            upstreams: server.clone(),
            stub_zones: [("corp.test".into(), server.clone())].into(),
            hosts: [("db.test".into(), server)].into(),
            rewrites: [("a.test".into(), "db.test".into())].into(),
            replicas: None,
        };

        let edited = edit(theirs, &Settings::default(), &settings).unwrap();

        assert!(
            edited.contains("    forward . 192.0.2.53 {\n") && edited.contains("\ncorp.test:53 {\n"),
            "{edited}"
        );
        assert!(
            edited
                .contains("    rewrite name exact a.test db.test\n    hosts {\n       192.0.2.53 db.test\n")
        );
        assert!(edit(&edited.replace("53 db.test", "53 own.test"), &settings, &settings).is_err());
        assert_eq!(edit(&edited, &settings, &settings).unwrap(), edited);
        assert_eq!(edit(&edited, &settings, &Settings::default()).unwrap(), theirs);
    }
}
