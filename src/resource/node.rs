//! A node's labels, annotations and lasting taints, set through the API.
//!
//! An annotation on the node lists those that kprov set, so that it removes no other.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Action, Change, Diff, Need, Resource, Step};
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::taint::Taint;
use crate::shell::Script;

const ANNOTATION: &str = "kprov/owned";
const SUMMARY: &str = "set the node's labels and taints";

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Owned {
    labels: BTreeSet<String>,
    taints: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    annotations: BTreeSet<String>,
}

/// The merge patch for a node's labels or annotations, which also goes into `diff`.
fn edits<'a>(
    kind: &str,
    was_owned: &BTreeSet<String>,
    wanted: &BTreeMap<&str, &str>,
    present: impl Fn(&str) -> Option<&'a str>,
    diff: &mut Diff,
) -> Map<String, Value> {
    let keys: BTreeSet<&str> = was_owned.iter().map(String::as_str).chain(wanted.keys().copied()).collect();
    let mut patch = Map::new();
    for key in keys.into_iter().filter(|key| present(key) != wanted.get(key).copied()) {
        diff.before.extend(present(key).map(|old| format!("{kind} {key}={old}\n")));
        diff.after.extend(wanted.get(key).map(|new| format!("{kind} {key}={new}\n")));
        patch.insert(key.into(), json!(wanted.get(key)));
    }
    patch
}

pub struct NodeMarks<'a>(pub Machine<'a>);

impl Resource for NodeMarks<'_> {
    fn probe(&self) -> Probe {
        Probe::default().cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (host, survey) = (self.0.host, self.0.survey);
        let Some(node) = seen.cluster.as_ref().and_then(|view| view.node(&host.name)) else {
            return Ok(Need::later(SUMMARY, "the node to register"));
        };
        let annotation = node.annotation(ANNOTATION).unwrap_or_default();
        let was_owned: Owned = serde_json::from_str(annotation).unwrap_or_default();
        let (present, wanted) = (node.taints(), host.lasting_taints());
        let owned = Owned {
            labels: host.labels.keys().map(ToString::to_string).collect(),
            taints: wanted.iter().map(Taint::id).collect(),
            annotations: host.annotations.keys().map(ToString::to_string).collect(),
        };

        let mut diff = Diff { subject: "the Node".into(), before: String::new(), after: String::new() };
        let labels = host.labels.iter().map(|(key, value)| (&**key, &**value)).collect();
        let labels = edits("label", &was_owned.labels, &labels, |key| node.label(key), &mut diff);
        let notes = host.annotations.iter().map(|(key, value)| (&**key, &*value.0)).collect();
        let mut notes =
            edits("annotation", &was_owned.annotations, &notes, |key| node.annotation(key), &mut diff);
        let stale =
            present.iter().filter(|taint| was_owned.taints.contains(&taint.id()) && !wanted.contains(taint));
        let missing = wanted.iter().filter(|taint| !present.contains(taint));
        diff.before.extend(stale.clone().map(|taint| format!("taint {taint}\n")));
        diff.after.extend(missing.clone().map(|taint| format!("taint {taint}\n")));
        let lifted: Vec<String> =
            stale.map(Taint::id).filter(|id| !owned.taints.contains(id)).map(|id| id + "-").collect();
        let added: Vec<String> = missing.map(Taint::to_string).collect();

        // In this order, a run that is cut off never leaves a taint of kprov's that the annotation lacks.
        let taint = |specs: &[String]| {
            Step::on_lead(survey, Script::new("kube taint --overwrite node").arg(&host.name).args(specs))
        };
        let patching = |patch: Value| {
            let script =
                survey.kubectl().then(Script::new(r#"kube patch --type merge node "$@" -p"#).arg(patch));
            Step::from(Action::Merged { script, word: host.name.clone() }).on(&survey.lead.name)
        };
        let mut change = Change::new(SUMMARY);
        change.steps.extend((!lifted.is_empty()).then(|| taint(&lifted)));
        if owned != was_owned || !labels.is_empty() || !notes.is_empty() {
            let annotation =
                if owned == Owned::default() { Value::Null } else { json!(owned).to_string().into() };
            notes.insert(ANNOTATION.into(), annotation);
            change.then(patching(json!({"metadata": {"labels": labels, "annotations": notes}})));
        }
        change.steps.extend((!added.is_empty()).then(|| taint(&added)));

        // The kubelet sets it only when it registers.
        if let Some(id) = host.provider_id.as_ref().filter(|_| node.provider_id().is_none()) {
            diff.after += &format!("providerID {id}\n");
            change.then(patching(json!({"spec": {"providerID": id}})));
        }

        if added.iter().any(|taint| taint.ends_with(":NoExecute")) && self.0.is_provisioned() {
            change.warnings.push("a NoExecute taint evicts every pod that does not tolerate it".into());
        }
        change.diffs.push(diff);
        Ok(change.proven())
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        let host = self.0.host;
        let stays_unmarked = !self.0.facts.is_node()
            && host.labels.is_empty()
            && host.annotations.is_empty()
            && host.lasting_taints().is_empty();
        if stays_unmarked { Ok(Need::Nothing) } else { self.need(seen) }
    }
}
