//! Dropping the feature gates and flags that the cluster's minor no longer has, since `check` refuses them.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use serde_json::Value;

use super::settings::PATCH;
use super::typed::{Typed, is_blank};
use crate::inventory::{Target, Version};
use crate::text::joined;

/// Takes them out of a row's values, and returns the advice if there were any.
pub fn drop_from(values: &mut Vec<(&str, Value)>, host: &Typed) -> Option<String> {
    let minor = LazyCell::new(|| Some(Version::parse(host.evaluate("kubernetes").ok()?.as_str()?)?.minor));
    let mut sieve =
        Sieve { has_reached: &|first| minor.is_some_and(|own| own >= first), dropped: BTreeSet::new() };
    values.retain_mut(|(key, value)| sieve.keeps(&key.split('.').collect::<Vec<_>>(), value));
    let dropped = Some(sieve.dropped).filter(|dropped| !dropped.is_empty())?;
    Some(format!("{}. That is left out, and the rest is carried", joined(dropped, "; ")))
}

/// Each method prunes a value in place, and says whether anything of it is left.
struct Sieve<'a> {
    has_reached: &'a dyn Fn(u32) -> bool,
    dropped: BTreeSet<String>,
}

impl Sieve<'_> {
    fn keeps(&mut self, path: &[&str], value: &mut Value) -> bool {
        match (path, value) {
            (
                ["cluster", "feature_gates", name] | [PATCH, "kubelet" | "kube-proxy", "featureGates", name],
                _,
            ) => self.keeps_gate(name),
            (["cluster", "api_server", "args", name], value) => {
                self.keeps_flag(Target::KubeApiserver, name, value)
            }
            (["cluster", "controller_manager", "args", name], value) => {
                self.keeps_flag(Target::KubeControllerManager, name, value)
            }
            (["cluster", "scheduler", "args", name], value) => {
                self.keeps_flag(Target::KubeScheduler, name, value)
            }
            (["kubelet", "args", name], value) => self.keeps_flag(Target::Kubelet, name, value),
            (["patches"], Value::Array(patches)) => retain(patches, |patch| self.keeps_patch(patch)),
            (_, Value::Object(table)) if !table.is_empty() => {
                table.retain(|key, value| self.keeps(&[path, &[key]].concat(), value));
                !table.is_empty()
            }
            _ => true,
        }
    }

    fn keeps_gate(&mut self, item: &str) -> bool {
        let removal = Target::removal_of_gate(item).filter(|removal| (self.has_reached)(removal.minor));
        self.dropped.extend(removal.iter().map(ToString::to_string));
        removal.is_none()
    }

    fn keeps_flag(&mut self, component: Target, name: &str, value: &mut Value) -> bool {
        let removal = component.removal_of_flag(name).filter(|removal| (self.has_reached)(removal.minor));
        self.dropped.extend(removal.iter().map(ToString::to_string));
        match (name, value) {
            ("feature-gates" | "feature_gates", Value::Array(repeated)) => {
                retain(repeated, |value| self.keeps_flag(component, name, value))
            }
            ("feature-gates" | "feature_gates", Value::String(list)) if !list.is_empty() => {
                *list = list.split(',').filter(|item| self.keeps_gate(item)).collect::<Vec<_>>().join(",");
                !list.is_empty()
            }
            _ => removal.is_none(),
        }
    }

    fn keeps_patch(&mut self, patch: &mut Value) -> bool {
        let target = Target::ALL.into_iter().find(|target| patch["target"] == target.name());
        let Some((target, fields)) =
            target.filter(|target| *target != Target::Etcd).zip(patch.as_object_mut())
        else {
            return true;
        };
        fields.iter_mut().filter(|(_, edit)| !is_blank(edit)).all(|(kind, edit)| {
            match (kind.as_str(), edit) {
                ("json", Value::Array(operations)) => retain(operations, |operation| {
                    let pointer = operation["path"].as_str().unwrap_or_default().to_owned();
                    let path: Vec<&str> = pointer.split('/').skip(1).collect();
                    operation.get_mut("value").is_none_or(|value| self.keeps_edit(target, &path, value))
                }),
                ("merge" | "strategic", edit) => self.keeps_edit(target, &[], edit),
                _ => true,
            }
        })
    }

    fn keeps_edit(&mut self, target: Target, path: &[&str], value: &mut Value) -> bool {
        match Target::PODS.contains(&target) {
            true => self.keeps_words(target, value),
            false => self.keeps(&[&[PATCH, &target.name()], path].concat(), value),
        }
    }

    /// The words of the form `--name=value` anywhere in a part of a pod.
    fn keeps_words(&mut self, pod: Target, part: &mut Value) -> bool {
        match part {
            Value::String(word) => {
                let Some((name, value)) = word.strip_prefix("--").and_then(|flag| flag.split_once('='))
                else {
                    return word
                        .strip_prefix("--")
                        .is_none_or(|name| self.keeps_flag(pod, name, &mut Value::Null));
                };
                let mut value = Value::from(value);
                let is_kept = self.keeps_flag(pod, name, &mut value);
                *word = format!("--{name}={}", value.as_str().unwrap_or_default());
                is_kept
            }
            Value::Array(list) => retain(list, |item| self.keeps_words(pod, item)),
            Value::Object(table) => {
                table.retain(|_, value| self.keeps_words(pod, value));
                true
            }
            _ => true,
        }
    }
}

/// False if it has emptied the list.
fn retain(list: &mut Vec<Value>, keeps: impl FnMut(&mut Value) -> bool) -> bool {
    let was_empty = list.is_empty();
    list.retain_mut(keeps);
    was_empty || !list.is_empty()
}
