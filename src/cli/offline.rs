//! The small commands that reach no host: `init`, `check`, `show` and `graph`.

use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::remote::Local;
use super::shared::{CommandResult, Status, load};
use crate::diagnostic::Context;
use crate::document::without_blanks;
use crate::facts::survey::Survey;
use crate::inventory::Inventory;
use crate::inventory::select::select;
use crate::kubeadm::images;
use crate::operation::bad_input;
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

pub fn check(local: &Local) -> CommandResult {
    let (inventory, warnings) = load(&local.inventory)?;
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
            images::expected_sandbox(inventory, host).into();
    }
    shown
}

pub fn show(local: &Local) -> CommandResult {
    let (inventory, _) = load(&local.inventory)?;
    let shown = effective(&inventory);
    if local.wants_json() {
        report::json_document(&shown);
        return Ok(Status::Done);
    }
    let mut set = without_blanks(shown.clone());
    // A label with an empty value is a label all the same.
    for (name, _) in inventory.hosts.iter().filter(|(_, host)| !host.labels.is_empty()) {
        set["hosts"][name]["labels"] = shown["hosts"][name]["labels"].clone();
    }
    report::to_stdout(&clean(&toml::to_string(&set).context("cannot write TOML")?));
    Ok(Status::Done)
}

pub fn graph(path: &Path, format: Format, limit: &[String]) -> CommandResult {
    let (inventory, _) = load(path)?;
    let survey = Survey::offline(&inventory, &select(&inventory, limit).map_err(bad_input)?)?;
    let mut tasks = playbook::tasks()?;
    playbook::add_ons::insert(&mut tasks, playbook::wanted_add_ons(&survey)?, &Default::default());
    playbook::custom::hooks::insert(&mut tasks, &inventory)?;
    report::to_stdout(&drawing::draw(&Graph::new(&tasks, &survey)?, format));
    Ok(Status::Done)
}
