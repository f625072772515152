//! Applying the table's rows to each host.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::ansible::jinja::{Outcome, reason};
use super::ansible::node::{Content, YamlNode};
use super::ansible::scope::locked;
use super::draft::Draft;
use super::outdated;
use super::settings::{self, is_of_chart, is_of_cluster};
use super::table::{Kind, Row};
use super::topology::Topology;
use super::typed::{Source, Typed, is_alike, is_blank, is_version};
use super::verdict::{Cause, Verdict};
use crate::diagnostic::{Diagnostic, Findings};

pub fn run(source: &Source, topology: &Topology, findings: &mut Findings) -> Draft {
    let Source { world, table, release } = source;
    let hosts: IndexMap<_, _> = topology.hosts.keys().map(|host| (host.clone(), IndexMap::new())).collect();
    let mut draft = Draft { hosts, ..Draft::default() };
    let defined: IndexSet<&String> =
        world.inventory.definitions.iter().map(|definition| &definition.name).collect();
    let by_glob = defined.iter().filter(|name| release.reads(name) && !table.rows.contains_key(**name));
    let own_rows = table.rows.iter().filter(|(name, _)| release.reads(name));
    for (name, row) in own_rows.chain(by_glob.filter_map(|name| Some((*name, table.row(name)?)))) {
        // A row's default is one that kprov shares, so another release's has to be written out.
        let had_other_default =
            row.default.as_ref().zip(release.default(name)).is_some_and(|(own, then)| !is_alike(own, then));
        let is_always = row.always || had_other_default;
        if !is_always && !defined.contains(name) {
            continue;
        }
        let mut readers: Vec<Typed> =
            topology.readers(row.readers).iter().map(|host| source.typed(host, name)).collect();
        if source.kind(name) == Some(Kind::Switch) {
            readers.iter().for_each(|reader| reader.check_switch(findings));
        }
        if row.key().is_some_and(is_of_cluster) && !readers.is_empty() {
            let others = readers.split_off(1);
            if !agree(row, &readers[0], &others, &mut draft) && !is_always {
                continue;
            }
        }
        for reader in readers.iter().filter(|reader| is_always || reader.scope.definition(name).is_some()) {
            apply(row, reader, &mut draft, findings);
        }
    }
    draft.hosts.values_mut().for_each(settings::drop_repeated_address);
    draft
}

/// kprov has one value where the whole cluster is concerned, and the first host's is taken.
fn agree(row: &Row, first: &Typed, others: &[Typed], draft: &mut Draft) -> bool {
    if !matches!(closed_gate(row, first), Ok(None)) {
        return true;
    }
    let (name, mut is_agreed) = (&first.name, true);
    let value = first.get(name).ok();
    for other in others.iter().filter(|other| other.get(name).ok() != value) {
        let Some(definition) = other.scope.definition(name) else { continue };
        let (key, hosts) = (row.key().unwrap_or_default(), [&first.scope.host, &other.scope.host]);
        let advice = format!(
            "{} and {} differ in it, and kprov has one {key} for the cluster. Choose it",
            hosts[0], hosts[1]
        );
        draft.verdicts.record(definition, Verdict::not_carried(advice));
        is_agreed = false;
    }
    is_agreed
}

fn apply(row: &Row, host: &Typed, draft: &mut Draft, findings: &mut Findings) {
    let (name, definition) = (&host.name, host.scope.definition(&host.name));
    let mut warn = |warning: Diagnostic| {
        if !findings.warnings.iter().any(|old| old.message == warning.message) {
            findings.warn(warning);
        }
    };
    let judged = judge(row, host, draft).and_then(|verdict| Ok((verdict, warnings(row, host)?)));
    match (definition, judged) {
        (Some(definition), Ok((verdict, warnings))) => {
            draft.verdicts.changed.extend((!host.is_default()).then(|| name.clone()));
            draft.verdicts.record(definition, verdict);
            warnings.into_iter().for_each(|message| warn(definition.place.error(message)));
        }
        (Some(definition), Err(error)) => {
            let what =
                row.key().map_or("Give it a plain value with -e".into(), |key| format!("Set {key} yourself"));
            let advice = format!("it cannot be worked out: {}. {what}", reason(&error));
            draft.verdicts.record(definition, Verdict::not_carried(advice));
        }
        (None, Ok((verdict, warnings))) => {
            warnings.into_iter().for_each(|message| warn(Diagnostic::new(message)));
            if let Verdict::NotCarried { advice, .. } = verdict {
                let release = host.source.release;
                warn(
                    Diagnostic::new(format!("the default of {name} in kubespray {release} is not carried"))
                        .hint(advice),
                );
            }
        }
        (None, Err(error)) => {
            let key = row.key().unwrap_or(name);
            warn(Diagnostic::new(format!("{key} is not written")).caused_by(reason(&error)));
        }
    }
}

fn warnings(row: &Row, host: &Typed) -> Outcome<Vec<String>> {
    if row.warn.is_empty() && row.dormant.is_none() {
        return Ok(Vec::new());
    }
    if closed_gate(row, host)?.is_some() {
        let is_set = host.get(&host.name).is_ok_and(|value| value.is_some_and(|value| !is_blank(&value)));
        return Ok(row.dormant.iter().filter(|_| is_set).cloned().collect());
    }
    let mut messages = Vec::new();
    for (condition, message) in &row.warn {
        if host.holds(condition)? {
            messages.push(host.render(message)?);
        }
    }
    Ok(messages)
}

