//! Swap, which the kubelet refuses: off now, and off after a reboot.

use std::time::Duration;

use super::change::{Change, Step};
use super::{Need, Resource};
use crate::diagnostic::Result;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::inventory::host;
use crate::shell::Script;

pub const FSTAB: &str = "/etc/fstab";
const DISABLED: &[u8] = b"# kprov turned swap off: ";
const MASK_RECORD: &str = "/var/lib/kprov/applied/swap-masked";

pub struct Swap<'a>(pub Machine<'a>);

impl Resource for Swap<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([FSTAB, MASK_RECORD]).command("active", Script::new("tail -n +2 /proc/swaps"))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let lines = seen.bytes(FSTAB).split_inclusive(|byte| *byte == b'\n');
        if self.0.host.swap == host::Swap::Keep {
            let mut change = Change::new("give back the swap that kprov turned off");
            let fstab: Vec<&[u8]> = lines.map(|line| line.strip_prefix(DISABLED).unwrap_or(line)).collect();
            if change.amend(seen, FSTAB, fstab.concat()) || seen.has(MASK_RECORD) {
                change.then(Script::new("systemctl -q unmask swap.target; swapon -a"));
                change.remove(seen, MASK_RECORD);
            }
            return Ok(change.into());
        }
        let mut change = Change::new("turn swap off");
        let fstab: Vec<&[u8]> =
            lines.flat_map(|line| [if is_swap_entry(line) { DISABLED } else { b"" }, line]).collect();
        if change.amend(seen, FSTAB, fstab.concat()) || !seen.printed("active").is_empty() {
            change.write(seen, MASK_RECORD, "", 0o600);
            // The mask also holds back zram and swap partitions that systemd finds by itself.
            let script = Script::new("systemctl -q mask swap.target; swapoff -a");
            change.then(Step::long("turning swap off", Duration::from_secs(600), script));
        }
        Ok(change.into())
    }

    fn at_boot(&self) -> Result<Need> {
        let off = r#"[ ! -e /etc/fstab ] || { remember /etc/fstab; sed -i -E "s/^[^#]\\S*\\s+\\S+\\s+swap\\s/$mark&/" /etc/fstab; }
systemctl -q mask swap.target; swapoff -a"#;
        let mut change = Change::new("turn swap off");
        if self.0.host.swap == host::Swap::Off {
            change.write(&Observation::default(), MASK_RECORD, "", 0o600);
            change.then(Script::new(off).with("mark", String::from_utf8_lossy(DISABLED)));
        }
        Ok(change.into())
    }
}

fn is_swap_entry(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    !line.trim_start().starts_with('#') && line.split_whitespace().nth(2) == Some("swap")
}
