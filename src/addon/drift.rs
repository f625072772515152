//! How live objects differ from wanted ones.
//!
//! The API server's own dry run says what an apply would change, so its defaults
//! and its spelling of quantities make no difference.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::object::{self, Id};
use crate::diagnostic::Result;
use crate::document::{self, items, leaves};
use crate::resource::{Change, Diff};
use crate::secret::{self, MASK};

/// Whether a diff shows the text that a change takes away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OldValues {
    Shown,
    Hidden,
}

pub struct Difference {
    /// What to apply.
    pub wanted: Value,
    /// The object before and after. With none, it is missing.
    states: Option<[Value; 2]>,
}

/// Controllers fill these in, whatever placeholder a manifest has.
fn drop_injected(value: &mut Value) {
    match value {
        Value::Object(table) => {
            table.shift_remove("caBundle");
            table.values_mut().for_each(drop_injected);
        }
        Value::Array(list) => list.iter_mut().for_each(drop_injected),
        _ => {}
    }
}

/// Without what the cluster writes by itself.
fn essence(object: &Value) -> Value {
    let metadata = &object["metadata"];
    let mut essence = object.clone();
    essence["metadata"] = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
    leaves::remove(
        &mut essence,
        &["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"],
    );
    leaves::remove(&mut essence, &["metadata", "annotations", "deprecated.daemonset.template.generation"]);
    essence["metadata"] = document::without_blanks(essence["metadata"].take());
    json_patch::merge(&mut essence, &json!({"status": null}));
    drop_injected(&mut essence);
    essence
}

/// Whether `live` has all that `wanted` says. An operator may have added defaults to it.
fn has_all(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(table) => table.iter().all(|(key, value)| has_all(&live[key], value)),
        Value::Array(list) => {
            list.is_empty()
                || items(live).count() == list.len()
                    && items(live).zip(list).all(|(own, one)| has_all(own, one))
        }
        _ => {
            wanted.is_null()
                || live == wanted
                || live.is_null() && [json!(false), json!(0), json!("")].contains(wanted)
        }
    }
}

fn is_autoscaled(live: &Value) -> bool {
    items(&live["metadata"]["managedFields"])
        .any(|entry| entry["subresource"] == "scale" && entry["manager"] == "kube-controller-manager")
}

/// What a probe saw of some objects.
pub struct Seen {
    pub live: Vec<Value>,
    /// Empty if the dry run failed, as it does while a namespace or a definition is missing.
    pub applied: Vec<Value>,
}

impl Seen {
    /// The object without the replica count that an autoscaler has taken over.
    pub fn to_apply(&self, wanted: &Value) -> Value {
        let mut wanted = wanted.clone();
        if Id::of(&wanted).find_in(&self.live).is_some_and(is_autoscaled) {
            leaves::remove(&mut wanted, &["spec", "replicas"]);
        }
        wanted
    }

    /// `is_new` says that `wanted` has changed since it was applied, and so may have lost fields.
    pub fn differences(&self, wanted: &[Value], is_new: bool) -> Vec<Difference> {
        let difference = |wanted: &Value| {
            let (id, wanted) = (Id::of(wanted), self.to_apply(wanted));
            let Some(live) = id.find_in(&self.live) else {
                let removes_itself = id.kind == "Job" && !wanted["spec"]["ttlSecondsAfterFinished"].is_null();
                return (is_new || !removes_itself).then_some(Difference { wanted, states: None });
            };
            let (before, applied) = (essence(live), id.find_in(&self.applied));
            if has_all(&before, &essence(&wanted)) && !(is_new && applied.is_some()) {
                return None;
            }
            let mut after = applied.map_or_else(|| before.clone(), essence);
            if applied.is_none() {
                json_patch::merge(&mut after, &essence(&wanted));
            }
            if is_autoscaled(live) {
                after["spec"]["replicas"] = before["spec"]["replicas"].clone();
            }
            (before != after).then_some(Difference { wanted, states: Some([before, after]) })
        };
        wanted.iter().filter_map(difference).collect()
    }
}

/// Between two renders of a chart.
pub fn between(old: &[Value], new: &[Value]) -> Vec<Difference> {
    let difference = |wanted: &Value| {
        let states = Id::of(wanted).find_in(old).map(|old| [old, wanted].map(essence));
        states
            .as_ref()
            .is_none_or(|[old, new]| old != new)
            .then(|| Difference { wanted: wanted.clone(), states })
    };
    new.iter().filter_map(difference).collect()
}

