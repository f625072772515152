//! Defaults, and which variables count at all, follow the kubespray release.

use serde_json::{Value, json};

use crate::folder::{Folder, HOSTS};

fn release_of(variables: &str) -> Value {
    Folder::with_variables(variables).import(&[]).report["kubespray"]["version"].clone()
}

#[test]
fn the_release_is_inferred_from_kube_version_and_the_variables() {
    for (variables, release) in [
        ("kube_version: v1.24.6", "2.20"),
        ("kube_version: v1.28.6", "2.24"),
        ("kube_version: \"{{ mine }}\"\nmine: v1.26.5", "2.22"),
        // 2.20 has no checksum for this patch, 2.24 no such variable, and 2.27 wants a `v`.
        ("kube_version: v1.24.10", "2.21"),
        ("kube_version: v1.28.6\nkubelet_max_parallel_image_pulls: 3", "2.26"),
        ("kube_version: 1.31.4", "2.28"),
        ("kube_version: v1.19.7", "2.20"),
        ("kube_version: 1.37.0", "2.32"),
        // A line of an old sample does not outweigh the version.
        ("kube_version: 1.34.3\nkrew_enabled: false", "2.30"),
        ("kubelet_node_custom_flags: []", "2.26"),
        ("", "2.32"),
    ] {
        assert_eq!(release_of(variables), release, "{variables}");
    }
}

#[test]
fn the_checkout_around_an_inventory_tells_its_release_unless_that_cannot_install_the_version() {
    for (galaxy, release) in [("2.26.0", "2.26.0"), ("2.22.1", "2.24")] {
        let folder = Folder::with_variables("kube_version: v1.28.6");
        folder.write("galaxy.yml", format!("name: kubespray\nversion: {galaxy}"));

        assert_eq!(folder.import(&[]).exits(0).report["kubespray"]["version"], release);
    }
}

#[test]
fn the_flag_names_the_release_and_so_the_default_version() {
    let folder = Folder::with_hosts(HOSTS);
    for (name, kubernetes) in [("2.24", "1.28.14"), ("v2.24.1", "1.28.6"), ("release-2.28", "1.32.8")] {
        let import = folder.import(&["--kubespray-version", name]).exits(0);

        assert_eq!(import.written()["cluster"]["kubernetes"], kubernetes);
    }
    for name in ["2.19", "2.99", "24", "2.24.x"] {
        folder.import(&["--kubespray-version", name]).exits(2).ran.says("from 2.20 to 2.32");
    }
    let mismatch = folder.import(&["--kubespray-version", "2.21", "-e", "kube_version=1.34.3"]);
    assert!(mismatch.warns_of("kubespray 2.21 does not install this kube_version"));
}

#[test]
fn doubt_about_the_release_is_a_warning_that_names_what_depends_on_it() {
    let folder = Folder::with_variables("kube_version: v1.28.6");

    let (guessed, named) = (folder.import(&[]).exits(0), folder.import(&["--kubespray-version", "2.24"]));

    assert!(guessed.warns_of("but 2.25 or 2.26 would also fit the release decides containerd's plugins, kubelet's eventRecordQPS, kubelet.kube_reserved"), "{:?}", guessed.warnings());
    assert!(!named.warns_of("would also fit"));
    assert!(!Folder::with_variables("kube_version: 1.35.4").import(&[]).warns_of("would also fit"));
}

