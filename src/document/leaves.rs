//! A document seen as its leaves, which is the grain at which kprov owns settings.
//!
//! A list is one leaf. The exception is a pod's `containers`, which is walked
//! into because all that is worth patching lies below it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub type Path = Vec<String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub path: Path,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

pub fn of(document: &Value) -> BTreeMap<Path, &Value> {
    fn walk<'a>(value: &'a Value, path: &mut Path, found: &mut BTreeMap<Path, &'a Value>) {
        let children: Vec<(String, &Value)> = match value {
            Value::Object(table) => table.iter().map(|(key, child)| (key.clone(), child)).collect(),
            Value::Array(list) if path.last().is_some_and(|key| key == "containers") => {
                list.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect()
            }
            Value::Null => return,
            _ => return found.extend([(path.clone(), value)]),
        };
        for (key, child) in children {
            path.push(key);
            walk(child, path, found);
            path.pop();
        }
    }
    let mut found = BTreeMap::new();
    walk(document, &mut Vec::new(), &mut found);
    found
}

/// What changes from `before` to `after`, removals first.
pub fn differences(before: &Value, after: &Value) -> Vec<Difference> {
    let (before, after) = (of(before), of(after));
    let removed = before.keys().filter(|path| !after.contains_key(*path));
    let changed = after.keys().filter(|path| before.get(*path) != after.get(*path));
    let value = |leaves: &BTreeMap<Path, &Value>, path| leaves.get(path).map(|value| (*value).clone());
    removed
        .chain(changed)
        .map(|path| Difference {
            path: path.clone(),
            before: value(&before, path),
            after: value(&after, path),
        })
        .collect()
}

/// As in a JSON patch.
pub fn pointer(path: &[impl AsRef<str>]) -> String {
    json_patch::jsonptr::PointerBuf::from_tokens(path.iter().map(AsRef::as_ref)).to_string()
}

pub fn get<'a>(document: &'a Value, path: &[impl AsRef<str>]) -> Option<&'a Value> {
    path.iter().try_fold(document, |value, key| match value {
        Value::Array(list) => list.get(key.as_ref().parse::<usize>().ok()?),
        _ => value.get(key.as_ref()),
    })
}

pub fn set(document: &mut Value, path: &[impl AsRef<str>], value: Value) {
    let Some((key, rest)) = path.split_first() else { return *document = value };
    if !document.is_object() {
        *document = Value::Object(Map::new());
    }
    set(&mut document[key.as_ref()], rest, value);
}

/// Removes a leaf, and the tables that held nothing else.
pub fn remove(document: &mut Value, path: &[impl AsRef<str>]) {
    let (Some((key, rest)), Some(table)) = (path.split_first(), document.as_object_mut()) else { return };
    let Some(child) = table.get_mut(key.as_ref()) else { return };
    remove(child, rest);
    if rest.is_empty() || child.as_object().is_some_and(Map::is_empty) {
        table.shift_remove(key.as_ref());
    }
}

pub fn revert(document: &mut Value, made: &[Difference]) {
    for Difference { path, before, .. } in made.iter().rev() {
        match before {
            Some(value) => set(document, path, value.clone()),
            None => remove(document, path),
        }
    }
}

/// `live` with everything in `wanted` set, and without what only `previous` had set.
pub fn reconcile(live: &Value, previous: &Value, wanted: &Value) -> Value {
    let mut result = live.clone();
    let wanted = of(wanted);
    of(previous).keys().filter(|path| !wanted.contains_key(*path)).for_each(|path| remove(&mut result, path));
    for (path, value) in wanted {
        if !same_value(get(&result, &path), Some(value)) {
            set(&mut result, &path, value.clone());
        }
    }
    result
}

/// The merge patch (RFC 7396) that turns `before` into `after`.
pub fn merge_patch(before: &Value, after: &Value) -> Value {
    let mut patch = Value::Object(Map::new());
    for Difference { path, after, .. } in differences(before, after) {
        set(&mut patch, &path, after.unwrap_or_default());
    }
    patch
}

/// Whether Kubernetes reads both the same: it writes `1m` back as `1m0s`, and spells out zero values.
pub fn equivalent(a: &Value, b: &Value) -> bool {
    differences(a, b).iter().all(|leaf| same_value(leaf.before.as_ref(), leaf.after.as_ref()))
}

fn same_value(a: Option<&Value>, b: Option<&Value>) -> bool {
    let duration = |value: &Value| humantime::parse_duration(value.as_str()?).ok();
    match (a, b) {
        (Some(a), Some(b)) => a == b || (duration(a).is_some() && duration(a) == duration(b)),
        (Some(only), None) | (None, Some(only)) => super::is_blank(only) || only == "0s",
        (None, None) => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_dropped_setting_goes_and_somebody_elses_stays() {
        let live = json!({"ours": {"old": 1, "theirs": 2}, "kept": "1m0s"});

        let result = reconcile(&live, &json!({"ours": {"old": 1}}), &json!({"kept": "1m", "new": true}));

        assert_eq!(result, json!({"ours": {"theirs": 2}, "kept": "1m0s", "new": true}));
    }

    #[test]
    fn reverting_spares_what_was_added_beside_since() {
        let made = differences(&json!({"a": 1}), &json!({"a": 2, "table": {"ours": 1}}));
        let mut live = json!({"a": 2, "table": {"ours": 1, "theirs": 1}});

        revert(&mut live, &made);

        assert_eq!(live, json!({"a": 1, "table": {"theirs": 1}}));
    }

    #[test]
    fn false_is_not_the_same_as_unset() {
        assert!(equivalent(&json!({"wait": "0s", "name": ""}), &json!({})));
        assert!(!equivalent(&json!({"failSwapOn": false}), &json!({})));
    }
}
