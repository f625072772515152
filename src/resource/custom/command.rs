//! An operator's shell code: commands, their guards, and what a support archive collects.

use std::time::Duration;

use serde_json::Value;

use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::playbook::{Settings, kinds};
use crate::inventory::values::GoDuration;
use crate::resource::{Action, Cause, Change, Diff, Need, Resource};
use crate::shell::Script;
use crate::text::joined;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// Values reach the code as environment variables, so they stay text and show in no process list.
#[derive(Clone)]
pub struct Shell(Script);

impl Shell {
    pub fn new(machine: Machine, settings: &Settings) -> Result<Self> {
        let mut exports = machine
            .proxy_exports()?
            .exporting("KPROV_CLUSTER", &machine.inventory.cluster.name)
            .exporting("KPROV_HOST", machine.name())
            .exporting("KPROV_ADDRESS", machine.address())
            .exporting("KPROV_ROLES", joined(machine.host.roles.iter().map(|role| role.name()), " "));
        if machine.host.is_control_plane() {
            exports = exports.exporting("KUBECONFIG", "/etc/kubernetes/admin.conf");
        }
        let as_text = |value: Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let vars = settings.vars_on(machine.host).into_iter().map(|(name, value)| Ok((name, as_text(value))));
        for variable in
            vars.chain(settings.secrets.iter().map(|(name, secret)| secret.reveal().map(|text| (name, text))))
        {
            let (name, value) = variable?;
            exports = exports.then(Script::new("export").arg(format!("{name}={value}")));
        }
        Ok(Self(exports))
    }

    pub fn run(&self, code: &str) -> Script {
        self.0.clone().then(Script::new("/bin/sh -ec --").arg(code))
    }
}

pub struct CommandResource<'a> {
    pub name: &'a str,
    pub wanted: &'a kinds::Command,
    pub shell: Shell,
}

impl Resource for CommandResource<'_> {
    fn probe(&self) -> Probe {
        let unless = self.wanted.unless.iter().map(|code| ("unless", self.shell.run(code)));
        let creates = self.wanted.creates.iter().map(|path| ("creates", Script::new("test -e").arg(path)));
        Probe { commands: unless.chain(creates).collect(), ..Probe::default() }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        if seen.succeeded("unless") || seen.succeeded("creates") {
            return Ok(Need::Nothing);
        }
        let kinds::Command { run, unless, creates, timeout } = self.wanted;
        let mut change = Change::new(format!("run {}", self.name));
        change.diffs.push(Diff {
            subject: "the command".into(),
            before: String::new(),
            after: format!("{}\n", run.trim()),
        });
        let deadline = timeout.as_ref().map_or(DEFAULT_TIMEOUT, GoDuration::get);
        change.long(format!("running {}", self.name), deadline, self.shell.run(run));
        change.proves_itself = unless.is_none() && creates.is_none();
        Ok(change.into())
    }
}

pub struct CollectResource<'a> {
    pub name: &'a str,
    pub script: Script,
}

impl Resource for CollectResource<'_> {
    fn need(&self, _: &Observation) -> Result<Need> {
        let mut change = Change::new(format!("collect {}", self.name));
        change.then(Action::Collect { name: self.name.into(), script: self.script.clone() });
        change.cause = Cause::Routine;
        Ok(change.proven())
    }
}
