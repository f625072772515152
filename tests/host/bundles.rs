use std::fs;
use std::io::{Seek, SeekFrom, Write};
use std::process::Command;

use crate::rig::Rig;
use crate::support::depot::{self, Depot};
use crate::support::{charts, part, run, version_of};

const PREPARE: &str = "apply --tags packages,programs,containerd,images";

/// Hosts whose inventory takes everything from the depot.
pub fn online(names: &[&str]) -> (Rig, Depot, String) {
    let rig = Rig::up(names);
    let depot = Depot::up(&rig.path(""), |program| rig.outside(program));
    depot.stock(&rig.path("images.tar"));
    let settings = format!(
        "cluster.verify.image = 'rig.test/pause:3.10'\nall.helm.version = '4.2.0'\nall.sources.mirror = '{}'\n{}",
        depot::WEB,
        depot.mirroring("all", "rig.test")
    );
    set(&rig, &settings);
    (rig, depot, settings)
}

pub fn set(rig: &Rig, settings: &str) {
    rig.set(settings);
    rig.unset("/all/sources", "folder");
    rig.unset("/all", "images");
}

fn images(rig: &Rig, host: &str) -> String {
    rig.on(
        host,
        "ctr -n k8s.io images ls -q 'labels.\"io.cri-containerd.pinned\"==pinned' | grep ^rig.test | xargs",
    )
}

#[test]
fn a_bundle_prepares_hosts_with_no_network_and_sends_each_what_it_lacks() {
    let (rig, depot, settings) = online(&["cp1", "w1"]);
    charts::write(&rig.path(""), "app", false);
    set(&rig, &format!("{settings}addons.app.chart = 'app'"));
    rig.kprov("bundle --out site.tar").exits(0).omits(depot::PASSWORD);
    rig.kprov(&format!("bundle --from site.tar --push {}/copy", depot::REGISTRY))
        .exits(0)
        .says("/copy/etcd:3.5.16-0");
    assert!(
        depot
            .folder
            .join("registry/docker/registry/v2/repositories/copy/pause/_manifests/tags/other")
            .exists()
    );
    drop(depot);

    rig.kprov(&format!("{PREPARE} --bundle site.tar")).exits(0);

    assert_eq!(images(&rig, "w1"), "rig.test/pause:3.10 rig.test/pause:3.10.1 rig.test/pause:other");
    assert!(images(&rig, "cp1").contains("rig.test/kube-apiserver:v1.34.3"));
    rig.on("w1", "ctr -n k8s.io images rm rig.test/pause:other");
    let again = rig.kprov(&format!("{PREPARE} --bundle site.tar --output json")).exits(0);
    assert_eq!(again.changed(), ["w1 import-bundle"]);
    // The layer is shared with an image that stayed, so only the index travels.
    assert!(again.json_lines().iter().filter_map(|event| event["total"].as_u64()).all(|bytes| bytes <= 2560));
}

#[test]
fn a_damaged_or_incomplete_bundle_is_refused_before_any_change() {
    let (rig, _depot, settings) = online(&["cp1", "w1"]);
    rig.kprov("bundle --out site.tar").exits(0);
    let apply = "apply --bundle site.tar";

    set(&rig, &format!("{settings}cluster.kubernetes = '1.33.4'"));
    rig.kprov(apply).exits(2).says("lacks kubeadm's images for this inventory");
    set(&rig, &format!("{settings}cluster.node_balancer = true"));
    rig.on("w1", "rm /usr/sbin/haproxy");
    rig.kprov(apply).exits(1).says("w1: packages: the host lacks haproxy, and so does the bundle");
    set(&rig, &settings);
    let mut file = fs::OpenOptions::new().write(true).open(rig.path("site.tar")).unwrap();
    file.seek(SeekFrom::Start(50 << 20)).and_then(|_| file.write_all(b"rot")).unwrap();
    rig.kprov(apply).exits(2).says("does not have its checksum");
    file.set_len(1 << 20).unwrap();
    rig.kprov(apply).exits(2).says("is not a whole bundle");

    rig.try_on("cp1", "test -e /var/lib/kprov").exits(1);
}

