//! Settings inside a variable that is carried: each reaches the result, or the report names the variable.

use std::fs;

use serde_json::{Value, json};

use crate::folder::Folder;
use crate::support::yaml_documents;

fn not_carried(variables: &str, release: &str) -> Vec<String> {
    let folder = Folder::with_variables(variables);
    let import = folder.import(&["--kubespray-version", release]);
    assert_eq!(import.report["errors"], json!([]), "{variables}");
    import.not_carried().into_iter().map(String::from).collect()
}

fn registries(variables: &str, release: &str) -> Value {
    let folder = Folder::with_variables(variables);
    folder.import(&["--kubespray-version", release]).exits(0).written()["all"]["registries"].take()
}

#[test]
fn an_image_repository_is_reached_as_its_registrys_settings_say() {
    let listed = |url| {
        format!("containerd_registries_mirrors: [{{prefix: 'site:5000', mirrors: [{{host: '{url}'}}]}}]")
    };
    for (release, repository, settings, mirrors) in [
        ("2.27", "site:5000", String::new(), json!(["https://site:5000"])),
        ("2.27", "site:5000", listed("http://site:5000"), json!(["http://site:5000"])),
        ("2.24", "site:5000/quay", listed("http://site:5000"), json!(["http://site:5000/v2/quay"])),
        (
            "2.27",
            "site:5000/quay",
            listed("http://192.0.2.9"),
            json!(["http://192.0.2.9/v2/quay", "https://site:5000/v2/quay"]),
        ),
        (
            "2.27",
            "site:5000",
            "containerd_registries_mirrors: [{prefix: 'site:5000', server: 'http://a', mirrors: [{host: 'http://a'}]}]"
                .into(),
            json!(["http://a"]),
        ),
        (
            "2.22",
            "site:5000",
            "containerd_insecure_registries: {'site:5000': 'http://site:5000'}".into(),
            json!(["http://site:5000"]),
        ),
    ] {
        let registries = registries(&format!("quay_image_repo: '{repository}'\n{settings}"), release);

        assert_eq!(registries["quay.io"]["mirrors"], mirrors, "{settings}");
    }
}

#[test]
fn a_registrys_server_counts_only_where_kubespray_wrote_it() {
    let variables = "containerd_registries_mirrors:\n- {prefix: quay.io, server: 'https://inside.example', mirrors: [{host: 'https://cache.example'}]}";
    let server =
        |release, more| registries(&format!("{variables}\n{more}"), release)["quay.io"]["server"].take();

    assert_eq!(server("2.25", "containerd_use_config_path: true"), "https://inside.example");
    assert_eq!(server("2.25", ""), Value::Null);
    assert_eq!(server("2.24", "containerd_use_config_path: true"), Value::Null);
}

#[test]
fn a_mirror_that_would_be_asked_at_another_path_is_reported() {
    for (release, path, is_root, is_lost) in [
        ("2.27", "/v2/hub", true, false),
        ("2.27", "/repository/hub", false, false),
        ("2.27", "/v2", false, false),
        ("2.27", "/hub", true, true),
        ("2.27", "/v2/hub", false, true),
        ("2.24", "/v2/hub", false, false),
        ("2.24", "/hub", false, true),
    ] {
        let mirror = json!({"host": format!("https://cache.example{path}"), "override_path": is_root});
        let variables =
            json!({"containerd_registries_mirrors": [{"prefix": "docker.io", "mirrors": [mirror]}]});

        let lost = not_carried(&variables.to_string(), release);

        assert_eq!(
            lost,
            Vec::from_iter(is_lost.then_some("containerd_registries_mirrors")),
            "{release} {mirror}"
        );
    }
}

#[test]
fn a_sysctl_that_the_kubelets_value_replaces_is_reported() {
    let with = |value: u8, more: &str| {
        not_carried(&format!("additional_sysctl: [{{name: kernel.panic, value: '{value}'}}]\n{more}"), "2.27")
    };

    assert_eq!(with(30, ""), ["additional_sysctl"]);
    assert_eq!(with(10, ""), [""; 0]);
    assert_eq!(with(30, "kubelet_protect_kernel_defaults: false"), [""; 0]);
}

#[test]
fn what_an_external_zone_loses_is_reported() {
    let with = |cache: u8, name: &str| {
        let zones = format!("[{{zones: [corp.example], nameservers: [192.0.2.53], cache: {cache}}}]");
        not_carried(&format!("coredns_external_zones: {zones}\ndns_etchosts: 192.0.2.5 {name}"), "2.27")
    };

    assert_eq!(with(30, "db.mycorp.example"), [""; 0]);
    assert_eq!(with(0, "db.example"), ["coredns_external_zones"]);
    assert_eq!(with(30, "db.corp.example"), ["dns_etchosts"]);
}

