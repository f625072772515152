//! Programs that come from their makers' releases, a mirror of them or a local folder.

use std::time::Duration;

use serde::Deserialize;

use super::change::{Checksum, Origin};
use super::{Action, Cause, Change, Need, Resource, Step};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::{Machine, Observation, Probe, paths};
use crate::inventory::host::{Architecture, ContainerRuntime};
use crate::inventory::sources::{STATIC_CONTAINERD, Sources};
use crate::inventory::{Host, Version, versions};
use crate::shell::Script;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Program {
    Kubeadm,
    Kubelet,
    Kubectl,
    Containerd,
    Runc,
    CniPlugins,
    Crictl,
    Helm,
    Crio,
    Etcd,
}

impl Program {
    pub const ALL: [Program; 10] = [
        Self::Kubeadm,
        Self::Kubelet,
        Self::Kubectl,
        Self::Containerd,
        Self::Runc,
        Self::CniPlugins,
        Self::Crictl,
        Self::Helm,
        Self::Crio,
        Self::Etcd,
    ];

    pub fn of(runtime: ContainerRuntime) -> Self {
        if runtime == ContainerRuntime::CriO { Self::Crio } else { Self::Containerd }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Kubeadm => "kubeadm",
            Self::Kubelet => "kubelet",
            Self::Kubectl => "kubectl",
            Self::Containerd => "containerd",
            Self::Runc => "runc",
            Self::CniPlugins => "cni-plugins",
            Self::Crictl => "crictl",
            Self::Helm => "helm",
            Self::Crio => "crio",
            Self::Etcd => "etcd",
        }
    }

    /// The inventory's version, or else the installed one: a new kprov's defaults upgrade nothing.
    pub fn version(self, machine: Machine) -> Version {
        let (host, kubernetes) = (machine.host, machine.inventory.cluster.kubernetes);
        let mut installed = machine.facts.installed.get(self.name()).map(|installed| installed.version);
        let asked = match self {
            Self::Kubeadm | Self::Kubelet | Self::Kubectl => return kubernetes,
            Self::Etcd => return etcd_version(machine),
            Self::Containerd => host.containerd.version,
            Self::Runc => host.runc.version,
            Self::CniPlugins => host.cni_plugins.version,
            Self::Helm => host.helm.version,
            Self::Crictl => host.crictl.version,
            // CRI-O follows the minor of Kubernetes.
            Self::Crio => {
                installed = installed.filter(|own| own.minor == kubernetes.minor);
                host.crio.version
            }
        };
        asked.or(installed).unwrap_or_else(|| machine.survey.default_version(self.name()))
    }

    /// The path of somebody else's copy, if it is the right version and so stays in use.
    pub fn foreign_path<'a>(self, machine: Machine<'a>) -> Option<&'a str> {
        let installed = machine.facts.installed.get(self.name())?;
        installed.foreign_path.as_deref().filter(|_| installed.version == self.version(machine))
    }

    /// Where kprov's copy goes.
    pub fn folder(self, host: &Host) -> String {
        match self {
            Self::CniPlugins => "/opt/cni/bin".into(),
            // CRI-O brings its own crun, runc and conmon, which must not hide the host's.
            Self::Crio => format!("{}/cri-o", host.own_bin_dir().unwrap_or("/usr/local/lib")),
            _ => host.bin_dir().into(),
        }
    }

    pub fn path(self, machine: Machine) -> String {
        let folder = self.folder(machine.host);
        self.foreign_path(machine).map_or(format!("{folder}/{}", self.name()), String::from)
    }

    /// The release file as `HOST/PATH`, and where it is to be had.
    pub fn origin(self, machine: Machine, architecture: Architecture) -> Result<(String, Origin)> {
        self.origin_of(self.version(machine), machine, architecture)
    }

    pub fn origin_of(
        self,
        version: Version,
        machine: Machine,
        architecture: Architecture,
    ) -> Result<(String, Origin)> {
        let (sources, bundle) = (&machine.host.sources, machine.survey.bundle.as_deref());
        // A bundle is made without asking the hosts, so it has the build that runs on any.
        let glibc = machine.facts.glibc.filter(|_| bundle.is_none());
        let build = self.build(sources, version, architecture, glibc);
        let (file, listing) = self.release_files(build, version, architecture.name());
        let pin = sources.pin(build, version, architecture);
        let own_url = pin.and_then(|pin| pin.url.as_ref());
        let pinned = pin.and_then(|pin| pin.sha256.as_deref()).map(str::to_lowercase);
        let name = file.rsplit('/').next().unwrap_or_default().to_owned();
        let base = sources.mirror.as_ref().map_or("https:/", |mirror| mirror.0.trim_end_matches('/'));
        let origin = match (bundle, &sources.folder) {
            (Some(bundle), _) => Origin::Bundle(bundle.file(&file).and_then(|blob| {
                match pinned {
                    Some(pinned) if pinned != blob.sha256 => {
                        Err(Diagnostic::new(format!("cannot use the bundle's {file}"))
                            .caused_by(format!(
                                "its checksum is {}, but sources.files says {pinned}",
                                blob.sha256
                            ))
                            .hint("make the bundle again from this inventory"))
                    }
                    _ => Ok(blob),
                }
            })),
            (_, Some(folder)) if own_url.is_none() => Origin::Folder {
                file: folder.0.join(&file),
                checksum: pinned
                    .map_or(Checksum::Listed { at: folder.0.join(listing), name }, Checksum::Pinned),
            },
            _ => Origin::Web {
                url: own_url.map_or(format!("{base}/{file}"), |url| url.0.clone()),
                checksum: pinned
                    .map_or(Checksum::Listed { at: format!("{base}/{listing}"), name }, Checksum::Pinned),
                proxy: machine.proxy_exports()?,
            },
        };
        Ok((file, origin))
    }

    /// containerd has two. If only one is pinned, the other would get past the pin, so glibc has no say.
    fn build(
        self,
        sources: &Sources,
        version: Version,
        architecture: Architecture,
        glibc: Option<Version>,
    ) -> &'static str {
        if self != Self::Containerd {
            return self.name();
        }
        let mut builds = [self.name(), STATIC_CONTAINERD];
        if glibc < Some(Version::new(2, 35, 0)) {
            builds.reverse();
        }
        builds
            .into_iter()
            .find(|build| sources.pin(build, version, architecture).is_some())
            .unwrap_or(builds[0])
    }

    fn is_needed(self, machine: Machine) -> bool {
        let (host, inventory, has_crio) =
            (machine.host, machine.inventory, machine.runtime() == Some(ContainerRuntime::CriO));
        match self {
            // kubeadm called it up to 1.31.
            Self::Crictl => {
                host.crictl.version.is_some()
                    || has_crio
                    || machine.runtime().is_some() && inventory.cluster.minor() <= 31
            }
            Self::Containerd | Self::Runc => machine.runtime() == Some(ContainerRuntime::Containerd),
            Self::Crio => has_crio,
            Self::Kubelet | Self::CniPlugins => machine.runtime().is_some(),
            // Also for its tools, where a backup or a restore cannot take them from an image.
            Self::Etcd => {
                let has_tools = machine.facts.seen.has(&format!("{}etcd", paths::INSTALLED));
                host.holds_cluster_state() && (inventory.cluster.etcd.is_service() || has_crio || has_tools)
            }
            Self::Helm => host.is_control_plane() && (host.helm.version.is_some() || inventory.has_charts()),
            Self::Kubeadm | Self::Kubectl => true,
        }
    }

    /// The release file and its checksum file, as `HOST/PATH`.
    pub fn release_files(self, build: &str, version: Version, arch: &str) -> (String, String) {
        let github =
            |project: &str, file: &str| format!("github.com/{project}/releases/download/v{version}/{file}");
        let (file, suffix) = match self {
            Self::Kubeadm | Self::Kubelet | Self::Kubectl => {
                (format!("dl.k8s.io/release/v{version}/bin/linux/{arch}/{}", self.name()), "sha256")
            }
            Self::Crio => (
                format!("storage.googleapis.com/cri-o/artifacts/cri-o.{arch}.v{version}.tar.gz"),
                "sha256sum",
            ),
            Self::Etcd => {
                let file = |name: &str| github("etcd-io/etcd", name);
                return (file(&format!("etcd-v{version}-linux-{arch}.tar.gz")), file("SHA256SUMS"));
            }
            Self::Helm => (format!("get.helm.sh/helm-v{version}-linux-{arch}.tar.gz"), "sha256sum"),
            Self::Containerd => (
                github("containerd/containerd", &format!("{build}-{version}-linux-{arch}.tar.gz")),
                "sha256sum",
            ),
            Self::Runc => {
                let file = |name: &str| github("opencontainers/runc", &format!("runc.{name}"));
                return (file(arch), file("sha256sum"));
            }
            Self::CniPlugins => (
                github("containernetworking/plugins", &format!("cni-plugins-linux-{arch}-v{version}.tgz")),
                "sha256",
            ),
            Self::Crictl => (
                github("kubernetes-sigs/cri-tools", &format!("crictl-v{version}-linux-{arch}.tar.gz")),
                "sha256",
            ),
        };
        (file.clone(), format!("{file}.{suffix}"))
    }
}

