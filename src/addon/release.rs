//! An add-on that is a Helm release.
//!
//! The release's description holds a digest of its chart and values, so an unchanged
//! one gets no new revision. Drift is judged against the manifest that Helm stored,
//! since a fresh render may differ each time.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::drift::{OldValues, Seen};
use super::object::{self, DEFINITION, Id};
use super::ownership::{self, AddOns, Fates, Ownership};
use super::record::AddOnRecord;
use super::scripts::{self, Inspection, Workspace};
use super::{AddOn, Content, drift, in_place};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::{Machine, Observation, Probe};
use crate::resource::release::Program;
use crate::resource::{Cause, Change, Need, Resource};
use crate::shell::Script;
use crate::text::joined;

/// Helm's own, so that mending leaves no second owner behind.
const MANAGER: &str = "helm";

pub struct HelmRelease<'a> {
    pub machine: Machine<'a>,
    pub add_on: &'a AddOn,
    pub all: &'a AddOns,
}

#[derive(Default)]
struct Rendered {
    /// From the chart's `crds/`. kprov applies them, since Helm would never upgrade them, or overwrite another's.
    definitions: Vec<Value>,
    objects: Vec<Value>,
}

impl HelmRelease<'_> {
    fn workspace(&self) -> Workspace<'_> {
        Workspace { machine: self.machine, namespace: &self.add_on.namespace }
    }

    fn helm(&self, calls: Script, with_chart: bool) -> Script {
        let script = sh!("helm").then(calls).with("name", &self.add_on.name);
        match &self.add_on.content {
            Content::Chart { archive, is_packaged } if with_chart => script
                .with("archive", BASE64_STANDARD.encode(archive))
                .with("is_packaged", is_packaged)
                .with("values", &self.add_on.values)
                .with("kubernetes", self.machine.inventory.cluster.kubernetes),
            _ => script,
        }
    }

    fn description(&self) -> String {
        format!("kprov {}", self.add_on.digest())
    }

    fn parse(&self, manifest: &str) -> Result<Rendered> {
        let mut rendered = Rendered::default();
        for part in format!("\n{manifest}").split("\n---\n# Source: ") {
            let (source, text) = part.split_once('\n').unwrap_or_default();
            let mut objects = object::parse(&format!("{text}\n"), source)?;
            objects.iter_mut().for_each(|one| object::default_namespace(one, &self.add_on.namespace));
            let is_definition = source.contains("/crds/") && !source.contains("/templates/");
            if is_definition { &mut rendered.definitions } else { &mut rendered.objects }.extend(objects);
        }
        Ok(rendered)
    }

    /// What Helm adds to each object, and knows its own by.
    fn marks(&self) -> Value {
        let AddOn { name, namespace, .. } = self.add_on;
        json!({"metadata": {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace},
        }})
    }

    fn repair(
        &self,
        mut stored: Vec<Value>,
        inspection: &Inspection,
        previous: &AddOnRecord,
    ) -> Result<Need> {
        let (add_on, workspace) = (self.add_on, self.workspace());
        stored.iter_mut().for_each(|object| json_patch::merge(object, &self.marks()));
        let differences = inspection.compared()?.differences(&stored, false);
        let objects: Vec<Value> = differences.iter().map(|one| one.wanted.clone()).collect();
        let unrecorded =
            stored.iter().map(Id::of).filter(|id| !previous.objects.iter().any(|known| known.is(id)));
        let record =
            AddOnRecord::of(add_on, previous.objects.iter().cloned().chain(unrecorded).collect(), previous);

        let mut change = Change::new(format!("repair the add-on {}", add_on.name));
        drift::show(&differences, &[], OldValues::Shown, &mut change)?;
        workspace.apply(&objects, MANAGER, &mut change);
        if !objects.is_empty() || record != *previous {
            workspace.await_ready(&record.awaits, &mut change);
            change.then(record.write(self.machine.survey, &add_on.name));
        }
        workspace.quote_events(&mut change);
        change.cause = Cause::routine_if(objects.is_empty());
        Ok(change.proven())
    }

    /// Helm would name only the first of them.
    fn adopt_or_refuse(
        &self,
        rendered: &Rendered,
        inspection: &Inspection,
        change: &mut Change,
    ) -> Result<()> {
        let (AddOn { name, namespace, .. }, existing) = (self.add_on, inspection.objects("existing")?);
        let live = rendered.objects.iter().filter_map(|object| Id::of(object).find_in(&existing));
        let foreign: Vec<Id> =
            live.filter(|live| object::release_of(live) != Some((name, namespace))).map(Id::of).collect();
        if foreign.is_empty() {
            return Ok(());
        }
        let names = joined(&foreign, ", ");
        if !self.add_on.settings.adopt {
            return Err(Diagnostic::new(format!(
                "these exist, and the release {name} does not own them: {names}"
            ))
            .hint(format!("to take them over as they run, set adopt = true under [addons.{name}]")));
        }
        change.warnings.push(format!("the release takes over {names}"));
        let stubs: Vec<Value> = foreign.iter().map(Id::stub).collect();
        let mark = Script::new("kubectl patch --type merge -f objects -p").arg(self.marks());
        change.then(self.workspace().step("adopting objects".into(), scripts::put(&stubs).then(mark)));
        Ok(())
    }

    /// `None` while Helm is not installed, and when the chart and its values are those of the record.
    fn rendered(
        &self,
        inspection: &Inspection,
        ownership: &Ownership,
        existing: &[Value],
    ) -> Result<Option<Rendered>> {
        let Some(text) = inspection.text("rendered") else {
            return inspection.text("refusal").map_or(Ok(None), |refusal| {
                Err(Diagnostic::new("Helm cannot render the chart").quoting("Helm", &refusal).hint(
                    "correct the chart or its values; if it needs another add-on, name that in `depends_on`",
                ))
            });
        };
        let mut rendered = self.parse(&text)?;
        ownership.check_definitions(self.add_on, &rendered.objects, existing)?;
        rendered.definitions.retain(|definition| {
            let id = Id::of(definition);
            !ownership.leaves_definition(self.add_on, &id, id.find_in(existing))
        });
        Ok(Some(rendered))
    }

    /// Helm deletes whatever has left the chart, unless it is marked. What holds data is marked even if it seems to
    /// stay, since Helm's own render may differ from the plan's.
    fn protect(&self, live: &[Value], record: &AddOnRecord, fates: &Fates, change: &mut Change) {
        let is_at_risk = |id: &Id| (id.holds_data() || !record.lists(id)) && !fates.deleted.contains(id);
        let unmarked =
            live.iter().filter(|one| object::release_of(one).is_some() && !ownership::has_keep_policy(one));
        let stubs: Vec<Value> = unmarked.map(Id::of).filter(is_at_risk).map(|id| id.stub()).collect();
        if !stubs.is_empty() {
            let mark = Script::new("kubectl annotate --overwrite -f objects")
                .arg(format!("{}=keep", ownership::POLICY));
            change.then(self.workspace().step("protecting objects".into(), scripts::put(&stubs).then(mark)));
        }
    }

    fn install(
        &self,
        status: &Value,
        stored: &[Value],
        inspection: &Inspection,
        ownership: &Ownership,
    ) -> Result<Need> {
        let (add_on, workspace, previous) = (self.add_on, self.workspace(), &ownership.record);
        let is_first = previous.objects.is_empty();
        let takes_over = add_on.settings.in_place && is_first && self.machine.survey.has_cluster();
        let verb = match status.is_null() {
            _ if takes_over => "take over",
            true => "install",
            false => "upgrade",
        };
        let mut change =
            Change::new(format!("{verb} the add-on {} {}", add_on.name, add_on.version).trim_end());
        let existing = inspection.objects("existing")?;
        let rendered = self.rendered(inspection, ownership, &existing)?;
        if let Some(state) = status["info"]["status"].as_str().filter(|state| *state != "deployed") {
            change.warnings.push(format!("the release was left {state}, and is installed over as it stands"));
        }
        if takes_over && inspection.text("helm").is_none_or(|version| version.is_empty()) {
            change.warnings.push("its objects can be compared only once Helm is installed".into());
        } else {
            let values = [status["config"].clone(), add_on.values.clone()];
            change.diffs.push(drift::diff("values".into(), values, previous.old_values())?);
        }

        let wanted =
            rendered.as_ref().map(|all| all.definitions.iter().chain(&all.objects).map(Id::of).collect());
        let mut record =
            AddOnRecord::of(add_on, wanted.unwrap_or_else(|| previous.objects.clone()), previous);
        // Helm goes by the last revision that was deployed, which the record covers if a later one has failed.
        let mut live = inspection.objects("recorded")?;
        let mut of_release = inspection.objects("live")?;
        of_release.retain(|one| Id::of(one).find_in(&live).is_none());
        live.extend(of_release);
        let fates =
            ownership.fates(live.iter().filter(|one| !record.lists(&Id::of(one))), &record.objects)?;
        fates.warn_of_kept(&mut change);
        let mut differences = Vec::new();
        if let Some(rendered) = &rendered {
            record.taken = Some(ownership.taken(live.iter().chain(&existing)));
            if add_on.settings.in_place {
                in_place::check_ciliums_settings(&rendered.objects, &existing, is_first)?;
            }
            self.adopt_or_refuse(rendered, inspection, &mut change)?;
            workspace.apply(&rendered.definitions, MANAGER, &mut change);
            differences =
                Seen { live: existing, applied: Vec::new() }.differences(&rendered.definitions, false);
            differences.extend(drift::between(stored, &rendered.objects));
        }
        drift::show(&differences, &fates.deleted, previous.old_values(), &mut change)?;
        self.protect(&live, &record, &fates, &mut change);
        change.steps.insert(0, record.unfinished(previous).write(self.machine.survey, &add_on.name));
        if add_on.extras.privileged {
            let metadata = json!({"name": add_on.namespace, "labels": {"pod-security.kubernetes.io/enforce": "privileged"}});
            workspace.apply(
                &[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})],
                "kprov",
                &mut change,
            );
        }
        // With no render to take them from, only Helm can bring CRDs back that were deleted with the release.
        let is_lost = |id: &Id| id.kind == DEFINITION && id.find_in(&live).is_none();
        let skips_definitions =
            rendered.is_some() || !status.is_null() || !previous.objects.iter().any(is_lost);
        let install =
            Script::new("install").args(self.flags()).args(skips_definitions.then_some("--skip-crds"));
        change.then(workspace.pulling_step("running Helm", self.helm(install, true)));
        // Helm takes a DaemonSet for ready while up to its maxUnavailable pods are not.
        workspace.await_ready(&record.awaits, &mut change);
        workspace.delete(&fates.deleted, &mut change);
        change.then(record.write(self.machine.survey, &add_on.name));
        workspace.quote_events(&mut change);
        Ok(change.proven())
    }

    fn flags(&self) -> Vec<String> {
        let is_helm_4 = Program::Helm.version(self.machine).major >= 4;
        let seconds = self.machine.timeout().as_secs();
        let mut flags =
            vec![format!("--timeout={seconds}s"), format!("--description={}", self.description())];
        // Helm 4's own wait would also wait for objects that other add-ons have yet to make ready.
        flags.extend(
            self.add_on.settings.wait.then(|| if is_helm_4 { "--wait=legacy" } else { "--wait" }.into()),
        );
        flags.extend(
            is_helm_4
                .then(|| ["--server-side=true".into(), "--force-conflicts".into()])
                .into_iter()
                .flatten(),
        );
        flags
    }

    fn change(&self, seen: &Observation) -> Result<Need> {
        let (inspection, name) = (Inspection::of(seen)?, &self.add_on.name);
        let ownership = Ownership::new(name, self.all, seen.cluster.as_deref())?;
        let previous = &ownership.record;
        if previous.is_chart && previous.namespace != self.add_on.namespace {
            return Err(Diagnostic::new(format!(
                "a release cannot move out of the namespace {}",
                previous.namespace
            ))
            .hint(format!(
                "put it back, or drop the add-on, run with --remove-addons {name}, and add it again"
            )));
        }
        let status = inspection.json("status")?;
        let stored = self.parse(&inspection.text("manifest").unwrap_or_default())?.objects;
        match status["info"]["status"] == "deployed" && status["info"]["description"] == self.description() {
            true => self.repair(stored, &inspection, previous),
            false => self.install(&status, &stored, &inspection, &ownership),
        }
    }

    /// A chart may look for what another add-on brings, and then renders only after that one.
    fn awaits_dependency(&self, seen: &Observation) -> bool {
        let is_due = |other: &AddOn| {
            self.add_on.settings.depends_on.iter().any(|name| **name == *other.name)
                && AddOnRecord::read(seen.cluster.as_deref(), &other.name)
                    .is_ok_and(|one| one.digest != other.digest())
        };
        let is_refused =
            |found: Inspection| found.text("rendered").is_none() && found.text("refusal").is_some();
        Inspection::of(seen).is_ok_and(is_refused) && self.all.wanted.iter().any(is_due)
    }
}

impl Resource for HelmRelease<'_> {
    fn probe(&self) -> Probe {
        let previous =
            AddOnRecord::read(self.machine.survey.view.as_deref(), &self.add_on.name).unwrap_or_default();
        // The chart travels only when it may be needed.
        let is_new = previous.digest != self.add_on.digest();
        let recorded = scripts::put(&Vec::from_iter(previous.objects.iter().map(Id::stub)));
        let calls = recorded.then(Script::new(if is_new { "inspect; render" } else { "inspect" }));
        self.workspace().probe(self.helm(calls, is_new))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        match seen.cluster {
            Some(_) => self.change(seen),
            None => Ok(Need::once_api_answers(format!("install the add-on {}", self.add_on.name))),
        }
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        match () {
            () if scripts::awaits_api(seen) => self.need(seen),
            () if self.awaits_dependency(seen) => Ok(Need::later(
                format!("install the add-on {}", self.add_on.name),
                "the add-ons that it depends on",
            )),
            () => self.change(seen),
        }
    }

    fn content(&self) -> Result<String> {
        Ok(self.add_on.digest())
    }
}
