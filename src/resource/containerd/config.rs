//! containerd's config.toml: what was there, with the inventory's settings on top.

use serde_json::{Value, json};
use toml_edit::DocumentMut;

use super::layout::{CRI, IMAGES, Layout};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::document::leaves::{self, Difference};
use crate::document::{strings, toml_text};
use crate::inventory::patching::Applied;
use crate::inventory::{Host, Version};

pub const FILE: &str = "/etc/containerd/config.toml";
const RUNC_SHIM: &str = "io.containerd.runc.v2";

pub fn parse(text: &str, path: &str) -> Result<Value> {
    // The full error quotes the line, which may hold a registry's password.
    let line_of = |error: &toml::de::Error| {
        text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|byte| *byte == b'\n').count() + 1
    };
    toml::from_str(text)
        .map_err(|error| format!("line {}: {}", line_of(&error), error.message()))
        .context(format!("{path} is not valid TOML"))
        .map_err(|error| error.hint("correct the file, or delete it"))
}

/// `base` with the host's settings, before its patches.
pub fn with_settings(base: &Value, host: &Host, containerd: Version, sandbox_image: &str) -> Result<Value> {
    let mut config = base.clone();
    config["version"] = config_version(base, containerd)?.into();
    let layout = Layout::of(&config);
    if let Some(disabled) = config.get_mut("disabled_plugins").and_then(Value::as_array_mut) {
        disabled.retain(|plugin| plugin != "cri" && plugin != CRI);
    }
    let has_bin_dirs = layout == Layout::Version3 && containerd >= Version::new(2, 1, 0);
    if has_bin_dirs {
        let mut folders: indexmap::IndexSet<&str> = ["/opt/cni/bin"].into();
        folders.extend(leaves::get(base, &layout.cni("bin_dirs")).into_iter().flat_map(strings));
        leaves::remove(&mut config, &layout.cni("bin_dir"));
        leaves::set(&mut config, &layout.cni("bin_dirs"), json!(folders));
    }
    let mut set = |path: Vec<String>, value: Value| leaves::set(&mut config, &path, value);
    if !has_bin_dirs {
        set(layout.cni("bin_dir"), "/opt/cni/bin".into());
    }
    if let Some(folder) = &host.containerd.data_dir {
        set(vec!["root".into()], json!(folder));
    }
    set(layout.sandbox_image(), sandbox_image.into());
    set(layout.runtime("runc", &["runtime_type"]), RUNC_SHIM.into());
    set(layout.systemd_cgroup(), true.into());
    for (name, runtime) in &host.containerd.runtimes {
        let (shim, binary) = match &**name {
            "nvidia" => (RUNC_SHIM, Some("/usr/bin/nvidia-container-runtime")),
            "kata" => ("io.containerd.kata.v2", None),
            "gvisor" | "runsc" => ("io.containerd.runsc.v1", None),
            _ => (RUNC_SHIM, None),
        };
        let shim = runtime.kind.as_deref().unwrap_or(shim);
        set(layout.runtime(name, &["runtime_type"]), shim.into());
        if shim == RUNC_SHIM {
            set(layout.runtime(name, &["options", "SystemdCgroup"]), true.into());
        }
        if let Some(binary) = runtime.binary.as_deref().or(binary) {
            set(layout.runtime(name, &["options", "BinaryName"]), binary.into());
        }
        runtime
            .options
            .iter()
            .for_each(|(key, value)| set(layout.runtime(name, &["options", key]), value.clone()));
    }
    if let Some(name) = &host.containerd.default_runtime {
        set(layout.default_runtime(), json!(name));
    }
    // The kubelet has the systemd driver, so a default runtime that somebody else defined needs it too.
    let default =
        leaves::get(&config, &layout.default_runtime()).and_then(Value::as_str).unwrap_or("runc").to_owned();
    let is_ours = host.containerd.runtimes.keys().any(|name| **name == *default);
    if !is_ours
        && leaves::get(&config, &layout.runtime(&default, &["runtime_type"])) == Some(&RUNC_SHIM.into())
    {
        leaves::set(&mut config, &layout.runtime(&default, &["options", "SystemdCgroup"]), true.into());
    }
    Ok(config)
}