#[test]
fn a_package_that_a_host_lacks_comes_from_the_bundle_once_dpkg_is_free() {
    let (rig, depot, _) = online(&["cp1"]);
    let build = r#"mkdir -p debs root/DEBIAN root/usr/sbin; install /dev/null root/usr/sbin/iptables
        printf 'Package: iptables\nVersion: 99\nArchitecture: all\nMaintainer: test\nDescription: test\n' >root/DEBIAN/control
        dpkg-deb --root-owner-group -b root debs"#;
    run(Command::new("sh").args(["-ec", build]).current_dir(rig.path(""))).exits(0);
    rig.kprov("bundle --out site.tar --packages debs").exits(0);
    drop(depot);
    rig.on("cp1", "dpkg --remove --force-depends iptables");
    let hold = "import fcntl, time; fcntl.lockf(lock := open('/var/lib/dpkg/lock-frontend', 'w'), fcntl.LOCK_EX); time.sleep(5)";
    rig.on("cp1", &format!("systemd-run --unit upgrades python3 -c \"{hold}\""));

    rig.kprov("apply --tags packages --bundle site.tar").exits(0);

    assert_eq!(rig.on("cp1", "dpkg-query -Wf '${Version}' iptables"), "99");
}

#[test]
fn kubeadms_images_are_pulled_with_a_password_and_a_missing_one_fails_under_its_full_name() {
    let (rig, depot, settings) = online(&["cp1"]);
    set(&rig, &settings.replace("cluster.verify", "cluster.etcd.image_tag = 'absent'\ncluster.verify"));

    rig.kprov("apply")
        .exits(1)
        .says("rig.test/etcd:absent")
        .omits(depot::PASSWORD)
        .omits("running kubeadm init");

    assert!(rig.on("cp1", "ctr -n k8s.io images ls -q").contains("rig.test/kube-apiserver:v1.34.3"));
    assert!(depot.log("registry").contains("containerd/"));
    assert_eq!(rig.on("cp1", "stat -c %a /etc/containerd/config.toml"), "600");
}

/// A folder with runc for arm64 only, and a host that says that it is one.
fn with_arm64_runc(bytes: u64) -> (Rig, std::path::PathBuf) {
    let rig = Rig::up(&["cp1", "w1"]);
    let release =
        rig.path(&format!("files/github.com/opencontainers/runc/releases/download/v{}", version_of("runc")));
    fs::create_dir_all(&release).unwrap();
    fs::File::create(release.join("runc.arm64")).unwrap().set_len(bytes).unwrap();
    rig.wrap("cp1", "uname", r#"/usr/bin/uname "$@" | sed s/x86_64/aarch64/"#);
    rig.set("all.sources.folder = 'files'");
    (rig, release)
}

#[test]
fn the_files_of_a_hosts_own_architecture_are_named_before_any_change() {
    let (rig, release) = with_arm64_runc(1000);

    rig.kprov("apply --tags install-runc")
        .exits(2)
        .says("w1: install-runc")
        .says("runc.amd64 is missing")
        .omits("cp1:");

    rig.try_on("cp1", "test -e /var/lib/kprov").exits(1);
    fs::copy(part("runtime/usr/sbin/runc"), release.join("runc.amd64")).unwrap();
    rig.kprov("apply --tags install-runc").exits(0);
    assert_eq!(rig.on("cp1", "stat -c %s /usr/local/bin/runc"), "1000");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_stalled_upload_leaves_nothing_and_a_large_one_arrives_whole() {
    let (rig, release) = with_arm64_runc(700 << 20);
    let apply = "apply --tags install-runc --limit cp1";
    rig.wrap("cp1", "cat", r#"[ $# != 0 ] || { head -c 1000000; exec sleep 600; }; exec /usr/bin/cat "$@""#);

    rig.kprov(apply).exits(1).says("stalled");

    rig.on("cp1", "test ! -e /usr/local/bin/runc; rm /usr/local/sbin/cat");
    rig.kprov(apply).exits(0);
    let sum = run(Command::new("sha256sum").arg(release.join("runc.arm64"))).stdout;
    assert_eq!(rig.on("cp1", "sha256sum /usr/local/bin/runc")[..64], sum[..64]);
}