#[test]
fn resources_are_reserved_as_the_release_reserved_them() {
    let (node, plane) =
        (json!({"cpu": "100m", "memory": "256Mi"}), json!({"cpu": "200m", "memory": "512Mi"}));
    let whole = json!({"cpu": "100m", "memory": "256Mi", "ephemeral-storage": "500Mi", "pid": "1000"});
    for (release, switches, kube_on_plane, kube_on_worker, system_cpu_on_plane) in [
        ("2.20", "", &plane, &node, None),
        ("2.24", "kube_reserved: false\nsystem_reserved: false", &json!({}), &json!({}), None),
        ("2.24", "kube_reserved: true\nsystem_reserved: true", &plane, &node, Some("250m")),
        ("2.26", "", &plane, &node, None),
        ("2.27", "kube_master_cpu_reserved: 900m", &whole, &whole, Some("500m")),
    ] {
        let folder = Folder::with_variables(switches);

        let hosts = &folder.import(&["--kubespray-version", release]).exits(0).shown()["hosts"];

        assert_eq!(hosts["cp1"]["kubelet"]["kube_reserved"], *kube_on_plane, "{release}");
        assert_eq!(hosts["w1"]["kubelet"]["kube_reserved"], *kube_on_worker, "{release}");
        assert_eq!(
            hosts["cp1"]["kubelet"]["system_reserved"]["cpu"].as_str(),
            system_cpu_on_plane,
            "{release}"
        );
    }
}

#[test]
fn an_old_default_is_written_out_or_warned_of() {
    for (version, mode, is_in_etcd) in [
        ("v1.25.6", "kubernetes", true),
        ("v1.28.6", "cluster-pool", true),
        ("1.32.5", "cluster-pool", false),
    ] {
        let folder = Folder::with_variables(&format!("kube_version: {version}\nkube_network_plugin: cilium"));

        let import = folder.import(&[]).exits(0);

        assert_eq!(import.written()["network"]["values"]["ipam"]["mode"], mode);
        assert_eq!(import.warns_of("keeps its identities in etcd"), is_in_etcd, "{version}");
        assert_eq!(import.text().contains("eventRecordQPS = 5 "), is_in_etcd, "{version}");
    }
}

#[test]
fn a_pod_network_that_kprov_would_install_much_newer_is_a_warning() {
    for (variables, is_warned_of) in
        [("", true), ("kube_network_plugin: cilium", true), ("calico_version: v3.23.3", false)]
    {
        let folder = Folder::with_variables(&format!("kube_version: v1.24.6\n{variables}"));

        assert_eq!(
            folder.import(&[]).exits(0).warns_of("kubespray 2.20 installed"),
            is_warned_of,
            "{variables}"
        );
    }
}

#[test]
fn a_variable_counts_only_in_the_releases_that_read_it() {
    let folder = Folder::with_variables(
        "containerd_registries: {quay.io: 'https://mirror.example'}\nipv6_stack: maybe",
    );

    let read = folder.import(&["--kubespray-version", "2.22"]).exits(0);
    let ignored = folder.import(&["--kubespray-version", "2.23"]).exits(0);

    assert!(read.text().contains("mirror.example") && !ignored.text().contains("mirror.example"));
    assert_eq!(ignored.verdict("containerd_registries")["cause"], "unread");
    assert!(
        ignored.warns_of(
            "ignores containerd_registries, and so does the import  kubespray 2.20 to 2.22 reads it"
        )
    );
}

#[test]
fn kubernetes_before_1_24_is_to_be_upgraded_with_kubespray_first() {
    for version in ["v1.23.7", "v1.9.5"] {
        let folder = Folder::with_variables(&format!("kube_version: {version}"));

        let import = folder.import(&[]).exits(3);

        assert!(import.verdict("kube_version")["advice"].as_str().unwrap().contains("with kubespray first"));
    }
}

#[test]
fn a_version_that_ansible_takes_for_a_number_is_reported_at_its_line_as_it_was_typed() {
    for (name, typed) in
        [("kube_version", "1.30"), ("containerd_version", "2.0"), ("pod_infra_image_tag", "3.10")]
    {
        let in_yaml = Folder::with_variables(&format!("{name}: {typed}"));
        let in_ini = Folder::with_hosts(&format!("[all:vars]\n{name}={typed}\n{HOSTS}"));
        for (folder, place) in [(in_yaml, "group_vars/all.yml:1"), (in_ini, "hosts.ini:2")] {
            let ran = folder.kprov(&["import", "kubespray", "in", "--out", "out"]).exits(3);

            ran.says(&format!("{place}: {name}: Ansible reads `{typed}` as the number"));
        }
    }
}
