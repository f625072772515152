//! A JSON file as a tree: an inventory's own shape, bare or as Terraform's or OpenTofu's output `kprov`.

use std::fmt;
use std::rc::Rc;

use indexmap::IndexMap;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::tree::{Content, Source, TomlNode, line_finder};
use crate::diagnostic::{Diagnostic, Result};
use crate::limits::{self, MAX_DEPTH, MAX_ENTRIES};
use crate::text::{hint_at_lookalikes, joined};

const OUTPUT: &str = "kprov";

pub fn parse(text: &str, source: &Rc<Source>) -> Result<TomlNode> {
    let reader = Reader { text, source, line_of: line_finder(text) };
    let top = serde_json::from_str(text).map_err(|error| reader.refusal(&error, error.line()))?;
    let tree = without_terraform_wrapping(reader.node(top, 0)?)?;
    let problem = match &tree.content {
        Content::Table(table) if !table.is_empty() => return Ok(tree),
        // What Terraform prints when it finds no state. Taken as it is, it would drop every host.
        Content::Table(_) => Diagnostic::new("the file holds no settings")
            .hint("write it again, with `terraform output -json` in the folder that has the state"),
        _ => Diagnostic::new("the settings must be a JSON object")
            .hint(r#"write { "hosts": { ... } }; in Terraform, give the output no jsonencode()"#),
    };
    Err(problem.at(tree.location()))
}

fn without_terraform_wrapping(mut tree: TomlNode) -> Result<TomlNode> {
    let is_output = |node: &TomlNode| node.get(&["type"]).is_some() && node.get(&["sensitive"]).is_some();
    if !tree.entries().any(|(_, node)| is_output(node)) && tree.get(&[OUTPUT, "value"]).is_none() {
        return Ok(tree);
    }
    tree.remove(&[OUTPUT, "value"]).ok_or_else(|| {
        let names = joined(tree.entries().map(|(name, _)| name), ", ");
        Diagnostic::new(format!("Terraform's outputs have none named `{OUTPUT}`, only: {names}"))
            .hint(format!("add output \"{OUTPUT}\" {{ value = {{ hosts = {{ ... }} }} }}"))
            .at(tree.location())
    })
}

struct Reader<'a, F> {
    text: &'a str,
    source: &'a Rc<Source>,
    line_of: F,
}

impl<F: Fn(usize) -> usize> Reader<'_, F> {
    fn refusal(&self, error: &serde_json::Error, line: usize) -> Diagnostic {
        let usual = "JSON has no comments, and no comma after the last entry";
        Diagnostic::new(format!("not valid JSON: {error}"))
            .hint(hint_at_lookalikes(self.text, line).unwrap_or(usual.into()))
            .at(self.source.at(line))
    }

    /// `raw` is a part of the text, which gives its line.
    fn node(&self, raw: &RawValue, depth: usize) -> Result<TomlNode> {
        let text = raw.get();
        let line = (self.line_of)(text.as_ptr().addr() - self.text.as_ptr().addr());
        let refusal = |error| self.refusal(&error, line);
        let check_limits = |count: usize| {
            let message = match (depth >= MAX_DEPTH, count > MAX_ENTRIES) {
                (true, _) => format!("this nests deeper than the limit of {MAX_DEPTH}"),
                (_, true) => format!("an object or array has more entries than the limit of {MAX_ENTRIES}"),
                _ => return Ok(()),
            };
            Err(limits::past(message).at(self.source.at(line)))
        };
        let content = if text.starts_with('{') {
            let Entries(entries) = serde_json::from_str(text).map_err(refusal)?;
            check_limits(entries.len())?;
            Content::Table(self.table(entries, depth)?)
        } else if text.starts_with('[') {
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(refusal)?;
            check_limits(items.len())?;
            Content::List(items.into_iter().map(|item| self.node(item, depth + 1)).collect::<Result<_>>()?)
        } else {
            Content::Scalar(serde_json::from_str(text).map_err(refusal)?)
        };
        Ok(TomlNode { source: self.source.clone(), line, content })
    }

    fn table(&self, entries: Vec<(String, &RawValue)>, depth: usize) -> Result<IndexMap<String, TomlNode>> {
        let mut table = IndexMap::new();
        for (key, raw) in entries {
            let node = self.node(raw, depth + 1)?;
            if table.contains_key(&key) {
                let error = Diagnostic::new(format!("duplicate key: `{key}` is defined twice"));
                return Err(error.hint("rename one of them, or merge the two").at(node.location()));
            }
            table.insert(key, node);
        }
        // Terraform writes an attribute that is not set as null.
        table.retain(|_, node| !matches!(node.content, Content::Scalar(Value::Null)));
        Ok(table)
    }
}

/// An object's entries. A map would keep only the last of a repeated key.
struct Entries<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Entries<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Entries<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
