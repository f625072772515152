//! The keys that moved between the versions of config.toml, so that a patch fits whichever version a host's file has.

use json_patch::PatchOperation;
use json_patch::jsonptr::PointerBuf;
use serde_json::{Map, Value};

use super::layout::{CRI, IMAGES, RUNTIME};
use crate::document::leaves::{self, Path};
use crate::document::patch::Edit;

/// A key or table before a version, and from that version on. The first that fits counts.
type Move = (&'static [&'static str], &'static [&'static str]);

const PLUGINS: &str = "plugins";
const GRPC: &str = "io.containerd.server.v1.grpc";
const GRPC_TCP: &str = "io.containerd.server.v1.grpc-tcp";
const DEBUG: &str = "io.containerd.server.v1.debug";

/// These stayed with the old plugin when version 3 split it.
const OF_STREAMING: [&str; 6] = [
    "disable_tcp_service",
    "enable_tls_streaming",
    "stream_idle_timeout",
    "stream_server_address",
    "stream_server_port",
    "x509_key_pair_streaming",
];
const IN_VERSION_3: [Move; 11] = [
    (&[PLUGINS, CRI, "sandbox_image"], &[PLUGINS, IMAGES, "pinned_images", "sandbox"]),
    (&[PLUGINS, CRI, "registry"], &[PLUGINS, IMAGES, "registry"]),
    (&[PLUGINS, CRI, "image_decryption"], &[PLUGINS, IMAGES, "image_decryption"]),
    (&[PLUGINS, CRI, "image_pull_progress_timeout"], &[PLUGINS, IMAGES, "image_pull_progress_timeout"]),
    (&[PLUGINS, CRI, "image_pull_with_sync_fs"], &[PLUGINS, IMAGES, "image_pull_with_sync_fs"]),
    (&[PLUGINS, CRI, "max_concurrent_downloads"], &[PLUGINS, IMAGES, "max_concurrent_downloads"]),
    (&[PLUGINS, CRI, "stats_collect_period"], &[PLUGINS, IMAGES, "stats_collect_period"]),
    (&[PLUGINS, CRI, "containerd", "snapshotter"], &[PLUGINS, IMAGES, "snapshotter"]),
    (&[PLUGINS, CRI, "containerd", "discard_unpacked_layers"], &[PLUGINS, IMAGES, "discard_unpacked_layers"]),
    (
        &[PLUGINS, CRI, "containerd", "disable_snapshot_annotations"],
        &[PLUGINS, IMAGES, "disable_snapshot_annotations"],
    ),
    (&[PLUGINS, CRI], &[PLUGINS, RUNTIME]),
];
const IN_VERSION_4: [Move; 12] = [
    (&["grpc", "tcp_address"], &[PLUGINS, GRPC_TCP, "address"]),
    (&["grpc", "tcp_tls_ca"], &[PLUGINS, GRPC_TCP, "tls_ca"]),
    (&["grpc", "tcp_tls_cert"], &[PLUGINS, GRPC_TCP, "tls_cert"]),
    (&["grpc", "tcp_tls_key"], &[PLUGINS, GRPC_TCP, "tls_key"]),
    (&["grpc", "tcp_tls_common_name"], &[PLUGINS, GRPC_TCP, "tls_common_name"]),
    (&["grpc"], &[PLUGINS, GRPC]),
    (&["ttrpc"], &[PLUGINS, "io.containerd.server.v1.ttrpc"]),
    (&["debug", "address"], &[PLUGINS, DEBUG, "address"]),
    (&["debug", "uid"], &[PLUGINS, DEBUG, "uid"]),
    (&["debug", "gid"], &[PLUGINS, DEBUG, "gid"]),
    (
        &["metrics", "grpc_histogram"],
        &[PLUGINS, "io.containerd.metrics.v1.grpc-prometheus", "grpc_histogram"],
    ),
    (&["metrics"], &[PLUGINS, "io.containerd.server.v1.metrics"]),
];

