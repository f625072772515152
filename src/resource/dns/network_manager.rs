//! DNS settings in the NetworkManager profile of the interface with the default route.
//!
//! `[global-dns]` is not used, since it replaces what connections provide.

use super::lists::{Edits, Kind, Lists};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::{Observation, Probe};
use crate::resource::{Change, Diff};
use crate::shell::Script;

const PROFILE: &str = "NetworkManager profile";

pub fn probe(interface: &str) -> Probe {
    Probe::default().command(PROFILE, sh!("network_manager_profile").with("interface", interface))
}

const PROPERTIES: [(&str, Kind); 4] = [
    ("ipv4.dns-search", Kind::Search),
    ("ipv4.dns", Kind::Nameserver),
    ("ipv6.dns", Kind::Nameserver),
    ("ipv4.dns-options", Kind::Options),
];

/// Adds the steps, and returns what kprov has then done to the profile.
pub fn merge(
    asked: &Edits,
    made: &Edits,
    interface: &str,
    change: &mut Change,
    seen: &Observation,
) -> Result<Edits> {
    let unreadable =
        "NetworkManager owns /etc/resolv.conf, and its profile for the default route cannot be read";
    let hint =
        "check `nmcli connection show --active`; the file itself is left alone, since an edit would not last";
    let printed = seen.printed(PROFILE).ok().filter(|_| seen.has_asked(PROFILE));
    let printed = printed.ok_or_else(|| Diagnostic::new(unreadable).hint(hint))?;
    let field = |name: &str| {
        printed.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default()
    };
    let words = |text| str::split(text, [',', ' ']).filter(|word| !word.is_empty());
    let profile: Lists =
        PROPERTIES.iter().flat_map(|(name, kind)| words(field(name)).map(|word| (*kind, word))).collect();

    // NetworkManager searches a lease's domain name only while nothing else gives it a search list.
    let lease =
        |option: &str| printed.lines().find_map(|line| Some(line.split_once(&format!(":{option} = "))?.1));
    let mut asked = asked.clone();
    let is_only_list =
        lease("domain_search").is_none() && profile.minus(&made.add).of(Kind::Search).is_empty();
    if is_only_list && !asked.add.of(Kind::Search).is_empty() {
        let leased: Lists =
            words(lease("domain_name").unwrap_or_default()).map(|word| (Kind::Search, word)).collect();
        asked.add = leased.minus(&asked.remove).plus(&asked.add);
    }

    let (merged, made) = asked.merge(&profile, made);
    if merged != profile {
        let settings = |lists: &Lists| {
            PROPERTIES.map(|(name, kind)| {
                let fits = |entry: &&str| {
                    kind != Kind::Nameserver || entry.contains(':') == name.starts_with("ipv6")
                };
                (name, lists.of(kind).into_iter().filter(fits).collect::<Vec<_>>().join(","))
            })
        };
        let apply = |lists: &Lists| {
            let modify = Script::new("nmcli connection modify").arg(field("connection.uuid"));
            let modify =
                settings(lists).iter().fold(modify, |script, (name, value)| script.arg(name).arg(value));
            modify.then(Script::new("nmcli device reapply").arg(interface))
        };
        let text = |lists| settings(lists).map(|(name, value)| format!("{name}: {value}\n")).concat();
        change.diffs.push(Diff { subject: PROFILE.into(), before: text(&profile), after: text(&merged) });
        change.then(apply(&merged));
        change.recovery = Some(vec![apply(&profile).into()]);
    }
    Ok(made)
}
