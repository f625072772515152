//! The resources that an operator's task can declare.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::diagnostic::{Diagnostic, Findings};
use crate::inventory::local::{LocalBytes, LocalFile};
use crate::inventory::tree::TomlNode;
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
            pub fn schemas(mut generator: schemars::SchemaGenerator) -> Vec<(&'static str, schemars::Schema)> {
                vec![$(($name, generator.root_schema_for::<$variant>())),*]
            }

            pub fn decode(mut node: TomlNode, findings: &mut Findings) -> Option<Self> {
                let kind = node.remove(&["kind"]).map(|kind| kind.to_json()).unwrap_or_default();
                match kind.as_str().unwrap_or_default() {
                    $($name => node.decode("tasks.resource", findings).map(Self::$variant),)*
                    other => {
                        let message = if kind.is_string() { format!("unknown kind `{other}`") } else { "needs a `kind`".into() };
                        let error = Diagnostic::new(format!("tasks.resource: {message}"));
                        findings.error(error.suggest(other, [$($name),*]).at(node.location()));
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

/// A file, written whole or not at all and byte for byte; or a folder.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct File {
    /// Where it is on the host.
    pub path: AbsolutePath,
    /// Its text.
    pub content: Option<String>,
    /// A local file, in place of `content`.
    pub source: Option<LocalBytes>,
    /// `"present"` by default.
    #[serde(default)]
    pub state: FileState,
    /// Such as `"0640"`. Without it a file keeps its own, and a new one gets 0644.
    pub mode: Option<Mode>,
    /// A name or a number.
    pub owner: Option<Word>,
    /// A name or a number.
    pub group: Option<Word>,
    /// Hides the diff, and gives a new file mode 0600.
    #[serde(default)]
    pub secret: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FileState {
    #[default]
    Present,
    Directory,
    Absent,
}

/// A file that is [filled in](playbooks.md#templates) for each host.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Template {
    /// Where it is on the host.
    pub path: AbsolutePath,
    /// Jinja text.
    pub content: Option<String>,
    /// A local file, in place of `content`.
    pub source: Option<LocalFile>,
    /// As for a file.
    pub mode: Option<Mode>,
    /// A name or a number.
    pub owner: Option<Word>,
    /// A name or a number.
    pub group: Option<Word>,
    /// As for a file. A template that uses `secrets` is secret anyway.
    #[serde(default)]
    pub secret: bool,
}

impl Template {
    pub fn text(&self) -> &str {
        self.source.as_ref().map(|file| &file.text).or(self.content.as_ref()).map_or("", String::as_str)
    }
}

/// The distribution's packages.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Package {
    /// Only `latest` does without. It then updates all but Kubernetes and the container runtime.
    #[serde(default)]
    pub names: Vec<PackageName>,
    /// `"present"` by default. `latest` refreshes the package lists, also for a plan.
    #[serde(default)]
    pub state: PackageState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PackageState {
    #[default]
    Present,
    Latest,
    Absent,
}

/// A systemd unit.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Service {
    /// Such as `chrony` or `fstrim.timer`.
    pub name: UnitName,
    /// On a node, a restart or stop waits for a rolling slot.
    pub state: Option<ServiceState>,
    /// Whether it starts at boot.
    pub enabled: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ServiceState {
    Started,
    Stopped,
    Restarted,
    Reloaded,
}

/// Kernel parameters, now and at boot. They are reverted if a fresh login then fails.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Sysctl {
    /// By name.
    pub values: BTreeMap<SysctlKey, Scalar>,
}

/// Kernel modules, loaded now and at boot.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Module {
    /// As modprobe takes them.
    pub names: Vec<Word>,
}

/// A file system, mounted and in `/etc/fstab`, which is put back if the mount fails.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Mount {
    /// The mount point.
    pub path: AbsolutePath,
    /// As in fstab.
    pub source: Option<Text>,
    /// As in fstab.
    #[serde(rename = "type")]
    pub kind: Option<Word>,
    /// `defaults` by default.
    pub options: Option<Text>,
    /// `"mounted"` by default.
    #[serde(default)]
    pub state: MountState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MountState {
    #[default]
    Mounted,
    Absent,
}

/// [Shell code](playbooks.md#shell-code). With no guard it runs every time.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Command {
    /// What to do.
    pub run: Code,
    /// It is skipped if this succeeds, and this must succeed afterwards.
    pub unless: Option<Code>,
    /// It is skipped if this exists, and this must exist afterwards.
    pub creates: Option<AbsolutePath>,
    /// `10m` by default.
    pub timeout: Option<GoDuration>,
}

/// Shell code whose output goes into the run's archive, masked, whatever its status.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Collect {
    /// It must change nothing, and end within three minutes.
    pub run: Code,
}

/// Drains the node. It is uncordoned after its last task, once it is healthy, unless it was cordoned
/// before.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Drain {}

/// Reboots, and waits for the new boot; on a node also for etcd, the API server and Ready.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Reboot {
    /// How long the host may be away; `10m` by default.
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
