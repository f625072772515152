//! `keys rotate`: back up, and then accept, use and retire a key, each in a round over the control planes.

mod encryption;
mod rounds;
mod service_account;

use std::cell::Cell;
use std::time::{Duration, Instant};

pub use self::rounds::Urgency;
use super::guards;
use super::{Operation, Result, Start, bad_input};
use crate::diagnostic::{self, Diagnostic};
use crate::engine::{Event, Fleet, Limit, Scope};
use crate::facts::{Machine, Survey};
use crate::inventory::Inventory;
use crate::kubeadm::pki::key_rotation::Key;
use crate::plan::Plan;
use crate::plan::review::Purpose;
use crate::plan::saved::Contents;
use crate::playbook::Task;
use crate::text::joined;

pub struct Rotate<'a> {
    pub inventory: &'a Inventory,
    pub key: Key,
    pub urgency: Urgency,
    /// Set by a run that leaves the old key trusted: the seconds until it can go.
    pub wait: Cell<Option<i64>>,
}

/// An API server that is left out would meet tokens or Secrets of a key that it lacks.
fn check_has_every_api_server<'a>(survey: &'a Survey) -> diagnostic::Result<Machine<'a>> {
    let Some((view, lead)) = survey.view.as_ref().zip(survey.machine(survey.lead)) else {
        return Err(Diagnostic::new("the API does not answer").hint("`kprov doctor` looks for the cause"));
    };
    let is_here = |name: &str| survey.control_plane_machines().any(|plane| plane.name() == name);
    if let Some(node) = view.nodes().find(|node| node.is_control_plane() && !is_here(node.name())) {
        let error = Diagnostic::new(format!(
            "every API server must get the new key, and the inventory lacks the control plane {}",
            node.name()
        ));
        return Err(error.hint("list it, or take it out with `kprov remove --unlisted`"));
    }
    match survey.control_plane_machines().find(|plane| !plane.facts.is_node()) {
        Some(plane) => {
            let error = Diagnostic::new("the control plane has not joined the cluster").on(plane.name());
            Err(error.hint("run `kprov apply` first"))
        }
        None => Ok(lead),
    }
}

impl Operation for Rotate<'_> {
    fn purpose(&self, _: &Survey) -> Option<Purpose> {
        Some(format!("Rotate: the {} key.", self.key.name()).into())
    }

    fn scope(&self) -> Scope<'_> {
        Scope::of(self.inventory)
    }

    /// Workers are only verified.
    fn needs(&self, _: &str) -> bool {
        false
    }

    /// A run may draw its own service account key, so its plan is held to the keys that hosts have recorded.
    fn contents(&self, plan: &Plan) -> Result<Contents> {
        if self.key == Key::Encryption {
            return Ok(Contents::of(plan)?);
        }
        let begun = plan.survey().map(|survey| rounds::records(self.key, survey)).transpose()?;
        let keys = begun.into_iter().flatten().map(|progress| progress.key);
        Ok(Contents::drawn_afresh(plan, &joined(keys, " ")))
    }

    /// A run that was killed may have left the API server restarting.
    async fn gather_extra_facts<'s>(&self, fleet: &Fleet<'_>, mut survey: Survey<'s>) -> Survey<'s> {
        let (began, timeout) = (Instant::now(), self.inventory.cluster.rollout.timeout());
        while survey.view.is_none() && self.key.is_rotating(&survey) && began.elapsed() < timeout {
            let until = Some(Limit::since(began, timeout));
            (fleet.tell)(Event::waiting(&survey.lead.name, "plan", "waiting for the API to answer", until));
            tokio::time::sleep(Duration::from_secs(1)).await;
            let (lead, view) = (survey.lead, fleet.view(&survey, Instant::now()).await.ok());
            survey = survey.seen_through(lead, view);
        }
        survey
    }

    async fn tasks(&self, Start { fleet, surveyed, .. }: Start<'_>) -> Result<Vec<Task>> {
        guards::require_cluster(surveyed)?;
        let lead = check_has_every_api_server(&surveyed.survey)?;
        if self.key == Key::Encryption {
            return encryption::tasks(lead, self.urgency).map_err(bad_input);
        }
        let mut planes = Vec::new();
        for plane in surveyed.survey.control_plane_machines() {
            let seen = fleet.observe(plane.name(), service_account::probe(plane)).await;
            planes.push((plane, seen.map_err(|error| error.on(plane.name()))?));
        }
        let planned = service_account::tasks(lead, planes, self.urgency)?;
        self.wait.set(planned.wait);
        Ok(planned.tasks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;

    fn refusal(cluster: &Fixture) -> String {
        check_has_every_api_server(&cluster.survey(&[]))
            .err()
            .map(|error| error.message.clone())
            .unwrap_or_default()
    }

    #[test]
    fn a_control_plane_that_is_unlisted_or_has_not_joined_stops_the_rotation() {
        let mut cluster = Fixture::of(&["cp1", "cp2"]);
        cluster.nodes.push(("w9".into(), 8));
        assert_eq!(refusal(&cluster), "");

        cluster.reinstall("cp2");
        assert!(refusal(&cluster).contains("has not joined"));

        cluster.nodes.push(("cp9".into(), 9));
        assert!(refusal(&cluster).contains("lacks the control plane cp9"));
    }
}
