//! The table as data: its reference page, and what it says of variables without effect.

use std::fs;

use serde_json::{Value, json};

use crate::folder::{Folder, files_below};
use crate::support::in_project;

pub struct Row {
    pub names: Vec<String>,
    pub fields: Value,
}

pub struct Section {
    title: String,
    when: Option<String>,
    pub rows: Vec<Row>,
}

impl Row {
    fn text(&self, field: &str) -> Option<&str> {
        self.fields[field].as_str()
    }

    pub fn key(&self) -> Option<&str> {
        self.text("to").or(self.text("into"))
    }
}

pub fn sections() -> Vec<Section> {
    let mut sections = Vec::new();
    for (_, page) in
        files_below(&in_project("src/import/table")).iter().filter(|(name, _)| **name != *"terms.toml")
    {
        for (title, section) in toml::from_str::<Value>(page).unwrap().as_object().unwrap() {
            let rows = section["variables"].as_object().unwrap().iter().map(|(names, fields)| Row {
                names: names.split_whitespace().map(String::from).collect(),
                fields: fields.clone(),
            });
            let when = section["when"].as_str().map(String::from);
            sections.push(Section { title: title.clone(), when, rows: rows.collect() });
        }
    }
    sections
}

const INTRODUCTION: &str = "\
# kubespray's variables

What [`import kubespray`](migration.md) makes of each variable. This page is generated from `src/import/table/`; `KPROV_UPDATE_DOCS=1 cargo test --test import reference` rewrites it.

A default in **bold** applies even if the inventory does not set the variable, and is written out where kprov's differs. A variable whose condition does not hold has no effect, nor has one that is off or empty. A variable's own row comes before a glob. One that is not listed is not carried, unless only other variables' Jinja uses it.

In conditions, `has_proxy` means that `http_proxy` or `https_proxy` is set, `has_virtual_ip` that kube-vip holds the API's address, `has_own_gates` that a component has its own list of feature gates, and `runs_kube_proxy` that nothing removes or replaces kube-proxy.
";

fn outcome(row: &Row) -> String {
    let mut sentences = Vec::new();
    if let Some(key) = row.key() {
        let key = match key.split_once('.') {
            Some(("patch" | "patches", rest)) => format!("A patch: `{rest}`"),
            _ => format!("`{key}`"),
        };
        sentences.push(row.text("note").map_or(key.clone(), |note| format!("{key} ({note})")));
    }
    let partly = row.fields["unless"].as_object().into_iter().flat_map(|cases| cases.values());
    sentences
        .extend(partly.map(|advice| format!("Some values are not carried: {}", advice.as_str().unwrap())));
    sentences.extend(row.text("mechanism").map(|reason| format!("No effect: {reason}")));
    sentences.extend(
        row.text("same").map(|reason| format!("No effect where it asks for what holds anyway: {reason}")),
    );
    let start = if row.text("same").is_some() { "Otherwise not carried" } else { "Not carried" };
    sentences.extend(row.text("advice").map(|advice| format!("{start}: {advice}")));
    let condition = row.text("when").filter(|when| !when.starts_with("value"));
    sentences.extend(condition.map(|when| format!("Needs `{when}`")));
    sentences.join(". ")
}

fn reference() -> String {
    let mut page = INTRODUCTION.to_owned();
    for Section { title, when, rows } in sections() {
        page += &format!("\n## {title}\n\n");
        page.extend(when.map(|when| format!("These need `{when}`.\n\n")));
        page += "| Variable | Default | Becomes |\n|---|---|---|\n";
        for row in rows {
            let default = match &row.fields["default"] {
                Value::Null => String::new(),
                Value::String(text) if text.is_empty() => String::new(),
                Value::String(text) => format!("`{text}`"),
                other => format!("`{other}`"),
            };
            let is_bold = row.fields["always"] == true && !["", "`[]`"].contains(&default.as_str());
            let default = if is_bold { format!("**{default}**") } else { default };
            let cells = [format!("`{}`", row.names.join("`, `")), default, outcome(&row)];
            page += &format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
        }
    }
    page
}

#[test]
fn the_reference_page_is_current() {
    let path = in_project("docs/kubespray-variables.md");
    if std::env::var_os("KPROV_UPDATE_DOCS").is_some() {
        fs::write(&path, reference()).unwrap();
    }

    assert!(fs::read_to_string(path).unwrap() == reference(), "run this test with KPROV_UPDATE_DOCS=1");
}

#[test]
fn each_variable_has_one_row_and_each_row_one_outcome() {
    let mut seen = std::collections::HashSet::new();
    for row in sections().iter().flat_map(|section| &section.rows) {
        let outcomes = ["to", "into", "mechanism", "advice"].iter().filter_map(|field| row.text(field));

        assert_eq!(outcomes.filter(|text| !text.is_empty()).count(), 1, "{:?}", row.names);
        assert!(row.names.iter().all(|name| seen.insert(name.clone())), "{:?}", row.names);
    }
}

/// Every row without a key, with a name for each glob.
fn keyless(has: &str) -> Vec<(String, Value)> {
    let rows = sections().into_iter().flat_map(|section| section.rows).filter(|row| row.text(has).is_some());
    rows.flat_map(|Row { names, fields }| {
        names.into_iter().map(move |name| (name.replace('*', "x"), fields.clone()))
    })
    .collect()
}

#[test]
fn a_variable_of_no_effect_names_its_mechanism_and_changes_nothing() {
    let variables = keyless("mechanism");
    let folder = Folder::with_variables("");
    let plain = folder.import(&[]).exits(0);
    let changed: Value = variables.iter().map(|(name, _)| (name, json!(true))).collect();

    let import = folder.import(&["-e", &changed.to_string()]).exits(0);

    assert_eq!(import.text(), plain.text());
    for (name, row) in &variables {
        assert_eq!(
            (&import.verdict(name)["cause"], &import.verdict(name)["reason"]),
            (&json!("mechanism"), &row["mechanism"])
        );
    }
}

#[test]
fn a_variable_that_kprov_lacks_has_no_effect_only_behind_a_switch_that_is_off() {
    let variables = keyless("advice");
    let unusual = |row: &Value| match &row["default"] {
        Value::Bool(usual) => json!(!usual),
        Value::Array(_) => json!(["unusual"]),
        _ if row["kind"] == "switch" => json!(row["same_if"].is_null()),
        _ if row["kind"] == "number" => json!(1),
        _ => json!("unusual"),
    };
    let changed: Value = variables.iter().map(|(name, row)| (name, unusual(row))).collect();
    let folder = Folder::with_variables(&changed.to_string());

    let import = folder.import(&[]).exits(3);

    for (name, row) in &variables {
        let verdict = import.verdict(name);
        if verdict["class"] == "not_carried" {
            assert_eq!(verdict["advice"], row["advice"], "{name}");
        } else {
            let reason = verdict["reason"].as_str().unwrap();
            assert!(
                verdict["cause"] == "switch" && !reason.starts_with(&format!("{name} ")),
                "{name}: {reason}"
            );
        }
    }
}
