use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::rig::Rig;
use crate::support::{eventually, part, run, version_of};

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
