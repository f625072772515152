//! The resources that an operator's task can declare.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::diagnostic::{Diagnostic, Findings};
use crate::inventory::decode::Source;
use crate::inventory::local::{LocalBytes, LocalFile};
use crate::inventory::tree::Node;
use crate::inventory::values::{
    AbsolutePath, Code, GoDuration, Mode, PackageName, Scalar, SysctlKey, Text, UnitName, Word,
};

macro_rules! kinds {
    ($($name:literal => $variant:ident),*) => {
        #[derive(Debug)]
        pub enum Kind {
            $($variant($variant)),*
        }

        impl Kind {
            pub fn decode(mut node: Node, source: &Source, findings: &mut Findings) -> Option<Self> {
                let kind = node.remove(&["kind"]).map(|kind| kind.to_json()).unwrap_or_default();
                match kind.as_str().unwrap_or_default() {
                    $($name => source.decode(&mut node, "tasks.resource", findings).map(Self::$variant),)*
                    other => {
                        let message = if kind.is_string() { format!("unknown kind `{other}`") } else { "needs a `kind`".into() };
                        let error = Diagnostic::new(format!("tasks.resource: {message}"));
                        findings.error(error.suggest(other, [$($name),*]).at(source.at(node.line)));
                        None
                    }
                }
            }
        }
    };
}

kinds!(
    "file" => File, "template" => Template, "package" => Package, "service" => Service, "sysctl" => Sysctl,
    "module" => Module, "mount" => Mount, "command" => Command, "collect" => Collect, "drain" => Drain,
    "reboot" => Reboot
);

#[derive(Debug, Deserialize)]
pub struct File {
    pub path: AbsolutePath,
    pub content: Option<String>,
    pub source: Option<LocalBytes>,
    #[serde(default)]
    pub state: FileState,
    pub mode: Option<Mode>,
    pub owner: Option<Word>,
    pub group: Option<Word>,
    #[serde(default)]
    pub secret: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileState {
    #[default]
    Present,
    Directory,
    Absent,
}

#[derive(Debug, Deserialize)]
pub struct Template {
    pub path: AbsolutePath,
    pub content: Option<String>,
    pub source: Option<LocalFile>,
    pub mode: Option<Mode>,
    pub owner: Option<Word>,
    pub group: Option<Word>,
    #[serde(default)]
    pub secret: bool,
}

impl Template {
    pub fn text(&self) -> &str {
        self.source.as_ref().map(|file| &file.text).or(self.content.as_ref()).map_or("", String::as_str)
    }
}

#[derive(Debug, Deserialize)]
pub struct Package {
    #[serde(default)]
    pub names: Vec<PackageName>,
    #[serde(default)]
    pub state: PackageState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PackageState {
    #[default]
    Present,
    Latest,
    Absent,
}

#[derive(Debug, Deserialize)]
pub struct Service {
    pub name: UnitName,
    pub state: Option<ServiceState>,
    pub enabled: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ServiceState {
    Started,
    Stopped,
    Restarted,
    Reloaded,
}

#[derive(Debug, Deserialize)]
pub struct Sysctl {
    pub values: BTreeMap<SysctlKey, Scalar>,
}

#[derive(Debug, Deserialize)]
pub struct Module {
    pub names: Vec<Word>,
}

#[derive(Debug, Deserialize)]
pub struct Mount {
    pub path: AbsolutePath,
    pub source: Option<Text>,
    #[serde(rename = "type")]
    pub kind: Option<Word>,
    pub options: Option<Text>,
    #[serde(default)]
    pub state: MountState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MountState {
    #[default]
    Mounted,
    Absent,
}

#[derive(Debug, Deserialize)]
pub struct Command {
    pub run: Code,
    pub unless: Option<Code>,
    pub creates: Option<AbsolutePath>,
    pub timeout: Option<GoDuration>,
}

#[derive(Debug, Deserialize)]
pub struct Collect {
    pub run: Code,
}

#[derive(Debug, Deserialize)]
pub struct Drain {}

#[derive(Debug, Deserialize)]
pub struct Reboot {
    pub timeout: Option<GoDuration>,
}

impl Kind {
    /// Whether it acts each time that it is reached, having no state to compare with.
    pub fn always_acts(&self) -> bool {
        match self {
            Self::Command(command) => command.unless.is_none() && command.creates.is_none(),
            Self::Service(service) => {
                matches!(service.state, Some(ServiceState::Restarted | ServiceState::Reloaded))
            }
            Self::Collect(_) | Self::Drain(_) | Self::Reboot(_) => true,
            _ => false,
        }
    }
}
