//! The source keeps to docs/architecture.md.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::in_project;

/// Each module's path, such as `engine::fleet`, with its file's text.
fn modules(folder: &Path, prefix: &str) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        if path.is_dir() {
            found.extend(modules(&path, &format!("{prefix}{name}::")));
        } else if path.extension().is_some_and(|suffix| suffix == "rs") && !["lib", "main"].contains(&name) {
            let module =
                if name == "mod" { prefix.trim_end_matches(':').into() } else { format!("{prefix}{name}") };
            found.insert(module, fs::read_to_string(&path).unwrap());
        }
    }
    found
}

fn source() -> BTreeMap<String, String> {
    modules(&in_project("src"), "")
}

fn without_tests(text: &str) -> &str {
    text.split("#[cfg(test)]\nmod tests {").next().unwrap()
}

#[test]
fn a_module_imports_only_those_below_it_in_the_table() {
    let page = fs::read_to_string(in_project("docs/architecture.md")).unwrap();
    let rows =
        page.lines().skip_while(|line| !line.starts_with("| Module |")).take_while(|line| !line.is_empty());
    let mut layers = BTreeMap::new();
    for (layer, row) in rows.enumerate() {
        layers.extend(row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).map(|name| (name, layer)));
    }
    let (imports, mut upwards) = (Regex::new(r"\bcrate::(\w+)").unwrap(), BTreeSet::new());

    for (module, text) in source() {
        let layer_of = |name: &str| *layers.get(name).unwrap_or_else(|| panic!("the table lacks {name}"));
        let own = layer_of(module.split(':').next().unwrap());
        let above = imports.captures_iter(&text).filter(|found| layer_of(&found[1]) < own);
        upwards.extend(above.map(|found| format!("{module} imports {}", &found[1])));
    }

    assert_eq!(upwards, BTreeSet::new());
}

#[test]
fn no_two_files_import_each_other_unless_one_is_a_part_of_the_other() {
    let (source, mut imports) = (source(), BTreeSet::new());
    let paths = Regex::new(r"\b(crate|super)::((?:\w+::)*)(\{[^}]*\}|\w+)").unwrap();
    for (module, text) in &source {
        let parent = module.rsplit_once("::").map(|(parent, _)| format!("{parent}::")).unwrap_or_default();
        for found in paths.captures_iter(without_tests(text)) {
            let start = format!("{}{}", if &found[1] == "super" { &parent } else { "" }, &found[2]);
            for last in found[3].trim_matches(['{', '}']).split(',') {
                let path = format!("{start}{}::", last.trim());
                let target = source
                    .keys()
                    .filter(|one| path.starts_with(&format!("{one}::")))
                    .max_by_key(|one| one.len());
                imports.extend(target.map(|target| (module, target)));
            }
        }
    }
    let is_within = |part: &str, whole: &str| part.starts_with(&format!("{whole}::"));

    let mutual = imports.iter().filter(|(a, b)| a < b && imports.contains(&(*b, *a)) && !is_within(b, a));

    assert!(imports.len() > source.len());
    assert_eq!(Vec::from_iter(mutual), Vec::<&(&String, &String)>::new());
}

#[test]
fn a_commands_tasks_and_resources_reach_no_host_by_themselves() {
    let source = source();
    let is_pure = |text: &str| text.contains("\nimpl Resource for ");
    let resources = Vec::from_iter(
        source.iter().filter(|(module, text)| module.starts_with("operation::") && is_pure(text)),
    );

    let reaching = resources
        .iter()
        .filter(|(_, text)| text.contains("crate::engine") || text.contains("crate::transport"));

    assert!(!resources.is_empty());
    assert_eq!(Vec::from_iter(reaching.map(|(module, _)| module.as_str())), [""; 0]);
}

#[test]
fn shell_of_more_than_a_line_is_in_a_file_of_its_own() {
    let raw_text = Regex::new(r##"(?s)r#"(.*?)"#"##).unwrap();
    let has_lines = |text: &str| raw_text.captures_iter(text).any(|found| found[1].contains('\n'));
    let source = source();
    let scripting =
        source.iter().filter(|(module, text)| text.contains("Script") && !module.ends_with("tests"));

    let inline = scripting.filter(|(_, text)| has_lines(without_tests(text)));

    assert_eq!(Vec::from_iter(inline.map(|(module, _)| module.as_str())), [""; 0]);
}
