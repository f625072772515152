//! Jinja as Ansible sets it up.

mod addresses;
pub mod filters;
mod lookups;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use serde_json::Value as Json;

use super::literal;
use crate::document::jinja::{self as bounded, check_source, check_value};

pub type Outcome<T> = Result<T, Error>;

/// The reason must not quote a value, which may be a secret.
pub fn failure(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, reason.into())
}

pub fn undefined() -> Error {
    Error::from(ErrorKind::UndefinedError)
}

pub fn from_json(value: &Json) -> Value {
    Serde(value).into()
}

pub fn to_json(value: &Value) -> Outcome<Json> {
    check_value(value).and_then(|()| convert(value))
}

fn convert(value: &Value) -> Outcome<Json> {
    match value.kind() {
        minijinja::value::ValueKind::Undefined => Err(undefined()),
        minijinja::value::ValueKind::Map => {
            value.try_iter()?.map(|key| Ok((key.to_string(), convert(&value.get_item(&key)?)?))).collect()
        }
        minijinja::value::ValueKind::Seq | minijinja::value::ValueKind::Iterable => {
            value.try_iter()?.map(|item| convert(&item)).collect()
        }
        minijinja::value::ValueKind::Invalid => Err(failure(value.to_string())),
        _ => serde_json::to_value(value).map_err(|error| failure(error.to_string())),
    }
}

pub fn environment() -> Environment<'static> {
    let mut environment = bounded::environment();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_debug(false);
    if let Ok(syntax) = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build() {
        environment.set_syntax(syntax);
    }
    environment.set_formatter(|out, state, value| match value {
        _ if value.is_undefined() && state.undefined_behavior() != UndefinedBehavior::Strict => {
            Err(undefined())
        }
        _ if value.is_none() => Ok(()),
        _ => check_value(value).and_then(|()| minijinja::escape_formatter(out, state, value)),
    });
    filters::add_to(&mut environment);
    addresses::add_to(&mut environment);
    lookups::add_to(&mut environment);
    environment
}

#[derive(Debug)]
pub struct Jinja {
    strict: Environment<'static>,
    chainable: Environment<'static>,
}

impl Default for Jinja {
    fn default() -> Self {
        let mut chainable = environment();
        chainable.set_undefined_behavior(UndefinedBehavior::Chainable);
        Self { strict: environment(), chainable }
    }
}

impl Jinja {
    pub fn expand(&self, text: &str, context: impl Fn() -> Value) -> Outcome<Json> {
        if !["{{", "{%", "{#"].iter().any(|mark| text.contains(mark)) {
            return Ok(text.into());
        }
        let source = prepared(text);
        check_source(&source)?;
        // Ansible is strict, yet lets `a.b | default(1)` pass without `a`. minijinja has one or the other.
        let is_guarded = ["default(", " d(", "|d(", "defined"].iter().any(|guard| source.contains(guard));
        match expand_in(&self.strict, &source, context()) {
            Err(error) if error.kind() == ErrorKind::UndefinedError && is_guarded => {
                expand_in(&self.chainable, &source, context())
            }
            outcome => outcome,
        }
    }
}

fn expand_in(environment: &Environment, source: &str, context: Value) -> Outcome<Json> {
    let inner = source.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
    let lone =
        inner.filter(|inner| !inner.contains("{{") && !inner.starts_with('-') && !inner.ends_with('-'));
    if let Some(expression) =
        lone.and_then(|inner| environment.compile_expression_owned(inner.to_owned()).ok())
    {
        let value = expression.eval(context.clone())?;
        // An `if` with no `else` prints as nothing, which only rendering tells from a missing variable.
        if !value.is_undefined() {
            return to_json(&value);
        }
    }
    let text = environment.render_str(source, context)?;
    let may_be_literal = text.starts_with(['[', '{']) || text == "True" || text == "False";
    Ok(may_be_literal.then(|| literal::parse(&text)).flatten().unwrap_or(text.into()))
}

/// Drops collections' names from filters, and keeps a backslash inside `{{ }}` as it is, as Ansible does.
fn prepared(text: &str) -> String {
    let prepare = |piece: &str| {
        let Some(start) = piece.find("{{").or_else(|| piece.find("{%")) else { return piece.to_owned() };
        let (plain, code) = piece.split_at(start);
        let code = if code.starts_with("{{") { code.replace('\\', r"\\") } else { code.into() };
        let collections = ["ansible.builtin.", "ansible.utils.", "ansible.netcommon."];
        plain.to_owned() + &collections.iter().fold(code, |code, name| code.replace(name, ""))
    };
    text.split_inclusive("%}").flat_map(|piece| piece.split_inclusive("}}")).map(prepare).collect()
}

/// The error without its place in the template, which is no line of any file.
pub fn reason(error: &Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::UndefinedError, _) => "it uses a variable that the inventory does not define".into(),
        (ErrorKind::OutOfFuel, _) => bounded::OUT_OF_STEPS.into(),
        (ErrorKind::InvalidOperation, Some(detail)) => detail.into(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    }
}
