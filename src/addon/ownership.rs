//! Whose an object is, and so whether it may be deleted or taken. Manifests, charts and removals all ask here.
//!
//! kprov deletes only what the add-on created. What holds data goes only by name, and only if it is empty of others' objects.

use serde_json::Value;

use super::AddOn;
use super::object::{self, DEFINITION, Id};
use super::record::{self, AddOnRecord};
use super::requested::Removals;
use crate::diagnostic::{Diagnostic, Result};
use crate::document::items;
use crate::facts::ClusterView;
use crate::resource::Change;
use crate::text::joined;

/// Helm's own mark of an object that outlives its release, with the value `keep`.
pub const POLICY: &str = "helm.sh/resource-policy";

/// What a run knows of all add-ons.
#[derive(Debug, Default)]
pub struct AddOns {
    pub wanted: Vec<AddOn>,
    pub removals: Removals,
}

/// Another add-on, which stays in the cluster.
struct Neighbour<'a> {
    name: &'a str,
    /// `None` for one that the inventory has dropped.
    add_on: Option<&'a AddOn>,
    objects: Vec<Id>,
}

pub struct Ownership<'a> {
    name: &'a str,
    /// As it was before this change.
    pub record: AddOnRecord,
    records: Vec<AddOnRecord>,
    neighbours: Vec<Neighbour<'a>>,
    removals: &'a Removals,
}

/// What becomes of the objects that leave an add-on. Those in neither list are another add-on's now.
#[derive(Debug, Default)]
pub struct Fates {
    pub deleted: Vec<Id>,
    kept: Vec<Id>,
}

impl Fates {
    pub fn warn_of_kept(&self, change: &mut Change) {
        let warning = format!("these stay unless --delete-objects names them: {}", joined(&self.kept, ","));
        change.warnings.extend((!self.kept.is_empty()).then_some(warning));
    }
}

pub fn has_keep_policy(live: &Value) -> bool {
    live["metadata"]["annotations"][POLICY] == "keep"
}

/// Whether deleting `holder` would delete the object, or its data.
fn holds(holder: &Value, id: &Id) -> bool {
    let spec = &holder["spec"];
    match holder["kind"].as_str().unwrap_or_default() {
        "Namespace" => holder["metadata"]["name"] == id.namespace,
        DEFINITION => spec["names"]["kind"] == id.kind && spec["group"] == id.group(),
        "PersistentVolume" => {
            let claim = &spec["claimRef"];
            id.kind == "PersistentVolumeClaim"
                && claim["name"] == id.name
                && claim["namespace"] == id.namespace
        }
        _ => false,
    }
}

fn names_claim(value: &Value, claim: &str) -> bool {
    match value {
        Value::Object(table) => {
            value["claimName"] == claim || table.values().any(|one| names_claim(one, claim))
        }
        _ => items(value).any(|one| names_claim(one, claim)),
    }
}

impl Neighbour<'_> {
    fn has(&self, id: &Id) -> bool {
        self.objects.iter().any(|own| own.is(id))
    }

    /// What it has in `holder`.
    fn use_of(&self, holder: &Value) -> Option<String> {
        let id = Id::of(holder);
        let is_home =
            |add_on: &&AddOn| add_on.is_chart() && id.kind == "Namespace" && add_on.namespace == id.name;
        let mounts = |object: &&Value| {
            id.kind == "PersistentVolumeClaim"
                && object["metadata"]["namespace"] == id.namespace
                && names_claim(object, &id.name)
        };
        let mounting = || self.add_on?.objects().iter().find(mounts).map(Id::of);
        let object = self.objects.iter().find(|own| holds(holder, own)).cloned().or_else(mounting);
        object.map(|id| id.to_string()).or_else(|| self.add_on.filter(is_home).map(|_| "release".into()))
    }
}

