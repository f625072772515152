//! A host's variables as the table's expressions see them: each of the kind that its row states.
//!
//! INI files and `-e` give text where YAML would give a switch, a number or a list.

mod downloads;

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::Object;
use serde_json::{Value as Json, json};

use super::ansible::jinja::{self, Outcome, failure};
use super::ansible::literal;
use super::ansible::node::{Content, YamlNode};
use super::ansible::scope::{Scope, World};
use super::release::Release;
use super::table::{Kind, Table};
use crate::diagnostic::Findings;
use crate::inventory::host::Architecture;

/// An inventory as one release reads it.
#[derive(Clone, Debug)]
pub struct Source {
    pub world: Arc<World>,
    pub table: Arc<Table>,
    pub release: Release,
}

impl Source {
    pub fn new(world: &World, table: &Arc<Table>, release: Release) -> Self {
        Self { world: world.with_defaults(table.defaults(release)), table: table.clone(), release }
    }

    pub fn typed(&self, host: &str, name: &str) -> Typed {
        Typed { scope: self.world.scope(host), source: self.clone(), name: name.into() }
    }

    pub fn kind(&self, name: &str) -> Option<Kind> {
        let row = self.table.rows.get(name)?;
        let is_switch = row.default.is_none()
            && row.mechanism.is_none()
            && self.release.default(name).is_some_and(Json::is_boolean);
        row.kind().or(is_switch.then_some(Kind::Switch))
    }
}

#[derive(Clone, Debug)]
pub struct Typed {
    pub scope: Scope,
    pub source: Source,
    /// The variable that an expression calls `value`.
    pub name: String,
}

impl Typed {
    /// What the release does not read keeps its row's default, whatever the inventory says.
    pub fn get(&self, name: &str) -> Outcome<Option<Json>> {
        let value = match self.scope.definition(name).map(|set| &set.node.content) {
            Some(_) if !self.source.release.reads(name) => self.default_of(name)?,
            Some(Content::Decimal(_, typed)) if is_version(name) => {
                self.scope.get(name)?.map(|_| json!(typed))
            }
            _ => self.scope.get(name)?,
        };
        let (Some(value), Some(kind)) = (&value, self.source.kind(name)) else { return Ok(value) };
        let noun = format!("{kind:?}").to_lowercase();
        as_kind(value.clone(), kind).map(Some).ok_or_else(|| failure(format!("{name} is not a {noun}")))
    }

    /// Whether the inventory sets it, and the release reads it.
    pub fn is_given(&self, name: &str) -> bool {
        self.scope.definition(name).is_some() && self.source.release.reads(name)
    }

    fn on(&self, architecture: Architecture) -> Value {
        Value::from_object(self.scope.assuming(downloads::facts(architecture)))
    }

    fn default_of(&self, name: &str) -> Outcome<Option<Json>> {
        self.scope.world.defaults.get(name).map(|node| self.scope.expand(node)).transpose()
    }

    /// Whether it has the value that it would have if the inventory did not set it.
    pub fn is_default(&self) -> bool {
        let fresh = self.source.typed(&self.scope.host, &self.name);
        match (fresh.get(&self.name), fresh.default_of(&self.name)) {
            (Ok(Some(value)), Ok(Some(default))) => is_alike(&value, &default),
            (Ok(Some(value)), Ok(None)) => {
                self.source.release.usual(&self.name).is_some_and(|usual| is_alike(&value, usual))
            }
            _ => false,
        }
    }

    fn written(&self) -> &str {
        self.scope.definition(&self.name).and_then(|set| set.node.template()).unwrap_or_default()
    }

    /// The text up to the first part that cannot be expanded, such as a host's architecture in a URL.
    fn beginning(&self) -> String {
        if let Ok(Some(Json::String(whole))) = self.scope.get(&self.name) {
            return whole;
        }
        // A failed expansion leaves no trace, and the text may have come out of Vault.
        self.scope.note_secrecy(&self.name);
        let pieces = self.written().split_inclusive("}}").flat_map(|piece| {
            let (plain, code) = piece.split_at(piece.find("{{").unwrap_or(piece.len()));
            [plain, code]
        });
        let expanded = pieces.map_while(|piece| self.scope.expand(&YamlNode::of(piece.into(), 0)).ok());
        expanded.map(|piece| jinja::from_json(&piece).to_string()).collect()
    }

    /// Untraced, since they only decide a form and reach no value.
    fn host_addresses(&self) -> Vec<String> {
        let world = &self.source.world;
        let of_host = |host: &String| {
            ["ip", "ansible_host"].into_iter().find_map(|name| world.scope(host).get(name).ok()?)
        };
        world.by_host.keys().filter_map(of_host).filter_map(|it| it.as_str().map(String::from)).collect()
    }