#[test]
fn gpu_nodes_keep_their_taint_beside_their_own() {
    let folder = Folder::with_variables(
        "nvidia_accelerator_enabled: true\nnvidia_gpu_nodes: [w1]\nnode_taints: ['site=a:NoSchedule']",
    );

    let hosts = folder.import(&[]).exits(0).shown()["hosts"].take();

    let has = |host: &str, key: &str| hosts[host]["taints"].to_string().contains(key);
    assert_eq!(
        [has("w1", "nvidia.com/gpu"), has("w1", "site"), has("w2", "nvidia.com/gpu")],
        [true, true, false]
    );
}

#[test]
fn ciliums_bgp_objects_become_one_manifest_in_the_api_of_its_version() {
    for (version, api) in [("1.17.3", "cilium.io/v2alpha1"), ("1.18.2", "cilium.io/v2")] {
        let folder = Folder::with_variables(&format!(
            "kube_network_plugin: cilium\ncilium_version: {version}\ncilium_enable_bgp_control_plane: true\n\
             cilium_bgp_peer_configs: [{{name: routers, spec: {{ebgpMultihop: 2}}}}]\n\
             cilium_bgp_advertisements: [{{name: pods, labels: {{send: here}}, spec: {{advertisements: []}}}}]"
        ));

        let import = folder.import(&["--kubespray-version", "2.29"]).exits(0);

        let file = import.path(import.written()["addons"]["cilium-bgp"]["manifest"].as_str().unwrap());
        let mut objects = yaml_documents(&fs::read_to_string(file).unwrap());
        objects.sort_by_key(|object| object["kind"].to_string());
        assert_eq!(
            json!(objects),
            json!([
                {"apiVersion": api, "kind": "CiliumBGPAdvertisement", "metadata": {"name": "pods", "labels": {"send": "here"}}, "spec": {"advertisements": []}},
                {"apiVersion": api, "kind": "CiliumBGPPeerConfig", "metadata": {"name": "routers"}, "spec": {"ebgpMultihop": 2}},
            ])
        );
    }
}

#[test]
fn a_socket_or_an_image_is_lost_only_if_it_is_not_the_usual_one() {
    let with = |socket: &str, image: &str| {
        let path =
            format!("local_path_provisioner_enabled: true\nlocal_path_provisioner_image_repo: {image}");
        not_carried(&format!("cri_socket: {socket}\n{path}"), "2.25")
    };

    assert_eq!(with("unix:///var/run/containerd/containerd.sock", "rancher/local-path-provisioner"), [""; 0]);
    assert_eq!(
        with("/run/own.sock", "own.example/provisioner"),
        ["cri_socket", "local_path_provisioner_image_repo"]
    );
}

#[test]
fn hosts_keep_the_inotify_instances_of_newer_releases_unless_the_inventory_has_its_own() {
    let instances = |release, variables| {
        let written =
            Folder::with_variables(variables).import(&["--kubespray-version", release]).exits(0).written();
        written["all"]["kernel"]["sysctls"]["fs.inotify.max_user_instances"].as_u64()
    };

    assert_eq!(instances("2.30", ""), None);
    assert_eq!(instances("2.31", ""), Some(8192));
    assert_eq!(
        instances("2.31", "additional_sysctl: [{name: fs.inotify.max_user_instances, value: 512}]"),
        Some(512)
    );
}

#[test]
fn the_metrics_port_opens_only_for_an_etcd_on_the_host() {
    let is_open = |deployment: &str| {
        let folder =
            Folder::with_variables(&format!("etcd_deployment_type: {deployment}\netcd_metrics_port: 2381"));
        folder.import(&[]).exits(0).text().contains("listen-metrics-urls")
    };

    assert_eq!([is_open("host"), is_open("kubeadm")], [true, false]);
}

#[test]
fn the_control_plane_gets_the_flags_that_kubespray_gave_it() {
    let folder = Folder::with_variables(
        "kube_apiserver_service_account_lookup: false\nkubelet_flexvolumes_plugins_dir: /opt/volumes",
    );

    let cluster = folder.import(&[]).exits(0).written()["cluster"].take();

    assert_eq!(cluster["api_server"]["args"]["service-account-lookup"], Value::Null);
    assert_eq!(cluster["controller_manager"]["args"]["flex-volume-plugin-dir"], "/opt/volumes");
}

#[test]
fn an_ipv6_cluster_that_loses_its_dns_cache_draws_a_warning() {
    let warns = |variables: &str| {
        let folder = Folder::with_hosts("[kube_control_plane]\ncp1 ip6=2001:db8::11\n[etcd]\ncp1\n");
        folder.write("in/group_vars/all.yml", format!("ipv4_stack: false\nipv6_stack: true\n{variables}"));
        folder.import(&[]).exits(0).warns_of("no node-local DNS")
    };

    assert_eq!([warns(""), warns("nodelocaldns_ip: 'fd00::10'")], [true, false]);
}
