//! Container images: imported from local archives, and pulled before kubeadm needs them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use super::payload::Stretch;
use super::{Action, Cause, Change, Need, Resource, Step};
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::host::ContainerRuntime;
use crate::shell::Script;
use crate::text::joined;

/// Keeps the kubelet from collecting an image that could not be pulled again.
pub const PINNED: &str = "io.cri-containerd.pinned";

/// Only a pull that keeps making progress gets this far.
pub const LONGEST_PULL: Duration = Duration::from_secs(6 * 3600);

/// What the error of a pull says if another try would not help.
pub const REFUSALS: [&str; 8] = [
    "not found",
    "manifest unknown",
    "unauthorized",
    "denied",
    "forbidden",
    "x509",
    "no such host",
    "is unreachable",
];

/// Defines `patiently`.
fn retrying_pulls() -> Script {
    sh!("pull").with("refusals", REFUSALS.join("|"))
}

/// The images that containerd has, each with its digest and labels.
pub struct StoredImages(BTreeMap<String, (String, String)>);

impl StoredImages {
    const COMMAND: &str = "present";

    pub fn probe(machine: Machine) -> Probe {
        // Both would wait for a daemon that is not running.
        let list = match machine.host.runtime {
            ContainerRuntime::Containerd => {
                Script::new("systemctl -q is-active containerd; ctr -n k8s.io images ls")
            }
            ContainerRuntime::CriO => {
                let as_ctr = r#"| awk '{ print $1 ":" $2, "-", $3, "-"; print $1 "@" $3, "-", $3, "-" }'"#;
                let list = machine.crictl().args(["images", "--digests", "--no-trunc"]);
                Script::new("systemctl -q is-active crio").then(list.group(as_ctr))
            }
        };
        Probe::default().command(Self::COMMAND, list)
    }

    /// A runtime that does not run yet counts as one without images.
    pub fn of(seen: &Observation) -> Self {
        let row = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, _, digest, .., labels] => Some((name.into(), (digest.into(), labels.into()))),
            _ => None,
        };
        Self(seen.printed(Self::COMMAND).unwrap_or_default().lines().skip(1).filter_map(row).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn digest(&self, name: &str) -> Option<&String> {
        self.0.get(name).map(|(digest, _)| digest)
    }

    pub fn has_label(&self, name: &str, key: &str) -> bool {
        self.0.get(name).is_some_and(|(_, labels)| labels.split([',', '=']).any(|word| word == key))
    }
}

/// containerd checks each blob's digest, and names an image only once all of it is in.
/// From version 2 on it also sets the labels, which saves a ctr for each image. `label` must follow.
pub fn import(labels: &[&str]) -> Script {
    sh!("import_images").over(labels.iter().map(|label| format!("--label={label}")))
}

/// Sets labels, each as `KEY=VALUE`, on those images that lack one.
pub fn label(names: impl IntoIterator<Item = impl Display>, labels: &[&str]) -> Option<Step> {
    let filter =
        joined(labels.iter().map(|label| format!("labels.\"{}", label.replacen('=', "\"==", 1))), ",");
    let list = Script::new(r#"labelled=$(ctr -n k8s.io images ls -q "$filter")"#).with("filter", filter);
    let one = |name| {
        let unless_labelled =
            r#"echo "$labelled" | grep -qxF -e "$name" || ctr -n k8s.io images label >/dev/null "$name""#;
        Script::new(unless_labelled).args(labels).with("name", name)
    };
    names.into_iter().map(one).reduce(Script::then).map(|each| list.then(each).into())
}

pub fn unlabel(names: impl IntoIterator<Item = impl Display>, keys: &[&str]) -> Option<Step> {
    let emptied = || keys.iter().map(|key| format!("{key}="));
    let one = |name| Script::new("ctr -n k8s.io images label >/dev/null").arg(name).args(emptied());
    names.into_iter().map(one).reduce(Script::then).map(Step::from)
}

/// An image's name as containerd stores it.
pub fn full_name(image: &str) -> String {
    let name = match image.split_once('/') {
        Some((registry, _)) if registry.contains(['.', ':']) || registry == "localhost" => image.to_owned(),
        Some(_) => format!("docker.io/{image}"),
        None => format!("docker.io/library/{image}"),
    };
    let (repository, last) = name.rsplit_once('/').unwrap_or_default();
    match last.split_once('@') {
        Some((tagged, digest)) => {
            format!("{repository}/{}@{digest}", tagged.split(':').next().unwrap_or(tagged))
        }
        None if last.contains(':') => name,
        None => format!("{name}:latest"),
    }
}

/// An image's name and tag, without its digest.
pub fn name_and_tag(image: &str) -> Option<(&str, &str)> {
    image.split('@').next()?.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'))
}

pub struct Archives<'a>(pub Machine<'a>);

