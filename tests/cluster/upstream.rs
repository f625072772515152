//! The scenarios that need files which no package has. `tests/run upstream` runs them, and docs/testing.md names the files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::add_ons::{depot, online};
use crate::lab::{Lab, install, release};
use crate::moving::{adopt, give_network, install_haproxy, worker};
use crate::releases::upgrade_through;
use crate::support::{KPROV, eventually, in_project, merged, part, run, take_offer, version_of};
use crate::upgrading::cross_minors;
use crate::workload::{Loss, Workload};

fn given(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("set ${variable}; see docs/testing.md")).into()
}

/// Copies the archive into a mirror with its checksum, and returns its version. `folder` may have `VERSION`.
fn publish(variable: &str, mirror: &Path, folder: &str, suffix: &str) -> String {
    let archive = given(variable);
    let name = archive.file_name().unwrap().to_str().unwrap();
    let is_version = |word: &&str| word.starts_with(|first: char| first.is_ascii_digit());
    let version = name.split(['-', 'v']).find(is_version).unwrap().trim_end_matches(".tar.gz");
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

/// kprov installs crictl up to Kubernetes 1.31.
fn with_crictl(versions: &[&str], nodes: usize) -> (Lab, String) {
    versions.iter().for_each(|version| drop(release(version)));
    let (lab, mirror) = (Lab::bare(&vec!["plain"; nodes]), part("run").join("mirror"));
    run(Command::new("cp").arg("-asT").arg(part("releases")).arg(&mirror)).exits(0);
    let crictl = publish_crictl(&mirror);
    (lab, format!("all.sources.folder = {mirror:?}\nall.crictl.version = '{crictl}'"))
}

fn upgrade_with_crictl(versions: &[&str]) {
    let (lab, settings) = with_crictl(versions, 2);
    upgrade_through(&lab, versions, &settings);
}

#[test]
fn a_cluster_goes_from_1_31_to_1_34_in_one_command_with_one_drain_of_each_worker() {
    let versions = ["1.31.4", "1.32.3", "1.33.4", "1.34.0"];
    let (lab, settings) = with_crictl(&versions, 3);
    let settings = format!("{settings}\ncluster.rollout.via = {:?}", &versions[1..3]);
    cross_minors(&lab, &versions, &settings);
}

#[test]
fn a_cluster_goes_from_1_29_to_1_32_a_minor_at_a_time_and_keeps_its_data() {
    upgrade_with_crictl(&["1.29.4", "1.30.3", "1.31.4", "1.32.3"]);
}

#[test]
fn a_cluster_goes_from_1_24_to_1_25_and_keeps_its_data() {
    upgrade_with_crictl(&["1.24.3", "1.25.3"]);
}

#[test]
fn a_cluster_on_the_default_line_of_containerd_passes_verification_and_takes_a_drop_in_of_its_version() {
    let (lab, mirror) = (Lab::bare(&["plain", "plain"]), part("run").join("mirror"));
    run(Command::new("cp").arg("-asT").arg(part("releases")).arg(&mirror)).exits(0);
    let releases = "github.com/containerd/containerd/releases/download/vVERSION";
    let version = publish("KPROV_CONTAINERD", &mirror, releases, "sha256sum");
    let settings = format!("all.sources.folder = {mirror:?}\nall.containerd.version = '{version}'");
    lab.set(&settings);

    lab.kprov("apply").exits(0).says("ok      service");

    assert!(lab.kubectl("get nodes -o wide").contains(&format!("containerd://{version}")));
    // As NVIDIA's container toolkit does.
    lab.on(2, "mkdir -p /etc/containerd/conf.d; containerd config dump | head -n 1 >/etc/containerd/conf.d/99-gpu.toml");
    lab.on(
        2,
        "grep -x 'version = 4' /etc/containerd/conf.d/99-gpu.toml; systemctl restart containerd; ctr version",
    );
    lab.kprov("plan --exit-code").exits(0);
    let misspelt = "[{ target = 'containerd', merge.plugins.'io.containerd.cri.v1.images'.max_concurent_downloads = 9 }]";
    lab.set(&format!("{settings}\nhosts.w1.patches = {misspelt}"));
    lab.kprov("apply --yes").exits(1).says("max_concurent_downloads");
    lab.set(&settings);
    lab.kprov("apply --yes").exits(0);
    lab.kprov("etcd backup").exits(0);
    lab.kprov("doctor").exits(0);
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
    lab.kprov("etcd backup").exits(0);
    lab.kprov("doctor").exits(0);
    lab.kprov("etcd backup --out backup.tar").exits(0);
    lab.kprov("reset --all --yes").exits(0);
    assert_eq!(lab.on(2, "pgrep -l 'crio|conmon' || ls /usr/local/bin"), "");
}

#[test]
fn kubesprays_sample_builds_a_cluster_once_imported() {
    install(&["depot"]);
    let lab = Lab::bare(&["plain", "plain"]);
    let input = part("run").join("kubespray");
    run(Command::new("cp").arg("-r").arg(given("KPROV_KUBESPRAY_SAMPLE")).arg(&input)).exits(0);
    let hosts = "[kube_control_plane]\ncp1 ansible_host=192.0.2.11 ip=192.0.2.11\n[etcd:children]\nkube_control_plane\n[kube_node]\nw1 ansible_host=192.0.2.12 ip=192.0.2.12\n";
    fs::write(input.join("inventory.ini"), hosts).unwrap();
    let mut import = Command::new(KPROV);
    import.args([
        "import",
        "kubespray",
        "kubespray",
        "--out",
        "imported",
        "-e",
        // A node has one CPU, and kubespray would reserve too much of it for the control plane to start.
        "kube_version=1.34.3 enable_nodelocaldns=False system_cpu_reserved=50m",
    ]);
    run(import.current_dir(part("run"))).exits(0);
    let lab_demands = format!(
        r#"network.plugin = "bridge"
        cluster = {{ image_repository = "lab.test", etcd.version = "3.5.16", coredns.image_tag = "v1.8.4", verify.image = "lab.test/base:lab" }}
        [all]
        ssh = {{ user = "ops", key = {:?}, known_hosts = "known_hosts" }}
        sources.folder = {:?}
        images.archives = [{:?}]
        containerd.version = "{}"
        runc.version = "{}"
        cni_plugins.version = "{}"
        preflight = {{ ignore = ["cpus"], kubeadm_ignore = ["ExternalEtcdVersion"] }}"#,
        part("key"),
        part("depot/mirror"),
        part("images-1.34.3.tar"),
        version_of("containerd2"),
        version_of("runc"),
        version_of("cni"),
    );
    let imported = fs::read_to_string(part("run/imported/inventory.toml")).unwrap();
    println!("{imported}");
    fs::write(part("run/inventory.toml"), merged(&imported, &lab_demands)).unwrap();
    if imported.contains("[network.values") || imported.contains("values.") {
        lab.unset("/network", "values");
    }
    install_haproxy(&lab, 2);

    lab.kprov("apply").exits(0).says("resolved and reached by name");

    assert_eq!(
        lab.on(1, "systemctl is-active etcd; ls /etc/kubernetes/manifests | grep -c etcd || true"),
        "active\n0"
    );
    assert!(lab.on(2, "cat /var/lib/kubelet/config.yaml /proc/net/ip_vs").contains("10.233.0.3"));
    lab.kprov("plan --exit-code").exits(0);
}

#[test]
fn a_cluster_made_by_hand_is_adopted_with_no_pod_restarted_and_gains_a_worker() {
    let lab = Lab::bare(&["plain", "plain", "plain"]);
    run(Command::new(in_project("tests/lab/by-recipe")).arg(given("KPROV_BY_HAND"))).exits(0);
    lab.kprov("apply --yes").exits(1).says("kprov adopt");

    adopt(&lab);

    give_network(&lab, &[3], |node| format!("10.244.{node}.0/24"));
    take_offer(&part("run"), &worker());
    lab.kprov("apply").exits(0).says("from w2 to");
}

#[test]
fn a_cluster_that_kubespray_built_is_adopted_and_outlives_its_first_control_plane() {
    let (lab, folder) = (Lab::bare(&["plain"; 4]), part("run"));
    let _depot = depot(&lab);
    give_network(&lab, &[1, 2, 3, 4], |node| format!("10.233.{}.0/24", 63 + node));
    println!("{}", run(Command::new(given("KPROV_BY_KUBESPRAY")).current_dir(&folder)).exits(0).stdout);
    lab.kubectl("create secret generic early --from-literal text=written-before-adoption");
    let workload = Workload::start(&lab, &[2]);
    let import = ["import", "kubespray", "kubespray", "--out", "imported"];
    run(Command::new(KPROV).args(import).current_dir(&folder)).exits(0);
    let lab_demands = "cluster = { verify.image = 'lab.test/base:lab', rollout.timeout = '10m' }
        all = { ssh.known_hosts = 'known_hosts', preflight.ignore = ['cpus'] }";
    let imported = fs::read_to_string(folder.join("imported/inventory.toml")).unwrap();
    fs::write(folder.join("inventory.toml"), merged(&imported, lab_demands)).unwrap();

    adopt(&lab);
    workload.losses().are_within(&[]);

    let edit = |settings: &str| {
        let inventory = folder.join("inventory.toml");
        fs::write(&inventory, merged(&fs::read_to_string(&inventory).unwrap(), settings)).unwrap();
    };
    // Debian's build of the CNI plugins does not know its version, so the adoption has taken that key out.
    let plane = format!("roles = ['control-plane'], cni_plugins.version = '{}'", version_of("cni"));
    edit(&format!(
        "hosts.cp2 = {{ address = '192.0.2.13', {plane} }}\nhosts.cp3 = {{ address = '192.0.2.14', {plane} }}"
    ));
    lab.kprov("apply --yes").exits(0).says("etcd has 3 members");
    lab.kprov("remove cp1 --yes").exits(1).says("endpoint");
    lab.unset("/cluster", "endpoint");
    lab.kprov("apply --yes").exits(0);
    workload.losses().are_within(&[Loss::ApiCalls]);
    // Its budget lets no lone worker drain.
    lab.kubectl("delete namespace shop --wait=false");

    lab.power_off(1);
    let write = "kubectl --kubeconfig /etc/kubernetes/admin.conf --request-timeout 5s create configmap later";
    eventually("the API servers give up on the dead etcd", || lab.try_on(3, write).status == 0);
    lab.kprov("remove cp1 --yes").exits(0);
    lab.unset("/hosts", "cp1");
    edit("cluster.kubernetes = '1.34.3'");
    lab.kprov("apply --yes").exits(0).says("1.34.3, no taints").says("ok      service");

    lab.kprov("plan --exit-code").exits(0);
    for node in [3, 4] {
        let secret = lab.kubectl_on(node, "get secret early -o jsonpath={.data.text} | base64 -d");
        assert_eq!(secret, "written-before-adoption");
    }
}
