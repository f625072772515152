use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::rig::Rig;
use crate::support::{depot, eventually, part, run, version_of};

const INSTALL: &str = "apply --tags install-runc";

/// A web server on the operator's side, over a copy of the runc release.
struct Mirror {
    server: Child,
}

fn release_folder() -> String {
    format!("github.com/opencontainers/runc/releases/download/v{}", version_of("runc"))
}

fn copy_release(rig: &Rig) {
    let to = rig.path("mirror").join(release_folder());
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    run(Command::new("cp").arg("-r").arg(part("releases").join(release_folder())).arg(to)).exits(0);
}

fn corrupt_release(rig: &Rig) {
    fs::write(rig.path("mirror").join(release_folder()).join("runc.amd64"), "not runc").unwrap();
}

impl Mirror {
    fn serve(rig: &Rig, address: &str) -> Self {
        copy_release(rig);
        let mut command = rig.outside("python3");
        command.args(["-u", "-m", "http.server", "-d", "mirror", "-b", address, "8000"]);
        let mut server = command
            .stdout(Stdio::piped())
            .stderr(fs::File::create(rig.path("requests")).unwrap())
            .spawn()
            .unwrap();
        BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        rig.set(&format!("all.sources.mirror = 'http://{address}:8000'"));
        rig.unset("/all/sources", "folder");
        Self { server }
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// Who asked for the program itself.
fn downloaders(rig: &Rig) -> Vec<String> {
    let log = fs::read_to_string(rig.path("requests")).unwrap();
    let mut clients: Vec<String> = log
        .lines()
        .filter(|line| line.contains("runc.amd64 "))
        .map(|line| line.split(' ').next().unwrap().into())
        .collect();
    clients.sort();
    clients
}

#[test]
fn hosts_download_for_themselves_where_they_can() {
    let rig = Rig::up(&["cp1", "w1"]);
    let _mirror = Mirror::serve(&rig, "192.0.2.1");

    rig.kprov(INSTALL).exits(0);

    assert_eq!(downloaders(&rig), ["192.0.2.11", "192.0.2.12"]);
    assert!(rig.on("w1", "runc --version").contains(&version_of("runc")));
}

#[test]
fn otherwise_the_operators_machine_downloads_once_and_keeps_the_file() {
    let rig = Rig::up(&["cp1", "w1"]);
    let _mirror = Mirror::serve(&rig, "127.0.0.1");

    rig.kprov(INSTALL).exits(0);
    rig.on("w1", "echo >>/usr/local/bin/runc");
    rig.kprov(INSTALL).exits(0).says("w1: done: install runc").says("as its files were altered");

    assert_eq!(downloaders(&rig), ["127.0.0.1"]);
    rig.on("w1", &format!("cmp /usr/local/bin/runc /parts/releases/{}/runc.amd64", release_folder()));
}

#[test]
fn a_download_with_a_wrong_checksum_leaves_nothing_on_the_host() {
    let rig = Rig::up(&["cp1"]);
    let _mirror = Mirror::serve(&rig, "192.0.2.1");
    corrupt_release(&rig);

    rig.kprov(INSTALL).exits(1).says("but should be");

    let left = "find /usr/local/bin -type f; find /var/lib/kprov -path '*/staging/*' -type f";
    assert_eq!(rig.on("cp1", left), "");
}

#[test]
fn a_local_file_with_a_wrong_checksum_never_arrives_whole() {
    let rig = Rig::up(&["cp1"]);
    copy_release(&rig);
    corrupt_release(&rig);
    rig.set("all.sources.folder = 'mirror'");

    rig.kprov(INSTALL).exits(1).says("runc.sha256sum says");

    eventually("the part that was sent is gone", || rig.on("cp1", "ls -A /usr/local/bin").is_empty());
}

#[test]
fn an_upload_that_arrives_in_part_is_not_installed() {
    let rig = Rig::up(&["cp1"]);
    rig.wrap("cp1", "cat", r#"[ $# != 0 ] || exec head -c -1; exec /usr/bin/cat "$@""#);

    rig.kprov(INSTALL).exits(1).says("only a part of the file arrived");

    assert_eq!(rig.on("cp1", "ls -A /usr/local/bin"), "");
}

#[test]
fn files_that_the_folder_lacks_are_named_before_any_change() {
    let rig = Rig::up(&["cp1"]);
    copy_release(&rig);
    rig.set("all.sources.folder = 'mirror'");

    rig.kprov("apply")
        .exits(2)
        .says("linux/amd64/kubeadm is missing")
        .says("linux/amd64/kubelet is missing")
        .omits("runc.amd64");

    rig.on("cp1", "test ! -e /var/lib/kprov");
}

#[test]
fn hosts_and_the_operators_machine_get_through_a_proxy_that_fails_one_request_in_three() {
    let (rig, mut depot, _) = crate::bundles::online(&["cp1"]);
    let settings = depot.behind_flaky_proxy(rig.outside("python3"), "rig.test");
    crate::bundles::set(&rig, &format!("cluster.verify.image = 'rig.test/pause:3.10'\n{settings}"));

    rig.kprov("apply --tags programs,containerd,images").exits(0);
    run(rig
        .command("bundle --out site.tar")
        .env("NO_PROXY", "")
        .env("no_proxy", "")
        .env("http_proxy", depot::PROXY)
        .env("HTTP_PROXY", depot::PROXY))
    .exits(0);

    assert!(rig.on("cp1", "ctr -n k8s.io images ls -q").contains("rig.test/kube-apiserver"));
    let log = depot.log("proxy");
    for (client, fate) in ["192.0.2.11", "192.0.2.1"]
        .iter()
        .flat_map(|client| ["503", "429", "cut", "dropped"].map(|fate| (client, fate)))
    {
        assert!(log.contains(&format!("\n{client} {fate} ")), "{client} {fate}: {log}");
    }
}

#[test]
fn cri_os_prefixed_helpers_get_their_plain_names_also_where_var_is_noexec() {
    let rig = Rig::up(&["cp1"]);
    let pack = "mkdir -p cri-o/bin $0; cd cri-o/bin; touch crio crio-crun crio-conmon notes; chmod +x crio*; cd ../..
        tar -czf $0/cri-o.amd64.v1.34.0.tar.gz cri-o";
    run(rig.outside("sh").args(["-ec", pack, "mirror/storage.googleapis.com/cri-o/artifacts"])).exits(0);
    rig.set("all = { runtime = 'cri-o', crio.version = '1.34.0', sources.folder = 'mirror' }");
    ["containerd", "runc", "images"].iter().for_each(|key| rig.unset("/all", key));
    rig.on("cp1", "mkdir /var/lib/kprov; mount -t tmpfs -o noexec tmpfs /var/lib/kprov");

    rig.kprov("apply --tags install-crio").exits(0);

    assert_eq!(rig.on("cp1", "ls /usr/local/lib/cri-o | xargs"), "conmon crio crun");
}

#[test]
fn the_operators_checksum_of_a_chart_wins_over_a_stale_digest_in_the_index() {
    let (rig, depot, settings) = crate::bundles::online(&["cp1"]);
    let package = depot.publish(&crate::support::charts::write(&rig.path(""), "app", false));
    run(Command::new("sed")
        .args(["-i", &format!("s/digest: .*/digest: {}/", "a".repeat(64))])
        .arg(package.with_file_name("index.yaml")))
    .exits(0);
    let sum = run(Command::new("sha256sum").arg(&package)).stdout[..64].to_owned();
    let list = |more: &str| {
        let chart = format!("repository = '{}/charts', chart = 'app', version = '1.0.0'", depot::WEB);
        crate::bundles::set(&rig, &format!("{settings}addons.app = {{ {chart}, {more} }}"));
        rig.kprov("bundle --list")
    };

    list("").says("stale digest");
    list(&format!("sha256 = '{sum}'")).exits(0);
}
