//! The small commands that reach no host: `init`, `check`, `show` and `graph`.

use std::io::Write;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::remote::Local;
use super::shared::{CommandResult, Status, load};
use crate::addon::Source;
use crate::diagnostic::{Context, Diagnostic};
use crate::document::{items, without_blanks};
use crate::facts::Survey;
use crate::inventory::select::select;
use crate::inventory::{Inventory, Target};
use crate::operation::bad_input;
use crate::plan::edits::Edits;
use crate::plan::graph::Graph;
use crate::playbook;
use crate::report::drawing::{self, Format};
use crate::report::{self, clean};
use crate::text::counted;

pub fn init(file: &Path) -> CommandResult {
    let starter = include_bytes!("../../inventory-examples/minimal.toml");
    std::fs::File::create_new(file)
        .and_then(|mut created| created.write_all(starter))
        .context(format!("cannot create {}", file.display()))
        .map_err(|error| bad_input(error.hint("name another file, as in `kprov init lab.toml`")))?;
    report::to_stdout(&format!("Wrote {0}. Put your hosts in it.\nNext: kprov plan {0}\n", file.display()));
    Ok(Status::Done)
}

pub fn check(local: &Local, is_strict: bool) -> CommandResult {
    let (inventory, warnings) = load(&local.inventory)?;
    if is_strict && !warnings.is_empty() {
        let found = counted(warnings.len(), "warning");
        return Err(bad_input(Diagnostic::new(format!(
            "{} has {found}, which --strict does not allow",
            inventory.file()
        ))));
    }
    if local.wants_json() {
        report::json_line(&json!({"ok": true, "errors": [], "warnings": warnings}));
    } else {
        let (cluster, hosts) = (&inventory.cluster, counted(inventory.hosts.len(), "host"));
        let text = format!(
            "{} is valid: cluster {}, Kubernetes {}, {hosts}.\n",
            inventory.file(),
            cluster.name,
            cluster.kubernetes
        );
        report::to_stdout(&clean(&text));
    }
    Ok(Status::Done)
}

/// The inventory's own shape, with the defaults that follow from other settings filled in.
pub fn effective(inventory: &Inventory) -> Value {
    let mut shown = report::masked_json(inventory);
    let cluster = &inventory.cluster;
    let defaults = json!({
        "endpoint": cluster.endpoint(),
        "domain": cluster.domain(),
        "image_repository": cluster.image_repository(),
        "api_server": {"port": cluster.api_port()},
    });
    json_patch::merge(&mut shown["cluster"], &defaults);
    for (name, host) in &inventory.hosts {
        shown["hosts"][name]["containerd"]["sandbox_image"] =
            crate::kubeadm::config::expected_sandbox(inventory, host).into();
    }
    shown
}

pub fn show(local: &Local) -> CommandResult {
    let (inventory, _) = load(&local.inventory)?;
    let shown = effective(&inventory);
    if local.wants_json() {
        report::json_result(shown, true);
        return Ok(Status::Done);
    }
    let default_endpoint = match inventory.cluster.endpoint {
        Some(_) => String::new(),
        None => format!(
            "# cluster.endpoint is not set, so each host resolves {} by itself.\n",
            inventory.cluster.endpoint()
        ),
    };
    let text = as_toml(as_inventory(&inventory, shown))?;
    report::to_stdout(&clean(&(default_endpoint + &text)));
    Ok(Status::Done)
}

/// Host by host, since the time that `toml` takes grows with the square of a document's tables.
pub(super) fn as_toml(mut inventory: Value) -> Result<String, Diagnostic> {
    let hosts = inventory.as_object_mut().and_then(|tables| tables.shift_remove("hosts"));
    let hosts = hosts.iter().filter_map(Value::as_object).flatten();
    let documents = [inventory].into_iter().chain(hosts.map(|(name, host)| json!({"hosts": {name: host}})));
    let texts: Result<Vec<_>, _> = documents.map(|document| toml::to_string(&document)).collect();
    Ok(texts.context("cannot write TOML")?.join("\n"))
}

/// `shown` with each key where an inventory may have it.
fn as_inventory(inventory: &Inventory, shown: Value) -> Value {
    let add_ons = shown["addons"].clone();
    let mut tidied = shown;
    // Written out, the default would be taken for the name of the operator's own load balancer.
    tidied["cluster"]["endpoint"] = json!(inventory.cluster.endpoint);
    let is_shared = |patch: &Value| Target::deserialize(&patch["target"]).is_ok_and(Target::is_shared);
    for name in inventory.hosts.keys() {
        let patches = items(&tidied["hosts"][name]["patches"]).cloned();
        let (shared, own): (Vec<Value>, Vec<Value>) = patches.partition(is_shared);
        tidied["all"] = json!({"patches": shared});
        json_patch::merge(&mut tidied["hosts"][name], &json!({"patches": own, "self_joining": null}));
    }
    for add_on in playbook::add_ons::of_blank_cluster(inventory).unwrap_or_default() {
        // Its path may start at an included file's folder.
        let (key, path) = match &add_on.source {
            Source::Files(path) => ("manifest", path),
            Source::LocalChart(path) => ("chart", path),
            _ => continue,
        };
        tidied["addons"][&add_on.name][key] = path.to_string_lossy().into();
    }
    let labels = Vec::from_iter(inventory.hosts.keys().map(|name| tidied["hosts"][name]["labels"].take()));
    let mut set = without_blanks(tidied);
    for (name, add_on) in &inventory.addons {
        // A default that is written out may be refused as having no effect, and an empty value is a value.
        let is_written = |key: &str| inventory.is_written(&["addons", name, key]);
        set["addons"][name]
            .as_object_mut()
            .into_iter()
            .for_each(|keys| keys.retain(|key, _| is_written(key)));
        if !add_on.values.is_empty() {
            set["addons"][name]["values"] = add_ons[name]["values"].clone();
        }
    }
    for ((name, host), labels) in inventory.hosts.iter().zip(labels) {
        // A label with an empty value is a label all the same.
        if !host.labels.is_empty() {
            set["hosts"][name]["labels"] = labels;
        }
        host.groups.iter().for_each(|group| set["groups"][&**group] = json!({}));
    }
    set
}

pub fn graph(path: &Path, format: Format, limit: &[String]) -> CommandResult {
    let (inventory, _) = load(path)?;
    let survey = Survey::offline(&inventory, &select(&inventory, limit).map_err(bad_input)?)?;
    let mut tasks = playbook::tasks()?;
    playbook::add_ons::insert(&mut tasks, playbook::wanted_add_ons(&survey)?, &Default::default());
    playbook::custom::hooks::insert(&mut tasks, &inventory)?;
    report::to_stdout(&drawing::draw(&Graph::new(&tasks, &survey, Edits::Made)?, format));
    Ok(Status::Done)
}
