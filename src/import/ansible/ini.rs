//! The INI form of an inventory. Errors never quote a line, since it may hold a password.

use std::collections::HashSet;

use super::groups::{ALL, Inventory, UNGROUPED};
use super::literal;
use super::node::{Content, Place, YamlNode};
use crate::diagnostic::Result;

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Hosts,
    Variables,
    Children,
}

pub fn read(text: &str, file: &Place, inventory: &mut Inventory) -> Result<()> {
    let mut declared: HashSet<String> = inventory.groups.keys().cloned().collect();
    declared.extend([ALL.into(), UNGROUPED.into()]);
    let mut mentioned = Vec::new();
    let (mut group, mut section) = (UNGROUPED, Section::Hosts);
    for (index, line) in text.split(['\n', '\r']).map(str::trim).enumerate() {
        let place = file.on_line(index + 1);
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let bare = line.split('#').next().unwrap_or_default().trim_end();
        if let Some(title) = bare
            .strip_prefix('[')
            .and_then(|title| title.strip_suffix(']'))
            .filter(|title| !title.contains(']'))
        {
            (group, section) = heading(title, &place)?;
            inventory.group(group);
            match section {
                Section::Variables => mentioned.push((group, place)),
                _ => declared.extend([group.to_owned()]),
            }
            continue;
        }
        match section {
            Section::Hosts => {
                let words = words(line).ok_or_else(|| place.error("a quote is not closed"))?;
                let Some((pattern, rest)) = words.split_first() else { continue };
                let entries = rest.iter().map(|word| assignment(word, &place)).collect::<Result<Vec<_>>>()?;
                let variables = inventory.define(entries, file);
                inventory.add_hosts(pattern, group, &variables, &place)?;
            }
            Section::Variables => {
                let variables = inventory.define([assignment(line, &place)?], file);
                inventory.set_on_group(group, variables)?;
            }
            Section::Children if is_group_name(bare) => {
                inventory.add_child(group, bare);
                mentioned.push((bare, place));
            }
            Section::Children => return Err(place.error("expected the name of one group")),
        }
    }
    match mentioned.iter().find(|(name, _)| !declared.contains(*name)) {
        Some((name, place)) => Err(place
            .error(format!("there is no group {name}"))
            .hint(format!("declare it with a line [{name}]"))),
        None => Ok(()),
    }
}

pub fn has_sections(text: &str) -> bool {
    let is_title = |title: &str| title.chars().all(|c| c.is_alphanumeric() || "_-:.".contains(c));
    text.lines().filter_map(|line| line.trim_end().strip_prefix('[')?.strip_suffix(']')).any(is_title)
}

fn is_group_name(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || ":]".contains(c))
}

fn heading<'a>(title: &'a str, place: &Place) -> Result<(&'a str, Section)> {
    match title.split_once(':').unwrap_or((title, "hosts")) {
        (name, "hosts") if is_group_name(name) => Ok((name, Section::Hosts)),
        (name, "vars") if is_group_name(name) => Ok((name, Section::Variables)),
        (name, "children") if is_group_name(name) => Ok((name, Section::Children)),
        _ => Err(place
            .error("not a section")
            .hint("write [NAME], [NAME:vars] or [NAME:children], with no spaces")),
    }
}

fn assignment(text: &str, place: &Place) -> Result<(String, YamlNode)> {
    let (key, value) = text.split_once('=').ok_or_else(|| place.error("expected key=value"))?;
    let content = Content::plain(literal::or_text(value.trim()), value.trim());
    Ok((key.trim().into(), YamlNode { line: place.line, content }))
}

/// Unlike a shell, Python ends the line at a `#` inside a word too, and keeps the backslash of `"\$"`.
fn words(line: &str) -> Option<Vec<String>> {
    let (mut kept, mut quote, mut rest) = (String::new(), None, line.chars());
    while let Some(next) = rest.next() {
        match (next, quote) {
            ('#', None) => break,
            ('\'' | '"', None) => quote = Some(next),
            (_, Some(open)) if next == open => quote = None,
            ('\\', None | Some('"')) => {
                let escaped = rest.next()?;
                kept.push_str(if quote.is_some() && "$`".contains(escaped) { r"\\" } else { r"\" });
                kept.push(escaped);
                continue;
            }
            _ => {}
        }
        kept.push(next);
    }
    shlex::split(&kept)
}
