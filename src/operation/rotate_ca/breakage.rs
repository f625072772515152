//! What in the cluster still depends on the old CA.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::diagnostic::{Diagnostic, Result};
use crate::facts::key_pair::public_keys_in;
use crate::facts::rotation::CaChange;
use crate::facts::{Machine, Observation, Probe, Survey};
use crate::shell::Script;
use crate::text::{joined, unix_time};

const PODS: &str = "pods";
const PINS: &str = "webhooks and API services";

pub fn probe(lead: Machine) -> Probe {
    let list = |script| lead.kubectl().then(Script::new(script));
    Probe::default()
        .command(PODS, list(include_str!("sh/list_pods.sh")))
        .command(PINS, list(include_str!("sh/list_pins.sh")))
}

/// The first word of each line of which the other words pass `is_meant`.
fn listed(seen: &Observation, what: &str, is_meant: impl Fn(&[&str]) -> bool) -> Result<Vec<String>> {
    let printed = seen.printed_or(what, format!("cannot list the cluster's {what}"))?;
    let name_if_meant = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        words.split_first().filter(|(_, rest)| is_meant(rest)).map(|(name, _)| (*name).to_owned())
    };
    Ok(printed.lines().filter_map(name_if_meant).collect())
}

/// `seen` has `probe`. Without `trusted_since`, every pod counts as an old one.
pub fn find(
    survey: &Survey,
    ca: &CaChange,
    trusted_since: Option<i64>,
    seen: &Observation,
) -> Result<Vec<Diagnostic>> {
    let is_old = |started: i64| trusted_since.is_none_or(|since| started <= since);
    let pods = listed(seen, PODS, |words| {
        words.contains(&"kube-root-ca.crt")
            && words.first().and_then(|time| unix_time(time)).is_some_and(is_old)
    })?;
    let has_old = |bundle: Vec<u8>| public_keys_in(&bundle).contains(&ca.old.public_key());
    let pins =
        listed(seen, PINS, |words| words.iter().any(|word| BASE64_STANDARD.decode(word).is_ok_and(has_old)))?;
    let nodes = survey.nodes().map(|node| node.name().to_owned());
    let unlisted = nodes.filter(|name| !survey.inventory.hosts.contains_key(name)).collect();
    let kinds = [
        (
            pods,
            "these pods started before the new CA was trusted, and may lose the API",
            "restart them, as with `kubectl rollout restart`",
        ),
        (
            pins,
            "these objects pin the old CA",
            "give their servers certificates of another CA, and update caBundle",
        ),
        (
            unlisted,
            "these nodes are not in the inventory, so kprov cannot update their kubelets",
            "list them, or replace them by nodes with new user-data",
        ),
    ];
    let describe = |(names, problem, hint): (Vec<String>, &str, &str)| {
        let hint = format!("{hint}; --allow-breakage goes on all the same");
        (!names.is_empty()).then(|| Diagnostic::new(format!("{problem}: {}", joined(names, ", "))).hint(hint))
    };
    Ok(kinds.into_iter().filter_map(describe).collect())
}