fn moved(key: Path, moves: &[Move], forwards: bool) -> Path {
    let moved = moves.iter().find_map(|(old, new)| {
        let (from, to) = if forwards { (old, new) } else { (new, old) };
        let rest = key.get(from.len()..).filter(|_| key.iter().zip(*from).all(|(own, part)| own == part))?;
        Some(to.iter().map(|part| (*part).to_owned()).chain(rest.iter().cloned()).collect())
    });
    moved.unwrap_or(key)
}

/// Where a file of this version has a key that is named as in any version.
pub fn key_in(version: u64, key: &[String]) -> Path {
    let mut key = key.to_vec();
    if key.get(2).is_none_or(|name| !OF_STREAMING.contains(&name.as_str())) {
        key = moved(key, &IN_VERSION_3, version >= 3);
    }
    if let [.., runtimes, _, name] = &mut key[..]
        && runtimes == "runtimes"
        && ["sandbox_mode", "sandboxer"].contains(&name.as_str())
    {
        *name = if version >= 3 { "sandboxer" } else { "sandbox_mode" }.into();
    }
    moved(key, &IN_VERSION_4, version >= 4)
}

/// Unlike `leaves::of`, it also takes a null, with which a patch deletes.
fn copy_leaves(version: u64, key: &[String], value: &Value, patch: &mut Value) {
    match value.as_object() {
        Some(table) => table.iter().for_each(|(name, child)| {
            copy_leaves(version, &[key, std::slice::from_ref(name)].concat(), child, patch)
        }),
        None => leaves::set(patch, &key_in(version, key), value.clone()),
    }
}

/// The edit with the keys of this version.
pub fn edit_in(version: u64, edit: &Edit) -> Edit {
    let table = |patch: &Value| {
        let mut fitted = Value::Object(Map::new());
        copy_leaves(version, &[], patch, &mut fitted);
        // A patch that fits keeps its empty tables.
        if leaves::differences(patch, &fitted).is_empty() && !has_null(patch) {
            patch.clone()
        } else {
            fitted
        }
    };
    let fit = |pointer: &mut PointerBuf| {
        let key: Path = pointer.tokens().map(|token| token.decoded().into()).collect();
        // A whole plugin's table is split between versions. What it holds is moved by `settle`.
        if key.len() != 2 || key[0] != PLUGINS {
            *pointer = PointerBuf::from_tokens(key_in(version, &key).iter().map(String::as_str));
        }
    };
    match edit {
        Edit::Merge(patch) => Edit::Merge(table(patch)),
        Edit::Strategic(patch) => Edit::Strategic(table(patch)),
        Edit::Json(operations) => {
            let mut operations = operations.clone();
            for (operation, _) in &mut operations {
                match operation {
                    PatchOperation::Add(one) => fit(&mut one.path),
                    PatchOperation::Remove(one) => fit(&mut one.path),
                    PatchOperation::Replace(one) => fit(&mut one.path),
                    PatchOperation::Test(one) => fit(&mut one.path),
                    PatchOperation::Move(one) => [&mut one.from, &mut one.path].into_iter().for_each(fit),
                    PatchOperation::Copy(one) => [&mut one.from, &mut one.path].into_iter().for_each(fit),
                }
            }
            Edit::Json(operations)
        }
    }
}

fn has_null(patch: &Value) -> bool {
    patch.as_object().map_or(patch.is_null(), |table| table.values().any(has_null))
}

/// Moves what `config` has over `base` to the keys of its own version, which a patch may have changed.
pub fn settle(base: &Value, config: &mut Value) {
    let version = config["version"].as_u64().unwrap_or_default();
    for leaf in leaves::differences(base, config) {
        let key = key_in(version, &leaf.path);
        if let Some(value) = leaf.after.filter(|_| key != leaf.path) {
            leaves::remove(config, &leaf.path);
            leaves::set(config, &key, value);
        }
    }
}
