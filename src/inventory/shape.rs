//! What the schema says of a place in an inventory, for code that walks one before it is decoded.

use std::sync::LazyLock;

use serde_json::Value;

use crate::document::items;

static SCHEMA: LazyLock<Value> = LazyLock::new(super::schema::inventory);

#[derive(Clone, Copy)]
pub struct Shape(&'static Value);

impl Shape {
    pub fn of_inventory() -> Self {
        Self(&SCHEMA)
    }

    pub fn of_host() -> Self {
        Self(&SCHEMA["definitions"]["host"])
    }

    pub fn at(self, path: &[impl AsRef<str>]) -> Self {
        path.iter().fold(self, |shape, key| shape.child(key.as_ref()))
    }

    /// Itself, and each form that the value may take.
    fn forms(self) -> Vec<&'static Value> {
        let named =
            self.0["$ref"].as_str().and_then(|pointer| SCHEMA.pointer(pointer.trim_start_matches('#')));
        let others = items(&self.0["anyOf"]).chain(named).flat_map(|form| Self(form).forms());
        [self.0].into_iter().chain(others).collect()
    }

    fn find(self, part: impl Fn(&'static Value) -> &'static Value) -> Option<Self> {
        self.forms().into_iter().map(part).find(|schema| schema.is_object()).map(Self)
    }

    pub fn child(self, key: &str) -> Self {
        let named = self.find(|form| &form["properties"][key]);
        named.or_else(|| self.find(|form| &form["additionalProperties"])).unwrap_or(Self(&Value::Null))
    }

    pub fn item(self) -> Self {
        self.find(|form| &form["items"]).unwrap_or(Self(&Value::Null))
    }

    /// Empty unless it is a table with fixed keys.
    pub fn keys(self) -> impl Iterator<Item = &'static str> {
        let tables = self.forms().into_iter().filter_map(|form| form["properties"].as_object());
        tables.flat_map(|table| table.keys()).map(String::as_str)
    }

    /// False below a table that takes anything, such as a chart's values.
    pub fn is_typed(self) -> bool {
        self.0.is_object()
    }

    fn is(self, title: &str) -> bool {
        self.forms().iter().any(|form| form["title"] == title)
    }

    pub fn is_secret(self) -> bool {
        self.is("secret")
    }

    pub fn is_local_path(self) -> bool {
        self.is("local path") || self.is("local file")
    }
}
