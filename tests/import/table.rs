//! The table as data: its reference page, and what it says of variables without effect.

use std::fs;
use std::sync::LazyLock;

use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::folder::{Folder, files_below};
use crate::support::{in_project, merged};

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

/// The releases that read each variable, and its defaults.
pub static HISTORY: LazyLock<Value> = LazyLock::new(|| {
    let history: Value = serde_json::from_str(include_str!("../../src/import/releases.json")).unwrap();
    history["variables"].clone()
});

/// The first and last minor of each run of releases that read it.
fn spans(name: &str) -> Vec<[u64; 2]> {
    serde_json::from_value(HISTORY[name]["read"].clone()).unwrap_or_default()
}

fn with_releases(name: &str) -> String {
    let whole = spans("kube_version")[0];
    let span = |[first, last]: [u64; 2]| match (first == whole[0], last == whole[1]) {
        (true, true) => String::new(),
        (true, false) => format!(" (to 2.{last})"),
        (false, true) => format!(" (from 2.{first})"),
        (false, false) if first == last => format!(" (2.{first})"),
        (false, false) => format!(" (2.{first} to 2.{last})"),
    };
    format!("`{name}`{}", spans(name).into_iter().map(span).collect::<String>())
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

A variable counts only in [the releases](migration.md#the-release) that read it, which follow its name unless that is all of them. A default in **bold** applies even if the inventory does not set the variable, and is written out where kprov's differs. The defaults shown are the newest release's; the import uses each release's own. A variable whose condition does not hold has no effect, nor has one that restates its default. A variable's own row comes before a glob, and a longer glob before a shorter one.

In conditions, `has_proxy` means that `http_proxy` or `https_proxy` is set, `has_virtual_ip` that kube-vip holds the API's address, `has_own_gates` that a component has its own list of feature gates, `runs_kube_proxy` that nothing removes or replaces kube-proxy, `runs_coredns` that kubespray deploys CoreDNS, and `given.NAME` that the inventory sets that variable. [`terms.toml`](../src/import/table/terms.toml) defines the other terms.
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
            let mut defaults =
                HISTORY[&row.names[0]]["default"].as_object().into_iter().flat_map(|all| all.values());
            let newest =
                defaults.next_back().filter(|_| row.names.len() == 1 && row.fields["default"].is_null());
            let default = match newest.unwrap_or(&row.fields["default"]) {
                Value::Null => String::new(),
                Value::String(text) if text.is_empty() => String::new(),
                Value::String(text) => format!("`{text}`"),
                other => format!("`{other}`"),
            };
            let is_bold = row.fields["always"] == true && !["", "`[]`"].contains(&default.as_str());
            let default = if is_bold { format!("**{default}**") } else { default };
            let cells = [
                Vec::from_iter(row.names.iter().map(|name| with_releases(name))).join(", "),
                default,
                outcome(&row),
            ];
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

#[test]
fn each_row_is_for_a_variable_that_some_release_reads() {
    let rows = sections().into_iter().flat_map(|section| section.rows);
    let mut idle: Vec<String> = rows.flat_map(|row| row.names).collect();

    idle.retain(|glob| {
        let glob = WildMatch::new(glob);
        !glob.to_string().starts_with("ansible_")
            && !HISTORY
                .as_object()
                .unwrap()
                .iter()
                .any(|(name, facts)| glob.matches(name) && facts["read"].is_array())
    });

    assert_eq!(idle, [""; 0]);
}

/// The variables that this minor reads and whose rows have the field, each with its row.
fn read_by(minor: u64, field: &str) -> Vec<(String, Value)> {
    let rows = sections().into_iter().flat_map(|section| section.rows);
    let mut rows: Vec<(String, Value)> = rows
        .flat_map(|Row { names, fields }| names.into_iter().map(move |name| (name, fields.clone())))
        .collect();
    rows.reverse();
    rows.sort_by_key(|(glob, _)| (glob.contains('*'), std::cmp::Reverse(glob.len())));
    let rows: Vec<_> = rows.into_iter().map(|(glob, fields)| (WildMatch::new(&glob), fields)).collect();
    let names = HISTORY.as_object().unwrap().keys();
    let read = names.filter(|name| spans(name).iter().any(|[first, last]| (*first..=*last).contains(&minor)));
    let with_row =
        read.map(|name| (name.clone(), rows.iter().find(|(glob, _)| glob.matches(name)).unwrap().1.clone()));
    with_row.filter(|(_, row)| row[field].is_string()).collect()
}

#[test]
fn a_variable_of_no_effect_names_its_mechanism_and_changes_nothing() {
    let variables = read_by(27, "mechanism");
    let folder = Folder::with_variables("");
    let plain = folder.import(&["--kubespray-version", "2.27"]).exits(0);
    // Ansible's own names cannot be set.
    let variables: Vec<_> = variables
        .iter()
        .filter(|(name, _)| !["groups", "lookup", "query"].contains(&name.as_str()))
        .collect();
    let changed: Value = variables.iter().map(|(name, _)| (name, json!(true))).collect();

    let import = folder.import(&["--kubespray-version", "2.27", "-e", &changed.to_string()]).exits(0);

    assert_eq!(import.text(), plain.text());
    for (name, row) in variables {
        let verdict = import.verdict(name);
        assert_eq!(
            (&verdict["cause"], &verdict["reason"]),
            (&json!("mechanism"), &row["mechanism"]),
            "{name}"
        );
    }
}

#[test]
fn a_variable_that_kprov_lacks_has_no_effect_only_behind_a_switch_that_is_off() {
    let mut variables = read_by(30, "advice");
    variables.retain(|(name, row)| {
        row["same_if"].is_null()
            && !["hostvars", "group_names", "inventory_hostname", "inventory_dir"].contains(&name.as_str())
    });
    let unusual = |name: &str, row: &Value| {
        let defaults = HISTORY[name]["default"].as_object().into_iter().flatten();
        let then = defaults.filter(|(minor, _)| minor.as_str() <= "30").map(|(_, value)| value).next_back();
        match then.unwrap_or(&row["default"]) {
            Value::Bool(usual) => json!(!usual),
            _ if row["default"].is_array() => json!(["unusual"]),
            _ if row["default"].is_number() || row["kind"] == "number" => json!(1),
            _ => json!("unusual"),
        }
    };
    let changed: Value = variables.iter().map(|(name, row)| (name, unusual(name, row))).collect();
    let folder = Folder::with_variables(&changed.to_string());

    let import = folder.import(&["--kubespray-version", "2.30"]).exits(3);

    for (name, row) in &variables {
        let verdict = import.verdict(name);
        if verdict["class"] == "not_carried" {
            assert_eq!(verdict["advice"], row["advice"], "{name}");
        } else if verdict["cause"] == "default" {
            assert!(HISTORY[name]["default"].to_string().contains("{{"), "{name} follows no other variable");
        } else if verdict["class"] == "no_effect" {
            let reason = verdict["reason"].as_str().unwrap();
            assert!(verdict["cause"] == "switch" && !reason.ends_with("is off or empty"), "{name}: {reason}");
        }
    }
}

#[test]
fn the_toml_that_the_report_offers_passes_check() {
    let folder = Folder::with_variables("kube_version: 1.34.3");
    let import = folder.import(&[]).exits(0);
    let rows = sections().into_iter().flat_map(|section| section.rows);
    for paste in rows.filter_map(|row| row.text("paste").map(String::from)) {
        let own_files = paste
            .split('"')
            .filter(|word| ["files/", "addons/", "secrets/"].iter().any(|start| word.starts_with(start)));
        for name in own_files {
            let label = if name.ends_with(".key") { "PRIVATE KEY" } else { "CERTIFICATE" };
            let pem = format!("-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n");
            let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: mine}}";
            folder.write(
                &format!("{}/{name}", import.out),
                if name.ends_with(".yaml") { object } else { &pem },
            );
        }
        let file = format!("{}/pasted.toml", import.out);
        folder.write(&file, merged(&import.text(), &paste));

        folder.kprov(&["check", &file]).exits(0);
    }
}
