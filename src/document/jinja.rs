//! Jinja for templates that somebody else wrote, which must come to an end.
//!
//! minijinja limits steps and calls, but recurses freely along a chain of operators and into a value.

use std::sync::LazyLock;

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Value};
use regex::Regex;

use crate::limits::MAX_DEPTH;

/// A step also pays for 64 bytes of text, so this bounds memory too.
const MAX_STEPS: u64 = 2_000_000;
const MAX_CHAIN: usize = 500;
const MAX_ITEMS: usize = 1_000_000;

pub const OUT_OF_STEPS: &str = "it takes more than the limit of 2,000,000 steps";

pub fn environment<'a>() -> Environment<'a> {
    let mut environment = Environment::new();
    environment.set_fuel(Some(MAX_STEPS));
    environment
}

/// Comes before a template is compiled.
pub fn check_source(source: &str) -> Result<(), Error> {
    const QUOTED: &str = r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"#;
    static PATTERNS: LazyLock<[Option<Regex>; 2]> = LazyLock::new(|| {
        let tag = format!(r#"(?s)\{{[{{%](?:{QUOTED}|[^"'])*?[}}%]\}}"#);
        let operator = format!(r"(?s){QUOTED}|([-+*/%~|.\[(]|(?-u:\b)(?:and|or|if|is)(?-u:\b))");
        [tag, operator].map(|pattern| Regex::new(&pattern).ok())
    });
    // Each link has a character of its own.
    if source.len() <= MAX_CHAIN {
        return Ok(());
    }
    let [Some(tag), Some(operator)] = &*PATTERNS else { return Ok(()) };
    let tags: Vec<&str> = tag.find_iter(source).map(|found| found.as_str()).collect();
    let operators = |tag: &str| operator.captures_iter(tag).filter(|found| found.get(1).is_some()).count();
    let branches = tags.iter().filter(|tag| tag.contains("elif")).count();
    if branches > MAX_CHAIN || tags.iter().any(|tag| tag.len() > MAX_CHAIN && operators(tag) > MAX_CHAIN) {
        let reason = format!("it chains more operators or `elif`s than the limit of {MAX_CHAIN}");
        return Err(Error::new(ErrorKind::InvalidOperation, reason));
    }
    Ok(())
}

/// Comes before a value is printed or converted. A namespace can hold itself.
pub fn check_value(value: &Value) -> Result<(), Error> {
    fn fits(value: &Value, depth: usize, items: &mut usize) -> bool {
        *items += 1;
        let kind = value.kind();
        let is_collection = matches!(kind, ValueKind::Map | ValueKind::Seq | ValueKind::Iterable);
        let mut children = is_collection.then(|| value.try_iter().ok()).flatten().into_iter().flatten();
        let child = |key| if kind == ValueKind::Map { value.get_item(&key).unwrap_or_default() } else { key };
        depth <= MAX_DEPTH && *items <= MAX_ITEMS && children.all(|key| fits(&child(key), depth + 1, items))
    }
    if fits(value, 0, &mut 0) {
        return Ok(());
    }
    let reason = format!("a value goes past the limit of {MAX_DEPTH} levels or of 1,000,000 items");
    Err(Error::new(ErrorKind::InvalidOperation, reason))
}