fn etcd_version(machine: Machine) -> Version {
    let cluster = &machine.inventory.cluster;
    let installed_on = |machine: Machine| Some(machine.facts.installed.get(Program::Etcd.name())?.version);
    let newest = versions::of(Program::Etcd.name()).default_for(cluster.minor());
    let fits = |version: &Version| version.minor == newest.minor;
    let default = Some(machine.survey.default_version(Program::Etcd.name())).filter(fits).unwrap_or(newest);
    match cluster.etcd.is_service() {
        // A new member runs what the others do.
        true => cluster
            .etcd
            .version
            .or(installed_on(machine))
            .or(machine.survey.first_etcd().and_then(installed_on)),
        // Beside a pod only its tools are used, which must keep up with kubeadm's image.
        false => cluster
            .etcd
            .image_tag
            .as_deref()
            .and_then(Version::find_in)
            .or(installed_on(machine).filter(fits)),
    }
    .unwrap_or(default)
}

pub struct Release<'a> {
    machine: Machine<'a>,
    program: Program,
    version: Version,
}

impl<'a> Release<'a> {
    /// `None` when the host needs no copy from kprov.
    pub fn new(machine: Machine<'a>, program: Program) -> Option<Self> {
        (program.is_needed(machine) && program.foreign_path(machine).is_none()).then(|| Self {
            machine,
            program,
            version: program.version(machine),
        })
    }

