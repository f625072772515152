//! Swap, which the kubelet refuses: off now, and off after a reboot.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Cause, Change, Need, OWNED_HEADER, Resource};
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::host;
use crate::shell::Script;
use crate::text::joined;

pub const FSTAB: &str = "/etc/fstab";
const DISABLED: &[u8] = b"# kprov turned swap off: ";
/// Holds the services that kprov disabled, one to a line.
const MASK_RECORD: &str = "/var/lib/kprov/applied/swap-masked";

const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/kprov-swap.conf";
/// For swap that something else, such as a cloud's agent, turns on at boot.
const BEFORE_KUBELET: &str = "[Service]\nExecStartPre=-/sbin/swapoff -a\n";
/// Prints the enabled services that turn swap on. They do not go through swap.target.
const SERVICES: &str = include_str!("sh/swap_services.sh");

pub struct Swap<'a>(pub Machine<'a>);

impl Swap<'_> {
    /// The lines of /proc/swaps. `seen` has `probe`.
    pub fn in_use(seen: &Observation) -> Result<String> {
        seen.printed("swaps")
    }
}

impl Resource for Swap<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([FSTAB, MASK_RECORD, DROP_IN])
            .command("swaps", Script::new("[ ! -e /proc/swaps ] || tail -n +2 /proc/swaps"))
            .command("swap services", Script::new(SERVICES))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let lines = seen.bytes(FSTAB).split_inclusive(|byte| *byte == b'\n');
        if self.0.host.swap == host::Swap::Keep {
            let mut change = Change::new("give back the swap that kprov turned off");
            let fstab: Vec<&[u8]> = lines.map(|line| line.strip_prefix(DISABLED).unwrap_or(line)).collect();
            if change.amend(seen, FSTAB, fstab.concat()) || seen.has(MASK_RECORD) {
                change.remove(seen, DROP_IN);
                change
                    .then(Script::new("systemctl -q unmask swap.target; systemctl daemon-reload; swapon -a"));
                // Its package may be gone since.
                let enable = Script::new(
                    r#"for name do systemctl -q enable "$name" && systemctl restart "$name" || true; done"#,
                );
                change.then(enable.over(seen.text(MASK_RECORD).lines()));
                change.remove(seen, MASK_RECORD);
            }
            return Ok(change.into());
        }
        let mut change = Change::new("turn swap off");
        let fstab: Vec<&[u8]> =
            lines.flat_map(|line| [if is_swap_entry(line) { DISABLED } else { b"" }, line]).collect();
        let (enabled, disabled) = (seen.printed("swap services")?, seen.text(MASK_RECORD));
        let is_on = change.amend(seen, FSTAB, fstab.concat())
            || !Self::in_use(seen)?.is_empty()
            || !enabled.is_empty();
        if is_on {
            let services: BTreeSet<&str> = enabled.lines().chain(disabled.lines()).collect();
            change.write(seen, MASK_RECORD, joined(services, "\n"), 0o600);
            // The mask also holds back zram and swap partitions that systemd finds by itself.
            let script = Script::new(
                r#"for name do systemctl -q disable "$name"; done; systemctl -q mask swap.target; swapoff -a"#,
            );
            change.long("turning swap off", Duration::from_secs(600), script.over(enabled.lines()));
        }
        if (is_on || seen.has(MASK_RECORD))
            && change.write(seen, DROP_IN, format!("{OWNED_HEADER}{BEFORE_KUBELET}"), 0o644)
        {
            change.then(Script::new("systemctl daemon-reload"));
        }
        change.cause = Cause::routine_if(!is_on);
        Ok(change.into())
    }

    fn at_boot(&self) -> Result<Need> {
        let mut change = Change::new("turn swap off");
        if self.0.host.swap == host::Swap::Off {
            change.write(&Observation::default(), MASK_RECORD, "", 0o600);
            change.write(&Observation::default(), DROP_IN, format!("{OWNED_HEADER}{BEFORE_KUBELET}"), 0o644);
            let record = Script::new(SERVICES).group(r#">"$record""#);
            change.then(
                record
                    .then(sh!("swap_off"))
                    .with("record", MASK_RECORD)
                    .with("mark", String::from_utf8_lossy(DISABLED)),
            );
        }
        Ok(change.into())
    }
}

fn is_swap_entry(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    !line.trim_start().starts_with('#') && line.split_whitespace().nth(2) == Some("swap")
}
