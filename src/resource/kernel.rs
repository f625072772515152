//! Kernel modules and parameters: in the running kernel, and in the files read at boot.

use std::collections::BTreeMap;

use super::change::{Action, Change, Diff, Step};
use super::{Need, OWNED_HEADER, Resource};
use crate::diagnostic::Result;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::inventory::network::{Plugin, ProxyMode};
use crate::inventory::values::{Scalar, SysctlKey, Word};
use crate::shell::Script;
use crate::text::joined;

const MODULES_FILE: &str = "/etc/modules-load.d/kprov.conf";
/// Sorts after 99-sysctl.conf, through which /etc/sysctl.conf could turn forwarding off at boot.
const SYSCTL_FILE: &str = "/etc/sysctl.d/99-zz-kprov.conf";
const SYSCTL_RECORD: &str = "/var/lib/kprov/applied/sysctls.json";

pub struct Modules {
    names: Vec<String>,
    file: String,
}

impl Modules {
    /// Those of an operator's task, in a file of their own.
    pub fn labelled(label: &str, names: &[Word]) -> Self {
        let names = names.iter().map(|name| name.replace('-', "_")).collect();
        Self { names, file: format!("/etc/modules-load.d/kprov-{label}.conf") }
    }

    pub fn new(machine: Machine, base: &[String]) -> Self {
        let proxy = &machine.inventory.network.kube_proxy;
        let ipvs = ["ip_vs", "ip_vs_rr", "ip_vs_wrr", "ip_vs_sh", "nf_conntrack"].into_iter();
        let ipvs = ipvs.filter(|_| proxy.enabled && proxy.mode == ProxyMode::Ipvs);
        let names = base
            .iter()
            .map(String::as_str)
            .chain(ipvs)
            .chain((machine.inventory.network.plugin == Plugin::KubeOvn).then_some("openvswitch"))
            .chain(machine.host.kernel.modules.iter().map(|name| &**name));
        let names: indexmap::IndexSet<String> = names.map(|name| name.replace('-', "_")).collect();
        Self { names: names.into_iter().collect(), file: MODULES_FILE.into() }
    }
}

impl Resource for Modules {
    fn probe(&self) -> Probe {
        // A module that is built in, or named by an alias, leaves modprobe with nothing to insert.
        let missing = r#"for module do
            [ -d "/sys/module/$module" ] || { todo=$(modprobe -nv "$module") && [ -z "$todo" ]; } || echo "$module"
        done"#;
        Probe::paths([&self.file]).command("missing", Script::new(missing).over(&self.names))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let missing = seen.printed("missing");
        let mut change = Change::new("list the kernel modules to load at boot");
        if !missing.is_empty() {
            change.summary = format!("load the kernel modules {}", joined(missing.lines(), ", "));
            change.then(Script::new("modprobe -a").args(missing.lines()));
        }
        change.write(seen, &self.file, format!("{OWNED_HEADER}{}\n", self.names.join("\n")), 0o644);
        Ok(change.into())
    }

    fn at_boot(&self) -> Result<Need> {
        self.need(&Observation::default().with_output("missing", &self.names.join("\n")))
    }
}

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
        }
        wanted.extend(
            machine.host.kernel.sysctls.iter().map(|(key, value)| (key.to_string(), value.0.clone())),
        );
        Self { values: wanted, ..Self::default() }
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
        Probe::paths([&self.file, &self.record]).command("values", values)
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let printed = seen.printed("values");
        let current: BTreeMap<&str, &str> = printed.lines().filter_map(|line| line.split_once(':')).collect();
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
        for (key, value) in &self.values {
            let now = current.get(path_of(key).as_str());
            // The kernel prints several values with tabs, and people write spaces.
            if now.is_some_and(|now| now.split_whitespace().eq(value.split_whitespace())) {
                continue;
            }
            if let Some(now) = now {
                originals.entry(key.clone()).or_insert((*now).into());
                recovery.push(set(key, now).into());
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
        let lines = joined(self.values.iter().map(|(key, value)| format!("{key} = {value}\n")), "");
        change.write(seen, &self.file, format!("{OWNED_HEADER}{lines}"), 0o644);
        change.recovery = Some(recovery);
        Ok(change.into())
    }
}
