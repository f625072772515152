//! Kernel parameters: in the running kernel, and in the files read at boot.

use std::collections::BTreeMap;

use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::values::{Scalar, SysctlKey};
use crate::resource::{Action, Change, Diff, Need, OWNED_HEADER, Resource, Step};
use crate::shell::Script;
use crate::text::joined;

/// tuned and `sysctl --system` apply it last of all, so a line in it would undo kprov's.
pub const SYSCTL_CONF: &str = "/etc/sysctl.conf";
const OVERRULED: &str = "# kprov sets this: ";
/// Sorts after 99-sysctl.conf, through which /etc/sysctl.conf could turn forwarding off at boot.
const SYSCTL_FILE: &str = "/etc/sysctl.d/99-zz-kprov.conf";
const SYSCTL_RECORD: &str = "/var/lib/kprov/applied/sysctls.json";

pub struct Sysctls {
    values: BTreeMap<String, String>,
    file: String,
    record: String,
}

impl Default for Sysctls {
    fn default() -> Self {
        Self { values: BTreeMap::new(), file: SYSCTL_FILE.into(), record: SYSCTL_RECORD.into() }
    }
}

impl Sysctls {
    /// Those of an operator's task, in a file of their own that sorts just before kprov's.
    pub fn labelled(label: &str, values: &BTreeMap<SysctlKey, Scalar>) -> Self {
        Self {
            values: values.iter().map(|(key, value)| (key.to_string(), value.0.clone())).collect(),
            file: format!("/etc/sysctl.d/99-z-kprov-{label}.conf"),
            record: format!("/var/lib/kprov/applied/sysctls-{label}.json"),
        }
    }

    pub fn new(machine: Machine, base: &BTreeMap<String, String>) -> Self {
        let mut wanted = base.clone();
        if machine.inventory.network.has_ipv6() {
            wanted.insert("net.ipv6.conf.all.forwarding".into(), "1".into());
            // A host that forwards would otherwise drop the default route that a router has advertised.
            let interfaces = machine.facts.advertised.iter();
            wanted.extend(interfaces.map(|name| (format!("net/ipv6/conf/{name}/accept_ra"), "2".into())));
        }
        wanted.extend(
            machine.host.kernel.sysctls.iter().map(|(key, value)| (key.to_string(), value.0.clone())),
        );
        Self { values: wanted, ..Self::default() }
    }

    /// `accept_ra` comes first, since the routes go in the moment that forwarding is turned on.
    fn in_order(&self) -> impl Iterator<Item = (&String, &String)> {
        let (first, rest): (Vec<_>, Vec<_>) =
            self.values.iter().partition(|(key, _)| key.ends_with("/accept_ra"));
        first.into_iter().chain(rest)
    }

    /// With the lines that contradict kprov's values commented out, and those that no longer do back in.
    fn overrule(&self, file: &[u8]) -> Vec<u8> {
        let contradicts = |line: &[u8]| {
            let line = String::from_utf8_lossy(line);
            let Some((key, value)) = line.split_once('=') else { return false };
            let path = path_of(key.trim().trim_start_matches('-'));
            let mut own = self.values.iter().filter(|(own, _)| path_of(own) == path);
            own.any(|(_, own)| !own.split_whitespace().eq(value.split_whitespace()))
        };
        let lines = file.split_inclusive(|byte| *byte == b'\n');
        let lines = lines.map(|line| line.strip_prefix(OVERRULED.as_bytes()).unwrap_or(line));
        lines
            .flat_map(|line| [if contradicts(line) { OVERRULED.as_bytes() } else { b"" }, line])
            .flatten()
            .copied()
            .collect()
    }

    /// Each key whose value in the running kernel is another, with the wanted one and the kernel's. `seen` has `probe`.
    pub fn differences(&self, seen: &Observation) -> Result<Vec<(&str, &str, Option<String>)>> {
        // grep fails if one of the keys is absent, and still prints the others.
        let printed = seen.output("values")?.text();
        let current: BTreeMap<&str, &str> = printed.lines().filter_map(|line| line.split_once(':')).collect();
        let mut differences = Vec::new();
        for (key, value) in self.in_order() {
            let now = current.get(path_of(key).as_str());
            // The kernel prints several values with tabs, and people write spaces.
            if !now.is_some_and(|now| now.split_whitespace().eq(value.split_whitespace())) {
                differences.push((key.as_str(), value.as_str(), now.map(|now| (*now).to_owned())));
            }
        }
        Ok(differences)
    }
}

/// As in sysctl.d, a name with slashes is a path already; that is how an interface keeps its dot.
fn path_of(key: &str) -> String {
    let is_path = key.chars().find(|c| matches!(c, '.' | '/')) == Some('/');
    let swap = |c| match c {
        '.' if !is_path => '/',
        '/' if !is_path => '.',
        other => other,
    };
    format!("/proc/sys/{}", key.chars().map(swap).collect::<String>())
}

fn set(key: &str, value: &str) -> Script {
    let write = r#"printf '%s\n' "$value" >"$path" || fail "the kernel refuses $key = $value; is its module loaded?""#;
    Script::new(write).with("key", key).with("path", path_of(key)).with("value", value)
}

impl Resource for Sysctls {
    fn probe(&self) -> Probe {
        let values = Script::new("grep -sH ''").args(self.values.keys().map(|key| path_of(key)));
        Probe::paths([&self.file, &self.record, SYSCTL_CONF]).command("values", values)
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut originals: BTreeMap<String, String> = seen.record(&self.record)?;
        let mut change = Change::new("set kernel parameters");
        let (mut settings, mut recovery) = (Vec::<Step>::new(), Vec::new());
        let mut diff =
            Diff { subject: "the running kernel".into(), before: String::new(), after: String::new() };
        for (key, original) in originals.extract_if(.., |key, _| !self.values.contains_key(key)) {
            diff.after += &format!("{key} = {original}\n");
            change.then(
                Script::new(r#"[ -e "$path" ] || exit 0"#)
                    .with("path", path_of(&key))
                    .then(set(&key, &original)),
            );
        }
        for (key, value, now) in self.differences(seen)? {
            if let Some(now) = now {
                originals.entry(key.into()).or_insert(now.clone());
                recovery.push(set(key, &now).into());
                diff.before += &format!("{key} = {now}\n");
            }
            diff.after += &format!("{key} = {value}\n");
            settings.push(set(key, value).into());
        }
        // Before the new values, after which nothing else knows the old ones.
        change.record(seen, &self.record, &originals);
        change.steps.extend(settings);
        if !diff.after.is_empty() {
            change.diffs.push(diff);
            change.then(Action::FreshLogin);
        }
        let lines = joined(self.in_order().map(|(key, value)| format!("{key} = {value}\n")), "");
        change.write(seen, &self.file, format!("{OWNED_HEADER}{lines}"), 0o644);
        if self.file == SYSCTL_FILE {
            change.amend(seen, SYSCTL_CONF, self.overrule(seen.bytes(SYSCTL_CONF)));
        }
        change.recovery = Some(recovery);
        Ok(change.into())
    }

    fn at_boot(&self) -> Result<Need> {
        let mut change = self.need(&Observation::default())?.change().cloned().unwrap_or_default();
        change.then(
            sh!("overrule_sysctls")
                .over(self.values.keys())
                .with("file", SYSCTL_CONF)
                .with("mark", OVERRULED),
        );
        Ok(change.into())
    }
}
