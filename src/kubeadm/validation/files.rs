//! The control plane's files: their names and kinds, and that whatever names one will find it.

use std::collections::HashSet;

use serde_json::Value;

use crate::diagnostic::{Diagnostic, Findings};
use crate::document::{self, items};
use crate::facts::paths::ENCRYPTION;
use crate::inventory::local::LocalFile;
use crate::inventory::values::Word;
use crate::inventory::{Inventory, Target, flags};
use crate::kubeadm::config::{arguments, component_files};
use crate::kubeadm::encryption::Stage;
use crate::limits::{self, MAX_FILE_BYTES};

pub fn check(inventory: &Inventory, findings: &mut Findings) {
    let cluster = &inventory.cluster;
    let api = &cluster.api_server;
    let typed: [(&[&str], _, _); 5] = [
        (&["api_server", "audit"], api.audit.as_ref().and_then(|audit| audit.policy.as_ref()), "Policy"),
        (&["api_server", "admission"], api.admission.config.as_ref(), "AdmissionConfiguration"),
        (
            &["api_server", "authentication_config"],
            api.authentication_config.as_ref(),
            "AuthenticationConfiguration",
        ),
        (
            &["api_server", "authorization_config"],
            api.authorization_config.as_ref(),
            "AuthorizationConfiguration",
        ),
        (&["scheduler", "config"], cluster.scheduler.config.as_ref(), "KubeSchedulerConfiguration"),
    ];
    for (key, file, kind) in typed {
        if let Some(Err(error)) = file.map(|file| check_content(inventory, file, kind)) {
            findings
                .error(error.at(inventory.locate(&[&["cluster"], key].concat())).or_hint("correct the file"));
        }
    }
    for component in arguments::of_all(inventory, Stage::Off).iter().filter(|one| one.pod != Target::Etcd) {
        let at = || inventory.locate(&["cluster", component.key, "files"]);
        if let Err(error) = check_names(inventory, component.pod) {
            findings.error(error.at(at()));
        }
        for (name, path) in flags::pairs(component.written) {
            if let Err(error) = check_provided(inventory, component.pod, path) {
                findings.error(error.at(inventory.locate(&["cluster", component.key, "args", name])));
            }
        }
    }
}

fn check_names(inventory: &Inventory, pod: Target) -> Result<(), Diagnostic> {
    let (files, mut paths) =
        (component_files::of(&inventory.cluster, pod).unwrap_or_default(), HashSet::from([ENCRYPTION]));
    for (path, _) in &files {
        let name = path.rsplit('/').next().unwrap_or_default();
        if Word::try_from(name.to_owned()).is_err() || name.starts_with('.') || name.contains("..") {
            return Err(Diagnostic::new(format!("`{name}` cannot be the name of a file of {}", pod.name()))
                .hint("use letters, digits, `-`, `_` and single dots, with no dot first"));
        }
        if !paths.insert(path) {
            return Err(Diagnostic::new(format!("{path} would be written twice")).hint("rename your file"));
        }
    }
    match files.iter().map(|(_, text)| text.len() as u64).sum::<u64>() > MAX_FILE_BYTES {
        true => {
            Err(limits::past(format!("the files of {} come to more than the limit of 8 MiB", pod.name())))
        }
        false => Ok(()),
    }
}

/// kprov removes every other file from these folders, and each pod sees only its own.
fn check_provided(inventory: &Inventory, pod: Target, path: &str) -> Result<(), Diagnostic> {
    let is_provided = || {
        let files = component_files::of(&inventory.cluster, pod).unwrap_or_default();
        path == ENCRYPTION || path.ends_with('/') || files.iter().any(|(own, _)| own == path)
    };
    match component_files::FOLDERS.iter().any(|(_, folder)| path.starts_with(folder)) && !is_provided() {
        true => Err(Diagnostic::new(format!("{} would not find {path}", pod.name()))
            .hint(format!("list it in its `files`, which go to {}", component_files::path(pod, "")))),
        false => Ok(()),
    }
}

fn check_content(inventory: &Inventory, file: &LocalFile, kind: &str) -> Result<(), Diagnostic> {
    let name = file.path.display().to_string();
    let config = document::from_yaml(&file.text, &name)?;
    // The API server takes some of these without a kind.
    if !config.is_object() || config.get("kind").is_some_and(|own| own != kind) {
        return Err(Diagnostic::new(format!("{name} does not have `kind: {kind}`")));
    }
    let has = |authorizer: &str| items(&config["authorizers"]).any(|one| one["type"] == authorizer);
    if kind == "AuthorizationConfiguration" && !(has("Node") && has("RBAC")) {
        return Err(Diagnostic::new(format!(
            "without the authorizers Node and RBAC in {name}, kubelets and kubeadm are refused"
        ))
        .hint("list both"));
    }
    let of_plugins = items(&config["plugins"]).map(|plugin| &plugin["path"]);
    let of_webhooks =
        items(&config["authorizers"]).map(|one| &one["webhook"]["connectionInfo"]["kubeConfigFile"]);
    // A relative path starts at the file's own folder on the host.
    let folder = std::path::PathBuf::from(component_files::path(Target::KubeApiserver, ""));
    of_plugins.chain(of_webhooks).filter_map(Value::as_str).filter(|path| !path.is_empty()).try_for_each(
        |path| {
            check_provided(
                inventory,
                Target::KubeApiserver,
                &folder.join(path.trim_start_matches("./")).to_string_lossy(),
            )
        },
    )
}
