//! Applying the table's rows to each host.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::ansible::jinja::{Outcome, reason};
use super::ansible::node::YamlNode;
use super::ansible::scope::{World, locked};
use super::draft::Draft;
use super::settings::{self, is_of_cluster};
use super::table::{Kind, Row, Table};
use super::topology::Topology;
use super::typed::{Typed, is_blank};
use super::verdict::{Cause, Verdict};
use crate::diagnostic::{Diagnostic, Findings};

pub fn run(world: &Arc<World>, table: &Arc<Table>, topology: &Topology, findings: &mut Findings) -> Draft {
    let hosts: IndexMap<_, _> = topology.hosts.keys().map(|host| (host.clone(), IndexMap::new())).collect();
    let mut draft = Draft { hosts, ..Draft::default() };
    let defined: IndexSet<&String> =
        world.inventory.definitions.iter().map(|definition| &definition.name).collect();
    let own_rows = table.rows.iter().filter(|(name, row)| row.always || defined.contains(name));
    let by_glob = defined.iter().filter(|name| !table.rows.contains_key(**name));
    for (name, row) in own_rows.chain(by_glob.filter_map(|name| Some((*name, table.row(name)?)))) {
        let on = |host: &&str| Typed { scope: world.scope(host), table: table.clone(), name: name.clone() };
        let mut readers: Vec<Typed> = topology.readers(row.readers).iter().map(on).collect();
        if row.kind() == Some(Kind::Switch) {
            readers.iter().for_each(|reader| reader.check_switch(findings));
        }
        if row.key().is_some_and(is_of_cluster) && !readers.is_empty() {
            let others = readers.split_off(1);
            if !agree(row, &readers[0], &others, &mut draft) && !row.always {
                continue;
            }
        }
        for reader in readers.iter().filter(|reader| row.always || reader.scope.definition(name).is_some()) {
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
    let name = &host.name;
    match (host.scope.definition(name), judge(row, host, draft)) {
        (Some(definition), Ok(verdict)) => draft.verdicts.record(definition, verdict),
        (Some(definition), Err(error)) => {
            let what =
                row.key().map_or("Give it a plain value with -e".into(), |key| format!("Set {key} yourself"));
            let advice = format!("it cannot be worked out: {}. {what}", reason(&error));
            draft.verdicts.record(definition, Verdict::not_carried(advice));
        }
        (None, Ok(_)) => findings.warnings.extend(row.unset.as_ref().map(Diagnostic::new)),
        (None, Err(error)) => {
            let key = row.key().unwrap_or(name);
            let warning = Diagnostic::new(format!("{key} is not written")).caused_by(reason(&error));
            if !findings.warnings.contains(&warning) {
                findings.warn(warning);
            }
        }
    }
}

/// The first condition of the row that does not hold.
fn closed_gate<'a>(row: &'a Row, host: &Typed) -> Outcome<Option<&'a String>> {
    row.conditions
        .iter()
        .find_map(|when| host.holds(when).map(|holds| (!holds).then_some(when)).transpose())
        .transpose()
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
    // A trace of its own, so that only what flows into the value can make it a secret.
    let traced = Typed { scope: host.scope.world.scope(&host.scope.host), ..host.clone() };
    if row.to.is_some() {
        draft.add(row, &traced, values(row, &traced)?)?;
    } else {
        traced.get(&host.name)?;
    }
    for name in locked(&traced.scope.trace).names.clone() {
        draft.verdicts.reached.entry(name).or_insert_with(|| shown(key));
    }
    for (condition, advice) in &row.unless {
        if host.holds(condition)? {
            return Ok(Verdict::not_carried(advice));
        }
    }
    Ok(Verdict::Carried { key: shown(key), note: row.note.clone() })
}

fn shown(key: &str) -> String {
    key.strip_prefix("patch.").map_or(key.into(), |rest| format!("patches: {rest}"))
}

fn without_a_key(row: &Row, host: &Typed) -> Outcome<Verdict> {
    let value = || host.get(&host.name).map(Option::unwrap_or_default);
    let is_idle = match (&row.same_if, &row.same, &row.default) {
        (Some(condition), ..) => host.holds(condition)?,
        (None, Some(_), Some(default)) => value()? == host.scope.expand(&YamlNode::of(default.clone(), 0))?,
        _ => value().is_ok_and(|value| is_blank(&value) || value == false),
    };
    Ok(match &row.same {
        _ if !is_idle => Verdict::not_carried(row.advice.clone().unwrap_or_default()),
        Some(reason) => Verdict::no_effect(Cause::Same, reason),
        None => Verdict::no_effect(Cause::Switch, format!("{} is off or empty", host.name)),
    })
}

/// Each key and its value, without those that kprov has by default.
fn values<'a>(row: &'a Row, host: &Typed) -> Outcome<Vec<(&'a str, Value)>> {
    let usual = if row.always || row.kprov.is_some() { None } else { row.default.as_ref() };
    // A secret's expression may name an environment variable, which need not be set now.
    let is_plain = row.value.is_none() || usual.is_some() || !(row.always || row.secret);
    if is_plain && host.get(&host.name)?.is_none_or(|given| is_blank(&given) || Some(&given) == usual) {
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
