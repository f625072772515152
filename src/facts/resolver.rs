//! Who owns /etc/resolv.conf: told by its link first, then its header, then what is running.

use super::paths::{RESOLV_CONF, RESOLVED_UPLINK};
use super::probe::{Observation, Probe};
use crate::shell::{Output, Script};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Owner {
    #[default]
    Plain,
    CloudInit,
    Resolved,
    NetworkManager,
    DebianResolvconf,
    Openresolv,
    Dhclient,
    /// Rewrites the file, and kprov cannot drive it.
    Other(String),
}

pub const LINK: &str = "resolv.conf link";
pub const OPENRESOLV_CONF: &str = "/etc/resolvconf.conf";

pub fn probe() -> Probe {
    Probe::paths([RESOLV_CONF, RESOLVED_UPLINK, OPENRESOLV_CONF])
        .command(LINK, Script::new("[ ! -L /etc/resolv.conf ] || readlink -m /etc/resolv.conf"))
        .command("resolver daemons", Script::new("grep -shx -e dhclient -e NetworkManager /proc/[0-9]*/comm"))
        .command(
            "NetworkManager",
            Script::new("[ ! -d /run/NetworkManager ] || NetworkManager --print-config"),
        )
}

pub fn owner(seen: &Observation) -> Owner {
    // Each of these commands fails where there is nothing to find.
    let found = |command| seen.outputs.get(command).map(Output::text).unwrap_or_default();
    let link = found(LINK).trim().to_owned();
    let text = seen.text(RESOLV_CONF).to_lowercase();
    let header: String = text.lines().filter(|line| line.starts_with(['#', ';'])).collect();
    let is_running = |name| found("resolver daemons").lines().any(|line| line == name);
    // Images often carry NetworkManager's header on a file that it no longer writes.
    let manager_writes = !seen.has_asked("resolver daemons")
        || is_running("NetworkManager")
            && !found("NetworkManager")
                .lines()
                .any(|line| matches!(line, "dns=none" | "rc-manager=unmanaged"));

    if link.starts_with("/run/systemd/resolve/") || link.ends_with("/lib/systemd/resolv.conf") {
        Owner::Resolved
    } else if link.starts_with("/run/NetworkManager/")
        || header.contains("by networkmanager") && manager_writes
    {
        Owner::NetworkManager
    } else if seen.has(OPENRESOLV_CONF)
        && (header.contains("resolvconf") || link.starts_with("/run/resolvconf/"))
    {
        Owner::Openresolv
    } else if link.starts_with("/run/resolvconf/") || link.starts_with("/etc/resolvconf/run/") {
        Owner::DebianResolvconf
    } else if let Some(name) =
        ["dhcpcd", "netconfig", "connman", "tailscale"].iter().find(|name| header.contains(*name))
    {
        Owner::Other((*name).into())
    } else if link.starts_with("/run/") || link.starts_with("/var/run/") {
        Owner::Other(format!("whatever writes {link}"))
    } else if is_running("dhclient") {
        Owner::Dhclient
    } else if header.contains("cloud-init") {
        Owner::CloudInit
    } else {
        Owner::Plain
    }
}

/// The file that holds the real name servers, which is the one that pods must be given.
pub fn effective_file(seen: &Observation) -> Option<&'static str> {
    let names_stub =
        seen.text(RESOLV_CONF).lines().any(|line| line.split_whitespace().eq(["nameserver", "127.0.0.53"]));
    if owner(seen) == Owner::Resolved || names_stub && seen.has(RESOLVED_UPLINK) {
        Some(RESOLVED_UPLINK)
    } else {
        seen.has(RESOLV_CONF).then_some(RESOLV_CONF)
    }
}
