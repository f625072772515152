//! `explain`: one value, and each layer or patch that touched it.

use serde::Serialize;
use serde_json::Value;

use super::offline;
use super::remote::Local;
use super::shared::{CommandResult, Status, load};
use crate::diagnostic::{Diagnostic, Location, Result};
use crate::document::leaves;
use crate::facts::Survey;
use crate::inventory::layers::setting_path;
use crate::inventory::shape::Shape;
use crate::inventory::{Host, Inventory, Target, TomlNode};
use crate::kubeadm::config;
use crate::operation::bad_input;
use crate::report::{self, clean};
use crate::resource::release::Program;
use crate::secret::MASK;

#[derive(Serialize)]
struct Explanation<'a> {
    host: &'a str,
    key: &'a str,
    value: Value,
    /// Widest first.
    layers: Vec<Touch>,
}

#[derive(Serialize)]
struct Touch {
    layer: String,
    location: Option<Location>,
    action: &'static str,
    value: Value,
}

impl Touch {
    fn of(layer: &str, node: &TomlNode, shape: Shape) -> Self {
        let mut value = node.to_json();
        hide_secrets(shape, &mut value);
        let action = match value {
            Value::Array(_) => "appends",
            Value::Object(_) => "merges",
            _ => "sets",
        };
        Self { layer: layer.into(), location: Some(node.location()), action, value }
    }
}

pub fn run(local: &Local, host: &str, key: &str) -> CommandResult {
    let (inventory, _) = load(&local.inventory)?;
    let host = inventory.host(host).map_err(bad_input)?;
    let (value, layers) = explain(&inventory, host, key).map_err(bad_input)?;
    if local.wants_json() {
        report::json_result(serde_json::json!(Explanation { host: &host.name, key, value, layers }), true);
        return Ok(Status::Done);
    }
    let mut text = if value.is_null() { format!("{key} is not set\n") } else { format!("{key} = {value}\n") };
    let place = |touch: &Touch| touch.location.iter().map(ToString::to_string).collect::<String>();
    let width = |of: &dyn Fn(&Touch) -> usize| layers.iter().map(of).max().unwrap_or_default();
    let (places, names) = (width(&|touch| place(touch).len()), width(&|touch| touch.layer.len()));
    for touch in &layers {
        let value = if touch.value.is_null() { String::new() } else { format!(" {}", touch.value) };
        text += &format!("  {:places$}  {:names$}  {}{value}\n", place(touch), touch.layer, touch.action);
    }
    text.extend(
        (layers.is_empty() && !value.is_null()).then_some("  no layer sets it, so this is the default\n"),
    );
    report::to_stdout(&clean(&text));
    Ok(Status::Done)
}

fn explain(inventory: &Inventory, host: &Host, key: &str) -> Result<(Value, Vec<Touch>)> {
    let effective = offline::effective(inventory);
    let (first, rest) = key.split_once(['.', '/', ':']).unwrap_or((key, ""));
    if matches!(first, "cluster" | "network" | "addons") {
        let path: Vec<&str> = key.split('.').collect();
        let value = leaves::get(&effective, &path).ok_or_else(|| {
            Diagnostic::new(format!("`{key}` is not a setting")).hint("`kprov show --output json` lists them")
        })?;
        let shape = Shape::of_inventory().at(&path);
        let mut touches: Vec<Touch> =
            inventory.in_each_file(&path).map(|node| Touch::of(first, node, shape)).collect();
        if let [only] = &mut touches[..] {
            (only.action, only.value) = ("sets", value.clone());
        }
        return Ok((value.clone(), touches));
    }
    let target = Target::ALL.into_iter().find(|target| target.name() == first);
    match (setting_path(key), target) {
        (Ok(path), _) => {
            let value = leaves::get(&effective["hosts"][&host.name], &path).cloned().unwrap_or_default();
            let value = if value.is_null() { default_version(inventory, host, &path)? } else { value };
            Ok((value, setting_touches(inventory, host, &path)))
        }
        (Err(error), Some(target)) => patched(inventory, host, target, rest)?.ok_or_else(|| {
            let hint = error.hint.clone().filter(|hint| hint.starts_with("did you mean"));
            Diagnostic::new(format!(
                "`{key}` is neither a host setting nor a path that {first}'s file has on {}",
                host.name
            ))
            .hint(hint.unwrap_or("check its spelling".into()))
        }),
        (Err(error), None) => Err(error),
    }
}

