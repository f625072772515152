//! The words of other tools, so that a hint can lead from one of them to kprov's own.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

use super::shape::Shape;
use crate::diagnostic::{Diagnostic, nearest};

/// Each of kprov's words, with the others for it.
#[derive(Default, Deserialize)]
struct Vocabulary {
    beside: IndexMap<String, String>,
    keys: IndexMap<String, String>,
    values: IndexMap<String, String>,
}

static WORDS: LazyLock<Vocabulary> =
    LazyLock::new(|| toml::from_str(include_str!("vocabulary.toml")).unwrap_or_default());

/// `podSubnet`, `pod-subnet` and `pod_subnet` are one word.
fn is_same(one: &str, other: &str) -> bool {
    let letters = |word: &str| word.replace(['_', '-'], "").to_lowercase();
    letters(one) == letters(other)
}

fn meant_by<'a>(given: &str, table: &'a IndexMap<String, String>) -> impl Iterator<Item = &'a str> {
    let fitting =
        table.iter().filter(move |(_, others)| others.split_whitespace().any(|word| is_same(word, given)));
    fitting.map(|(own, _)| own.as_str())
}

/// The dotted keys below `shape` that end in this name.
fn places_of(given: &str, prefix: &str, shape: Shape) -> Vec<String> {
    let below = |key| {
        let here = is_same(key, given).then(|| format!("{prefix}{key}"));
        let deeper = (!shape.child(key).is_secret())
            .then(|| places_of(given, &format!("{prefix}{key}."), shape.child(key)));
        here.into_iter().chain(deeper.into_iter().flatten())
    };
    shape.keys().flat_map(below).collect()
}

/// Names a dotted key with where it stands.
pub fn hint_at(key: &str) -> String {
    match Shape::of_inventory().keys().any(|table| key.split('.').next() == Some(table)) {
        true => format!("did you mean `{key}`?"),
        false => format!("did you mean `{key}`? It stands in [all], a role, a group or a host"),
    }
}

/// `known` are the keys of the table that `given` stands in.
pub fn suggest_key(error: Diagnostic, given: &str, known: &[&str]) -> Diagnostic {
    let respelt = known.iter().copied().find(|key| is_same(key, given));
    let beside = respelt.or_else(|| meant_by(given, &WORDS.beside).find(|key| known.contains(key)));
    if let Some(key) = beside {
        return error.hint(format!("did you mean `{key}`?"));
    }
    let misplaced = || {
        let tables = ["cluster", "network"]
            .map(|name| places_of(given, &format!("{name}."), Shape::of_inventory().child(name)));
        let places = [tables.concat(), places_of(given, "", Shape::of_host())].concat();
        let depth = |key: &String| key.matches('.').count();
        let shallowest = places.iter().map(depth).min()?;
        let best: Vec<String> = places.into_iter().filter(|key| depth(key) == shallowest).collect();
        <[String; 1]>::try_from(best).ok().map(|[only]| only)
    };
    let is_typo =
        nearest(given, known.iter().copied()).is_some_and(|key| strsim::damerau_levenshtein(key, given) <= 1);
    match meant_by(given, &WORDS.keys).next().map(String::from).or_else(misplaced) {
        Some(key) if !is_typo || key.contains(given) => error.hint(hint_at(&key)),
        _ => error.suggest(given, known.iter().copied()),
    }
}

pub fn suggest_value(error: Diagnostic, given: &str, choices: &[&str]) -> Diagnostic {
    let meant = meant_by(given, &WORDS.values).find(|value| choices.contains(value));
    error.suggest(meant.unwrap_or(given), choices.iter().copied())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_leads_to_a_key_that_exists() {
        assert!(!WORDS.keys.is_empty());
        for key in WORDS.keys.keys() {
            let path: Vec<&str> = key.split('.').collect();

            assert!(
                [Shape::of_inventory(), Shape::of_host()].iter().any(|top| top.at(&path).is_typed()),
                "{key}"
            );
        }
    }
}
