//! Finding and reading an inventory's files, and the extra variables of the command line.

use std::path::{Path, PathBuf};

use super::groups::{ALL, Inventory};
use super::node::{Place, Variables, YamlNode};
use super::vault::{self, Vault};
use super::{ini, structured, yaml};
use crate::diagnostic::{Context, Diagnostic, Result, nearest};
use crate::inventory::read_text;

/// In the order in which Ansible looks for a group's or a host's variables.
const YAML_ENDINGS: [&str; 4] = ["", "yml", "yaml", "json"];
const IGNORED_ENDINGS: [&str; 11] =
    ["pyc", "pyo", "swp", "bak", "rpm", "md", "txt", "rst", "orig", "cfg", "retry"];
/// Ansible's own folders, and those that kubespray keeps beside them.
const NO_INVENTORIES: [&str; 6] =
    ["group_vars", "host_vars", "vars_plugins", "credentials", "artifacts", "patches"];
/// A file that has one of these as a key is meant as an inventory.
const INVENTORY_KEYS: [&str; 8] = [
    "plugin",
    "all",
    "kube_control_plane",
    "kube-master",
    "kube_node",
    "kube-node",
    "k8s_cluster",
    "k8s-cluster",
];
const MAX_FOLDER_DEPTH: usize = 8;

pub struct Reader {
    pub inventory: Inventory,
    pub warnings: Vec<Diagnostic>,
    vault: Vault,
}

impl Reader {
    /// Reads the hosts and groups. Their variable files come later, when the caller has added its own groups.
    pub fn open(path: &Path, vault: Vault) -> Result<Self> {
        let mut reader = Self { inventory: Inventory::default(), warnings: Vec::new(), vault };
        reader.inventory.group(ALL);
        let is_inventory = |path: &Path| {
            !IGNORED_ENDINGS.contains(&ending(path))
                && !NO_INVENTORIES.iter().any(|name| path.ends_with(name))
        };
        for file in files_at(path, &is_inventory, 0)? {
            match if path.is_dir() { reader.why_no_inventory(&file) } else { None } {
                Some(cause) => reader.warnings.push(
                    Diagnostic::new(format!("{} is no inventory, so it is skipped", file.display()))
                        .caused_by(cause),
                ),
                None => read_hosts(&file, &reader.vault, &mut reader.inventory)?,
            }
        }
        reader.inventory.folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) }.into();
        reader.inventory.settle()?;
        Ok(reader)
    }

    /// Ansible skips a folder's files that it cannot parse. Here a broken list of hosts is still an error.
    fn why_no_inventory(&self, path: &Path) -> Option<String> {
        let has_usual_ending = YAML_ENDINGS.contains(&ending(path));
        let lists_hosts = |text: &str| {
            let names = text.lines().map(|line| line.trim_start_matches([' ', '{', '"', '[']));
            let is_group =
                |line: &str| INVENTORY_KEYS.contains(&line.split([':', '"', ']']).next().unwrap_or_default());
            vault::is_encrypted(text) || ini::has_sections(text) || names.into_iter().any(is_group)
        };
        let is_meant = |text: String| match text.starts_with("#!") {
            // A script that takes this flag is a dynamic inventory, whose hosts would be missing.
            true => text.contains("--list") && !text.contains("ansible-"),
            false => has_usual_ending && lists_hosts(&text),
        };
        if ending(path) == "ini" || read_text(path).is_ok_and(is_meant) {
            return None;
        }
        let mut trial = Inventory::default();
        trial.groups.extend(self.inventory.groups.keys().map(|name| (name.clone(), Default::default())));
        let error = read_hosts(path, &self.vault, &mut trial).err()?;
        Some(error.hint.iter().fold(error.message.clone(), |message, hint| format!("{message}; {hint}")))
    }

    fn read_variables(&mut self, path: &Path) -> Result<Variables> {
        let (text, file) = text_of(path, &self.vault)?;
        structured::variables(&yaml::parse(&text, &file, &self.vault)?, &file, &mut self.inventory)
    }

    /// Reads all of `group_vars` and `host_vars`, so that the report also has what reaches no host.
    pub fn read_variable_files(&mut self) -> Result<()> {
        for kind in ["group_vars", "host_vars"] {
            let folder = self.inventory.folder.join(kind);
            for entry in if folder.is_dir() { entries(&folder)? } else { Vec::new() } {
                self.read_entry(&entry, kind == "group_vars")?;
            }
        }
        Ok(())
    }

    fn read_entry(&mut self, entry: &Path, is_group: bool) -> Result<()> {
        let has_yaml_ending = YAML_ENDINGS.contains(&ending(entry));
        let name = if has_yaml_ending { entry.file_stem() } else { entry.file_name() };
        let name = name.unwrap_or_default().to_string_lossy();
        let is_known = if is_group {
            self.inventory.groups.contains_key(&*name)
        } else {
            self.inventory.hosts.contains_key(&*name)
        };
        if !is_known && !has_yaml_ending {
            return Ok(());
        }
        let is_read =
            |path: &Path| YAML_ENDINGS.contains(&ending(path)) && (path.is_file() || ending(path).is_empty());
        let mut variables = Variables::new();
        for file in files_at(entry, &is_read, 0)? {
            variables.extend(self.read_variables(&file)?);
        }
        let candidates = YAML_ENDINGS.map(|ending| entry.with_file_name(&*name).with_added_extension(ending));
        if let Some(first) = candidates.iter().find(|path| path.exists()).filter(|first| *first != entry) {
            let message =
                format!("Ansible does not read {}, since there is {}", entry.display(), first.display());
            self.warnings.push(Diagnostic::new(message));
            return Ok(());
        }
        let sources = match is_group {
            true => self.inventory.groups.get_mut(&*name).map(|group| &mut group.variables),
            false => self.inventory.hosts.get_mut(&*name).map(|host| &mut host.variables),
        };
        match sources {
            Some(sources) => sources.files = variables,
            None if variables.is_empty() => {}
            None => self.warn_of_stray(entry, &name, is_group),
        }
        Ok(())
    }

    fn warn_of_stray(&mut self, entry: &Path, name: &str, is_group: bool) {
        let Inventory { groups, hosts, .. } = &self.inventory;
        let (kind, known): (_, Vec<_>) = match is_group {
            true => ("group", groups.keys().map(String::as_str).collect()),
            false => ("host", hosts.keys().map(String::as_str).collect()),
        };
        let warning =
            Diagnostic::new(format!("{} matches no {kind}, so Ansible does not read it", entry.display()));
        self.warnings.push(match nearest(name, known) {
            Some(similar) => warning.hint(format!("there is a {kind} `{similar}`")),
            None => warning,
        });
    }

    /// Takes the `position`th `-e`: `@FILE`, a map in YAML or JSON, or `key=value` pairs, which are text.
    pub fn read_extra(&mut self, argument: &str, position: usize) -> Result<()> {
        let place = Place::top_of("--extra-vars").on_line(position);
        let variables = if let Some(file) = argument.strip_prefix('@') {
            self.read_variables(Path::new(file))?
        } else if argument.starts_with(['{', '[']) {
            let document = yaml::parse(argument, &place, &self.vault)?;
            let entries =
                document.as_map().ok_or_else(|| place.error("expected a map of names to values"))?;
            let entries = entries
                .iter()
                .map(|(name, node)| (name.clone(), YamlNode { line: position, ..node.clone() }));
            self.inventory.define(entries, &place)
        } else {
            let malformed = || place.error("expected key=value").hint("a file is given as -e @FILE");
            let entries = pairs(argument).ok_or_else(malformed)?.into_iter();
            self.inventory.define(
                entries.map(|(name, text)| (name.into(), YamlNode::of(text.into(), position))),
                &place,
            )
        };
        self.inventory.extra.extend(variables);
        Ok(())
    }
}