/// containerd refuses `bin_dir` beside `bin_dirs`, so a patch's folder goes first in the list.
pub fn join_bin_dirs(config: &mut Value) {
    let [one, all] = ["bin_dir", "bin_dirs"].map(|key| Layout::Version3.cni(key));
    let folder = leaves::get(config, &one).and_then(Value::as_str);
    if let Some((folder, others)) = folder.zip(leaves::get(config, &all)) {
        let folders = [folder].into_iter().chain(strings(others)).filter(|folder| !folder.is_empty());
        let folders = json!(folders.collect::<indexmap::IndexSet<_>>());
        leaves::set(config, &all, folders);
        leaves::remove(config, &one);
    }
}

/// Warns of patched keys that came with containerd 2, and so have no place in the file of a 1.x.
pub fn too_new(trace: &[Applied], containerd: Version) -> impl Iterator<Item = Diagnostic> {
    trace.iter().filter(move |_| containerd.major < 2).flat_map(move |applied| {
        let keys = applied.differences.iter().map(|leaf| super::moves::key_in(2, &leaf.path));
        keys.filter(|key| key.get(1).is_some_and(|plugin| plugin == IMAGES)).map(move |key| {
            Diagnostic::new(format!("containerd {containerd} has no setting {}", key.join(".")))
                .at(applied.patch.location.clone())
                .hint("take it out, or raise containerd.version")
        })
    })
}

fn newest_version(containerd: Version) -> u64 {
    match (containerd.major, containerd.minor) {
        (..=1, _) => 2,
        (2, ..=2) => 3,
        _ => 4,
    }
}

/// `base` with the version of a `live` file that kprov began. A running containerd is not restarted merely for a
/// newer one, and keys that somebody has added since are those of the version that they found.
pub fn with_kept_version(base: &Value, live: &Value, containerd: Version, may_rise: bool) -> Value {
    let (mut base, newest) = (base.clone(), newest_version(containerd));
    let kept = match live["version"].as_u64().filter(|_| base["version"].as_u64() < Some(2)) {
        Some(2) if !leaves::of(&base["plugins"]).is_empty() => 2,
        Some(3..) if may_rise => newest,
        Some(version @ 3..) => version.min(newest),
        _ => return base,
    };
    base["version"] = kept.into();
    base
}

/// An existing file keeps its version. A new one gets the newest, since no drop-in may be newer than it, and tools
/// such as NVIDIA's write theirs in the version of `containerd config dump`.
fn config_version(base: &Value, containerd: Version) -> Result<u64> {
    let newest = newest_version(containerd);
    match base["version"].as_u64() {
        None | Some(1) if leaves::of(&base["plugins"]).is_empty() => Ok(newest),
        None | Some(1) => {
            Err(Diagnostic::new(format!("{FILE} has plugin settings in the format of version 1"))
                .hint("rewrite it with `version = 2`, or delete it"))
        }
        Some(version) if version > newest => Err(Diagnostic::new(format!(
            "{FILE} has version {version}, which containerd {containerd} cannot read"
        ))
        .hint("ask for a newer containerd.version, or delete the file")),
        Some(version) => Ok(version),
    }
}

/// Makes the edits in the text, so that comments and the order of everything else stay.
pub fn edit(text: &str, edits: &[Difference]) -> Result<String> {
    let mut document: DocumentMut =
        text.parse().map_err(|_| Diagnostic::new(format!("{FILE} is not valid TOML")))?;
    edits.iter().try_for_each(|edit| toml_text::set(&mut document, &edit.path, edit.after.as_ref()))?;
    Ok(document.to_string())
}
