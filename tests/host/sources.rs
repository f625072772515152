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

const WRONG: &str = "0000000000000000000000000000000000000000000000000000000000000000";

fn checksum_of_runc() -> String {
    let file = part("releases").join(release_folder()).join("runc.amd64");
    run(Command::new("sha256sum").arg(file)).exits(0).stdout[..64].to_owned()
}

/// The key of runc's entry, below a layer.
fn runc_entry() -> String {
    format!("sources.files.'runc-{}-amd64'", version_of("runc"))
}

#[test]
fn a_wrong_pinned_checksum_is_refused_and_a_right_one_needs_no_checksum_file() {
    // The host downloads, the operator's machine does, or the file is in a folder.
    for (address, key) in [("192.0.2.1", "mirror"), ("127.0.0.1", "mirror"), ("127.0.0.1", "folder")] {
        let rig = Rig::up(&["cp1"]);
        let _mirror = Mirror::serve(&rig, address);
        let install = |sum: &str| {
            let place = if key == "folder" { "mirror".into() } else { format!("http://{address}:8000") };
            rig.set(&format!("all.sources.{key} = '{place}'\nall.{}.sha256 = '{sum}'", runc_entry()));
            if key == "mirror" {
                rig.unset("/all/sources", "folder");
            }
            rig.kprov(INSTALL)
        };

        install(WRONG).exits(1).says(WRONG).says(&checksum_of_runc());
        rig.on("cp1", "test ! -e /usr/local/bin/runc");

        fs::remove_file(rig.path("mirror").join(release_folder()).join("runc.sha256sum")).unwrap();
        install(&checksum_of_runc().to_uppercase()).exits(0);
        assert_eq!(rig.on("cp1", "sha256sum /usr/local/bin/runc")[..64], checksum_of_runc());
        assert!(!fs::read_to_string(rig.path("requests")).unwrap().contains("sha256sum"));
    }
}

#[test]
fn a_pin_counts_only_for_its_version_and_architecture_and_replaces_no_installed_program() {
    let rig = Rig::up(&["cp1"]);
    let others = ["runc-1.0.0-amd64".into(), format!("runc-{}-arm64", version_of("runc"))];
    rig.set(&others.map(|name| format!("all.sources.files.'{name}'.sha256 = '{WRONG}'\n")).concat());

    rig.kprov(INSTALL).exits(0).says("done: install runc");

    rig.set(&format!("all.{}.sha256 = '{WRONG}'", runc_entry()));
    rig.kprov("plan --tags install-runc --exit-code").exits(0);
}

#[test]
fn a_download_that_passed_for_one_host_does_not_pass_another_hosts_pin() {
    let rig = Rig::up(&["cp1", "w1"]);
    let _mirror = Mirror::serve(&rig, "127.0.0.1");
    rig.set(&format!(
        "all.sources.mirror = 'http://127.0.0.1:8000'\nhosts.w1.{}.sha256 = '{WRONG}'",
        runc_entry()
    ));
    rig.unset("/all/sources", "folder");

    rig.kprov(INSTALL).exits(1).says("cp1: done: install runc").says(WRONG);

    rig.on("w1", "test ! -e /usr/local/bin/runc");
}

#[test]
fn a_files_own_address_wins_over_the_folder_and_the_mirror() {
    let rig = Rig::up(&["cp1", "w1"]);
    let _mirror = Mirror::serve(&rig, "192.0.2.1");
    fs::rename(rig.path("mirror").join(release_folder()).join("runc.amd64"), rig.path("mirror/ours"))
        .unwrap();
    let url = format!("all.{}.url = 'http://192.0.2.1:8000/ours'", runc_entry());

    rig.set(&format!("{url}\nall.{}.sha256 = '{}'", runc_entry(), checksum_of_runc()));
    rig.kprov(&format!("{INSTALL} --limit cp1")).exits(0);
    // The mirror's checksum file knows it by upstream's name.
    rig.set(&format!("{url}\nall.sources.mirror = 'http://192.0.2.1:8000'"));
    rig.unset("/all/sources", "folder");
    rig.kprov(INSTALL).exits(0).says("w1: done: install runc");

    assert_eq!(fs::read_to_string(rig.path("requests")).unwrap().matches("GET /ours ").count(), 2);
}

#[test]
fn the_build_of_containerd_that_is_pinned_is_the_one_that_is_taken() {
    let rig = Rig::up(&["cp1"]);
    let version = version_of("containerd2");
    fs::create_dir(rig.path("empty")).unwrap();

    for build in ["containerd", "containerd-static"] {
        let entry = format!("all.sources.files.'{build}-{version}-amd64'.sha256 = '{WRONG}'");
        rig.set(&format!("all.sources.folder = 'empty'\n{entry}"));

        rig.kprov("apply --tags install-containerd")
            .exits(2)
            .says(&format!("/{build}-{version}-linux-amd64.tar.gz is missing"));
    }
}

#[test]
fn a_bundle_is_held_to_the_pins_when_it_is_made_and_when_it_is_used() {
    let (rig, _depot, settings) = crate::bundles::online(&["cp1", "w1"]);
    let pin = |sum: &str| {
        crate::bundles::set(&rig, &format!("{settings}\n[hosts.w1.{}]\nsha256 = '{sum}'", runc_entry()))
    };
    let install = format!("{INSTALL} --bundle site.tar");

    pin(WRONG);
    rig.kprov("bundle --out site.tar").says(&format!("but should be {WRONG}"));
    assert!(!rig.path("site.tar").exists());
    pin(&checksum_of_runc());
    rig.kprov("bundle --out site.tar").exits(0);

    pin(WRONG);
    rig.kprov(&install).exits(2).says(&format!("sources.files says {WRONG}"));
    rig.on("cp1", "test ! -e /usr/local/bin/runc");
    pin(&checksum_of_runc());
    rig.kprov(&install).exits(0).says("w1: done: install runc");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_node_that_joins_by_itself_is_held_to_the_pins() {
    let rig = Rig::up(&["cp1", "w1"]);
    let _depot = depot::Depot::up(&rig.path(""), |program| rig.outside(program));
    let pin = |sum: &str| {
        let group = "[groups.pool]\nself_joining = true\noverride = ['sources', 'images']";
        rig.set(&format!("{group}\nsources.mirror = '{}'\n{}.sha256 = '{sum}'", depot::WEB, runc_entry()));
        rig.unset("/hosts", "w1");
    };
    let boot = || rig.try_on("w1", &rig.kprov("user-data --group pool --format shell").exits(0).stdout);
    pin(WRONG);
    rig.kprov("apply").exits(0);

    boot().exits(1).says(&format!("does not have the checksum {WRONG}"));
    rig.on("w1", "test ! -e /usr/local/bin/runc");

    pin(&checksum_of_runc());
    boot().exits(0);
    assert!(rig.kubectl("get nodes").contains("w1"));
}
