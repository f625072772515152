//! Filling in the files of `playbooks/templates`.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::Value;

use crate::diagnostic::{Context, Diagnostic, Result};

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../playbooks/templates/", $name))
    };
}
pub(super) use template;

/// Unit files and the daemons' files each have their own quoting. These characters need none in any of them.
fn is_plain(value: &Value) -> bool {
    match value {
        Value::String(text) => text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+:,*~[] ".contains(c)),
        Value::Array(items) => items.iter().all(is_plain),
        Value::Object(table) => table.values().all(is_plain),
        _ => true,
    }
}

/// The file's path and content.
pub fn fill(path: &str, template: &str, values: Value) -> Result<(String, String)> {
    if !is_plain(&values) {
        return Err(Diagnostic::new(format!("a value for {path} has a character that the file cannot hold"))
            .caused_by(values));
    }
    let failed = format!("cannot render {path}");
    let mut environment = Environment::empty();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_syntax(SyntaxConfig::builder().keep_trailing_newline(true).build().context(&failed)?);
    Ok((path.into(), environment.render_str(template, Serde(&values)).context(&failed)?))
}

pub fn unit_file(name: &str, template: &str, values: Value) -> Result<(String, String)> {
    fill(&format!("/etc/systemd/system/{name}"), template, values)
}
