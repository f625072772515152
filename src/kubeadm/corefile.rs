//! kprov's part of the Corefile, which is shared with whoever else edits it.
//!
//! kubeadm's upgrade drops its comments, so a record of the settings names that part.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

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
    /// Each option of `forward`, with its argument.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    forward: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    plugins: Vec<Vec<String>>,
    /// What `dns_pods` sets, in the same record.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub pods: Value,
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
        let option = |(name, value): (&String, &Value)| match value {
            Value::Null | Value::Bool(false) => None,
            Value::Bool(true) => Some((name.clone(), String::new())),
            value => Some((name.clone(), value.as_str().map_or(value.to_string(), String::from))),
        };
        Self {
            forward: json!(coredns.forward).as_object().into_iter().flatten().filter_map(option).collect(),
            plugins: coredns.plugins.iter().flat_map(|text| directives_in(text)).collect(),
            pods: super::dns_pods::wanted(coredns),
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
        rewrites
            .chain((!self.hosts.is_empty()).then(|| hosts.collect()))
            .chain(self.plugins.clone())
            .collect()
    }

    /// Whether kubeadm's migration tool may refuse the Corefile, as it knows only some plugins and short addresses.
    pub fn is_beyond_kubeadm(&self) -> bool {
        !self.plugins.is_empty() || self.hosts.values().flatten().any(IpAddr::is_ipv6)
    }
}

fn braces(line: &str) -> isize {
    let code = line.split('#').next().unwrap_or_default();
    code.matches('{').count() as isize - code.matches('}').count() as isize
}

fn first_word(line: &str) -> &str {
    line.split_whitespace().next().unwrap_or_default()
}

/// Each directive as its lines, without the comments that kubeadm would drop.
pub fn directives_in(text: &str) -> Vec<Vec<String>> {
    let (mut directives, mut depth) = (Vec::<Vec<String>>::new(), 0);
    for line in
        text.lines().flat_map(|line| line.split('#').take(1)).map(str::trim).filter(|line| !line.is_empty())
    {
        directives.extend((depth == 0).then(Vec::new));
        let indent =
            "   ".repeat(usize::try_from(depth - isize::from(line.starts_with('}'))).unwrap_or_default());
        directives.last_mut().into_iter().for_each(|lines| lines.push(format!("{indent}{line}")));
        depth += braces(line);
    }
    directives
}

/// `root` with the options of its `forward .` set. One that is dropped goes back to kubeadm's.
fn with_forward_options(root: &str, previous: &Settings, wanted: &Settings) -> Option<String> {
    let mut lines: Vec<String> = root.lines().map(String::from).collect();
    let start = lines.iter().position(|line| line.trim_start().starts_with("forward . "))?;
    let length = match braces(&lines[start]) {
        0 => 0,
        _ => lines[start..].iter().position(|line| line.trim() == "}")?,
    };
    let old: Vec<String> = lines.drain(start..=start + length).collect();
    let mut own = wanted.forward.clone();
    if previous.forward.contains_key("max_concurrent") {
        own.entry("max_concurrent".into()).or_insert("1000".into());
    }
    let is_theirs =
        |line: &&String| [&own, &previous.forward].iter().all(|set| !set.contains_key(first_word(line)));
    let mut options: Vec<String> = old.iter().take(length).skip(1).filter(is_theirs).cloned().collect();
    options.extend(own.iter().map(|(name, value)| format!("       {name} {value}").trim_end().into()));
    let head = old[0].split(['{', '#']).next()?.trim_end();
    let block = match options.is_empty() {
        true => vec![head.into()],
        false => [vec![format!("{head} {{")], options, vec!["    }".into()]].concat(),
    };
    lines.splice(start..start, block);
    Some(lines.iter().map(|line| format!("{line}\n")).collect())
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
    if !wanted.hosts.is_empty() && lines.iter().any(|line| first_word(line) == "hosts") {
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
        depth += braces(line);
        blocks
            .extend((depth == 0 && line.split('#').take(1).any(|code| code.contains('}'))).then(String::new));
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
    if !wanted.forward.is_empty() || !previous.forward.is_empty() {
        let root = kept.iter_mut().find(|block| zone_of(block) == ".");
        match root.and_then(|root| Some((with_forward_options(root, previous, wanted)?, root))) {
            Some((edited, root)) => *root = edited,
            None if wanted.forward.is_empty() => {}
            None => {
                return Err(Diagnostic::new(
                    "the Corefile has no `forward .` line for cluster.coredns.forward",
                ));
            }
        }
    }
    match kept.iter_mut().find(|block| zone_of(block) == ".") {
        Some(root) => *root = with_directives(root, previous, wanted)?,
        None if wanted.directives().is_empty() => {}
        None => {
            return Err(Diagnostic::new(
                "the Corefile has no zone `.` for cluster.coredns.hosts, rewrites and plugins",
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
            ..Settings::default()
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

    #[test]
    fn forward_options_and_plugins_come_once_and_leave_without_a_trace() {
        let written = "forward = { policy = 'sequential', force_tcp = true, max_concurrent = 50 }
            plugins = [\"log # all\\ntemplate ANY AAAA {\\nrcode NOERROR\\n}\"]";
        let (none, settings) = (Settings::default(), Settings::of(&toml::from_str(written).unwrap()));
        let kubeadms =
            ".:53 {\n    forward . /etc/resolv.conf {\n       max_concurrent 1000\n    }\n    loop\n}\n";

        let edited = edit(kubeadms, &none, &settings).unwrap();

        assert_eq!(
            joined(edited.split_whitespace(), " "),
            ".:53 { forward . /etc/resolv.conf { force_tcp max_concurrent 50 policy sequential } loop \
             log template ANY AAAA { rcode NOERROR } }"
        );
        assert_eq!(edit(&edited, &settings, &settings).unwrap(), edited);
        assert_eq!(edit(&edited, &settings, &none).unwrap(), kubeadms);

        let (plain, tcp) =
            (".:53 {\n    forward . 192.0.2.1\n}\n", toml::from_str("forward.force_tcp = true").unwrap());
        let edited = edit(plain, &none, &Settings::of(&tcp)).unwrap();
        assert!(edited.contains("192.0.2.1 {\n       force_tcp\n    }\n"), "{edited}");
        assert_eq!(edit(&edited, &Settings::of(&tcp), &none).unwrap(), plain);
    }
}