/// The first condition of the row that does not hold.
fn closed_gate<'a>(row: &'a Row, host: &Typed) -> Outcome<Option<&'a String>> {
    row.conditions
        .iter()
        .find_map(|when| host.holds(when).map(|holds| (!holds).then_some(when)).transpose())
        .transpose()
}

fn restated() -> Verdict {
    Verdict::no_effect(Cause::Default, "it restates kubespray's default")
}

fn lost(row: &Row, host: &Typed, advice: &str) -> Outcome<Verdict> {
    let toml = row.paste.as_ref().map(|paste| host.render(paste)).transpose()?;
    Ok(Verdict::NotCarried { advice: advice.into(), toml: toml.filter(|toml| !toml.trim().is_empty()) })
}

fn judge(row: &Row, host: &Typed, draft: &mut Draft) -> Outcome<Verdict> {
    if let Some(reason) = &row.mechanism {
        return Ok(Verdict::no_effect(Cause::Mechanism, reason));
    }
    if let Some(when) = closed_gate(row, host)? {
        let when = when.replace("value", &host.name);
        let reason = if when.contains(' ') { format!("it needs {when}") } else { format!("{when} is off") };
        return Ok(Verdict::no_effect(Cause::Switch, reason));
    }
    let Some(key) = row.key() else { return without_a_key(row, host) };
    // A chart is told only what the operator chose, and a version is a choice even if it is the default.
    if is_of_chart(key)
        && row.default.is_none()
        && !row.always
        && !is_version(&host.name)
        && host.is_default()
    {
        return Ok(restated());
    }
    // A trace of its own, so that only what flows into the value can make it a secret.
    let traced = host.source.typed(&host.scope.host, &host.name);
    let mut dropped = None;
    if row.to.is_some() {
        let mut values = values(row, &traced)?;
        dropped = outdated::drop_from(&mut values, host);
        draft.add(row, &traced, values)?;
    } else {
        traced.get(&host.name)?;
    }
    let is_set = host.scope.definition(&host.name).is_some();
    let names = locked(&traced.scope.trace).names.clone();
    for name in names.into_iter().filter(|name| is_set || *name != host.name) {
        draft.verdicts.reached.entry(name).or_insert_with(|| shown(key));
    }
    if let Some(advice) = version_as_number(&traced) {
        return Ok(Verdict::not_carried(advice));
    }
    for (condition, advice) in &row.unless {
        if host.holds(condition)? {
            return lost(row, host, advice);
        }
    }
    Ok(dropped
        .map_or_else(|| Verdict::Carried { key: shown(key), note: row.note.clone() }, Verdict::not_carried))
}

/// YAML and INI files take a version of two parts for a number, so `1.30` is 1.3.
fn version_as_number(host: &Typed) -> Option<String> {
    let definition = host.scope.definition(&host.name).filter(|_| is_version(&host.name))?;
    let Content::Decimal(number, typed) = &definition.node.content else { return None };
    let is_hidden = definition.is_from_vault();
    let is_whole = host.name.ends_with("_tag") && number.to_string().as_str() == typed;
    let what = if is_hidden { "it as a number".into() } else { format!("`{typed}` as the number {number}") };
    (!is_whole).then(|| format!("Ansible reads {what}. Write the whole version, in quotes"))
}

fn shown(key: &str) -> String {
    key.strip_prefix("patch.").map_or(key.into(), |rest| format!("patches: {rest}"))
}

fn without_a_key(row: &Row, host: &Typed) -> Outcome<Verdict> {
    let value = || host.get(&host.name).map(Option::unwrap_or_default);
    let is_off = |value: &Value| is_blank(value) || is_alike(value, &false.into());
    let is_idle = match (&row.same_if, &row.same, &row.default) {
        (Some(condition), ..) => host.holds(condition)?,
        (None, Some(_), Some(default)) => value()? == host.scope.expand(&YamlNode::of(default.clone(), 0))?,
        // Turning off what kubespray has on is a setting too.
        _ if value().is_ok_and(|value| is_off(&value))
            && host.source.release.usual(&host.name).is_none_or(is_off) =>
        {
            true
        }
        _ if host.is_default() => return Ok(restated()),
        _ => false,
    };
    Ok(match &row.same {
        _ if !is_idle => return lost(row, host, row.advice.as_deref().unwrap_or_default()),
        Some(reason) => Verdict::no_effect(Cause::Same, reason),
        None => Verdict::no_effect(Cause::Switch, format!("{} is off or empty", host.name)),
    })
}

/// Each key and its value, without those that kprov has by default.
fn values<'a>(row: &'a Row, host: &Typed) -> Outcome<Vec<(&'a str, Value)>> {
    let usual = if row.always || row.kprov.is_some() { None } else { row.default.as_ref() };
    let is_idle = |given: Option<Value>| {
        given.is_none_or(|given| is_blank(&given) || usual.is_some_and(|usual| is_alike(usual, &given)))
    };
    let is_idle = match host.get(&host.name) {
        given if row.value.is_none() || usual.is_some() => is_idle(given?),
        // An expression may do with the text as written: a secret's variable need not be set now.
        given => !row.always && !row.secret && given.is_ok_and(is_idle),
    };
    if is_idle {
        return Ok(Vec::new());
    }
    let main = host.evaluate(row.value.as_deref().unwrap_or("value"))?;
    let mut values =
        Vec::from_iter(row.to.as_deref().zip(Some(main).filter(|main| Some(main) != row.kprov.as_ref())));
    for (key, expression) in &row.also {
        values.push((key, host.evaluate(expression)?));
    }
    values.retain(|(_, value)| !is_blank(value));
    Ok(values)
}
