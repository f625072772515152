//! What to look at on a host, and what was seen there. Absence is an observation, not an error.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::de::DeserializeOwned;

use super::placement::Placement;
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
    pub reads_placement: bool,
    /// Its commands mostly wait for the API, so a plan runs them beside the others.
    pub is_slow: bool,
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
        self.reads_placement |= other.reads_placement;
        self.reads_cluster |= other.reads_cluster;
        self
    }

    pub fn needs_api(&self) -> bool {
        self.reads_cluster || self.reads_placement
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
    /// False for a host that is only imagined, as in `render` and user-data, where no command runs.
    pub is_of_host: bool,
    pub outputs: BTreeMap<&'static str, Output>,
    /// Absent while the API does not answer.
    pub cluster: Option<Rc<ClusterView>>,
    pub placement: Option<Rc<Placement>>,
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

    /// How the command ended. On a host that is only imagined, each succeeds and prints nothing.
    pub fn output(&self, command: &str) -> Result<Output> {
        let output = self.outputs.get(command).cloned().or((!self.is_of_host).then(Output::default));
        output.ok_or_else(|| Diagnostic::new(format!("the host was not asked for `{command}`")))
    }

    pub fn has_asked(&self, command: &str) -> bool {
        self.outputs.contains_key(command)
    }

    pub fn succeeded(&self, command: &str) -> bool {
        self.outputs.get(command).is_some_and(Output::succeeded)
    }

    /// What the command printed, trimmed. Its failure is an error, and never reads as an empty answer.
    pub fn printed(&self, command: &str) -> Result<String> {
        self.printed_or(command, format!("cannot ask the host for `{command}`"))
    }

    /// As `printed`, with the error's message. The error quotes nothing that was printed, which may hold keys.
    pub fn printed_or(&self, command: &str, failure: impl Into<String>) -> Result<String> {
        Ok(self.output(command)?.or_fail_quietly(failure)?.text().trim().into())
    }

    /// The JSON that the command printed.
    pub fn parsed<T: DeserializeOwned>(&self, command: &str) -> Result<T> {
        serde_json::from_str(&self.printed(command)?).context(format!("cannot read the host's `{command}`"))
    }

    /// For a plan that cannot trust the programs which the host has so far.
    pub fn without_outputs(&self) -> Self {
        Self { outputs: BTreeMap::new(), is_of_host: false, ..self.clone() }
    }

    pub fn with_output(mut self, command: &'static str, text: &str) -> Self {
        self.outputs.insert(command, Output { stdout: text.into(), ..Output::default() });
        self
    }
}