fn text_of(path: &Path, vault: &Vault) -> Result<(String, Place)> {
    let (text, file) = (read_text(path)?, Place::top_of(&path.display().to_string()));
    if !vault::is_encrypted(&text) {
        return Ok((text, file));
    }
    let plain = vault.decrypt(&text).map_err(|error| error.at(file.location()))?;
    Ok((crate::text::as_on_unix(&plain), Place { is_vaulted: true, ..file }))
}

fn read_hosts(path: &Path, vault: &Vault, inventory: &mut Inventory) -> Result<()> {
    let (text, file) = text_of(path, vault)?;
    if text.starts_with("#!/") {
        return Err(structured::not_run(&file, "is a script"));
    }
    let document = match ending(path) {
        "" => yaml::parse(&text, &file, vault).ok().filter(|document| document.as_map().is_some()),
        ending if YAML_ENDINGS.contains(&ending) => match yaml::parse(&text, &file, vault) {
            // Ansible tries INI on any file that is not YAML, whatever its name.
            Err(_) if ini::has_sections(&text) => None,
            parsed => Some(parsed?),
        },
        _ => None,
    };
    match document {
        Some(document) => structured::read(&document, &file, inventory),
        None => ini::read(&text, &file, inventory),
    }
}

/// Spaces part them, except inside quotes and Jinja's braces.
fn pairs(text: &str) -> Option<Vec<(&str, &str)>> {
    let pair = regex::Regex::new(r#"(?s)(\w+)=(?:"([^"]*)"|'([^']*)'|((?:\{\{.*?\}\}|\S)*))"#).ok()?;
    let found = pair.captures_iter(text).map(|found| found.extract()).map(|(_, [name, value])| (name, value));
    pair.replace_all(text, "").trim().is_empty().then(|| found.collect())
}

fn ending(path: &Path) -> &str {
    path.extension().and_then(|ending| ending.to_str()).unwrap_or_default()
}

/// In name order, without hidden files and editors' backups.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = std::fs::read_dir(folder).and_then(|entries| entries.collect::<std::io::Result<Vec<_>>>());
    let mut names: Vec<_> = listed
        .context(format!("cannot read {}", folder.display()))?
        .iter()
        .map(|entry| entry.file_name())
        .collect();
    names.retain(|name| {
        !name.as_encoded_bytes().starts_with(b".") && !name.as_encoded_bytes().ends_with(b"~")
    });
    names.sort();
    Ok(names.iter().map(|name| folder.join(name)).collect())
}

fn files_at(path: &Path, is_wanted: &impl Fn(&Path) -> bool, depth: usize) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    if depth > MAX_FOLDER_DEPTH {
        return Err(Diagnostic::new(format!(
            "{} is more than {MAX_FOLDER_DEPTH} folders deep",
            path.display()
        )));
    }
    let wanted = entries(path)?.into_iter().filter(|entry| is_wanted(entry));
    Ok(wanted.map(|entry| files_at(&entry, is_wanted, depth + 1)).collect::<Result<Vec<_>>>()?.concat())
}
