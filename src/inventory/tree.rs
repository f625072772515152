//! A TOML file as a tree in which every value knows its line.

use std::io::Read;
use std::path::Path;
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::Value;
use toml::de::{DeTable, DeValue};

use crate::diagnostic::{Context, Diagnostic, Findings, Location, Result};

pub const MAX_FILE_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Table(IndexMap<String, Node>),
}

/// Reads a file that a person wrote. A byte-order mark and Windows line ends make no difference.
pub fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
        .context(format!("cannot read {}", path.display()))
        .map_err(|error| error.hint("check the path, and that the file is saved as UTF-8"))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(Diagnostic::new(format!("{} is larger than the limit of 8 MiB", path.display())));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Parses a document. Past a repeated key the rest can still be checked; past broken syntax it cannot.
pub fn parse(text: &str, file: &Rc<str>, findings: &mut Findings) -> Option<Node> {
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let line_of = |offset: usize| line_ends.partition_point(|end| *end < offset) + 1;
    let (table, errors) = DeTable::parse_recoverable(text);
    let mut readable = true;
    let mut last_line = 0;
    for error in errors.iter().take(super::MAX_ERRORS) {
        let span = error.span().unwrap_or_default();
        let line = line_of(span.start);
        let repeated = error.message().contains("duplicate key");
        readable &= repeated;
        let diagnostic = if repeated {
            Diagnostic::new(format!(
                "duplicate key: `{}` is defined twice",
                text.get(span).unwrap_or_default()
            ))
            .hint("rename one of them, or merge the two")
        } else if text.lines().nth(line - 1).is_some_and(|line| line.contains(['“', '”', '‘', '’', '\u{a0}']))
        {
            Diagnostic::new("not valid TOML: the line holds curly quotes or a no-break space")
                .hint("retype it with straight quotes and plain spaces")
        } else {
            Diagnostic::new(format!("not valid TOML: {}", error.message()))
                .hint("write key = \"text\", key = [\"a\", \"b\"] or [table]")
        };
        if std::mem::replace(&mut last_line, line) != line {
            findings.error(diagnostic.at(Location { file: file.clone(), line }));
        }
    }
    readable.then(|| convert(&DeValue::Table(table.into_inner()), 1, &line_of))
}

fn convert(value: &DeValue, line: usize, line_of: &impl Fn(usize) -> usize) -> Node {
    let content = match value {
        DeValue::String(text) => Content::Scalar(text.as_ref().into()),
        DeValue::Boolean(flag) => Content::Scalar((*flag).into()),
        DeValue::Datetime(date) => Content::Scalar(date.to_string().into()),
        // A number that JSON cannot hold becomes null, which the decoder refuses.
        DeValue::Integer(number) => {
            Content::Scalar(i64::from_str_radix(number.as_str(), number.radix()).ok().into())
        }
        DeValue::Float(number) => Content::Scalar(number.as_str().parse::<f64>().ok().into()),
        DeValue::Array(items) => Content::List(
            items.iter().map(|item| convert(item.get_ref(), line_of(item.span().start), line_of)).collect(),
        ),
        DeValue::Table(table) => Content::Table(
            table
                .iter()
                .map(|(key, item)| {
                    (key.get_ref().to_string(), convert(item.get_ref(), line_of(key.span().start), line_of))
                })
                .collect(),
        ),
    };
    Node { line, content }
}

impl Node {
    pub fn empty_table(line: usize) -> Self {
        Self { line, content: Content::Table(IndexMap::new()) }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&String, &Node)> {
        let table = if let Content::Table(table) = &self.content { Some(table) } else { None };
        table.into_iter().flatten()
    }

    pub fn items(&self) -> &[Node] {
        if let Content::List(items) = &self.content { items } else { &[] }
    }

    pub fn get(&self, path: &[impl AsRef<str>]) -> Option<&Node> {
        path.iter().try_fold(self, |node, key| node.child(key.as_ref()))
    }

    /// A table's value by key. A list's item by position or, failing that, by its text.
    fn child(&self, key: &str) -> Option<&Node> {
        match &self.content {
            Content::Table(table) => table.get(key),
            Content::List(items) => match key.parse::<usize>() {
                Ok(index) => items.get(index),
                Err(_) => items.iter().find(|item| item.to_json() == key),
            },
            Content::Scalar(_) => None,
        }
    }

    /// The line of the value at `path`, or of the nearest value on the way to it.
    pub fn line_of(&self, path: &[impl AsRef<str>]) -> usize {
        (0..=path.len()).rev().find_map(|depth| self.get(&path[..depth])).map_or(self.line, |node| node.line)
    }

    pub fn remove(&mut self, path: &[impl AsRef<str>]) -> Option<Node> {
        let (key, rest) = path.split_first()?;
        match &mut self.content {
            Content::Table(table) if rest.is_empty() => table.shift_remove(key.as_ref()),
            Content::Table(table) => table.get_mut(key.as_ref())?.remove(rest),
            Content::List(items) => {
                let index = key.as_ref().parse().ok().filter(|index| *index < items.len())?;
                if rest.is_empty() { Some(items.remove(index)) } else { items[index].remove(rest) }
            }
            Content::Scalar(_) => None,
        }
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Node::to_json).collect(),
            Content::Table(table) => table.iter().map(|(key, node)| (key.clone(), node.to_json())).collect(),
        }
    }
}
