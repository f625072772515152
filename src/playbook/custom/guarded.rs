//! What any of an operator's tasks may have: `only_if`, `on_change`, and tasks that follow its changes.

use crate::diagnostic::Result;
use crate::facts::{Observation, Probe};
use crate::kubeadm::drain;
use crate::resource::{Change, Need, Resource, content};
use crate::shell::Script;

pub struct Guarded<'a> {
    pub name: &'a str,
    pub inner: Box<dyn Resource + 'a>,
    pub only_if: Option<Script>,
    /// Whether shell code, whose answer a plan cannot foresee, decides if it acts.
    pub has_guard: bool,
    pub follows: Vec<&'a str>,
    /// The file that says that a task which it follows has changed. A run that is cut off cannot lose it.
    pub note: Option<String>,
    pub followers: Vec<String>,
}

impl Resource for Guarded<'_> {
    fn probe(&self) -> Probe {
        let commands = self.only_if.iter().map(|script| ("only_if", script.clone())).collect();
        self.inner.probe().and(Probe { commands, ..Probe::paths(&self.note) })
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        if self.only_if.is_some() && !seen.succeeded("only_if")
            || self.note.iter().any(|note| !seen.has(note))
        {
            return Ok(Need::Nothing);
        }
        let mut need = self.inner.need(seen)?;
        if let Need::Change(change) = &mut need {
            self.followers.iter().for_each(|label| change.mark_pending(label));
            change.steps.extend(self.note.iter().map(|note| Script::new("rm -f").arg(note).into()));
            change.from_user_playbook = true;
        }
        Ok(need)
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        self.need(seen).map(|need| drain::in_plan(need, seen))
    }

    fn content(&self) -> Result<String> {
        let on_blank_host = self.inner.need(&Observation::default()).ok();
        let change = on_blank_host.as_ref().and_then(Need::change);
        Ok(change
            .map(|change| content::digest(&Change { from_user_playbook: true, ..change.clone() }))
            .unwrap_or_default())
    }

    fn may_run(&self, earlier: &[&str]) -> Option<String> {
        let is_followed = |task: &&str| self.follows.iter().any(|name| task.rsplit('/').next() == Some(name));
        let may_act = if self.note.is_some() { earlier.iter().any(is_followed) } else { self.has_guard };
        may_act.then(|| format!("perhaps run {}", self.name))
    }
}
