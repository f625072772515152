//! The feature gates and flags that Kubernetes has removed. A component does not start with one of them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::inventory::Target;

/// The minor of each name, by the table that lists it.
static REMOVED: LazyLock<BTreeMap<String, BTreeMap<String, u32>>> = LazyLock::new(|| {
    let tables: BTreeMap<String, BTreeMap<u32, String>> =
        toml::from_str(include_str!("removed.toml")).unwrap_or_default();
    let by_name = |lists: &BTreeMap<u32, String>| {
        let names = lists.iter().map(|(minor, names)| (*minor, names.split_whitespace()));
        names.flat_map(|(minor, names)| names.map(move |name| (name.to_owned(), minor))).collect()
    };
    tables.iter().map(|(table, lists)| (table.clone(), by_name(lists))).collect()
});

/// The first minor that no longer has the feature gate.
pub fn gate(name: &str) -> Option<u32> {
    REMOVED.get("gates")?.get(name).copied()
}

/// The first minor in which the component no longer has the flag, which is named without dashes in front.
pub fn flag(component: Target, name: &str) -> Option<u32> {
    // The components read `_` in a flag's name as `-`.
    REMOVED.get(&component.name())?.get(&name.replace('_', "-")).copied()
}
