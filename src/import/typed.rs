//! A host's variables as the table's expressions see them: each of the kind that its row states.
//!
//! INI files and `-e` give text where YAML would give a switch, a number or a list.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::Object;
use serde_json::{Value as Json, json};

use super::ansible::jinja::{self, Outcome, failure};
use super::ansible::literal;
use super::ansible::scope::Scope;
use super::table::{Kind, Table};
use crate::diagnostic::Findings;

#[derive(Clone, Debug)]
pub struct Typed {
    pub scope: Scope,
    pub table: Arc<Table>,
    /// The variable that an expression calls `value`.
    pub name: String,
}

impl Typed {
    pub fn get(&self, name: &str) -> Outcome<Option<Json>> {
        let Some(value) = self.scope.get(name)? else { return Ok(None) };
        let Some(kind) = self.table.rows.get(name).and_then(|row| row.kind()) else { return Ok(Some(value)) };
        let noun = format!("{kind:?}").to_lowercase();
        as_kind(value, kind).map(Some).ok_or_else(|| failure(format!("{name} is not a {noun}")))
    }

    fn evaluated(&self, expression: &str) -> Outcome<Value> {
        self.table
            .environment
            .compile_expression_owned(expression.to_owned())?
            .eval(Value::from_object(self.clone()))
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
            "written" => {
                let text = self.scope.definition(&self.name).and_then(|set| set.node.template());
                return Some(text.unwrap_or_default().into());
            }
            name => name,
        };
        let found = match self.table.terms.get(name) {
            Some(term) => self.evaluated(term).map(Some),
            None => self.get(name).map(|found| found.as_ref().map(jinja::from_json)),
        };
        found.unwrap_or_else(|error| Some(error.into())).or_else(|| self.scope.magic(name))
    }
}
