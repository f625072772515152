//! Search domains, name servers and options: merged with what the host has, through whatever owns resolv.conf.
//!
//! A record holds what kprov added and removed, so that dropping a setting
//! undoes it and never touches an inherited entry.

mod limits;
pub mod lists;
mod network_manager;
pub mod resolv_conf;
#[cfg(test)]
mod tests;

use std::time::Duration;

use self::lists::{Edits, Kind, Lists};
use super::{Action, Change, Need, OWNED_HEADER, Resource, Step, with_block};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::paths::{RESOLV_CONF, RESOLVED_UPLINK};
use crate::facts::resolver::{self, OPENRESOLV_CONF, Owner};
use crate::facts::{Machine, Observation, Probe};
use crate::shell::{Script, quote};
use crate::text::joined;

const RECORD: &str = "/var/lib/kprov/applied/dns.json";
const RESOLVED_DROP_IN: &str = "/etc/systemd/resolved.conf.d/kprov.conf";
const RESOLVCONF_BASE: &str = "/etc/resolvconf/resolv.conf.d/base";
const DHCLIENT_HOOK: &str = "/etc/dhcp/dhclient-exit-hooks.d/zz-kprov";

/// Other people's files that kprov edits.
pub const SHARED_FILES: [&str; 3] = [RESOLV_CONF, RESOLVCONF_BASE, OPENRESOLV_CONF];

pub struct Resolver<'a> {
    machine: Machine<'a>,
    owner: Owner,
    asked: Edits,
}

impl<'a> Resolver<'a> {
    pub fn new(machine: Machine<'a>) -> Self {
        Self {
            machine,
            owner: resolver::owner(&machine.facts.seen),
            asked: Edits::asked_by(&machine.host.dns),
        }
    }

