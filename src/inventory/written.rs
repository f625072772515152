//! The inventory as its files have it, for the history.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Inventory;

impl Inventory {
    /// The files merged, with no layer folded and no default filled in. Secrets are in the clear.
    pub fn as_written(&self) -> Value {
        self.tree.to_json()
    }

    /// The including file last.
    pub fn own_files(&self) -> Vec<PathBuf> {
        let sources = self.files.settings().map(|settings| &settings.source);
        sources.filter_map(|source| Some(source.folder.join(Path::new(&*source.file).file_name()?))).collect()
    }
}
