//! A node's labels and lasting taints, set through the API.
//!
//! An annotation on the node lists those that kprov set, so that it removes no other.

use std::collections::BTreeSet;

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
        };

        let mut diff = Diff { subject: "the Node".into(), before: String::new(), after: String::new() };
        let mut labels = Map::new();
        for key in was_owned.labels.union(&owned.labels) {
            let value = host.labels.iter().find(|(name, _)| ***name == **key).map(|(_, value)| &**value);
            if node.label(key) != value {
                diff.before.extend(node.label(key).map(|old| format!("label {key}={old}\n")));
                diff.after.extend(value.map(|new| format!("label {key}={new}\n")));
                labels.insert(key.clone(), json!(value));
            }
        }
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
        if owned != was_owned || !labels.is_empty() {
            let annotation =
                if owned == Owned::default() { Value::Null } else { json!(owned).to_string().into() };
            change.then(patching(
                json!({"metadata": {"labels": labels, "annotations": {ANNOTATION: annotation}}}),
            ));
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
        let stays_unmarked =
            !self.0.facts.is_node() && host.labels.is_empty() && host.lasting_taints().is_empty();
        if stays_unmarked { Ok(Need::Nothing) } else { self.need(seen) }
    }
}