    /// The file in which the result shows.
    pub fn result_file(&self) -> &'static str {
        if self.owner == Owner::Resolved { RESOLVED_UPLINK } else { RESOLV_CONF }
    }

    /// What is asked for and not so in `lists`, in words.
    pub fn unmet(&self, lists: &Lists) -> Vec<String> {
        let missing = self.asked.add.minus(lists);
        let missing = missing.iter().map(|(kind, entry)| format!("{} {entry} is missing", kind.keyword()));
        let left = self.asked.remove.iter().filter(|(kind, entry)| lists.has(*kind, entry));
        missing
            .chain(left.map(|(kind, entry)| format!("{} {entry} is still there", kind.keyword())))
            .collect()
    }

    fn interface(&self) -> &str {
        self.machine.facts.default_interface().unwrap_or_default()
    }

    fn merge_into_file(&self, path: &str, made: &Edits, change: &mut Change, seen: &Observation) -> Edits {
        let file = seen.bytes(path);
        let mut asked = self.asked.clone();
        // With no search line, the resolver searches the host name's domain. The first line would end that.
        if let Some((_, domain)) = self.machine.facts.hostname.split_once('.')
            && (!resolv_conf::has_search_line(file) || made.add.has(Kind::Search, domain))
            && path == RESOLV_CONF
            && !asked.add.of(Kind::Search).is_empty()
        {
            asked.add = Lists::from_iter([(Kind::Search, domain)]).minus(&asked.remove).plus(&asked.add);
        }
        let (merged, made) = asked.merge(&resolv_conf::parse(file), made);
        change.amend(seen, path, resolv_conf::edit(file, &merged));
        made
    }

    fn resolved_drop_in(&self) -> Option<String> {
        let lines = [("Domains", Kind::Search), ("DNS", Kind::Nameserver)]
            .map(|(key, kind)| (key, self.asked.add.of(kind)));
        // An empty assignment would clear what other files set.
        let lines = lines.iter().filter(|(_, entries)| !entries.is_empty());
        let lines: String = lines.map(|(key, entries)| format!("{key}={}\n", entries.join(" "))).collect();
        (!lines.is_empty()).then(|| format!("{OWNED_HEADER}[Resolve]\n{lines}"))
    }

    fn openresolv_lines(&self) -> Vec<String> {
        let (add, remove) = (&self.asked.add, &self.asked.remove);
        let variables = [
            ("search_domains_append", add.of(Kind::Search)),
            ("name_servers_append", add.of(Kind::Nameserver)),
            ("resolv_conf_options", add.of(Kind::Options)),
            ("domain_blacklist", remove.of(Kind::Search)),
            ("name_server_blacklist", remove.of(Kind::Nameserver)),
        ];
        let set = variables.iter().filter(|(_, entries)| !entries.is_empty());
        set.map(|(name, entries)| format!("{name}=\"${{{name}:+${name} }}\"{}", quote(&entries.join(" "))))
            .collect()
    }

    fn dhclient_hook(&self) -> Option<String> {
        let lists = [("add", &self.asked.add), ("remove", &self.asked.remove)];
        let variables = lists.iter().flat_map(|(verb, lists)| {
            Kind::ALL.map(|kind| format!("{verb}_{}={}\n", kind.keyword(), quote(&lists.of(kind).join(" "))))
        });
        (!self.asked.is_empty()).then(|| {
            format!("{OWNED_HEADER}{}{}", joined(variables, ""), include_str!("sh/dhclient-hook.sh"))
        })
    }

    /// Refuses, before any change, what the owner has no setting for.
    fn check_possible(&self, current: &Lists, made: &Edits) -> Result<()> {
        let lacking = self.asked.add.minus(current);
        let still_there = self
            .asked
            .remove
            .iter()
            .filter(|(kind, entry)| current.has(*kind, entry) && !made.add.has(*kind, entry));
        let (owner, impossible): (&str, Vec<(Kind, &str)>) = match &self.owner {
            Owner::Resolved => (
                "systemd-resolved",
                still_there.chain(lacking.iter().filter(|(kind, _)| *kind == Kind::Options)).collect(),
            ),
            Owner::Other(name) => (name, still_there.chain(lacking.iter()).collect()),
            _ => return Ok(()),
        };
        if impossible.is_empty() {
            return Ok(());
        }
        let entries =
            joined(impossible.iter().map(|(kind, entry)| format!("{} {entry}", kind.keyword())), ", ");
        Err(Diagnostic::new(format!(
            "{owner} owns {RESOLV_CONF}, and kprov cannot change {entries} through it"
        ))
        .hint("set it in the host's network configuration, or drop it for this host with `override`"))
    }

    /// Adds the owner's steps. Returns the new record, and the command that makes the owner read its settings.
    fn drive(
        &self,
        made: &Edits,
        current: &Lists,
        change: &mut Change,
        seen: &Observation,
    ) -> Result<(Edits, Option<&'static str>)> {
        let own_file = |change: &mut Change, path, content: Option<String>, mode| match content {
            Some(content) => change.write(seen, path, content, mode),
            None => change.remove(seen, path),
        };
        let in_result = self.asked.merge(current, made).1;
        Ok(match &self.owner {
            Owner::Plain | Owner::CloudInit => (self.merge_into_file(RESOLV_CONF, made, change, seen), None),
            Owner::Dhclient => {
                own_file(change, DHCLIENT_HOOK, self.dhclient_hook(), 0o755);
                (self.merge_into_file(RESOLV_CONF, made, change, seen), None)
            }
            Owner::DebianResolvconf => {
                (self.merge_into_file(RESOLVCONF_BASE, made, change, seen), Some("resolvconf -u"))
            }
            Owner::Openresolv => {
                change.amend(
                    seen,
                    OPENRESOLV_CONF,
                    with_block(seen.bytes(OPENRESOLV_CONF), &self.openresolv_lines()),
                );
                (in_result, Some("resolvconf -u"))
            }
            Owner::Resolved => {
                own_file(change, RESOLVED_DROP_IN, self.resolved_drop_in(), 0o644);
                (in_result, Some("systemctl restart systemd-resolved"))
            }
            Owner::NetworkManager => {
                (network_manager::merge(&self.asked, made, self.interface(), change, seen)?, None)
            }
            Owner::Other(_) => (Edits::default(), None),
        })
    }

    /// Waits until the result holds every entry of `wanted` and none that is to go.
    fn read_back(&self, wanted: &Lists) -> Step {
        let pattern = |kind: Kind| if kind == Kind::Search { "search|domain" } else { kind.keyword() };
        let wants = wanted.iter().map(|(kind, entry)| Script::new("want").arg(pattern(kind)).arg(entry));
        let refusals =
            self.asked.remove.iter().map(|(kind, entry)| Script::new("refuse").arg(pattern(kind)).arg(entry));
        let check =
            wants.chain(refusals).fold(sh!("read_back").with("file", self.result_file()), Script::then);
        Step::wait("reading the resolver's settings back", Duration::from_secs(15), check)
    }
}

