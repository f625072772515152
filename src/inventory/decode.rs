//! Turns a tree into typed settings, and reports every mistake in it.
//!
//! serde stops at the first error. So each error names its value, the value is
//! taken out of the tree, and decoding starts again until it succeeds.

use std::fmt;

use serde::de::{self, DeserializeOwned, IntoDeserializer, Unexpected, Visitor};
use serde_json::Value;

use super::tree::{Content, TomlNode};
use super::vocabulary;
use crate::diagnostic::{Diagnostic, Findings};

/// Parts a message from its hint in the text of a serde error.
const HINT: &str = "\nhint: ";

/// The error of a value that fails its own check.
pub fn invalid(message: impl fmt::Display, hint: impl fmt::Display) -> String {
    format!("{message}{HINT}{hint}")
}

impl TomlNode {
    /// Decodes what is sound in it and removes the rest. `name` is its dotted key.
    pub fn decode<T: DeserializeOwned>(&mut self, name: &str, findings: &mut Findings) -> Option<T> {
        loop {
            let error = match T::deserialize(Decoder { node: self, key: None }) {
                Ok(value) => return Some(value),
                Err(error) => error,
            };
            let keys = error.path.iter().rev().map(String::as_str);
            let path: Vec<&str> = keys.collect();
            let named = std::iter::once(name).chain(path.iter().copied());
            let named: Vec<&str> =
                named.filter(|key| !key.is_empty() && key.parse::<usize>().is_err()).collect();
            let diagnostic = error
                .problem
                .clone()
                .within(&named.join("."))
                .or_hint(&format!("see {}", self.source.manual));
            findings.error(diagnostic.at(self.nearest(&path).location()));
            if findings.errors.len() >= super::MAX_ERRORS {
                return None;
            }
            self.remove(&path)?;
        }
    }
}

#[derive(Debug)]
pub struct Error {
    problem: Diagnostic,
    /// Innermost key first.
    path: Vec<String>,
}

impl From<Diagnostic> for Error {
    fn from(problem: Diagnostic) -> Self {
        Self { problem, path: Vec::new() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem.message)
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    fn custom<T: fmt::Display>(text: T) -> Self {
        let text = text.to_string();
        match text.rsplit_once(HINT) {
            Some((message, hint)) => Diagnostic::new(message).hint(hint).into(),
            None => Diagnostic::new(text).into(),
        }
    }

    // The value itself is left out, since it may be a secret.
    fn invalid_type(found: Unexpected, expected: &dyn de::Expected) -> Self {
        let found = match found {
            Unexpected::Str(_) => "text",
            Unexpected::Bool(_) => "true or false",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a table",
            _ => "a number",
        };
        let (expected, hint) = match expected.to_string().as_str() {
            "a sequence" => ("a list", "put it in square brackets, as in [\"one\", \"two\"]"),
            "a boolean" => ("true or false", "write it without quotes"),
            "u8" | "u16" | "u32" | "a nonzero u16" | "a nonzero u32" => {
                ("a whole number", "write it without quotes")
            }
            other if other == "a map" || other.starts_with("struct") => {
                ("a table", "write { key = \"value\" }")
            }
            _ => ("text", "put one value in double quotes"),
        };
        Diagnostic::new(format!("expected {expected}, found {found}")).hint(hint).into()
    }

    fn invalid_value(_: Unexpected, expected: &dyn de::Expected) -> Self {
        let range = match expected.to_string().as_str() {
            "u8" => "from 0 to 255",
            "u16" | "a nonzero u16" => "from 1 to 65535",
            _ => "that is positive",
        };
        Diagnostic::new("the number is out of range").hint(format!("use a whole number {range}")).into()
    }

    fn unknown_variant(given: &str, choices: &'static [&'static str]) -> Self {
        if given == "weave" && choices.contains(&"flannel") {
            let hint = "choose another, or set plugin = \"none\" and list its manifest under [addons]";
            return Diagnostic::new("Weave Net is no longer maintained").hint(hint).into();
        }
        vocabulary::suggest_value(Diagnostic::new(format!("unknown value `{given}`")), given, choices).into()
    }

