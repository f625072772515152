//! Settings that stand in config.toml and still do not reach containerd.

use serde_json::Value;
use wildmatch::WildMatch;

use super::config::{self, FILE};
use super::layout::{CRI, Layout};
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

fn settings<'a>(config: &'a Value, made: &'a [Difference], other: &Value) -> Vec<(Path, &'a Value)> {
    let mut settings = essentials(config, Layout::of(other));
    if other["version"] == config["version"] || other["version"].is_null() {
        let made = made
            .iter()
            .filter(|leaf| !matches!(leaf.path.first().map(String::as_str), Some("version" | "imports")));
        settings.extend(made.filter_map(|leaf| Some((leaf.path.clone(), leaf.after.as_ref()?))));
    }
    settings
}

/// Refuses an imported file that would undo one of kprov's settings.
pub fn check_imports(
    config: &Value,
    made: &[Difference],
    containerd: Version,
    seen: &Observation,
) -> Result<()> {
    let absolute =
        |pattern: &str| std::path::Path::new("/etc/containerd").join(pattern.trim_start_matches("./"));
    let patterns: Vec<WildMatch> = strings(&config["imports"])
        .map(|pattern| WildMatch::new(&absolute(pattern).to_string_lossy()))
        .collect();
    for path in
        seen.files.keys().filter(|path| *path != FILE && patterns.iter().any(|pattern| pattern.matches(path)))
    {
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
        let loaded = leaves::get(dump, &key).unwrap_or(&Value::Null);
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
