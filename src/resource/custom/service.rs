//! Somebody else's systemd unit: running or not, enabled or not.

use std::time::Duration;

use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::playbook::kinds::{self, ServiceState};
use crate::resource::restart::Restart;
use crate::resource::{Change, Need, Resource};
use crate::shell::Script;

const DEADLINE: Duration = Duration::from_secs(600);

pub struct ServiceResource<'a>(pub Machine<'a>, pub &'a kinds::Service);

impl Resource for ServiceResource<'_> {
    fn probe(&self) -> Probe {
        Probe::default()
            .command("enabled", Script::new("systemctl -q is-enabled").arg(&self.1.name))
            .command("active", Script::new("systemctl -q is-active").arg(&self.1.name))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (kinds::Service { name, state, enabled }, is_active) = (self.1, seen.succeeded("active"));
        let switch = enabled
            .filter(|wanted| *wanted != seen.succeeded("enabled"))
            .map(|on| if on { "enable" } else { "disable" });
        let action = match (state, is_active) {
            (None, _) | (Some(ServiceState::Started), true) | (Some(ServiceState::Stopped), false) => None,
            (Some(ServiceState::Stopped), true) => Some("stop"),
            (Some(_), false) => Some("start"),
            (Some(ServiceState::Restarted), true) => Some("restart"),
            (Some(ServiceState::Reloaded), true) => Some("reload"),
        };
        let verbs: Vec<&str> = switch.into_iter().chain(action).collect();
        let mut change = Change::new(format!("{} {name}", verbs.join(" and ")));
        // An earlier task may have written the unit. Once is enough, since enable and disable reload too.
        let mut reload = Script::new("systemctl daemon-reload");
        for verb in verbs {
            let script = std::mem::take(&mut reload).then(Script::new("systemctl -q").args([verb, name]));
            change.long(format!("running systemctl {verb} {name}"), DEADLINE, script);
        }
        if action.is_some_and(|verb| verb != "stop") {
            change.then(sh!("stays_up").with("unit", name));
        }
        if matches!(action, Some("restart" | "stop")) && self.0.facts.is_node() {
            change.restarts.push(Restart::named(name.trim_end_matches(".service")));
        }
        change.quote_journal(name);
        change.proves_itself = matches!(state, Some(ServiceState::Restarted | ServiceState::Reloaded));
        Ok(change.into())
    }
}