/// What a blank host would get. Null for any other setting than a program's version.
fn default_version(inventory: &Inventory, host: &Host, path: &[String]) -> Result<Value> {
    let is_meant = |program: &Program| path == [&program.name().replace('-', "_"), "version"];
    let survey = Survey::offline(inventory, &[host])?;
    let version = Program::ALL.into_iter().find(is_meant).zip(survey.machine(host));
    Ok(serde_json::json!(version.map(|(program, machine)| program.version(machine))))
}

fn hide_secrets(shape: Shape, value: &mut Value) {
    match value {
        _ if shape.is_secret() => *value = MASK.into(),
        Value::Object(table) => {
            table.iter_mut().for_each(|(key, value)| hide_secrets(shape.child(key), value))
        }
        _ => {}
    }
}

fn setting_touches(inventory: &Inventory, host: &Host, path: &[String]) -> Vec<Touch> {
    let mut touches = Vec::new();
    for layer in inventory.layers_of(&host.name) {
        let touch = |at: &Location, action, value| Touch {
            layer: layer.name.clone(),
            location: Some(at.clone()),
            action,
            value,
        };
        let overrides = layer
            .overrides
            .iter()
            .filter(|(dropped, _)| path.starts_with(dropped) || dropped.starts_with(path));
        touches.extend(overrides.map(|(_, at)| touch(at, "starts afresh with `override`", Value::Null)));
        if path == ["patches"] {
            let patches = host.patches.iter().filter(|patch| patch.layer == layer.name);
            touches.extend(patches.map(|patch| touch(&patch.location, "appends", serde_json::json!(patch))));
        } else {
            let key: Vec<&str> = layer.name.splitn(2, '.').chain(path.iter().map(String::as_str)).collect();
            let shape = Shape::of_host().at(path);
            touches.extend(inventory.in_each_file(&key).map(|node| Touch::of(&layer.name, node, shape)));
        }
    }
    touches
}

/// A JSON pointer, or keys joined by dots. A key may hold dots itself, so the documents say where it ends.
fn split_path(text: &str, documents: &[&Value]) -> Option<Vec<String>> {
    let text = text.trim_start_matches('/').replace('"', "");
    let spelt =
        |path: &[String]| path.join(".") == text || leaves::pointer(path).trim_start_matches('/') == text;
    let paths = documents.iter().flat_map(|document| leaves::of(document).into_keys());
    paths.into_iter().find_map(|path| {
        (0..=path.len()).map(|end| &path[..end]).find(|start| spelt(start)).map(<[_]>::to_vec)
    })
}

fn patched(
    inventory: &Inventory,
    host: &Host,
    target: Target,
    text: &str,
) -> Result<Option<(Value, Vec<Touch>)>> {
    let survey = Survey::offline(inventory, &[host])?;
    let Some(machine) = survey.machine(host) else { return Ok(None) };
    let patched = config::patched(machine, target)?;
    let documents: Vec<&Value> =
        [&patched.base].into_iter().chain(patched.trace.iter().map(|step| &step.result)).collect();
    let Some(path) = split_path(text, &documents) else { return Ok(None) };
    let at_path = |document: &Value| leaves::get(document, &path).cloned().unwrap_or_default();
    let mut value = at_path(&patched.base);
    let before = Touch { layer: "before patches".into(), location: None, action: "is", value: value.clone() };
    let mut touches = Vec::from_iter((!value.is_null()).then_some(before));
    for step in &patched.trace {
        if std::mem::replace(&mut value, at_path(&step.result)) != value {
            let action = if value.is_null() { "removes it" } else { "patches it to" };
            touches.push(Touch {
                layer: step.patch.layer.clone(),
                location: Some(step.patch.location.clone()),
                action,
                value: value.clone(),
            });
        }
    }
    Ok(Some((value, touches)))
}
