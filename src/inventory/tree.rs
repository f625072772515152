//! A TOML file as a tree in which every value knows its file and line.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::Value;
use toml::de::{DeTable, DeValue};

use crate::diagnostic::{Diagnostic, Findings, Location};
use crate::limits::{self, MAX_ENTRIES, MAX_TOML_DEPTH, VALUE_BYTES};

#[derive(Debug)]
pub struct Source {
    pub file: Rc<str>,
    /// Where its relative paths start.
    pub folder: PathBuf,
    /// The page that describes the file.
    pub manual: &'static str,
}

impl Source {
    pub fn new(path: &Path, manual: &'static str) -> Rc<Self> {
        let mut folder = std::path::absolute(path).unwrap_or(path.into());
        folder.pop();
        Rc::new(Self { file: path.display().to_string().into(), folder, manual })
    }

    pub fn at(&self, line: usize) -> Location {
        Location { file: self.file.clone(), line }
    }

    pub fn resolve(&self, path: &str) -> PathBuf {
        resolve(&self.folder, path)
    }
}

pub fn resolve(folder: &Path, path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => folder.join(path),
    }
}

/// Gives the line of a byte offset in `text`.
pub fn line_finder(text: &str) -> impl Fn(usize) -> usize + use<> {
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    move |offset| line_ends.partition_point(|end| *end < offset) + 1
}

#[derive(Clone, Debug)]
pub struct TomlNode {
    pub source: Rc<Source>,
    pub line: usize,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Scalar(Value),
    List(Vec<TomlNode>),
    Table(IndexMap<String, TomlNode>),
}

/// Parses a document. Past a repeated key the rest can still be checked; past broken syntax it cannot.
pub fn parse(text: &str, source: &Rc<Source>, findings: &mut Findings) -> Option<TomlNode> {
    let line_of = line_finder(text);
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
        } else if text.lines().nth(line - 1).is_some_and(crate::text::has_lookalikes) {
            Diagnostic::new("not valid TOML: the line holds curly quotes or a no-break space")
                .hint("retype it with straight quotes and plain spaces")
        } else {
            Diagnostic::new(format!("not valid TOML: {}", error.message()))
                .hint("write key = \"text\", key = [\"a\", \"b\"] or [table]")
        };
        if std::mem::replace(&mut last_line, line) != line {
            findings.error(diagnostic.at(source.at(line)));
        }
    }
    let top = readable.then(|| DeValue::Table(table.into_inner()))?;
    if let Some((offset, excess)) = excess(&top, 0, 0) {
        findings.error(limits::past(excess).at(source.at(line_of(offset))));
        return None;
    }
    Some(convert(&top, source, 1, &line_of))
}

/// The offset of the first value that is too deep or has too many entries, and which it is.
fn excess(value: &DeValue, offset: usize, depth: usize) -> Option<(usize, String)> {
    let children: Vec<_> = match value {
        DeValue::Array(items) => items.iter().map(|item| (item.span().start, item)).collect(),
        DeValue::Table(table) => table.iter().map(|(key, item)| (key.span().start, item)).collect(),
        _ => return None,
    };
    if depth > MAX_TOML_DEPTH {
        return Some((offset, format!("this nests deeper than the limit of {MAX_TOML_DEPTH}")));
    }
    if let Some((offset, _)) = children.get(MAX_ENTRIES) {
        return Some((*offset, format!("a table or list has more entries than the limit of {MAX_ENTRIES}")));
    }
    children.into_iter().find_map(|(offset, item)| excess(item.get_ref(), offset, depth + 1))
}

fn convert(value: &DeValue, source: &Rc<Source>, line: usize, line_of: &impl Fn(usize) -> usize) -> TomlNode {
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
            items
                .iter()
                .map(|item| convert(item.get_ref(), source, line_of(item.span().start), line_of))
                .collect(),
        ),
        DeValue::Table(table) => Content::Table(
            table
                .iter()
                .map(|(key, item)| {
                    (
                        key.get_ref().to_string(),
                        convert(item.get_ref(), source, line_of(key.span().start), line_of),
                    )
                })
                .collect(),
        ),
    };
    TomlNode { source: source.clone(), line, content }
}

impl TomlNode {
    /// An empty table in the same place.
    pub fn blank(&self) -> Self {
        Self { source: self.source.clone(), line: self.line, content: Content::Table(IndexMap::new()) }
    }

    pub fn location(&self) -> Location {
        self.source.at(self.line)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&String, &TomlNode)> {
        let table = if let Content::Table(table) = &self.content { Some(table) } else { None };
        table.into_iter().flatten()
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = (&String, &mut TomlNode)> {
        let table = if let Content::Table(table) = &mut self.content { Some(table) } else { None };
        table.into_iter().flatten()
    }

    pub fn text(&self) -> Option<&str> {
        if let Content::Scalar(value) = &self.content { value.as_str() } else { None }
    }

    pub fn items(&self) -> &[TomlNode] {
        if let Content::List(items) = &self.content { items } else { &[] }
    }

    pub fn get(&self, path: &[impl AsRef<str>]) -> Option<&TomlNode> {
        path.iter().try_fold(self, |node, key| node.child(key.as_ref()))
    }

    /// A table's value by key. A list's item by position or, failing that, by its text.
    fn child(&self, key: &str) -> Option<&TomlNode> {
        match &self.content {
            Content::Table(table) => table.get(key),
            Content::List(items) => match key.parse::<usize>() {
                Ok(index) => items.get(index),
                Err(_) => items.iter().find(|item| item.to_json() == key),
            },
            Content::Scalar(_) => None,
        }
    }

    /// The value at `path`, or the nearest value on the way to it.
    pub fn nearest(&self, path: &[impl AsRef<str>]) -> &TomlNode {
        (0..=path.len()).rev().find_map(|depth| self.get(&path[..depth])).unwrap_or(self)
    }

    pub fn remove(&mut self, path: &[impl AsRef<str>]) -> Option<TomlNode> {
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

    /// Roughly the memory that a copy takes.
    pub fn bytes(&self) -> usize {
        VALUE_BYTES
            + match &self.content {
                Content::Scalar(value) => value.as_str().map_or(0, str::len),
                Content::List(items) => items.iter().map(TomlNode::bytes).sum(),
                Content::Table(table) => table.iter().map(|(key, node)| key.len() + node.bytes()).sum(),
            }
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(TomlNode::to_json).collect(),
            Content::Table(table) => table.iter().map(|(key, node)| (key.clone(), node.to_json())).collect(),
        }
    }
}