impl Resource for Resolver<'_> {
    fn probe(&self) -> Probe {
        let probe = Probe::paths([
            RECORD,
            RESOLV_CONF,
            RESOLVED_UPLINK,
            RESOLVED_DROP_IN,
            RESOLVCONF_BASE,
            OPENRESOLV_CONF,
            DHCLIENT_HOOK,
        ]);
        if self.owner == Owner::NetworkManager {
            probe.and(network_manager::probe(self.interface()))
        } else {
            probe
        }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let made: Edits = seen.record(RECORD)?;
        let current = resolv_conf::parse(seen.bytes(self.result_file()));
        let mut change = Change::new("merge the inventory's DNS settings into the host's");
        if self.owner == Owner::NetworkManager
            && (self.machine.survey.is_offline || self.asked.is_empty() && made.is_empty())
        {
            if !self.asked.is_empty() {
                change.warnings.push(format!("NetworkManager owns {RESOLV_CONF}, so no file holds the DNS settings; `apply` sets them with nmcli"));
                change.then(Action::FreshLogin);
            }
            return Ok(change.into());
        }
        self.check_possible(&current, &made)?;
        let (now_made, reload) = self.drive(&made, &current, &mut change, seen)?;
        let is_due = !change.steps.is_empty() || !self.unmet(&current).is_empty();
        // In one batch with the edit, or a run that is cut off would take kprov's entries for inherited ones.
        change.record(seen, RECORD, &now_made);
        if is_due {
            let reload: Vec<Step> = reload.map(|command| Script::new(command).into()).into_iter().collect();
            change.steps.extend(reload.clone());
            change.recovery.get_or_insert(reload);
            let wanted = current.minus(&made.add).minus(&self.asked.remove).plus(&self.asked.add);
            change.then(self.read_back(&wanted));
            change.then(Action::FreshLogin);
            change.warnings = limits::exceeded(&wanted, self.machine.inventory.cluster.domain());
            if self.owner == Owner::CloudInit {
                change
                    .warnings
                    .push(format!("cloud-init wrote {RESOLV_CONF}, and may write it again at boot"));
            }
        }
        Ok(change.into())
    }

    fn at_boot(&self) -> Result<Need> {
        if self.asked.remove.iter().next().is_some() {
            return Err(Diagnostic::new("a node that joins by itself cannot follow `dns.remove`")
                .hint("give the group override = [\"dns.remove\"]"));
        }
        let mut change = Change::new("add to the resolver's settings");
        let script = sh!("boot")
            .with("drop_in_path", RESOLVED_DROP_IN)
            .with("drop_in", self.resolved_drop_in().unwrap_or_default());
        let script = Kind::ALL
            .into_iter()
            .fold(script, |script, kind| script.with(kind.keyword(), self.asked.add.of(kind).join(" ")));
        change.steps.extend((!self.asked.is_empty()).then(|| script.into()));
        Ok(change.into())
    }
}
