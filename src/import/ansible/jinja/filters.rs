//! Ansible's filters and tests, and Python's methods, as far as inventories use them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::value::{Kwargs, Rest, ValueKind, from_args};
use minijinja::{Environment, Error, ErrorKind, State, Value};
use regex::Regex;
use serde_json::{Value as Json, json};

use super::{Outcome, failure, from_json, to_json};
use crate::document::items;

pub fn add_to(environment: &mut Environment) {
    environment.set_unknown_method_callback(method);
    add_for_text(environment);
    add_for_collections(environment);
    environment.add_filter("bool", |value: &Value| {
        to_json(value).map(|_| ["true", "yes", "on", "1"].contains(&&*value.to_string().to_lowercase()))
    });
    environment.add_filter("ternary", |test: &Value, yes: Value, no: Value| {
        to_json(test).map(|_| if test.is_true() { yes } else { no })
    });
    environment.add_filter("mandatory", |value: Value| to_json(&value).map(|_| value));
    environment.add_test("version", version);
    environment.add_test("version_compare", version);
}

fn add_for_text(environment: &mut Environment) {
    environment.add_filter("basename", |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned());
    environment.add_filter("dirname", |path: &str| path.rsplit_once('/').unwrap_or_default().0.to_owned());
    environment.add_filter("b64encode", |text: &str| BASE64_STANDARD.encode(text));
    environment.add_filter("b64decode", |text: &str| {
        let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
        bytes
            .and_then(|bytes| String::from_utf8(bytes).ok())
            .ok_or_else(|| failure("b64decode got no text in base64"))
    });
    for name in ["to_json", "tojson"] {
        environment.add_filter(name, |value: &Value| to_json(value).map(|value| value.to_string()));
    }
    environment.add_filter("from_json", |text: &str| {
        serde_json::from_str(text)
            .map(|value| from_json(&value))
            .map_err(|_| failure("from_json got no JSON"))
    });
    environment.add_filter("from_yaml", |text: &str| {
        let document = crate::document::from_yaml(text, "").map_err(|_| failure("from_yaml got no YAML"));
        document.map(|value| from_json(&value))
    });
    environment.add_filter("regex_replace", |text: String, pattern: &str, with: Option<String>| {
        let with = with.unwrap_or_default().replace('$', "$$");
        let with = regex(r"\\(\d+)|\\g<(\w+)>")?.replace_all(&with, "$${$1$2}").into_owned();
        Outcome::Ok(regex(pattern)?.replace_all(&text, with).into_owned())
    });
    environment.add_filter("regex_search", |text: String, pattern: &str| {
        Outcome::Ok(Value::from(regex(pattern)?.find(&text).map(|found| found.as_str())))
    });
    environment
        .add_test("search", |text: String, pattern: &str| regex(pattern).map(|regex| regex.is_match(&text)));
    environment.add_test("match", |text: String, pattern: &str| {
        regex(&format!("^(?:{pattern})")).map(|regex| regex.is_match(&text))
    });
}

fn add_for_collections(environment: &mut Environment) {
    environment.add_filter("union", |left: Vec<Value>, right: Vec<Value>| {
        distinct([left, right].concat(), |_| true)
    });
    environment.add_filter("intersect", |left: Vec<Value>, right: Vec<Value>| {
        distinct(left, |item| right.contains(item))
    });
    environment.add_filter("difference", |left: Vec<Value>, right: Vec<Value>| {
        distinct(left, |item| !right.contains(item))
    });
    environment
        .add_filter("flatten", |list: &Value| to_json(list).map(|list| from_json(&flat(&list).into())));
    environment.add_filter("extract", |key: Value, container: Value, more: Option<Value>| {
        let path = more.map_or(Ok(Vec::new()), |more| to_json(&more).map(|more| flat(&more)))?;
        path.iter().try_fold(container.get_item(&key)?, |found, key| found.get_item(&from_json(key)))
    });
    environment.add_filter("dict2items", |map: &Value| {
        let map = to_json(map)?;
        let entries =
            map.as_object().into_iter().flatten().map(|(key, value)| json!({"key": key, "value": value}));
        Outcome::Ok(from_json(&entries.collect()))
    });
    environment.add_filter("items2dict", |list: &Value| {
        let entry = |item: &Json| (from_json(&item["key"]).to_string(), item["value"].clone());
        Outcome::Ok(from_json(&items(&to_json(list)?).map(entry).collect()))
    });
    environment.add_filter("combine", |arguments: Rest<Value>, options: Kwargs| {
        let is_recursive = options.get::<Option<Value>>("recursive")?.is_some_and(|flag| flag.is_true());
        options.assert_all_used()?;
        let mut combined = json!({});
        for map in flat(&arguments.iter().map(to_json).collect::<Outcome<_>>()?) {
            combine(&mut combined, map, if is_recursive { usize::MAX } else { 1 });
        }
        Outcome::Ok(from_json(&combined))
    });
}

