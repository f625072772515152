//! `include`: an inventory's files, merged into one tree with the including file last.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::layers::setting_path;
use super::merging::merge;
use super::shape::Shape;
use super::tree::{self, Content, Source, TomlNode};
use super::values::Text;
use super::{FORMAT, MANUAL, hardening, json, read_text};
use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::limits::{self, MAX_INCLUDE_DEPTH, MAX_INCLUDED_BYTES};
use crate::text::joined;

/// The keys that are about a file, and not about the cluster.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    format: Option<u32>,
    requires: Option<Text>,
    include: Vec<Text>,
    #[serde(rename = "override")]
    _overrides: Vec<Text>,
}

const HEADER_KEYS: [&str; 4] = ["format", "requires", "include", "override"];

#[derive(Clone, Debug)]
struct File {
    header: TomlNode,
    settings: TomlNode,
}

/// An inventory's files, in the order in which they apply.
#[derive(Clone, Debug)]
pub struct Files(Vec<File>);

impl Files {
    /// As if `text` stood at `path`. `None` if any file is unreadable, since the rest would then be misjudged.
    pub fn read(text: &str, path: &Path, findings: &mut Findings) -> Option<Self> {
        let mut reader = Reader::default();
        reader.add(text, path, findings)?;
        let mut files = Self(reader.files);
        if files.settings().any(|file| file.get(&["cluster", "hardening"]).is_some()) {
            let profile = hardening::profile(&files.clone().merge(&mut Findings::default())?, findings);
            files.0.splice(..0, profile.map(|settings| File { header: settings.blank(), settings }));
        }
        Some(files)
    }

    /// What an `override` drops is taken out of the earlier files too, so that they show what counts.
    pub fn merge(&mut self, findings: &mut Findings) -> Option<TomlNode> {
        let mut tree = self.0.last()?.settings.blank();
        for index in 0..self.0.len() {
            let (earlier, [file, ..]) = self.0.split_at_mut(index) else { break };
            let keys = file.header.get(&["override"]).into_iter().flat_map(TomlNode::items);
            let mut dropped: Vec<_> = keys.filter_map(|key| overridden(&tree, key, findings)).collect();
            dropped.extend(overridden_by_layers(&file.settings));
            for path in dropped.iter().filter(|path| tree.remove(path).is_some()) {
                earlier.iter_mut().for_each(|file| drop(file.settings.remove(path)));
            }
            merge(&mut tree, &file.settings, Shape::of_inventory());
        }
        Some(tree)
    }

    /// Each file's own settings.
    pub fn settings(&self) -> impl DoubleEndedIterator<Item = &TomlNode> {
        self.0.iter().map(|file| &file.settings)
    }
}

/// The path that an item of a file's `override` names in the earlier files.
fn overridden(tree: &TomlNode, item: &TomlNode, findings: &mut Findings) -> Option<Vec<String>> {
    let key = item.text().unwrap_or_default();
    let parts = toml_edit::Key::parse(key).unwrap_or_default();
    let path: Vec<&str> = parts.iter().map(toml_edit::Key::get).collect();
    if !path.is_empty() && tree.get(&path).is_some() {
        return Some(path.into_iter().map(String::from).collect());
    }
    let parent = |depth: usize| Shape::of_inventory().at(&path[..depth]);
    let is_unknown = |depth: &usize| parent(*depth).keys().next().is_some() && !parent(depth + 1).is_typed();
    let unknown = Diagnostic::new(format!("override: `{key}` is not a setting")).at(item.location());
    match (0..path.len()).find(is_unknown) {
        Some(depth) => findings.error(unknown.suggest(path[depth], parent(depth).keys())),
        None if path.is_empty() => findings.error(unknown.hint("write a key such as `network.pod_subnets`")),
        None => findings.warn(
            Diagnostic::new(format!("override: no earlier file sets `{key}`"))
                .hint("remove it")
                .at(item.location()),
        ),
    }
    None
}

