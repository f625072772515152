//! A program's command-line arguments, as the inventory writes them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::decode::invalid;
use super::values::{FlagName, Scalar};

pub type Args = BTreeMap<FlagName, FlagValues>;

/// One value, or a list for a flag that is repeated. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlagValues(Vec<Scalar>);

impl FlagValues {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|value| value.0.as_str())
    }

    pub fn is_repeated(&self) -> bool {
        self.0.len() > 1
    }
}

/// Each flag with each of its values.
pub fn pairs(args: &Args) -> impl Iterator<Item = (&str, &str)> {
    args.iter().flat_map(|(name, values)| values.iter().map(move |value| (&**name, value)))
}

impl<'de> Deserialize<'de> for FlagValues {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let values = match Value::deserialize(deserializer)? {
            Value::Array(items) => items,
            one => vec![one],
        };
        let hint = r#"write "value", or ["one", "two"] to repeat the flag"#;
        match values.into_iter().map(Scalar::deserialize).collect::<Result<Vec<_>, _>>() {
            Ok(values) if !values.is_empty() => Ok(Self(values)),
            _ => Err(D::Error::custom(invalid("expected one value, or a list of them", hint))),
        }
    }
}

impl Serialize for FlagValues {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0[..] {
            [one] => one.serialize(serializer),
            all => all.serialize(serializer),
        }
    }
}

impl JsonSchema for FlagValues {
    fn schema_name() -> Cow<'static, str> {
        "FlagValues".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let one = generator.subschema_for::<Scalar>();
        json_schema!({"anyOf": [one, {"type": "array", "items": one, "minItems": 1}]})
    }
}