    /// etcd's tools, for a host whose image of etcd lacks them.
    pub fn of_etcd_tools(machine: Machine<'a>) -> Self {
        Self { machine, program: Program::Etcd, version: Program::Etcd.version(machine) }
    }

    /// With this version, if there is one, in place of the inventory's.
    pub fn at(self, version: Option<Version>) -> Self {
        Self { version: version.unwrap_or(self.version), ..self }
    }

    pub fn origin(&self) -> Result<Origin> {
        Ok(self.program.origin_of(self.version, self.machine, self.machine.architecture())?.1)
    }

    fn folder(&self) -> String {
        self.program.folder(self.machine.host)
    }

    fn summary(&self) -> String {
        let (name, version, facts) = (self.program.name(), self.version, self.machine.facts);
        let record = facts.seen.text(&format!("{}{name}", paths::INSTALLED));
        let installed_in = record.lines().nth(1).and_then(|line| line.rsplit(' ').next()?.rsplit_once('/'));
        match facts.installed.get(name).map(|installed| installed.version) {
            None => format!("install {name} {version}"),
            Some(old) if old != version => format!("replace {name} {old} with {version}"),
            Some(_) if installed_in.is_some_and(|(old, _)| old != self.folder()) => {
                format!("move {name} {version} to {}", self.folder())
            }
            Some(_) => format!("install {name} {version} again, as its files were altered"),
        }
    }

    /// Where the file lies between its download and its installation.
    fn staged(&self) -> String {
        let name = self.program.name();
        match self.folder_in_archive().is_some() || self.program == Program::Kubelet {
            true => format!("{}staging/{name}", paths::STATE),
            // Beside its place, or it might have to be copied to another file system.
            false => format!("{}/.{name}.kprov-staged", self.folder()),
        }
    }

    /// The file that says which release `Staged` has left, and what it says of this one.
    fn mark(&self) -> Result<(String, String)> {
        let text = format!("{} {}", self.version, self.origin()?.pinned_checksum().unwrap_or_default());
        Ok((format!("{}.release", self.staged()), text))
    }

