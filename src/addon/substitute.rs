//! `${NAME}` in an add-on that has `variables` or `secrets`.
//!
//! It is replaced inside text that is already parsed, so no value can change an object's structure.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::diagnostic::{Diagnostic, Result};
use crate::inventory::add_on::AddOnSettings;
use crate::secret::MASK;

pub struct Variables(BTreeMap<String, String>);

impl Variables {
    pub fn of(settings: &AddOnSettings, reveals: bool) -> Result<Self> {
        let mut all: BTreeMap<_, _> =
            settings.variables.iter().map(|(name, text)| (name.to_string(), text.clone())).collect();
        for (name, secret) in &settings.secrets {
            if all.insert(name.to_string(), if reveals { secret.reveal()? } else { MASK.into() }).is_some() {
                return Err(
                    Diagnostic::new(format!("{name} is both a variable and a secret")).hint("keep one")
                );
            }
        }
        Ok(Self(all))
    }

    pub fn fill(&self, value: &mut Value) -> Result<()> {
        match value {
            _ if self.0.is_empty() => Ok(()),
            Value::String(text) => self.filled(text).map(|filled| *text = filled),
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.fill(item)),
            Value::Object(table) => table.values_mut().try_for_each(|item| self.fill(item)),
            _ => Ok(()),
        }
    }

    fn filled(&self, mut rest: &str) -> Result<String> {
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                (text, rest) = (text + before + "${", after);
                continue;
            }
            let (name, after) = after.split_once('}').unwrap_or(("", after));
            let value = self.0.get(name).ok_or_else(|| {
                Diagnostic::new(format!("`${{{name}}}` is in neither `variables` nor `secrets`"))
                    .hint("add it, or write `$${` for a plain `${`")
            })?;
            (text, rest) = (text + before + value, after);
        }
        Ok(text + rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(text: &str) -> Result<String> {
        Variables([("A".into(), "x: ${B}\n".into())].into()).filled(text)
    }

    #[test]
    fn only_names_in_braces_are_replaced_and_only_once() {
        assert_eq!(filled("$A ${A} $${A} $1 {{ $a }}").unwrap(), "$A x: ${B}\n ${A} $1 {{ $a }}");
    }

    #[test]
    fn an_unknown_name_is_an_error_and_not_empty_text() {
        assert!(filled("${HOME}").unwrap_err().message.contains("${HOME}"));
    }
}
