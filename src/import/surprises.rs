//! Warnings of what changes nothing in the result, but is not what the operator thinks.

use std::collections::BTreeSet;

use super::ansible::groups::Inventory;
use super::ansible::node::{Content, Definition};
use super::draft::Draft;
use super::inference::Choice;
use super::release::Release;
use super::settings::Settings;
use super::typed::{Source, is_alike, is_blank};
use super::verdict::{Cause, Entry, Verdict};
use crate::diagnostic::Diagnostic;
use crate::text::{counted, joined};

const KEYS_NAMED: usize = 6;
/// Shorter names are too often alike by chance.
const SHORTEST_MISSPELT: usize = 10;

/// For variables that the release ignores: those that look misspelt, and those that other releases read.
pub fn of_unread(source: &Source, host: &str, variables: &[Entry]) -> Vec<Diagnostic> {
    let is_unread = |entry: &&Entry| matches!(entry.verdict, Verdict::NoEffect { cause: Cause::Unread, .. });
    let warning = |entry: &Entry| {
        let (name, release) = (&entry.name, source.release);
        let definition = source.world.by_host.values().find_map(|variables| variables.get(name))?;
        let readers: Vec<Release> = Release::all().filter(|other| other.reads(name)).collect();
        let (Some(first), Some(last)) = (readers.first(), readers.last()) else {
            return misspelt(source, definition);
        };
        let reader = source.typed(host, name);
        let value = reader.scope.expand(&definition.node).ok()?;
        let is_usual = |other: &Release| other.usual(name).is_some_and(|usual| is_alike(usual, &value));
        let is_idle = is_blank(&value) || value == false || readers.iter().any(is_usual);
        let is_behind_switch = source.table.row(name).is_some_and(|row| {
            row.mechanism.is_some()
                || row.conditions.iter().any(|when| when != name && matches!(reader.holds(when), Ok(false)))
        });
        let span =
            if first.minor() == last.minor() { first.to_string() } else { format!("{first} to {last}") };
        let warning =
            definition.place.error(format!("kubespray {release} ignores {name}, and so does the import"));
        (!is_idle && !is_behind_switch).then(|| {
            warning.hint(format!(
                "kubespray {span} reads it; if the cluster has it from there, add it to the result"
            ))
        })
    };
    variables.iter().filter(is_unread).filter_map(warning).collect()
}

/// In a `:vars` section of an INI file, Ansible takes a comment after text for a part of the text.
pub fn of_comments(inventory: &Inventory) -> impl Iterator<Item = Diagnostic> {
    let has_comment = |definition: &Definition| {
        let is_ini = ![".yml", ".yaml", ".json"].iter().any(|ending| definition.place.file.ends_with(ending));
        let Content::Scalar(serde_json::Value::String(text)) = &definition.node.content else { return false };
        is_ini && text.split_whitespace().skip(1).any(|word| word.starts_with(['#', ';']))
    };
    let inline = inventory.groups.values().flat_map(|group| group.variables.inline.values());
    inline.filter(move |definition| has_comment(definition)).map(|definition| {
        let message = format!("what looks like a comment is a part of the value of {}", definition.name);
        definition.place.error(message).hint("Ansible reads it so too; give the comment a line of its own")
    })
}

fn misspelt(source: &Source, definition: &Definition) -> Option<Diagnostic> {
    let name = &definition.name;
    if name.len() < SHORTEST_MISSPELT || Release::all().any(|release| release.has_in_sample(name)) {
        return None;
    }
    let similar = source.table.rows.keys().filter(|known| known.len().abs_diff(name.len()) <= 2);
    let (_, meant) = similar
        .map(|known| (strsim::damerau_levenshtein(known, name), known))
        .filter(|(distance, known)| *distance <= 2 && source.release.reads(known))
        .min()?;
    let warning = definition.place.error(format!("kubespray has no variable {name}, so it has no effect"));
    Some(warning.hint(format!("did you mean `{meant}`?")))
}

/// The keys that another release would give other values, and the variables that only it would lose.
pub fn differences_between(chosen: &Draft, rival: &Draft) -> BTreeSet<String> {
    let hosts = rival.hosts.iter().filter_map(|(name, other)| Some((chosen.hosts.get(name)?, other)));
    let layers = hosts.chain([(&chosen.cluster, &rival.cluster)]);
    let keys = layers.flat_map(|(one, other)| differences(one, other).chain(differences(other, one)));
    keys.chain(&rival.verdicts.lost() - &chosen.verdicts.lost()).collect()
}

pub fn of_doubt(choice: &Choice, differing: &BTreeSet<String>) -> Option<Diagnostic> {
    if differing.is_empty() {
        return None;
    }
    let more = match differing.len().saturating_sub(KEYS_NAMED) {
        0 => String::new(),
        count => format!(" and {}", counted(count, "other setting")),
    };
    let (release, keys) = (choice.release, joined(differing.iter().take(KEYS_NAMED), ", "));
    let rivals = match &choice.rivals[..] {
        [first, _, _, .., last] => format!("others from {first} to {last}"),
        few => joined(few, " or "),
    };
    let message = format!("read as kubespray {release}, but {rivals} would also fit");
    let warning = Diagnostic::new(message).caused_by(format!("the release decides {keys}{more}"));
    Some(warning.hint("name the release that last ran with --kubespray-version"))
}

fn differences<'a>(one: &'a Settings, other: &'a Settings) -> impl Iterator<Item = String> {
    let differing =
        one.iter().filter(|(path, leaf)| other.get(*path).is_none_or(|it| it.value != leaf.value));
    differing.map(|(path, _)| match &path[..] {
        [patch, target, field, ..] if patch == super::settings::PATCH => format!("{target}'s {field}"),
        [first, second, ..] if first == "kubelet" => format!("{first}.{second}"),
        _ => path.join("."),
    })
}
