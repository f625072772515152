//! The types of fields and flags, and whether a value is of one.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Type {
    Switch,
    Integer,
    Number,
    Duration,
    Text,
    Texts,
    List,
    Table,
    TextsByName,
    SwitchesByName,
}

pub type Types = BTreeMap<String, Type>;

/// From a file that lists names by type.
pub fn read(text: &str) -> Types {
    let lists: BTreeMap<Type, String> = toml::from_str(text).unwrap_or_default();
    lists.iter().flat_map(|(kind, names)| names.split_whitespace().map(|name| (name.into(), *kind))).collect()
}

/// As Go's `time.ParseDuration` reads it.
pub fn seconds(text: &str) -> Option<f64> {
    static PART: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r"([0-9.]+)(ns|us|µs|ms|s|m|h)"));
    let (sign, mut rest) =
        text.strip_prefix('-').map_or((1.0, text.trim_start_matches('+')), |rest| (-1.0, rest));
    let mut total = (rest == "0").then_some(0.0);
    while !["", "0"].contains(&rest) {
        let (whole, [number, unit]) = PART.as_ref().ok()?.captures(rest)?.extract();
        let units = [("ns", 1e-9), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
        let factor = units.into_iter().find(|(name, _)| *name == unit).map_or(1e-6, |(_, factor)| factor);
        total = Some(total.unwrap_or_default() + number.parse::<f64>().ok()? * factor);
        rest = rest.strip_prefix(whole)?;
    }
    total.map(|total| sign * total)
}

/// Such as `500m`, `1.5Gi` or `1e3`.
pub fn is_quantity(text: &str) -> bool {
    let suffixes = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "n", "u", "m", "k", "M", "G", "T", "P", "E"];
    let number = suffixes.iter().find_map(|suffix| text.strip_suffix(suffix)).unwrap_or(text);
    number.parse::<f64>().is_ok_and(|number| number.is_finite() && number >= 0.0)
}

impl Type {
    pub fn holds(self, value: &Value) -> bool {
        let entries =
            |fits: fn(&Value) -> bool| value.as_object().is_some_and(|table| table.values().all(fits));
        match self {
            Self::Switch => value.is_boolean(),
            Self::Integer => value.as_f64().is_some_and(|number| number.fract() == 0.0),
            Self::Number => value.is_number(),
            Self::Duration => value.as_str().and_then(seconds).is_some(),
            Self::Text => value.is_string(),
            Self::Texts => value.as_array().is_some_and(|list| list.iter().all(Value::is_string)),
            Self::List => value.is_array(),
            Self::Table => value.is_object(),
            Self::TextsByName => entries(Value::is_string),
            Self::SwitchesByName => entries(Value::is_boolean),
        }
    }

    /// As Go's flag packages read it.
    pub fn parses(self, text: &str) -> bool {
        match self {
            Self::Switch => {
                "1 t T true True TRUE 0 f F false False FALSE".split(' ').any(|word| word == text)
            }
            Self::Integer => text.replace('_', "").parse::<i64>().is_ok() || text.starts_with("0x"),
            Self::Number => text.parse::<f64>().is_ok(),
            Self::Duration => seconds(text).is_some(),
            _ => true,
        }
    }

    /// Completes "must be".
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Switch => "true or false",
            Self::Integer => "a whole number",
            Self::Number => "a number",
            Self::Duration => "a duration with its unit, such as \"90s\"",
            Self::Text => "text",
            Self::Texts => "a list of texts",
            Self::List => "a list",
            Self::Table => "a table",
            Self::TextsByName => "a table of texts, with numbers in quotes too",
            Self::SwitchesByName => "a table of true and false",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_reads_them() {
        let read = ["0", "1h30m", "1.5s", "-2m", "100ms", "", "30", "1d", "5 m", "x1s", "1s2"].map(seconds);

        assert_eq!(read[..5], [0.0, 5400.0, 1.5, -120.0, 0.1].map(Some));
        assert_eq!(read[5..], [None; 6]);
    }
}