/// Each host evaluates the same patterns, and compiling one costs far more than matching it.
fn regex(pattern: &str) -> Outcome<Rc<Regex>> {
    const MOST_KEPT: usize = 64;
    thread_local!(static COMPILED: RefCell<HashMap<String, Rc<Regex>>> = RefCell::default());
    COMPILED.with_borrow_mut(|compiled| {
        if let Some(known) = compiled.get(pattern) {
            return Ok(known.clone());
        }
        let new = Regex::new(pattern)
            .map_err(|_| failure("a regular expression is malformed, or looks ahead or back"))?;
        if compiled.len() == MOST_KEPT {
            compiled.clear();
        }
        Ok(compiled.entry(pattern.into()).or_insert(Rc::new(new)).clone())
    })
}

fn distinct(list: Vec<Value>, keeps: impl Fn(&Value) -> bool) -> Value {
    let mut seen = std::collections::BTreeSet::new();
    list.into_iter().filter(|item| keeps(item) && seen.insert(item.to_string())).collect()
}

fn flat(value: &Json) -> Vec<Json> {
    match value {
        Json::Array(list) => list.iter().flat_map(flat).collect(),
        Json::Null => Vec::new(),
        other => vec![other.clone()],
    }
}

fn combine(base: &mut Json, more: Json, levels: usize) {
    match (base, more) {
        (Json::Object(base), Json::Object(more)) if levels > 0 => {
            more.into_iter()
                .for_each(|(key, value)| combine(base.entry(key).or_insert(Json::Null), value, levels - 1));
        }
        (base, more) => *base = more,
    }
}

fn version(left: String, right: String, operator: Option<&str>) -> Outcome<bool> {
    let numbers = |text: &str| -> Vec<u64> {
        text.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok()).collect()
    };
    let order = numbers(&left).cmp(&numbers(&right));
    match operator.unwrap_or("==") {
        "<" | "lt" => Ok(order.is_lt()),
        "<=" | "le" => Ok(order.is_le()),
        ">" | "gt" => Ok(order.is_gt()),
        ">=" | "ge" => Ok(order.is_ge()),
        "==" | "=" | "eq" => Ok(order.is_eq()),
        "!=" | "<>" | "ne" => Ok(order.is_ne()),
        _ => Err(failure("the version test got an unknown operator")),
    }
}

fn method(state: &mut State, value: &Value, name: &str, arguments: &[Value]) -> Outcome<Value> {
    let mut as_filter =
        |filter| state.apply_filter(filter, &[std::slice::from_ref(value), arguments].concat());
    let text = value.as_str().unwrap_or_default();
    let one = || from_args::<(&Value,)>(arguments).map(|(argument,)| argument);
    match (value.kind(), name) {
        (ValueKind::String, "split" | "lower" | "upper" | "replace") | (ValueKind::Map, "items") => {
            as_filter(name)
        }
        (ValueKind::String, "strip") => as_filter("trim"),
        (ValueKind::String, "startswith") => Ok(text.starts_with(&one()?.to_string()).into()),
        (ValueKind::String, "endswith") => Ok(text.ends_with(&one()?.to_string()).into()),
        (ValueKind::String, "join") => Ok(crate::text::joined(one()?.try_iter()?, text).into()),
        (ValueKind::Map, "keys") => as_filter("list"),
        (ValueKind::Map, "values") => value.try_iter()?.map(|key| value.get_item(&key)).collect(),
        (ValueKind::Map, "get") => {
            let (key, fallback): (&Value, Option<Value>) = from_args(arguments)?;
            let found = Some(value.get_item(key)?).filter(|found| !found.is_undefined());
            Ok(found.or(fallback).unwrap_or(().into()))
        }
        (ValueKind::Seq, "index") => {
            let wanted = one()?;
            let position = value.try_iter()?.position(|item| item == *wanted);
            position.map(Value::from).ok_or_else(|| failure("index() did not find its item"))
        }
        _ => Err(Error::from(ErrorKind::UnknownMethod)),
    }
}