    fn missing_field(key: &'static str) -> Self {
        Diagnostic::new(format!("needs a valid `{key}`")).hint(format!("set `{key}`")).into()
    }
}

#[derive(Clone, Copy)]
enum Key<'a> {
    Name(&'a str),
    Index(usize),
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    node: &'a TomlNode,
    key: Option<Key<'a>>,
}

impl<'a> Decoder<'a> {
    fn child(key: Key<'a>, node: &'a TomlNode) -> Self {
        Self { node, key: Some(key) }
    }

    /// The same value without its key, for a nested call that must not add the key twice.
    fn bare(self) -> Self {
        Self { key: None, ..self }
    }

    fn locate<T>(self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|mut error| {
            error.path.extend(self.key.map(|key| match key {
                Key::Name(name) => name.to_owned(),
                Key::Index(index) => index.to_string(),
            }));
            error
        })
    }
}

/// Walks a table or a list, and adds each child's key to the errors that come out of it.
struct Children<'a, I> {
    remaining: I,
    current: Option<Decoder<'a>>,
}

impl<'a, I: Iterator<Item = Decoder<'a>>> de::SeqAccess<'a> for Children<'a, I> {
    type Error = Error;

    fn next_element_seed<T: de::DeserializeSeed<'a>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        self.remaining.next().map(|child| child.locate(seed.deserialize(child.bare()))).transpose()
    }
}

impl<'a, I: Iterator<Item = Decoder<'a>>> de::MapAccess<'a> for Children<'a, I> {
    type Error = Error;

    fn next_key_seed<K: de::DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        self.current = self.remaining.next();
        let Some(child @ Decoder { key: Some(Key::Name(name)), .. }) = self.current else { return Ok(None) };
        child.locate(seed.deserialize(name.into_deserializer())).map(Some)
    }

    fn next_value_seed<V: de::DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let child = self.current.take().ok_or_else(|| Error::from(Diagnostic::new("a value has no key")))?;
        child.locate(seed.deserialize(child.bare()))
    }
}

impl<'a> de::Deserializer<'a> for Decoder<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.content {
            Content::Scalar(Value::String(text)) if text.contains('\0') => {
                Err(Diagnostic::new("text cannot hold a NUL character").hint("remove it").into())
            }
            Content::Scalar(Value::String(text)) => visitor.visit_str(text),
            Content::Scalar(Value::Bool(flag)) => visitor.visit_bool(*flag),
            Content::Scalar(number) => match (number.as_i64(), number.as_f64()) {
                (Some(whole), _) => visitor.visit_i64(whole),
                (_, Some(fraction)) => visitor.visit_f64(fraction),
                _ => Err(de::Error::invalid_value(Unexpected::Unit, &visitor)),
            },
            Content::List(items) => {
                let remaining =
                    items.iter().enumerate().map(|(index, item)| Self::child(Key::Index(index), item));
                visitor.visit_seq(Children { remaining, current: None })
            }
            Content::Table(table) => {
                let remaining = table.iter().map(|(name, item)| Self::child(Key::Name(name), item));
                visitor.visit_map(Children { remaining, current: None })
            }
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, name: &str, visitor: V) -> Result<V::Value, Error> {
        match (name, self.node.text()) {
            ("LocalPath", Some("")) => Err(Diagnostic::new("the path is empty").hint("name a file").into()),
            ("LocalPath", Some(path)) => visitor
                .visit_newtype_struct(self.node.source.resolve(path).to_string_lossy().into_deserializer()),
            ("InFolder", _) => {
                let placed =
                    serde_json::json!([self.node.source.folder.to_string_lossy(), self.node.to_json()]);
                visitor.visit_newtype_struct(placed).map_err(de::Error::custom)
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if let Content::List(_) = self.node.content {
            return Err(de::Error::invalid_type(Unexpected::Seq, &visitor));
        }
        if let Some((name, node)) = self.node.entries().find(|(name, _)| !fields.contains(&name.as_str())) {
            let problem = vocabulary::suggest_key(Diagnostic::unknown_key(name), name, fields);
            return Self::child(Key::Name(name), node).locate(Err(problem.into()));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        match self.node.text() {
            Some(text) => visitor.visit_enum(text.into_deserializer()),
            None => self.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}
