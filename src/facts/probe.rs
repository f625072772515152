//! What to look at on a host, and what was seen there. Absence is an observation, not an error.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::de::DeserializeOwned;

use super::view::ClusterView;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::shell::{Output, Script};

#[derive(Clone, Debug, Default)]
pub struct Probe {
    /// A path that ends in `/` stands for the files up to two levels below it.
    pub paths: Vec<String>,
    /// Paths whose mode, owners and type are wanted. All of a host's take one process.
    pub stats: Vec<String>,
    /// None of them may change the host.
    pub commands: Vec<(&'static str, Script)>,
    pub reads_cluster: bool,
}

impl Probe {
    pub fn paths(paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn path(mut self, path: impl Into<String>) -> Self {
        self.paths.push(path.into());
        self
    }

    pub fn command(mut self, name: &'static str, script: Script) -> Self {
        self.commands.push((name, script));
        self
    }

    pub fn cluster(mut self) -> Self {
        self.reads_cluster = true;
        self
    }

    pub fn and(mut self, other: Probe) -> Self {
        self.paths.extend(other.paths);
        self.stats.extend(other.stats);
        self.commands.extend(other.commands);
        self.reads_cluster |= other.reads_cluster;
        self
    }

    pub fn covers(&self, file: &str) -> bool {
        self.paths.iter().any(|path| path == file || (path.ends_with('/') && file.starts_with(path)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub mode: u32,
    pub bytes: Rc<[u8]>,
}

pub type Files = BTreeMap<String, File>;

/// Reads what `show_files` printed: `MODE SIZE PATH\0` for each file, a second `\0`, and the contents.
pub fn parse_files(printed: &[u8]) -> Result<Files> {
    let changed = || Diagnostic::new("a file changed while it was read").hint("run again");
    let Some(end) = printed.windows(2).position(|pair| pair == [0, 0]) else {
        return if printed.is_empty() { Ok(Files::new()) } else { Err(changed()) };
    };
    let mut contents = &printed[end + 2..];
    let mut files = Files::new();
    for header in String::from_utf8_lossy(&printed[..end]).split('\0') {
        let mut take = || {
            let (mode, rest) = header.split_once(' ')?;
            let (size, path) = rest.split_once(' ')?;
            let bytes = contents.split_off(..size.parse().ok()?)?;
            Some((path.to_owned(), File { mode: u32::from_str_radix(mode, 8).ok()?, bytes: bytes.into() }))
        };
        files.extend([take().ok_or_else(changed)?]);
    }
    if contents.is_empty() { Ok(files) } else { Err(changed()) }
}

#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub files: Files,
    /// In a plan, those of `files` that are not there yet, and that an earlier task will write.
    pub foreseen: BTreeSet<String>,
    /// `MODE:USER:UID:GROUP:GID:TYPE`, for each path that exists.
    pub stats: BTreeMap<String, String>,
    /// A command that was not run, as in `render`, has no entry.
    pub outputs: BTreeMap<&'static str, Output>,
    /// Absent while the API does not answer.
    pub cluster: Option<Rc<ClusterView>>,
}

impl Observation {
    pub fn has(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    pub fn bytes(&self, path: &str) -> &[u8] {
        self.files.get(path).map_or(&[], |file| &file.bytes)
    }

    /// Empty when the file is absent.
    pub fn text(&self, path: &str) -> String {
        String::from_utf8_lossy(self.bytes(path)).into_owned()
    }

    pub fn files_below<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = &'a str> {
        self.files.keys().map(String::as_str).filter(move |path| path.starts_with(folder))
    }

    /// One of kprov's own records, or its default when there is none yet.
    pub fn record<T: DeserializeOwned + Default>(&self, path: &str) -> Result<T> {
        let parsed = self.files.get(path).map(|file| serde_json::from_slice(&file.bytes)).transpose();
        let record =
            parsed.context(format!("cannot read {path}")).map_err(|error| error.hint("delete the file"))?;
        Ok(record.unwrap_or_default())
    }

    /// A command that was not run reads as one that succeeded and printed nothing.
    pub fn output(&self, command: &str) -> Output {
        self.outputs.get(command).cloned().unwrap_or_default()
    }

    pub fn succeeded(&self, command: &str) -> bool {
        self.outputs.get(command).is_some_and(Output::succeeded)
    }

    /// Empty when the command printed nothing or was not run.
    pub fn printed(&self, command: &str) -> String {
        self.outputs.get(command).map(|output| output.text().trim().to_owned()).unwrap_or_default()
    }

    /// For a plan that cannot trust the programs which the host has so far.
    pub fn without_outputs(&self) -> Self {
        Self { outputs: BTreeMap::new(), ..self.clone() }
    }

    pub fn with_output(mut self, command: &'static str, text: &str) -> Self {
        self.outputs.insert(command, Output { stdout: text.into(), ..Output::default() });
        self
    }
}
