//! One component's arguments, and how kubeadm's configuration holds them.

use crate::inventory::flags::{self, Args};
use crate::inventory::{Inventory, Target};
use serde_json::{Value, json};

pub struct Flag {
    pub name: &'static str,
    pub value: String,
    /// The inventory's key that calls for it.
    pub setting: &'static str,
}

pub struct Component<'a> {
    /// Its table in `[cluster]`.
    pub key: &'static str,
    pub pod: Target,
    pub written: &'a Args,
    pub derived: Vec<Flag>,
}

impl Component<'_> {
    pub fn set(&mut self, setting: &'static str, name: &'static str, value: Option<impl ToString>) {
        let value = value.map(|value| value.to_string()).filter(|value| !value.is_empty());
        self.derived.extend(value.map(|value| Flag { name, value, setting }));
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        let derived = self.derived.iter().map(|flag| (flag.name, flag.value.as_str()));
        derived.chain(flags::pairs(self.written))
    }

    /// What kubeadm's configuration can hold, and the values that a patch must append.
    /// Before 1.31 it has one value for a flag, and from then on kubeadm sorts a repeated flag's values.
    fn split(&self, inventory: &Inventory) -> [Vec<(&str, &str)>; 2] {
        let (mut held, mut appended) = (Vec::from_iter(self.all().take(self.derived.len())), Vec::new());
        for (name, values) in self.written {
            let count =
                if super::is_v1beta4(inventory) && values.iter().is_sorted() { usize::MAX } else { 1 };
            held.extend(values.iter().take(count).map(|value| (&**name, value)));
            appended.extend(values.iter().skip(count).map(|value| (&**name, value)));
        }
        [held, appended]
    }

    pub fn extra_args(&self, inventory: &Inventory) -> Value {
        let [held, _] = self.split(inventory);
        encode(inventory, held.into_iter())
    }

    /// The JSON patch for the pod, if `extra_args` cannot hold every value.
    pub fn appending_patch(&self, inventory: &Inventory) -> Option<Value> {
        let [_, appended] = self.split(inventory);
        let add = |(name, value): &(&str, &str)| json!({"op": "add", "path": "/spec/containers/0/command/-", "value": format!("--{name}={value}")});
        (!appended.is_empty()).then(|| appended.iter().map(add).collect())
    }
}

/// v1beta3 has a table of arguments, v1beta4 a list.
pub fn encode<'a>(inventory: &Inventory, arguments: impl Iterator<Item = (&'a str, &'a str)>) -> Value {
    let mut arguments: Vec<(&str, &str)> = arguments.collect();
    arguments.sort_by_key(|(name, _)| *name);
    match super::is_v1beta4(inventory) {
        true => arguments.iter().map(|(name, value)| json!({"name": name, "value": value})).collect(),
        false => arguments.into_iter().collect(),
    }
}

/// One of kubeadm's `extraVolumes`.
pub fn mount(name: &str, folder: &str) -> Value {
    json!({"name": name, "hostPath": folder, "mountPath": folder, "pathType": "DirectoryOrCreate"})
}
