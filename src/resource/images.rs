//! Container images: imported from local archives, and pulled before kubeadm needs them.

use std::collections::HashSet;
use std::time::Duration;

use super::change::{Action, Change, Step};
use super::payload::Stretch;
use super::{Need, Resource};
use crate::diagnostic::Result;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Site;
use crate::shell::Script;

fn present() -> Probe {
    // ctr would wait ten seconds for a daemon that is not running.
    Probe::default()
        .command("present", Script::new("systemctl -q is-active containerd; ctr -n k8s.io images ls -q"))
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

pub struct Archives<'a>(pub Site<'a>);

impl Resource for Archives<'_> {
    fn probe(&self) -> Probe {
        present()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let printed = seen.printed("present");
        let present: HashSet<&str> = printed.lines().collect();
        let mut change = Change::default();
        let mut names = Vec::new();
        for archive in &self.0.host.images.archives {
            let images = self.0.survey.archives.get(&archive.0).into_iter().flatten();
            if images.into_iter().any(|image| !present.contains(image.as_str())) {
                names.extend(archive.0.file_name().map(|name| name.to_string_lossy()));
                // containerd checks each blob's digest, and names an image only once all of it is in.
                let script = Script::new("ctr -n k8s.io images import - >/dev/null");
                change.then(Action::Feed { payload: Stretch::whole(&archive.0).into(), script });
            }
        }
        change.summary = format!("import the images of {}", names.join(", "));
        // The kubelet collects unused images, so their absence from a live node is nobody's edit.
        change.is_routine = true;
        Ok(change.into())
    }
}

pub struct Pulls<'a> {
    pub site: Site<'a>,
    /// Prints the images that the host needs, once kubeadm is there to ask.
    pub list: Script,
}

impl Resource for Pulls<'_> {
    fn probe(&self) -> Probe {
        present().command("needed", self.list.clone())
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut change = Change::new("pull whichever of the node's images it lacks");
        change.is_routine = true;
        if !seen.succeeded("needed") || !seen.succeeded("present") {
            // Only a plan sees this: by the task's turn, kubeadm and containerd are there.
            change.then(self.list.clone().then(Script::new("ctr version")));
            return Ok(change.into());
        }
        let (needed, present) = (seen.printed("needed"), seen.printed("present"));
        let needed: indexmap::IndexSet<String> = needed.lines().map(full_name).collect();
        for image in needed.iter().filter(|image| !present.lines().any(|line| line == *image)) {
            let pull = r#"if command -v crictl >/dev/null; then
                crictl --runtime-endpoint unix:///run/containerd/containerd.sock pull "$image"
            else
                ctr -n k8s.io images pull --hosts-dir /etc/containerd/certs.d "$image" >/dev/null
            fi"#;
            let script = self.site.proxy_exports()?.then(Script::new(pull).with("image", image));
            change.then(Step::long(format!("pulling {image}"), Duration::from_secs(900), script));
        }
        Ok(change.into())
    }
}