impl Resource for Archives<'_> {
    fn probe(&self) -> Probe {
        StoredImages::probe(self.0)
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (stored, mut change) = (StoredImages::of(seen), Change::new("pin the imported images"));
        let (mut names, pin) = (Vec::new(), format!("{PINNED}=pinned"));
        for archive in &self.0.host.images.archives {
            let images = self.0.survey.archives.get(&archive.0).map_or(&[][..], Vec::as_slice);
            let is_lacking = images.iter().any(|image| stored.digest(image).is_none());
            if is_lacking {
                names.extend(archive.0.file_name().map(|name| name.to_string_lossy()));
                change.then(Action::Feed {
                    payload: Stretch::whole(&archive.0).into(),
                    script: import(&[&pin]),
                });
                change.summary = format!("import the images of {}", names.join(", "));
            }
            let unpinned = images.iter().filter(|image| is_lacking || !stored.has_label(image, PINNED));
            change.steps.extend(label(unpinned, &[&pin]));
        }
        // Images come and go, and no pod is touched.
        change.cause = Cause::Routine;
        Ok(change.into())
    }
}

pub struct Pulls<'a> {
    pub machine: Machine<'a>,
    /// Prints kubeadm's images, once it is there to ask. It sets `$config` to kubeadm's.
    pub list: Script,
    /// A part of the name of each of those that the host does not need.
    pub unused: Vec<String>,
    /// Prints the sandbox images that it needs besides.
    pub sandboxes: Script,
    /// Whether the host's archives seem to have them all.
    pub are_archived: bool,
}

impl Resource for Pulls<'_> {
    fn probe(&self) -> Probe {
        StoredImages::probe(self.machine)
            .command("listed", self.list.clone())
            .command("sandboxes", self.sandboxes.clone())
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut change = Change::new("pull whichever of the node's images it lacks");
        change.cause = Cause::Routine;
        if !["listed", "sandboxes", StoredImages::COMMAND].iter().all(|command| seen.succeeded(command)) {
            // Only a plan sees this: by the task's turn, kubeadm and containerd are there.
            change.then(
                self.list
                    .clone()
                    .then(self.sandboxes.clone())
                    .then(Script::new("systemctl -q is-active").arg(self.machine.host.runtime.name())),
            );
            return Ok(change.into());
        }
        let (listed, sandboxes, stored) =
            (seen.printed("listed")?, seen.printed("sandboxes")?, StoredImages::of(seen));
        let used = listed.lines().filter(|image| !self.unused.iter().any(|part| image.contains(part)));
        let lacking: indexmap::IndexSet<String> = used
            .chain(sandboxes.lines())
            .map(full_name)
            .filter(|image| stored.digest(image).is_none())
            .collect();
        if let Some(bundle) = self.machine.survey.bundle.as_ref().filter(|_| !lacking.is_empty()) {
            return Err(bundle.lacks(&joined(lacking, ", ")));
        }
        // ctr takes a password only as an argument, so the runtime has to pull with its own.
        if !lacking.is_empty()
            && self.machine.host.runtime == ContainerRuntime::Containerd
            && self.machine.host.registries.values().any(|registry| registry.password.is_some())
        {
            let pull = retrying_pulls().then(sh!("pull_by_kubeadm"));
            change.long("pulling kubeadm's images", LONGEST_PULL, self.list.clone().then(pull));
            change.proves_itself = true;
            return Ok(change.into());
        }
        for image in &lacking {
            let script = self.machine.proxy_exports()?.then(retrying_pulls()).then(
                sh!("pull_image").with("image", image).with("socket", self.machine.host.runtime.socket()),
            );
            change.long(format!("pulling {image}"), LONGEST_PULL, script);
        }
        Ok(change.into())
    }

    /// The kubelet pulls what a worker runs.
    fn at_boot(&self) -> Result<Need> {
        Ok(Need::Nothing)
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        // The images of a bundle or an archive are not imported yet.
        if self.machine.survey.bundle.is_some() || self.are_archived {
            Ok(Need::Nothing)
        } else {
            self.need(seen)
        }
    }
}