/// A layer that starts afresh also drops what earlier files gave that same layer.
fn overridden_by_layers(settings: &TomlNode) -> Vec<Vec<String>> {
    let named = ["roles", "groups", "hosts"].into_iter().flat_map(|kind| {
        let layers = settings.get(&[kind]).into_iter().flat_map(TomlNode::entries);
        layers.map(move |(name, layer)| (vec![kind.to_owned(), name.clone()], layer))
    });
    let layers = named.chain(settings.get(&["all"]).map(|layer| (vec!["all".to_owned()], layer)));
    let paths = layers.flat_map(|(prefix, layer)| {
        let keys = layer.get(&["override"]).into_iter().flat_map(TomlNode::items).filter_map(TomlNode::text);
        let paths = keys.filter_map(|key| setting_path(key).ok()).filter(|path| !path.is_empty());
        paths.map(move |path| [prefix.clone(), path].concat())
    });
    paths.collect()
}

fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

#[derive(Default)]
struct Reader {
    files: Vec<File>,
    /// The chain of files that leads to the one being read, each by its real path and as it is named.
    chain: Vec<(PathBuf, PathBuf)>,
    done: HashSet<PathBuf>,
    bytes: usize,
}

impl Reader {
    fn add(&mut self, text: &str, path: &Path, findings: &mut Findings) -> Option<()> {
        let source = Source::new(path, MANUAL);
        let mut settings = match is_json(path) {
            true => json::parse(text, &source).map_err(|error| findings.error(error)).ok()?,
            false => tree::parse(text, &source, findings)?,
        };
        let entries = HEADER_KEYS.iter().filter_map(|key| Some((key.to_string(), settings.remove(&[key])?)));
        let mut header = TomlNode { content: Content::Table(entries.collect()), ..settings.blank() };
        let known_errors = findings.errors.len();
        let Header { format, requires, include, .. } = header.decode("", findings)?;
        if format.is_some_and(|format| format != FORMAT) {
            let error = Diagnostic::new(format!("this kprov reads inventories of format {FORMAT} only"));
            findings.error(error.hint("use a newer kprov").at(header.nearest(&["format"]).location()));
        }
        if let Some(Err(error)) = requires.as_deref().map(super::requires::check) {
            findings.error(error.at(header.nearest(&["requires"]).location()));
        }
        (findings.errors.len() == known_errors).then_some(())?;

        self.chain.push((real_path(path), path.into()));
        for (index, name) in include.iter().enumerate() {
            // Named from where the operator is, so that FILE:LINE in a message can be opened.
            let included =
                if name.starts_with("~/") { source.resolve(name) } else { path.with_file_name(&**name) };
            let at = header.nearest(&["include", &index.to_string()]).location();
            if let Some(text) = self.open(&included).map_err(|error| findings.error(error.at(at))).ok()? {
                self.add(&text, &included, findings)?;
            }
        }
        self.done.extend(self.chain.pop().map(|(real, _)| real));
        expand_add_ons(&mut settings);
        self.files.push(File { header, settings });
        Some(())
    }

    /// `None` for a file that is merged already: a second time, it would undo what came between.
    fn open(&mut self, path: &Path) -> Result<Option<String>> {
        let real = real_path(path);
        if let Some(start) = self.chain.iter().position(|(other, _)| *other == real) {
            let names = self.chain[start..].iter().map(|(_, name)| name.as_path()).chain([path]);
            let cycle = joined(names.map(Path::display), " -> ");
            return Err(Diagnostic::new(format!("the files include each other: {cycle}"))
                .hint("take one out of an `include`"));
        }
        if self.done.contains(&real) {
            return Ok(None);
        }
        if self.chain.len() > MAX_INCLUDE_DEPTH {
            return Err(limits::past(format!("includes nest deeper than the limit of {MAX_INCLUDE_DEPTH}")));
        }
        let text = read_text(path)?;
        // A generator that fails leaves such a file, and `apply` would undo all that it held.
        if text.trim().is_empty() {
            return Err(Diagnostic::new(format!("{} is empty", path.display()))
                .hint("write it again, or take it out of `include`"));
        }
        self.bytes += text.len();
        if self.bytes > MAX_INCLUDED_BYTES {
            return Err(limits::past("the included files come to more than the limit of 16 MiB"));
        }
        Ok(Some(text))
    }
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or(path.into())
}

/// `NAME = true` becomes the empty table that it stands for, so that it keeps an earlier file's settings.
fn expand_add_ons(settings: &mut TomlNode) {
    let add_ons = settings.entries_mut().filter(|(key, _)| *key == "addons");
    for (_, add_on) in add_ons.flat_map(|(_, table)| table.entries_mut()) {
        if matches!(add_on.content, Content::Scalar(Value::Bool(true))) {
            *add_on = add_on.blank();
        }
    }
}
