//! Filling in an operator's Jinja template.

use std::collections::BTreeMap;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, ValueKind};
use minijinja::{AutoEscape, ErrorKind, UndefinedBehavior};
use serde_json::{Value, json};

use crate::diagnostic::{Context, Result};
use crate::document::jinja;
use crate::facts::Machine;
use crate::inventory::Host;
use crate::inventory::playbook::Settings;

/// Listing all hosts for each of them takes time by their square, so it is done only for a template that asks.
fn values(
    machine: Machine,
    settings: &Settings,
    secrets: &BTreeMap<&str, String>,
    lists_hosts: bool,
) -> Value {
    let (inventory, facts) = (machine.inventory, machine.facts);
    let peer = |host: &Host| {
        let address = inventory
            .hosts
            .get(&host.name)
            .and_then(|host| machine.survey.machine(host))
            .map(|peer| peer.address());
        let address = address.or(host.address.map(|address| address.0));
        (
            host.name.clone(),
            json!({"address": address, "roles": host.roles, "groups": host.groups, "labels": host.labels, "vars": host.vars}),
        )
    };
    let mut host = json!(machine.host);
    json_patch::merge(&mut host, &json!({"name": machine.name(), "address": machine.address()}));
    json!({
        "host": host,
        "hosts": lists_hosts.then(|| inventory.hosts.values().map(peer).collect::<Value>()),
        "cluster": inventory.cluster,
        "network": inventory.network,
        "facts": {
            "hostname": facts.hostname,
            "architecture": facts.architecture(),
            "distribution": facts.distribution(),
            "interface": machine.interface(),
            "cpus": facts.cpus,
            "memory_mib": facts.memory_mib,
        },
        "vars": settings.vars_on(machine.host),
        "secrets": secrets,
    })
}

/// The text, and whether one of the playbook's secrets is in it.
pub fn render(template: &str, machine: Machine, settings: &Settings) -> Result<(String, bool)> {
    const FAILED: &str = "cannot fill in the template";
    let secrets = settings.secrets.iter().map(|(name, secret)| Ok((&**name, secret.reveal()?)));
    let secrets = secrets.collect::<Result<BTreeMap<_, _>>>()?;
    let mut environment = jinja::environment();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_syntax(
        SyntaxConfig::builder().keep_trailing_newline(true).trim_blocks(true).build().context(FAILED)?,
    );
    // Jinja's `True` and `None` are valid in hardly any configuration file.
    environment.set_formatter(|out, state, value| match value.kind() {
        ValueKind::Bool => Ok(write!(out, "{}", value.is_true())?),
        ValueKind::None => Err(minijinja::Error::new(ErrorKind::UndefinedError, "the setting has no value")),
        _ => jinja::check_value(value).and_then(|()| minijinja::escape_formatter(out, state, value)),
    });
    let parsed = environment.template_from_named_str("template", template).context(FAILED)?;
    let names = parsed.undeclared_variables(false);
    let text = parsed
        .render(Serde(&values(machine, settings, &secrets, names.contains("hosts"))))
        .map_err(|error| match error.kind() {
            ErrorKind::OutOfFuel => jinja::OUT_OF_STEPS.into(),
            _ => error.to_string(),
        })
        .context(FAILED)?;
    // A filter may have changed the secret's form, so it is the name that counts.
    Ok((text, names.contains("secrets")))
}
