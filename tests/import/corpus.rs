//! kubespray's own sample and CI files. They are not part of this project, so this runs where they lie beside it.

use std::collections::BTreeSet;
use std::process::Command;

use crate::folder::{Folder, files_below};
use crate::support::{in_project, part, run};

const HOSTS: &str = "\
[kube_control_plane]
node1 ansible_host=198.51.100.1 ip=192.0.2.1 etcd_member_name=etcd1
node2 ansible_host=198.51.100.2 ip=192.0.2.2 etcd_member_name=etcd2
node3 ansible_host=198.51.100.3 ip=192.0.2.3 etcd_member_name=etcd3
[etcd:children]
kube_control_plane
[kube_node]
node4 ansible_host=198.51.100.4 ip=192.0.2.4
";

const LEFT_BEHIND: [(&str, &[&str]); 9] = [
    ("almalinux9-calico", &["ntp_tinker_panic"]),
    ("debian11-calico-upgrade", &["remove_anonymous_access"]),
    ("debian12-docker", &["container_manager"]),
    ("debian13-calico", &["dns_mode"]),
    ("rockylinux10-cilium", &["skip_http_proxy_on_os_packages"]),
    ("ubuntu24-calico-all-in-one-hardening", &["kubelet_systemd_hardening", "remove_anonymous_access"]),
    ("ubuntu24-calico-etcd-datastore", &["calico_datastore"]),
    ("ubuntu24-ha-separate-etcd", &["calico_datastore"]),
    ("ubuntu24-kube-router-svc-proxy", &["kube_network_plugin"]),
];

#[test]
fn the_sample_and_each_ci_file_import_and_kubeadm_accepts_the_results() {
    let shared = in_project("../shared/kubespray");
    if !shared.exists() {
        return eprintln!("{} is not there", shared.display());
    }
    let folder = Folder::with_hosts(HOSTS);
    files_below(&shared.join("sample"))
        .iter()
        .for_each(|(path, text)| folder.write(&format!("in/{}", path.display()), text));
    let input = files_below(&folder.path("in"));
    folder.import(&[]).exits(0);

    let overrides = files_below(&shared.join("ci"));
    assert_eq!(overrides.len(), 15);
    let (mut set, mut left) = (BTreeSet::new(), BTreeSet::<&str>::new());
    for (name, text) in overrides.iter().chain([(&"sample.yml".into(), &String::new())]) {
        let expected = LEFT_BEHIND
            .iter()
            .find(|(file, _)| name.with_extension("") == **file)
            .map_or(&[][..], |(_, left)| left);
        folder.write("ci.yml", text);

        let import =
            folder.import(&["--kubespray-version", "master", "-e", "@ci.yml", "-e", "kube_version=1.34.3"]);

        assert_eq!(import.not_carried(), expected, "{name:?}");
        assert_eq!(import.report["errors"], serde_json::json!([]), "{name:?}");
        let import = import.exits(if expected.is_empty() { 0 } else { 3 });
        for host in ["node1", "node4"] {
            let config = import.render(host).join("etc/kubernetes/kprov/kubeadm.yaml");
            let mut kubeadm = Command::new(part("kubernetes/1.34.3/bin/kubeadm"));
            run(kubeadm.args(["config", "validate", "--config"]).arg(config)).exits(0);
        }
        let in_files = import.variables().filter(|entry| {
            let file = entry["places"][0]["file"].as_str().unwrap();
            let is_about_ci = ["cloud_image", "mode", "vm_memory", "cluster_layout"]
                .iter()
                .any(|name| entry["name"] == *name);
            !is_about_ci && (file == "ci.yml" || file.contains("group_vars"))
        });
        set.extend(in_files.map(|entry| entry["name"].to_string()));
        left.extend(expected);
    }

    eprintln!("{} of {} variables are not carried in some import", left.len(), set.len());
    assert!(left.len() * 100 <= set.len() * 5, "{} of {}", left.len(), set.len());
    assert_eq!(files_below(&folder.path("in")), input);
}
