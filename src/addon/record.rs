//! What kprov installed, in a ConfigMap for each add-on. It outlives the add-on's place in the inventory.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::AddOn;
use super::drift::OldValues;
use super::object::Id;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::document::items;
use crate::facts::{ClusterView, Survey};
use crate::resource::Step;
use crate::shell::Script;

const PREFIX: &str = "kprov-addon.";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AddOnRecord {
    format: u32,
    pub is_chart: bool,
    pub version: String,
    pub namespace: String,
    /// Empty until the add-on has become ready.
    pub digest: String,
    pub objects: Vec<Id>,
    /// Those of `objects` that were there before, so that kprov has not made them. Older records do not say.
    pub taken: Option<Vec<Id>>,
    /// When the record was first written, which is before any object of the add-on's own.
    #[serde(skip)]
    since: String,
    /// The workloads that must be ready.
    pub awaits: Vec<Id>,
    pub leaves: Vec<String>,
    /// Whether what is installed is known to hold no secret of the inventory's. Older records do not say.
    pub has_no_secrets: bool,
}

pub fn names(view: &ClusterView) -> impl Iterator<Item = &str> {
    view.all("ConfigMap").filter_map(|map| map["metadata"]["name"].as_str()?.strip_prefix(PREFIX))
}

impl AddOnRecord {
    pub fn of(add_on: &AddOn, objects: Vec<Id>, previous: &Self) -> Self {
        let digest = add_on.digest();
        let has_no_secrets = if digest == previous.digest {
            previous.has_no_secrets
        } else {
            add_on.settings.secrets.is_empty()
        };
        let workloads = objects.iter().filter(|id| id.runs_pods()).chain(&add_on.extras.awaits);
        Self {
            format: FORMAT,
            is_chart: add_on.is_chart(),
            version: add_on.version.clone(),
            namespace: add_on.namespace.clone(),
            digest,
            has_no_secrets,
            awaits: workloads.filter(|_| add_on.settings.wait).cloned().collect(),
            objects,
            taken: previous.taken.clone(),
            since: previous.since.clone(),
            leaves: add_on.extras.leaves.clone(),
        }
    }

    pub fn lists(&self, id: &Id) -> bool {
        self.objects.iter().any(|own| own.is(id))
    }

    /// Whether the add-on has created this live object.
    pub fn has_made(&self, live: &Value) -> bool {
        let (id, created) = (Id::of(live), &live["metadata"]["creationTimestamp"]);
        let is_by_another = |entry: &Value| {
            entry["time"] == *created
                && entry["subresource"].is_null()
                && !["kprov", "helm"].iter().any(|own| entry["manager"] == *own)
        };
        let is_taken = || match &self.taken {
            Some(taken) => taken.iter().any(|one| one.is(&id)),
            None => {
                created.as_str() < Some(&self.since)
                    || items(&live["metadata"]["managedFields"]).any(is_by_another)
            }
        };
        self.lists(&id) && !is_taken()
    }

    /// For the diffs from this record's state to another. A secret that the inventory has dropped is known no more.
    pub fn old_values(&self) -> OldValues {
        if self.has_no_secrets || *self == Self::default() { OldValues::Shown } else { OldValues::Hidden }
    }

    /// The default when there is none.
    pub fn read(view: Option<&ClusterView>, name: &str) -> Result<Self> {
        let map = format!("{PREFIX}{name}");
        let stored = view.and_then(|view| view.object("ConfigMap", &map)).unwrap_or(&Value::Null);
        let text = stored["data"]["record"].as_str();
        let record: Self =
            serde_json::from_str(text.unwrap_or("{}")).context(format!("cannot read the ConfigMap {map}"))?;
        if record.format > FORMAT {
            return Err(
                Diagnostic::new(format!("a newer kprov installed the add-on {name}")).hint("upgrade kprov")
            );
        }
        Ok(Self {
            since: stored["metadata"]["creationTimestamp"].as_str().unwrap_or_default().into(),
            ..record
        })
    }

    pub fn write(&self, survey: &Survey, name: &str) -> Step {
        let metadata = json!({"name": format!("{PREFIX}{name}")});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"record": json!(self).to_string()}});
        let apply = r#"printf %s "$map" | kube apply --server-side --force-conflicts --validate=false --field-manager kprov -f -"#;
        Step::on_lead(survey, Script::new(apply).with("map", map))
    }

    /// Goes before the first change, so that a run that is cut off forgets no object of `previous`.
    pub fn unfinished(&self, previous: &AddOnRecord) -> Self {
        let kept = previous.objects.iter().filter(|old| !self.lists(old));
        Self {
            digest: String::new(),
            has_no_secrets: self.has_no_secrets && previous.old_values() == OldValues::Shown,
            objects: self.objects.iter().chain(kept).cloned().collect(),
            ..self.clone()
        }
    }

    pub fn delete(survey: &Survey, name: &str) -> Step {
        Step::on_lead(
            survey,
            Script::new("kube delete configmap --ignore-not-found").arg(format!("{PREFIX}{name}")),
        )
    }
}