    fn is_installed(&self, seen: &Observation) -> bool {
        seen.printed("intact").is_ok_and(|intact| Version::parse(&intact) == Some(self.version))
    }

    /// The download, unless the file is there already.
    fn fetch(&self, seen: &Observation) -> Result<Vec<Step>> {
        let (mark, text) = self.mark()?;
        let fetch = Action::Fetch { origin: self.origin()?, to: self.staged() };
        let unmark = seen.has(&mark).then(|| Script::new("rm").arg(&mark).into());
        Ok(if seen.text(&mark) == text {
            Vec::new()
        } else {
            unmark.into_iter().chain([fetch.into()]).collect()
        })
    }

    /// `None` for a bare program.
    fn folder_in_archive(&self) -> Option<String> {
        let architecture = self.machine.architecture().name();
        Some(match self.program {
            Program::Containerd => "bin".into(),
            Program::CniPlugins | Program::Crictl => ".".into(),
            Program::Crio => "cri-o/bin".into(),
            Program::Etcd => format!("etcd-v{}-linux-{architecture}", self.version),
            Program::Helm => format!("linux-{architecture}"),
            Program::Kubeadm | Program::Kubelet | Program::Kubectl | Program::Runc => return None,
        })
    }

    fn with_helpers(&self, call: Script) -> Script {
        let record = format!("{}{}", paths::INSTALLED, self.program.name());
        sh!("release").then(call).with("record", record).with("folder", self.folder())
    }
}

impl Resource for Release<'_> {
    fn probe(&self) -> Probe {
        let mark = (self.program == Program::Kubelet).then(|| format!("{}.release", self.staged()));
        Probe::paths(mark).command("intact", self.with_helpers(Script::new("intact_version")))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (name, version, staged) = (self.program.name(), self.version, self.staged());
        if self.is_installed(seen) {
            return Ok(Need::Nothing);
        }
        let mut change = Change::new(self.summary());
        if self.machine.facts.has.read_only_bin_dir && self.program != Program::CniPlugins {
            let refusal = Diagnostic::new(format!("{} is read-only", self.machine.host.bin_dir()));
            change
                .blockers
                .push(refusal.hint("set bin_dir to a folder that can be written, such as /opt/bin"));
        }
        let install = match self.folder_in_archive() {
            Some(in_archive) => Script::new("install_archive").arg(in_archive),
            None => Script::new("install_program").arg(name),
        };
        let install = match self.program {
            Program::Containerd => {
                let root = self.machine.host.containerd.data_dir.as_deref();
                Script::new("note_other_users containerd")
                    .arg(root.unwrap_or(self.machine.facts.data_dirs.containerd()))
                    .then(install)
            }
            Program::Crio => Script::new("note_other_users crio /var/lib/containers/storage").then(install),
            _ => install,
        };
        let script = self.with_helpers(install).with("staged", &staged).with("version", version);
        change.steps.extend(self.fetch(seen)?);
        change.long(format!("installing {name}"), Duration::from_secs(300), script);
        let is_service = matches!(self.program, Program::Containerd | Program::Crio | Program::Kubelet)
            || self.program == Program::Etcd && self.machine.facts.runs_etcd_service();
        if is_service && self.machine.facts.installed.contains_key(name) {
            change.mark_pending(name);
        }
        Ok(change.proven())
    }
}

/// A release that is downloaded ahead of its installation.
pub struct Staged<'a>(pub Release<'a>);

impl Resource for Staged<'_> {
    fn probe(&self) -> Probe {
        self.0.probe()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (release, (mark, text)) = (&self.0, self.0.mark()?);
        let summary = format!("fetch {} {}", release.program.name(), release.version);
        let mut change =
            Change { steps: release.fetch(seen)?, cause: Cause::Routine, ..Change::new(summary) };
        if release.is_installed(seen) || change.steps.is_empty() {
            return Ok(Need::Nothing);
        }
        change.then(Script::new(r#"sync "$staged" "$staged.sha256""#).with("staged", release.staged()));
        change.then(Step::put_record(&mark, &text));
        Ok(change.proven())
    }
}
