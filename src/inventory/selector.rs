//! Label selectors, as `kubectl -l` takes them and as the API stores them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::decode::invalid;
use super::values::{LabelKey, LabelValue};

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

impl Requirement {
    pub fn holds(&self, labels: &Labels) -> bool {
        let own = labels.get(&self.key);
        let numbers = || Some((own?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator {
            Operator::In => own.is_some_and(|own| self.values.contains(own)),
            Operator::NotIn => own.is_none_or(|own| !self.values.contains(own)),
            Operator::Exists => own.is_some(),
            Operator::DoesNotExist => own.is_none(),
            Operator::Gt => numbers().is_some_and(|(own, bound)| own > bound),
            Operator::Lt => numbers().is_some_and(|(own, bound)| own < bound),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (key, operator, values) = if let Some((head, list)) = text.split_once('(') {
            let operator = match head.split_whitespace().collect::<Vec<_>>()[..] {
                [_, "in"] => Operator::In,
                [_, "notin"] => Operator::NotIn,
                _ => return None,
            };
            (head.split_whitespace().next()?, operator, list.strip_suffix(')')?.split(',').collect())
        } else if let Some((key, value)) = text.split_once("!=") {
            (key, Operator::NotIn, vec![value])
        } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
            (key, Operator::In, vec![value])
        } else if let Some(key) = text.strip_prefix('!') {
            (key, Operator::DoesNotExist, Vec::new())
        } else {
            (text, Operator::Exists, Vec::new())
        };
        let value = |text: &str| Some(LabelValue::try_from(text.trim().to_owned()).ok()?.to_string());
        let key = LabelKey::try_from(key.trim().to_owned()).ok()?.to_string();
        Some(Self { key, operator, values: values.into_iter().map(value).collect::<Option<_>>()? })
    }
}

/// A selector that the inventory writes as text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(title = "label selector", description = "")]
pub struct Selector {
    text: String,
    #[schemars(skip)]
    requirements: Vec<Requirement>,
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.requirements.iter().all(|requirement| requirement.holds(labels))
    }

    /// Selectors that together match all that this one does not.
    pub fn opposites(&self) -> impl Iterator<Item = String> {
        self.requirements.iter().map(|Requirement { key, operator, values }| match operator {
            Operator::In => format!("{key} notin ({})", values.join(",")),
            Operator::NotIn => format!("{key} in ({})", values.join(",")),
            Operator::Exists => format!("!{key}"),
            _ => key.clone(),
        })
    }
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut is_in_list = false;
        let parts = text.split(|c: char| {
            is_in_list = c == '(' || is_in_list && c != ')';
            c == ',' && !is_in_list
        });
        match parts.map(|part| Requirement::parse(part.trim())).collect() {
            Some(requirements) => Ok(Self { text, requirements }),
            None => Err(invalid(
                format!("`{text}` is not a label selector"),
                "write it as for `kubectl -l`, such as `app=ceph` or `app in (ceph,rook)`",
            )),
        }
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> String {
        selector.text
    }
}

/// A selector of an object in the cluster.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    pub match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

impl LabelSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.holds(labels))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_matches_either_a_selector_or_one_of_its_opposites() {
        let labels = Labels::from([("app".into(), "ceph".into()), ("tier".into(), "disk".into())]);
        let parse = |text: &str| Selector::try_from(text.to_owned());
        for (text, matches) in [
            ("app=ceph", true),
            ("app == ceph, tier in (ssd, disk)", true),
            ("app=ceph,tier notin (disk)", false),
            ("app!=ceph", false),
            ("zone!=a,!role,app", true),
            ("example.com/keep", false),
        ] {
            let selector = parse(text).unwrap();

            assert_eq!(selector.matches(&labels), matches, "{text}");
            assert_eq!(selector.opposites().any(|one| parse(&one).unwrap().matches(&labels)), !matches);
        }
        for text in ["", "app=a b", "app: ceph", "app in (a", "app,", "a=$(id)"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