impl<'a> Ownership<'a> {
    pub fn new(name: &'a str, all: &'a AddOns, view: Option<&'a ClusterView>) -> Result<Self> {
        let recorded = view.into_iter().flat_map(record::names);
        let mut others: indexmap::IndexSet<&str> =
            all.wanted.iter().map(|one| &*one.name).chain(recorded).collect();
        others.shift_remove(name);
        let (mut records, mut neighbours) = (Vec::new(), Vec::new());
        for name in others {
            let (record, add_on) =
                (AddOnRecord::read(view, name)?, all.wanted.iter().find(|one| one.name == name));
            let objects =
                add_on.filter(|one| !one.is_chart()).map_or_else(|| record.objects.clone(), AddOn::ids);
            let stays = all.removals.remove_addons.iter().all(|removed| removed != name);
            neighbours.extend(stays.then_some(Neighbour { name, add_on, objects }));
            records.push(record);
        }
        Ok(Self {
            name,
            record: AddOnRecord::read(view, name)?,
            records,
            neighbours,
            removals: &all.removals,
        })
    }

    /// Of these live objects, those that no add-on has created.
    pub fn taken<'v>(&self, live: impl IntoIterator<Item = &'v Value>) -> Vec<Id> {
        let is_made =
            |live: &&Value| [&self.record].into_iter().chain(&self.records).any(|one| one.has_made(live));
        indexmap::IndexSet::<Id>::from_iter(live.into_iter().filter(|one| !is_made(one)).map(Id::of))
            .into_iter()
            .collect()
    }

    fn is_another_add_ons(&self, live: &Value) -> bool {
        let own = self.record.is_chart.then_some((self.name, self.record.namespace.as_str()));
        object::release_of(live).is_some_and(|release| Some(release) != own)
            || self.neighbours.iter().any(|neighbour| neighbour.has(&Id::of(live)))
    }

    /// `leaving` are live objects, and `staying` is what the add-on still has.
    pub fn fates<'v>(&self, leaving: impl IntoIterator<Item = &'v Value>, staying: &[Id]) -> Result<Fates> {
        let (mut fates, mut holders) = (Fates::default(), Vec::new());
        for live in leaving.into_iter().filter(|live| !self.is_another_add_ons(live)) {
            let id = Id::of(live);
            let needs_name = id.holds_data() || has_keep_policy(live) || !self.record.has_made(live);
            if needs_name && !self.removals.names(&id) {
                fates.kept.push(id);
                continue;
            }
            holders.extend(id.holds_data().then_some(live));
            fates.deleted.push(id);
        }
        for holder in holders {
            let own = staying.iter().chain(&fates.kept).find(|id| holds(holder, id));
            let other = |neighbour: &Neighbour<'a>| Some((neighbour.name, neighbour.use_of(holder)?));
            let used =
                own.map(|id| (self.name, id.to_string())).or_else(|| self.neighbours.iter().find_map(other));
            if let Some((add_on, object)) = used {
                let error = format!(
                    "{} cannot be deleted, as the {object} of the add-on {add_on} needs it",
                    Id::of(holder)
                );
                return Err(
                    Diagnostic::new(error).hint("take it out of --delete-objects, or remove that first")
                );
            }
        }
        Ok(fates)
    }

    /// The other add-on of the inventory that has this CRD.
    fn owner_of(&self, id: &Id) -> Option<&'a AddOn> {
        self.neighbours
            .iter()
            .filter(|other| id.kind == DEFINITION && other.has(id))
            .find_map(|other| other.add_on)
    }

    /// Whether a chart leaves out this CRD of its `crds/`, which is another add-on's or was not Helm's to make.
    pub fn leaves_definition(&self, add_on: &AddOn, id: &Id, live: Option<&Value>) -> bool {
        let is_foreign = |live: &Value| {
            items(&live["metadata"]["managedFields"]).all(|entry| entry["manager"] != "helm")
                && !self.record.lists(id)
        };
        self.owner_of(id).is_some() || live.is_some_and(is_foreign) && !add_on.settings.adopt
    }

    /// Refuses a manifest or a chart's templates that would overwrite another add-on's CRD.
    pub fn check_definitions(&self, add_on: &AddOn, objects: &[Value], live: &[Value]) -> Result<()> {
        for object in objects {
            let id = Id::of(object);
            let Some(owner) = self.owner_of(&id) else { continue };
            let is_shared = !add_on.is_chart()
                && id.find_in(owner.objects()).is_some_and(|its| its["spec"] == object["spec"]);
            // A chart can do without a CRD of its `crds/`, which has no release's marks.
            let can_yield = owner.is_chart() && id.find_in(live).and_then(object::release_of).is_none();
            if is_shared || can_yield && (add_on.settings.adopt || self.record.lists(&id)) {
                continue;
            }
            let hint = match can_yield {
                true => {
                    format!("leave it out, or set adopt = true under [addons.{}] to take it over", self.name)
                }
                false => "leave it out of one of the two".into(),
            };
            return Err(Diagnostic::new(format!("{id} belongs to the add-on {}", owner.name)).hint(hint));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const INSTALLED: &str = "2027-01-01T00:00:00Z";

    fn object(kind: &str, name: &str) -> Value {
        let namespace = if ["Namespace", "Node"].contains(&kind) { "" } else { "mon" };
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace, "creationTimestamp": INSTALLED}})
    }

    fn record(name: &str, objects: &[Value], taken: Option<&[Value]>) -> Value {
        let ids = |objects: &[Value]| Vec::from_iter(objects.iter().map(Id::of));
        let record = json!({"format": 1, "objects": ids(objects), "taken": taken.map(ids)}).to_string();
        let metadata = json!({"name": format!("kprov-addon.{name}"), "creationTimestamp": INSTALLED});
        json!({"kind": "ConfigMap", "metadata": metadata, "data": {"record": record}})
    }

    /// What is deleted when all of `leaving` leave the add-on `a`.
    fn deleted(records: &[Value], leaving: &[Value], named: &[&str]) -> Result<String> {
        let view = ClusterView::parse(json!({"items": records}).to_string().as_bytes(), String::new())?;
        let removals = Removals {
            delete_objects: named.iter().map(|name| (*name).into()).collect(),
            ..Removals::default()
        };
        let all = AddOns { wanted: Vec::new(), removals };
        Ok(joined(Ownership::new("a", &all, Some(&view))?.fates(leaving, &[])?.deleted, " "))
    }

    #[test]
    fn what_holds_data_or_was_there_before_goes_only_by_name() {
        let all =
            [object("Service", "own"), object("PersistentVolumeClaim", "data"), object("Secret", "theirs")];
        let records = [record("a", &all, Some(&all[2..]))];

        assert_eq!(deleted(&records, &all, &[]).unwrap(), "Service/own");
        assert_eq!(
            deleted(&records, &all[1..], &["persistentvolumeclaim/data"]).unwrap(),
            "PersistentVolumeClaim/data"
        );
        assert_eq!(deleted(&records, &all[2..], &["Secret/theirs"]).unwrap(), "Secret/theirs");
    }

    #[test]
    fn with_a_record_that_does_not_say_what_was_taken_the_object_itself_tells() {
        let mut all = [object("Service", "own"), object("Node", "older"), object("Secret", "made-by-hand")];
        all[1]["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
        all[2]["metadata"]["managedFields"] = json!([{"manager": "kubectl-create", "time": INSTALLED}]);

        assert_eq!(deleted(&[record("a", &all, None)], &all, &[]).unwrap(), "Service/own");
    }

    #[test]
    fn a_namespace_stays_while_it_holds_another_add_ons_object_or_a_claim_that_is_not_named() {
        let all = [object("Namespace", "mon"), object("PersistentVolumeClaim", "data")];
        let [alone, other] = [record("a", &all[..1], Some(&[])), record("b", &all[1..], Some(&[]))];
        let both = [record("a", &all, Some(&[]))];

        assert!(
            deleted(&[alone, other], &all[..1], &["Namespace/mon"]).unwrap_err().message.contains("add-on b")
        );
        assert!(
            deleted(&both, &all, &["Namespace/mon"])
                .unwrap_err()
                .message
                .contains("PersistentVolumeClaim/data")
        );
        assert!(deleted(&both, &all, &["Namespace/mon", "PersistentVolumeClaim/data"]).is_ok());
    }
}
