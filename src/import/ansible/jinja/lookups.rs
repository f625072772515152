//! The lookups that only read. A relative path starts at the inventory's folder.

use minijinja::value::Kwargs;
use minijinja::{Environment, State, Value};

use super::{Outcome, failure};
use crate::import::ansible::scope::{SCOPE, Scope, locked};
use crate::import::ansible::vault;
use crate::inventory::read_text;

pub fn add_to(environment: &mut Environment) {
    environment.add_function("lookup", lookup);
    for name in ["query", "q"] {
        environment.add_function(name, |state: &State, kind: &str, term: &str, options: Kwargs| {
            lookup(state, kind, term, options).map(|found| Value::from(vec![found]))
        });
    }
}

fn lookup(state: &State, kind: &str, term: &str, options: Kwargs) -> Outcome<Value> {
    let scope = state.lookup(SCOPE).and_then(|scope| scope.downcast_object::<Scope>());
    let scope = scope.ok_or_else(|| failure("a lookup outside a host's variables"))?;
    let fallback: Option<Value> = options.get("default")?;
    let read = |path: &str| {
        let home = path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        match read_text(&home.unwrap_or_else(|| scope.world.inventory.folder.join(path))) {
            Ok(text) if vault::is_encrypted(&text) => Err(failure("it looks up a file that is encrypted")),
            Ok(text) => Ok(text.trim_end().to_owned()),
            Err(error) => Err(failure(error.message.clone())),
        }
    };
    match kind {
        "env" => Ok(std::env::var(term).ok().map(Value::from).or(fallback).unwrap_or("".into())),
        "vars" => Ok(state.lookup(term).or(fallback).unwrap_or_default()),
        "file" => read(term).map(Value::from),
        // Ansible would make a missing file. A password that the cluster never had is of no use here.
        "password" => {
            locked(&scope.trace).is_secret = true;
            let text = read(term.split(' ').next().unwrap_or_default())?;
            Ok(text.split(" salt=").next().into())
        }
        _ => Err(failure(format!("kprov runs no `{kind}` lookup"))),
    }
}