    pub fn render(&self, template: &str) -> Outcome<String> {
        super::table::ENVIRONMENT.render_str(template, Value::from_object(self.clone()))
    }

    fn evaluated(&self, expression: &str) -> Outcome<Value> {
        self.source.table.expression(expression)?.eval(Value::from_object(self.clone()))
    }

    /// An `if` with no `else` gives null.
    pub fn evaluate(&self, expression: &str) -> Outcome<Json> {
        let value = self.evaluated(expression)?;
        if value.is_undefined() { Ok(Json::Null) } else { jinja::to_json(&value) }
    }

    pub fn holds(&self, condition: &str) -> Outcome<bool> {
        Ok(self.evaluated(condition)?.is_true())
    }

    /// Refuses a switch that is neither on nor off, and warns of one that Ansible may have taken for on.
    pub fn check_switch(&self, findings: &mut Findings) {
        let name = &self.name;
        let (Some(definition), Ok(Some(value))) = (self.scope.definition(name), self.scope.get(name)) else {
            return;
        };
        let place = &definition.place;
        match switch(&value) {
            None => findings
                .error(place.error(format!("{name} is neither on nor off")).hint("write True or False")),
            Some(false) if value.as_str().is_some_and(|text| !text.is_empty()) => {
                let message = format!(
                    "{name} is imported as off, but Ansible holds it as text and may have acted on it as true"
                );
                findings.warn(
                    place
                        .error(message)
                        .hint("see what the cluster has; write false in YAML, or False in INI"),
                );
            }
            Some(_) => {}
        }
    }
}

fn switch(value: &Json) -> Option<bool> {
    match value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_lowercase()).as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" | "null" | "" => Some(false),
        _ => None,
    }
}

pub fn is_blank(value: &Json) -> bool {
    [Json::Null, json!(""), json!([]), json!({})].contains(value)
}

/// Templates print their values, so `7472` is as good as `"7472"`, and one empty value as another.
pub fn is_alike(one: &Json, other: &Json) -> bool {
    let printed = |value: &Json| match value {
        Json::String(text) if text == "True" || text == "False" => text.to_lowercase(),
        Json::String(text) => text.clone(),
        value => value.to_string(),
    };
    one == other || is_blank(one) && is_blank(other) || printed(one) == printed(other)
}

pub fn is_version(name: &str) -> bool {
    name.ends_with("_version") || name.ends_with("_tag")
}

fn as_kind(value: Json, kind: Kind) -> Option<Json> {
    let parsed = || {
        value.as_str().map_or(Some(value.clone()), |text| {
            literal::parse(text).or_else(|| crate::document::from_yaml(text, "").ok())
        })
    };
    match kind {
        Kind::Switch => switch(&value).map(Json::Bool),
        Kind::Number if is_blank(&value) => Some(Json::Null),
        Kind::List if is_blank(&value) => Some(json!([])),
        Kind::Map if is_blank(&value) => Some(json!({})),
        Kind::Number => parsed().filter(Json::is_number),
        Kind::List => parsed().filter(Json::is_array),
        Kind::Map => parsed().filter(Json::is_object),
    }
}

impl Object for Typed {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = match key.as_str()? {
            "value" => &self.name,
            "variable" => return Some(self.name.as_str().into()),
            "written" => return Some(self.written().into()),
            "beginning" => return Some(self.beginning().into()),
            "is_default" => return Some(self.is_default().into()),
            "host_addresses" => return Some(self.host_addresses().into()),
            "first_mirror" => return Some(jinja::from_json(&downloads::first_mirror(self))),
            "site_files" => {
                return Some(
                    downloads::site_files(self).map_or_else(Value::from, |found| jinja::from_json(&found)),
                );
            }
            "amd64" => return Some(self.on(Architecture::Amd64)),
            "arm64" => return Some(self.on(Architecture::Arm64)),
            "release" => return Some(self.source.release.minor().into()),
            "given" => return Some(Value::from_object(Given(self.clone()))),
            name => name,
        };
        let found = match self.source.table.terms.get(name) {
            Some(term) => self.evaluated(term).map(Some),
            None => self.get(name).map(|found| found.as_ref().map(jinja::from_json)),
        };
        found.unwrap_or_else(|error| Some(error.into())).or_else(|| self.scope.magic(name))
    }
}

/// `given.NAME` holds if the inventory sets that variable, and the release reads it.
#[derive(Debug)]
struct Given(Arc<Typed>);

impl Object for Given {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(self.0.is_given(key.as_str()?).into())
    }
}
