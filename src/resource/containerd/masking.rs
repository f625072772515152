//! Settings that stand in config.toml and still do not reach containerd.

use serde_json::Value;
use wildmatch::WildMatch;

use super::config::{self, FILE};
use super::layout::{CRI, Layout};
use super::moves::key_in;
use crate::diagnostic::{Diagnostic, Result};
use crate::document::leaves::{self, Difference, Path};
use crate::document::strings;
use crate::facts::Observation;
use crate::inventory::Version;

/// The settings that a cluster cannot do without, under the keys of another document's version.
fn essentials(config: &Value, layout: Layout) -> Vec<(Path, &Value)> {
    let keys = [Layout::sandbox_image, Layout::systemd_cgroup];
    keys.iter()
        .filter_map(|key| Some((key(layout), leaves::get(config, &key(Layout::of(config)))?)))
        .collect()
}

/// What kprov has set, under the keys of the `other` document's version.
fn settings<'a>(config: &'a Value, made: &'a [Difference], other: &Value) -> Vec<(Path, &'a Value)> {
    let version = other["version"].as_u64().or(config["version"].as_u64()).unwrap_or_default();
    // From 2.1 on, containerd turns the `bin_dir` of an older file into a list.
    let is_reshaped =
        |key: &Path| Layout::of(config) != Layout::of(other) && *key == Layout::of(config).cni("bin_dir");
    let made = made.iter().filter(|leaf| {
        !matches!(leaf.path.first().map(String::as_str), Some("version" | "imports"))
            && !is_reshaped(&leaf.path)
    });
    let made = made.filter_map(|leaf| Some((key_in(version, &leaf.path), leaf.after.as_ref()?)));
    essentials(config, Layout::of(other)).into_iter().chain(made).collect()
}

fn imported<'a>(config: &Value, seen: &'a Observation) -> impl Iterator<Item = &'a String> + use<'a> {
    let absolute =
        |pattern: &str| std::path::Path::new("/etc/containerd").join(pattern.trim_start_matches("./"));
    let patterns: Vec<WildMatch> = strings(&config["imports"])
        .map(|pattern| WildMatch::new(&absolute(pattern).to_string_lossy()))
        .collect();
    seen.files
        .keys()
        .filter(move |path| *path != FILE && patterns.iter().any(|pattern| pattern.matches(path)))
}

/// An imported file of a higher version than `config`, and that version.
pub fn newer_import<'a>(config: &Value, seen: &'a Observation) -> Option<(&'a str, u64)> {
    imported(config, seen).find_map(|path| {
        let version = config::parse(&seen.text(path), path).ok()?["version"].as_u64();
        Some((path.as_str(), version.filter(|_| version > config["version"].as_u64())?))
    })
}

/// Refuses an imported file that would stop containerd, or undo one of kprov's settings.
pub fn check_imports(
    config: &Value,
    made: &[Difference],
    containerd: Version,
    seen: &Observation,
) -> Result<()> {
    if let Some((path, version)) = newer_import(config, seen).filter(|_| containerd >= Version::new(2, 3, 0))
    {
        let message = format!("{path} has version {version}, and {FILE} only {}", config["version"]);
        return Err(Diagnostic::new(message)
            .caused_by("containerd does not start with a drop-in that is newer than its main file")
            .hint(format!(
                "replace {FILE} with what `containerd config migrate` prints, or lower the drop-in's version"
            )));
    }
    for path in imported(config, seen) {
        let import = config::parse(&seen.text(path), path)?;
        // 1.x takes a plugin's whole table from the last file that mentions the plugin.
        let replaces_all = containerd.major < 2 && import["plugins"][CRI].is_object();
        for (key, wanted) in settings(config, made, &import) {
            let is_masked = match leaves::get(&import, &key) {
                Some(theirs) => theirs != wanted,
                None => replaces_all && key.get(1).is_some_and(|plugin| plugin == CRI),
            };
            if is_masked {
                return Err(Diagnostic::new(format!("{path} masks containerd's setting {}", key.join(".")))
                    .caused_by(match replaces_all {
                        true => "in containerd 1.x an imported file replaces the whole CRI section",
                        false => "an imported file wins over config.toml",
                    })
                    .hint(format!("move that file's settings into {FILE} or the inventory, and delete it")));
            }
        }
    }
    Ok(())
}

/// Holds kprov's settings against `containerd config dump`, as containerd only logs a key that it does not know.
pub fn check_dump(config: &Value, made: &[Difference], dump: &Value) -> Result<()> {
    for (key, wanted) in settings(config, made, dump) {
        // A dump may leave a server's key of an older file in its old place.
        let as_written = || leaves::get(dump, &key_in(config["version"].as_u64()?.max(3), &key));
        let loaded = [leaves::get(dump, &key), as_written()].into_iter().flatten();
        let loaded = loaded.max_by_key(|loaded| leaves::equivalent(loaded, wanted)).unwrap_or(&Value::Null);
        let is_omitted_zero = loaded.is_null() && (*wanted == false || *wanted == 0);
        if !is_omitted_zero && !leaves::equivalent(loaded, wanted) {
            let error = Diagnostic::new(format!("containerd does not take up {} from {FILE}", key.join(".")));
            return Err(match strings(&config["imports"]).collect::<Vec<_>>().join(", ") {
                imports if imports.is_empty() => {
                    error.hint("compare the key with `containerd config default`")
                }
                imports => {
                    error.hint(format!("check the key's spelling, and what the imports {imports} set"))
                }
            });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::layout::RUNTIME;
    use super::*;

    fn verdict(config: Value, dump: &Value) -> Result<(), String> {
        let made = leaves::differences(&json!({}), &config);
        check_dump(&config, &made, dump).map_err(|error| error.message.clone())
    }

    #[test]
    fn a_misspelt_key_is_found_whichever_versions_the_file_and_the_dump_have() {
        let dump = json!({"version": 4, "plugins": {
            RUNTIME: {"enable_cdi": true, "cni": {"bin_dirs": ["/opt/cni/bin"]}},
            "io.containerd.server.v1.metrics": {"address": ":1338"},
        }});

        for (version, plugin) in [(2, CRI), (3, RUNTIME), (4, RUNTIME)] {
            let with = |key: &str| json!({"version": version, "plugins": {plugin: {key: true}}});

            assert_eq!(verdict(with("enable_cdi"), &dump), Ok(()));
            assert!(verdict(with("enable_cid"), &dump).unwrap_err().contains("enable_cid"));
        }
        let old = json!({"version": 2, "metrics": {"address": ":1338"}, "plugins": {CRI: {"cni": {"bin_dir": "/opt/cni/bin"}}}});
        assert_eq!(verdict(old, &dump), Ok(()));
        assert!(verdict(json!({"version": 3, "metrics": {"adress": ":1338"}}), &dump).is_err());
    }
}