/// Leaves of a Secret only which of its keys change.
fn hide_data([before, after]: &mut [Value; 2]) {
    for key in ["data", "stringData"] {
        for (name, value) in after.get_mut(key).and_then(Value::as_object_mut).into_iter().flatten() {
            *value = if before[key][name] == *value { MASK.into() } else { format!("{MASK} (new)").into() };
        }
        before
            .get_mut(key)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
            .for_each(|(_, value)| *value = MASK.into());
    }
}

/// `removed` objects and new definitions are only named, as one definition may have thousands of lines.
pub fn show(differences: &[Difference], removed: &[Id], old: OldValues, change: &mut Change) -> Result<()> {
    let line = |id: &Id| format!("{id}\n");
    let new = differences.iter().filter(|one| one.states.is_none());
    let after = new.map(|one| line(&Id::of(&one.wanted))).collect();
    change.diffs.push(Diff { subject: "objects".into(), before: removed.iter().map(line).collect(), after });
    for Difference { wanted, states } in differences {
        let (list, mut states) = match states {
            Some(states) => (&mut change.diffs, states.clone()),
            None if wanted["kind"] == object::DEFINITION => continue,
            None => (&mut change.new_objects, [json!({}), wanted.clone()]),
        };
        if object::is_secret(wanted) {
            hide_data(&mut states);
        }
        list.push(diff(Id::of(wanted).to_string(), states, old)?);
    }
    Ok(())
}

/// Before YAML's quoting disguises a secret. What stood in its place is taken for its old value.
fn hide_secrets(before: Option<&mut Value>, after: &mut Value) {
    let mut absent = Value::Null;
    let before = before.unwrap_or(&mut absent);
    match after {
        Value::Object(table) => {
            table.iter_mut().for_each(|(key, value)| hide_secrets(before.get_mut(key), value))
        }
        Value::Array(list) => {
            list.iter_mut().enumerate().for_each(|(index, item)| hide_secrets(before.get_mut(index), item))
        }
        Value::String(text) if secret::mask(text) != *text => {
            let is_new = before != text;
            *text = secret::mask(text);
            *before = if is_new { format!("{MASK} (old)").into() } else { text.as_str().into() };
        }
        _ => {}
    }
}

fn each_text(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::Object(table) => table.values_mut().for_each(|value| each_text(value, visit)),
        Value::Array(list) => list.iter_mut().for_each(|item| each_text(item, visit)),
        Value::String(text) => visit(text),
        _ => {}
    }
}

pub fn diff(subject: String, [mut before, mut after]: [Value; 2], old: OldValues) -> Result<Diff> {
    hide_secrets(Some(&mut before), &mut after);
    if old == OldValues::Hidden {
        let mut staying = HashSet::from([MASK.to_owned()]);
        each_text(&mut after, &mut |text| staying.extend([text.clone()]));
        each_text(&mut before, &mut |text| {
            if !staying.contains(text) {
                *text = format!("{MASK} (old)")
            }
        });
    }
    let text = |state: &Value| {
        if state.as_object().is_none_or(|table| table.is_empty()) {
            Ok(String::new())
        } else {
            document::to_readable_yaml(state)
        }
    };
    Ok(Diff { subject, before: text(&before)?, after: text(&after)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thing(fields: Value) -> Value {
        let mut object = json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}});
        json_patch::merge(&mut object, &fields);
        object
    }

    /// The dry run is taken to replace what it is given whole, as it does an atomic list.
    fn drifts(wanted: Value, live: Value) -> bool {
        let seen = Seen { live: vec![thing(live)], applied: vec![thing(wanted.clone())] };
        !seen.differences(&[thing(wanted)], false).is_empty()
    }

    #[test]
    fn an_added_rule_is_drift_but_an_operators_default_is_not() {
        let wanted = json!({"rules": [{"verbs": ["get"]}]});

        assert!(drifts(wanted.clone(), json!({"rules": [{"verbs": ["get"]}, {"verbs": ["*"]}]})));
        assert!(!drifts(wanted, json!({"rules": [{"verbs": ["get"], "name": "filled in"}]})));
    }

    #[test]
    fn replicas_are_drift_only_without_an_autoscaler() {
        let scaled_by = |manager| json!({"spec": {"replicas": 5}, "metadata": {"managedFields": [{"manager": manager, "subresource": "scale"}]}});

        assert!(drifts(json!({"spec": {"replicas": 1}}), scaled_by("kubectl")));
        assert!(!drifts(json!({"spec": {"replicas": 1}}), scaled_by("kube-controller-manager")));
    }

    #[test]
    fn an_injected_ca_is_no_drift() {
        assert!(!drifts(json!({"hook": {"caBundle": "Cg=="}}), json!({"hook": {"caBundle": "LS0t"}})));
    }
}
