//! A variable as it is written: before Jinja, and with its place.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use crate::diagnostic::{Diagnostic, Location};

/// A `Location` that minijinja's objects may hold, since they must be `Send`.
#[derive(Clone, Debug)]
pub struct Place {
    pub file: Arc<str>,
    pub line: usize,
    /// Whether the whole file was encrypted.
    pub is_vaulted: bool,
}

impl Place {
    pub fn top_of(file: &str) -> Self {
        Self { file: file.into(), line: 1, is_vaulted: false }
    }

    pub fn on_line(&self, line: usize) -> Self {
        Self { line, ..self.clone() }
    }

    pub fn location(&self) -> Location {
        Location { file: (*self.file).into(), line: self.line }
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).at(self.location())
    }
}

#[derive(Clone, Debug)]
pub struct YamlNode {
    /// For a map's entry, the line of its key.
    pub line: usize,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Scalar(Value),
    /// A number with a point, and how it was typed: `1.30` may have been meant as a version.
    Decimal(Value, String),
    /// Text in which Jinja is not expanded.
    Unsafe(String),
    Decrypted(String),
    List(Vec<YamlNode>),
    Map(IndexMap<String, YamlNode>),
}

impl Content {
    /// What `text` stands for without quotes.
    pub fn plain(value: Value, text: &str) -> Self {
        if value.is_f64() { Self::Decimal(value, text.into()) } else { YamlNode::of(value, 0).content }
    }
}

impl YamlNode {
    pub fn of(value: Value, line: usize) -> Self {
        let content = match value {
            Value::Array(items) => {
                Content::List(items.into_iter().map(|item| Self::of(item, line)).collect())
            }
            Value::Object(map) => {
                Content::Map(map.into_iter().map(|(key, value)| (key, Self::of(value, line))).collect())
            }
            scalar => Content::Scalar(scalar),
        };
        Self { line, content }
    }

    pub fn as_map(&self) -> Option<&IndexMap<String, YamlNode>> {
        if let Content::Map(map) = &self.content { Some(map) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Value::Null))
    }

    pub fn children(&self) -> Vec<&YamlNode> {
        match &self.content {
            Content::List(items) => items.iter().collect(),
            Content::Map(map) => map.values().collect(),
            _ => Vec::new(),
        }
    }

    /// The text that Jinja will expand, if this is text.
    pub fn template(&self) -> Option<&str> {
        if let Content::Scalar(value) = &self.content { value.as_str() } else { None }
    }

    pub fn any(&self, holds: &impl Fn(&YamlNode) -> bool) -> bool {
        holds(self) || self.children().iter().any(|child| child.any(holds))
    }
}

#[derive(Debug)]
pub struct Definition {
    pub name: String,
    pub node: YamlNode,
    pub place: Place,
}

impl Definition {
    pub fn is_from_vault(&self) -> bool {
        self.place.is_vaulted || self.node.any(&|node| matches!(node.content, Content::Decrypted(_)))
    }
}

pub type Variables = IndexMap<String, Arc<Definition>>;
