//! An add-on of plain objects, kept by server-side apply.

use serde_json::Value;

use super::drift::OldValues;
use super::object::Id;
use super::ownership::{AddOns, Ownership};
use super::record::AddOnRecord;
use super::scripts::{self, Inspection, Workspace};
use super::{AddOn, drift};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::{Machine, Observation, Probe};
use crate::resource::{Change, Need, Resource};
use crate::shell::Script;
use crate::text::joined;

const MANAGER: &str = "kprov";

pub struct Manifest<'a> {
    pub machine: Machine<'a>,
    pub add_on: &'a AddOn,
    pub all: &'a AddOns,
}

impl Manifest<'_> {
    fn workspace(&self) -> Workspace<'_> {
        Workspace { machine: self.machine, namespace: &self.add_on.namespace }
    }

    /// Going on without them would delete them.
    fn lacks_its_workloads(&self) -> bool {
        self.add_on.settings.in_place && self.machine.survey.view.is_none()
    }

    fn dropped(&self, previous: &AddOnRecord) -> Vec<Id> {
        let wanted = self.add_on.ids();
        previous.objects.iter().filter(|id| !wanted.iter().any(|own| own.is(id))).cloned().collect()
    }

    fn change(&self, inspection: &Inspection, ownership: &Ownership) -> Result<Need> {
        let (add_on, workspace, seen) = (self.add_on, self.workspace(), inspection.compared()?);
        let kept_ids = || add_on.extras.kept.iter().map(|workload| workload.id.clone());
        let previous = &ownership.record;
        let mut record = AddOnRecord::of(add_on, add_on.ids(), previous);
        let has_new_images = add_on.extras.kept.iter().any(|workload| !workload.images.is_empty());
        let is_new = record.digest != previous.digest;
        let differences = seen.differences(add_on.objects(), is_new);
        if differences.is_empty() && !has_new_images && record == *previous {
            return Ok(Need::Nothing);
        }

        ownership.check_definitions(add_on, add_on.objects(), &seen.live)?;
        let left = inspection.objects("dropped")?;
        // Judged again as they are in the cluster, which alone knows whether a namespace means anything to them.
        let fates =
            ownership.fates(left.iter().filter(|live| !record.lists(&Id::of(live))), &record.objects)?;
        let taken = ownership.taken(seen.live.iter().chain(&left));
        let newly_taken = joined(taken.iter().filter(|id| !previous.lists(id)), ", ");
        record.taken = Some(taken.into_iter().chain(kept_ids()).collect());
        let verb = match (previous.objects.is_empty(), is_new || record.version != previous.version) {
            (true, _) if add_on.settings.in_place => "take over",
            (true, _) => "install",
            (false, true) => "update",
            (false, false) => "repair",
        };
        let mut change = Change::new(format!("{verb} the add-on {}", add_on.name));
        let old = if is_new { previous.old_values() } else { OldValues::Shown };
        drift::show(&differences, &fates.deleted, old, &mut change)?;
        fates.warn_of_kept(&mut change);
        change.warnings.extend(
            (!newly_taken.is_empty())
                .then(|| format!("these exist already, and will stay when the add-on goes: {newly_taken}")),
        );

        let objects: Vec<Value> = match is_new {
            true => add_on.objects().iter().map(|object| seen.to_apply(object)).collect(),
            false => differences.iter().map(|one| one.wanted.clone()).collect(),
        };
        change.then(record.unfinished(previous).write(self.machine.survey, &add_on.name));
        workspace.apply(&objects, MANAGER, &mut change);
        add_on.extras.kept.iter().for_each(|workload| workload.set_images(self.machine.survey, &mut change));
        if add_on.settings.wait {
            workspace
                .await_ready(&objects.iter().map(Id::of).chain(kept_ids()).collect::<Vec<_>>(), &mut change);
        }
        workspace.delete(&fates.deleted, &mut change);
        change.then(record.write(self.machine.survey, &add_on.name));
        workspace.quote_events(&mut change);
        Ok(change.proven())
    }
}

impl Resource for Manifest<'_> {
    fn probe(&self) -> Probe {
        let previous =
            AddOnRecord::read(self.machine.survey.view.as_deref(), &self.add_on.name).unwrap_or_default();
        let dropped: Vec<Value> = self.dropped(&previous).iter().map(Id::stub).collect();
        let mut work = scripts::put(self.add_on.objects()).then(Script::new("compare objects").arg(MANAGER));
        if !dropped.is_empty() {
            work = work.then(scripts::put(&dropped)).then("look objects dropped");
        }
        self.workspace().probe(work)
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        match seen.cluster {
            Some(_) if self.lacks_its_workloads() => Err(Diagnostic::new(
                "it is kept in place, and there was no cluster to read it from when the run began",
            )
            .hint("run again; for a new cluster, remove `in_place`")),
            Some(_) => self.plan(seen),
            None => Ok(Need::once_api_answers(format!("apply the add-on {}", self.add_on.name))),
        }
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        if self.lacks_its_workloads() {
            return Ok(Need::once_api_answers(format!("apply the add-on {}", self.add_on.name)));
        }
        if scripts::awaits_api(seen) {
            return self.need(seen);
        }
        self.change(
            &Inspection::of(seen)?,
            &Ownership::new(&self.add_on.name, self.all, seen.cluster.as_deref())?,
        )
    }

    fn content(&self) -> Result<String> {
        Ok(self.add_on.digest())
    }
}
