//! Add-ons: manifests and Helm releases, compared with the cluster object by object.
//!
//! kubectl and Helm run on the lead. What they work on travels with their scripts.

mod check;
mod custom;
mod drift;
pub mod in_place;
mod local;
pub mod manifest;
pub mod object;
pub mod ownership;
pub mod record;
pub mod release;
pub mod removal;
pub mod requested;
pub mod restart;
mod scripts;
mod substitute;

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

pub use self::check::{check, in_order};
use self::object::Id;
use crate::diagnostic::{Diagnostic, Location, Result};
use crate::document::patch::Edit;
use crate::inventory::add_on::AddOnSettings;

pub const MAX_BYTES: u64 = 32 << 20;

#[derive(Debug)]
pub struct AddOn {
    pub name: String,
    pub location: Location,
    pub source: Source,
    /// Of a chart or of the catalogue's entry. Empty when a file alone says what is installed.
    pub version: String,
    pub namespace: String,
    /// The catalogue's, the files' and the inventory's in one table.
    pub values: Value,
    pub settings: AddOnSettings,
    pub extras: Extras,
    pub content: Content,
}

#[derive(Debug)]
pub enum Source {
    Inline(Vec<Value>),
    /// A file or a folder of them.
    Files(PathBuf),
    Url(String),
    /// A folder or a packaged chart.
    LocalChart(PathBuf),
    RepositoryChart {
        repository: String,
        chart: String,
        version: String,
    },
    OciChart {
        reference: String,
        version: String,
    },
}

/// What only the catalogue's add-ons have.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Extras {
    /// Strategic patches, each for the object of its kind and name.
    pub edits: Vec<Value>,
    /// Workloads that an operator makes later, without which the add-on does nothing.
    pub awaits: Vec<Id>,
    /// Its pods need a namespace without Pod Security limits.
    pub privileged: bool,
    /// Files on every node that would break it once the add-on is gone.
    pub leaves: Vec<String>,
    /// If there are any, the manifest's objects of other kinds are left out.
    pub only_kinds: Vec<String>,
    /// The cluster's own, of which the add-on sets only the images.
    #[serde(skip)]
    pub kept: Vec<in_place::KeptWorkload>,
}

#[derive(Debug, Default)]
pub enum Content {
    #[default]
    NotLoaded,
    Objects(Vec<Value>),
    /// A compressed tar: a packaged chart, or else a folder's files below `chart/`.
    Chart {
        archive: Vec<u8>,
        is_packaged: bool,
    },
}

impl AddOn {
    pub fn is_chart(&self) -> bool {
        matches!(
            self.source,
            Source::LocalChart(_) | Source::RepositoryChart { .. } | Source::OciChart { .. }
        )
    }

    pub fn task_name(name: &str) -> String {
        format!("addon/{name}")
    }

    pub fn blame(&self, error: Diagnostic) -> Diagnostic {
        let error = error.during(&Self::task_name(&self.name));
        if error.location.is_some() { error } else { error.at(self.location.clone()) }
    }

    pub fn objects(&self) -> &[Value] {
        if let Content::Objects(objects) = &self.content { objects } else { &[] }
    }

    /// Of a manifest: its objects, and the cluster's own that it keeps in place.
    fn ids(&self) -> Vec<Id> {
        self.objects().iter().map(Id::of).chain(self.extras.kept.iter().map(|kept| kept.id.clone())).collect()
    }

    /// Takes in what `source` held. Without `reveals`, secrets are placeholders.
    pub fn fill(&mut self, mut content: Content, reveals: bool) -> Result<()> {
        let variables = substitute::Variables::of(&self.settings, reveals)?;
        variables.fill(&mut self.values)?;
        if let Content::Objects(objects) = &mut content {
            let kinds = &self.extras.only_kinds;
            objects.retain(|object| kinds.is_empty() || kinds.iter().any(|kind| object["kind"] == *kind));
            objects.iter_mut().filter(|_| self.settings.in_place).for_each(in_place::put_beside);
            for object in objects.iter_mut() {
                variables.fill(object)?;
                object::default_namespace(object, &self.namespace);
                object::register_secrets(object);
            }
            for edit in &self.extras.edits {
                let is_meant = |object: &&mut Value| {
                    object["kind"] == edit["kind"] && object["metadata"]["name"] == edit["metadata"]["name"]
                };
                let missing = || Diagnostic::new(format!("this version has no {}", Id::of(edit)));
                let object = objects.iter_mut().find(is_meant).ok_or_else(missing)?;
                Edit::Strategic(edit.clone()).apply(object, |_| false)?;
            }
            object::refuse_twins(objects)?;
        }
        self.content = content;
        Ok(())
    }

    /// Changes whenever what is to be installed does.
    fn digest(&self) -> String {
        let content = match &self.content {
            Content::Chart { archive, .. } => crate::crypto::sha256(archive),
            _ => crate::crypto::sha256(serde_json::json!(self.objects()).to_string()),
        };
        let mut values = self.values.clone();
        values.sort_all_objects();
        crate::crypto::sha256(format!("{content} {} {values}", self.namespace))
    }
}
