//! Older releases of Kubernetes, and CRI-O. Neither crictl nor CRI-O is packaged, so their archives come from
//! `$KPROV_CRICTL` and `$KPROV_CRIO`, under the names that their makers give them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::add_ons::{depot, online};
use crate::lab::Lab;
use crate::support::{part, run, version_of};

/// Copies the archive into a mirror with its checksum, and returns its version. `folder` may have `VERSION`.
fn publish(variable: &str, mirror: &Path, folder: &str, suffix: &str) -> String {
    let archive = PathBuf::from(
        std::env::var(variable).unwrap_or_else(|_| panic!("set ${variable}; see docs/testing.md")),
    );
    let name = archive.file_name().unwrap().to_str().unwrap();
    let version =
        name.rsplit_once('v').unwrap().1.trim_end_matches(".tar.gz").trim_end_matches("-linux-amd64");
    let folder = mirror.join(folder.replace("VERSION", version));
    fs::create_dir_all(&folder).unwrap();
    fs::copy(&archive, folder.join(name)).unwrap();
    let sum = run(Command::new("sha256sum").arg(name).current_dir(&folder)).exits(0).stdout;
    fs::write(folder.join(format!("{name}.{suffix}")), sum).unwrap();
    version.into()
}

fn publish_crictl(mirror: &Path) -> String {
    publish(
        "KPROV_CRICTL",
        mirror,
        "github.com/kubernetes-sigs/cri-tools/releases/download/vVERSION",
        "sha256",
    )
}

fn upgrade_through(versions: &[&str]) {
    let lab = Lab::bare(&["plain", "plain"]);
    let mirror = part("run").join("mirror");
    for releases in ["releases", "old-releases/mirror"] {
        run(Command::new("cp").arg("-asT").arg(part(releases)).arg(&mirror)).exits(0);
    }
    let (crictl, containerd) = (publish_crictl(&mirror), version_of("containerd1"));
    for (step, version) in versions.iter().enumerate() {
        let images = ["old-releases", ""].map(|folder| part(folder).join(format!("images-{version}.tar")));
        // The lab's CoreDNS is too old for kubeadm's own Corefile.
        lab.set(&format!(
            "cluster = {{ kubernetes = '{version}', encrypt_secrets = true }}
            [all]
            sources.folder = {mirror:?}
            images.archives = [{:?}]
            crictl.version = '{crictl}'
            containerd.version = '{containerd}'
            preflight.kubeadm_ignore = ['CoreDNSUnsupportedPlugins']",
            images.iter().find(|archive| archive.exists()).unwrap()
        ));

        lab.kprov("apply --yes").exits(0).says(&format!("w1: {version}, no taints")).says("ok      service");

        lab.kubectl(&format!("create secret generic of-{step} --from-literal version={version}"));
        let kept = lab.kubectl(r#"get secrets --field-selector type=Opaque -o go-template='{{range .items}}{{.data.version | base64decode}} {{end}}'"#);
        assert_eq!(kept, versions[..=step].join(" "));
        assert!(lab.kubectl("get --raw /version").contains(&format!("v{version}")));
    }
    lab.kprov("plan --exit-code").exits(0);
}

#[test]
fn a_cluster_goes_from_1_29_to_1_34_a_minor_at_a_time_and_keeps_its_data() {
    upgrade_through(&["1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.3"]);
}

#[test]
fn a_cluster_goes_from_1_24_to_1_25_and_keeps_its_data() {
    upgrade_through(&["1.24.3", "1.25.3"]);
}

#[test]
fn a_cluster_on_real_cri_o_passes_verification() {
    let lab = Lab::bare(&["plain", "plain"]);
    let depot = depot(&lab);
    let web = depot.folder.join("web");
    let crio = publish("KPROV_CRIO", &web, "storage.googleapis.com/cri-o/artifacts", "sha256sum");
    let versions = format!("all.crio.version = '{crio}'\nall.crictl.version = '{}'", publish_crictl(&web));
    lab.set(&format!("all.runtime = 'cri-o'\n{}{versions}", online("all", &depot)));
    lab.unset_local_sources();
    ["containerd", "runc"].iter().for_each(|key| lab.unset("/all", key));

    lab.kprov("apply").exits(0).says("ok      service");

    assert!(lab.kubectl("get nodes -o wide").contains(&format!("cri-o://{crio}")));
    lab.kprov("plan --exit-code").exits(0);
    lab.kprov("doctor").exits(0);
    lab.kprov("etcd backup --out backup.tar").exits(0);
    lab.kprov("reset --all --yes").exits(0);
    assert_eq!(lab.on(2, "pgrep -l 'crio|conmon' || ls /usr/local/bin"), "");
}
