//! What the variables of each feature become.

use std::fs;

use serde_json::{Value, json};

use crate::folder::{Folder, HOSTS};
use crate::support::yaml_documents;

/// The inventory that a whole import of 2.30 writes, unless `variables` has another kube_version.
fn written(variables: &str) -> Value {
    Folder::with_variables(&format!("kube_version: 1.34.3\n{variables}")).import(&[]).exits(0).written()
}

#[test]
fn image_variables_reach_their_keys() {
    let written = written(
        "etcd_deployment_type: kubeadm\ncoredns_image_repo: mirror.example/dns/coredns\ncoredns_image_tag: v1.12.1\n\
         etcd_image_repo: mirror.example/db/etcd\netcd_image_tag: v3.6.5\npod_infra_image_tag: '3.10'",
    );

    let cluster = &written["cluster"];
    assert_eq!(cluster["coredns"], json!({"image_repository": "mirror.example/dns", "image_tag": "v1.12.1"}));
    assert_eq!(
        [&cluster["etcd"]["image_repository"], &cluster["etcd"]["image_tag"]],
        ["mirror.example/db", "v3.6.5"]
    );
    assert_eq!(written["all"]["containerd"]["sandbox_image"], "registry.k8s.io/pause:3.10");
}

#[test]
fn the_kubelets_flags_are_carried_as_text_and_as_a_list() {
    for flags in [
        "--root-dir=/srv/kubelet --v 4 --node-labels=a=b,c=d --max-pods=50 --fail-swap-on",
        "[--root-dir=/srv/kubelet, --v 4, '--node-labels=a=b,c=d', --max-pods=50 --fail-swap-on]",
    ] {
        let all = &written(&format!("kube_version: v1.28.6\nkubelet_custom_flags: {flags}"))["all"];

        let kubelet = &all["kubelet"];
        assert_eq!(json!([kubelet["data_dir"], kubelet["max_pods"]]), json!(["/srv/kubelet", 50]));
        assert_eq!(kubelet["args"], json!({"v": "4", "fail-swap-on": "true"}));
        assert_eq!(all["labels"], json!({"a": "b", "c": "d"}));
    }
}

#[test]
fn a_folder_of_kubeadm_patches_is_carried() {
    let folder = Folder::with_variables(
        "kube_version: v1.28.6\nkubeadm_patches: {enabled: true, source_dir: '{{ inventory_dir }}/patches'}",
    );
    folder.write("in/patches/kube-scheduler0+merge.yaml", "metadata: {annotations: {scrape: 'true'}}");

    let import = folder.import(&[]).exits(0);

    let patch =
        json!({"target": "kube-scheduler", "merge": {"metadata": {"annotations": {"scrape": "true"}}}});
    assert!(import.written()["all"]["patches"].as_array().unwrap().contains(&patch), "{}", import.text());
}

#[test]
fn a_mirrors_headers_go_to_files_and_its_server_is_asked_last() {
    let folder = Folder::with_variables(
        "containerd_registries_mirrors:\n- prefix: quay.io\n  server: https://origin.example\n  mirrors: [{host: 'https://mirror.example', header: {Authorization: Basic hidden}}]",
    );

    let import = folder.import(&[]).exits(0);

    let registries = &import.written()["all"]["registries"];
    assert_eq!(
        registries["quay.io"],
        json!({"mirrors": ["https://mirror.example"], "server": "https://origin.example"})
    );
    let file = registries["mirror.example"]["secret_headers"]["Authorization"]["file"].as_str().unwrap();
    assert_eq!(fs::read_to_string(import.path(file)).unwrap(), "Basic hidden");
}

#[test]
fn calico_has_bgp_wherever_vxlan_does_not_spread_its_routes() {
    for (variables, encapsulation, bgp) in [
        ("", "VXLAN", None),
        ("calico_vxlan_mode: Never", "None", Some("Enabled")),
        ("calico_vxlan_mode: Never\ncalico_ipip_mode: Always", "IPIP", Some("Enabled")),
        ("calico_vxlan_mode: CrossSubnet\ncalico_network_backend: bird", "VXLANCrossSubnet", Some("Enabled")),
    ] {
        let network = &written(variables)["network"]["values"]["installation"]["calicoNetwork"];

        assert_eq!(
            (&network["ipPools"][0]["encapsulation"], network["bgp"].as_str()),
            (&json!(encapsulation), bgp)
        );
    }
}

#[test]
fn the_routers_of_calico_and_kube_vip_become_bgp_peers() {
    let written = written(
        "calico_network_backend: bird\npeer_with_router: true\nglobal_as_num: '64513'\npeers: [{router_id: 192.0.2.1, as: '64500', scope: global}]\n\
         kube_vip_enabled: true\nkube_vip_controlplane_enabled: true\nkube_vip_address: 203.0.113.10\nkube_vip_bgp_enabled: true\nkube_vip_bgppeers: ['192.0.2.2:64501::true']",
    );

    let router = json!({"address": "192.0.2.1", "asn": 64500});
    assert_eq!(written["network"]["calico"]["bgp"], json!({"asn": 64513, "peers": {"router1": router}}));
    let router = json!({"address": "192.0.2.2", "asn": 64501, "multihop": true});
    assert_eq!(written["cluster"]["virtual_ip"]["bgp"], json!({"asn": 65000, "peers": {"router1": router}}));
}

#[test]
fn metallbs_pools_and_peers_are_carried_in_their_old_form_and_their_new_one() {
    let peer = "peer_address: 192.0.2.1, peer_asn: 64500, my_asn: 64512";
    for variables in [
        format!(
            "kube_version: v1.25.6\nmetallb_pool_name: lan\nmetallb_ip_range: [192.0.2.200-192.0.2.220]\nmetallb_peers: [{{{peer}}}]\n\
             metallb_additional_address_pools: {{wan: {{ip_range: [203.0.113.0/27], protocol: bgp, auto_assign: false}}}}"
        ),
        format!(
            "metallb_config:\n  address_pools: {{lan: {{ip_range: [192.0.2.200-192.0.2.220]}}, wan: {{ip_range: [203.0.113.0/27], auto_assign: false}}}}\n  \
             layer2: [lan]\n  layer3: {{defaults: {{peer_port: 179}}, metallb_peers: {{router1: {{{peer}, address_pool: [wan]}}}}}}"
        ),
    ] {
        assert_eq!(
            written(&format!("metallb_enabled: true\n{variables}"))["network"]["metallb"],
            json!({
                "pools": {
                    "lan": {"addresses": ["192.0.2.200-192.0.2.220"], "layer2": true},
                    "wan": {"addresses": ["203.0.113.0/27"], "auto_assign": false},
                },
                "bgp": {"asn": 64512, "peers": {"router1": {"address": "192.0.2.1", "asn": 64500}}},
            })
        );
    }
}

#[test]
fn a_pool_that_the_keys_cannot_say_becomes_metallbs_own_objects() {
    for (pool, announced) in [
        ("{ip_range: [192.0.2.21/32]}", "[lan]"),
        ("{ip_range: [203.0.113.0/24], avoid_buggy_ips: true}", "[lan]"),
        ("{ip_range: [203.0.113.0/24]}", "[]"),
    ] {
        let config = format!("metallb_config: {{address_pools: {{lan: {pool}}}, layer2: {announced}}}");
        let folder = Folder::with_variables(&format!("metallb_enabled: true\n{config}"));

        let import = folder.import(&[]).exits(0);

        let objects = yaml_documents(&fs::read_to_string(import.path("files/metallb-pools.yaml")).unwrap());
        assert_eq!(
            (&objects[0]["kind"], objects.len()),
            (&json!("IPAddressPool"), 1 + usize::from(announced != "[]"))
        );
        assert_eq!(import.written()["network"]["metallb"], Value::Null);
    }
}

#[test]
fn ingress_nginx_keeps_its_shape_on_the_hosts_network_and_off_it() {
    let controller = |variables: &str| {
        written(&format!("ingress_nginx_enabled: true\n{variables}"))["addons"]["ingress-nginx"]["values"]["controller"].clone()
    };
    let off = json!({"enabled": false});

    assert_eq!(
        controller("ingress_nginx_class: public\ningress_nginx_host_network: true"),
        json!({
            "kind": "DaemonSet", "hostNetwork": true, "dnsPolicy": "ClusterFirstWithHostNet", "reportNodeInternalIp": true,
            "service": off, "publishService": off, "admissionWebhooks": off,
            "watchIngressWithoutClass": true, "ingressClass": "public", "ingressClassResource": {"name": "public"},
        })
    );
    let with_service = controller("ingress_nginx_service_type: NodePort\ningress_nginx_insecure_port: 8080");
    assert_eq!(with_service["service"], json!({"type": "NodePort"}));
    assert_eq!(with_service["hostPort"], json!({"enabled": true, "ports": {"http": 8080}}));
    // The Service came with 2.24.
    assert_eq!(controller("kube_version: v1.26.5")["service"], off);
}

#[test]
fn a_renewal_time_that_differs_by_host_is_the_first_control_planes() {
    let folder =
        Folder::with_hosts(&format!("{HOSTS}[kube_control_plane]\ncp2 ip=192.0.2.12\ncp3 ip=192.0.2.13\n"));
    folder.write(
        "in/group_vars/all.yml",
        "auto_renew_certificates: true\nauto_renew_certificates_systemd_calendar: \"Tue *-*-8..14 04:{{ groups['kube_control_plane'].index(inventory_hostname) }}5:00\"",
    );

    let import = folder.import(&[]).exits(0);

    assert_eq!(import.written()["cluster"]["certificates"]["renew"], "Tue *-*-8..14 04:05:00");
    assert_eq!(
        import.verdict("auto_renew_certificates_systemd_calendar")["note"],
        "the first control plane's time is used"
    );
}

#[test]
fn a_time_zone_becomes_a_hook_in_which_it_stays_text() {
    let zone = "Europe/\"$(Berlin)'";
    let folder = Folder::with_variables(&json!({"ntp_enabled": true, "ntp_timezone": zone}).to_string());

    let import = folder.import(&[]).exits(0);

    assert_eq!(import.written()["all"]["hooks"]["after_prepare"], json!(["files/timezone.toml"]));
    let hook: Value =
        toml::from_str(&fs::read_to_string(import.path("files/timezone.toml")).unwrap()).unwrap();
    assert_eq!(
        [&hook["vars"]["zone"], &hook["tasks"][0]["resource"]["run"]],
        [zone, "timedatectl set-timezone \"$zone\""]
    );
}

#[test]
fn the_registry_keeps_its_claim_and_its_service() {
    let folder =
        Folder::with_variables("registry_enabled: true\nregistry_storage_class: fast\nregistry_port: 5001");

    let import = folder.import(&[]).exits(0);

    let objects = yaml_documents(&fs::read_to_string(import.path("files/registry.yaml")).unwrap());
    let names: Value =
        objects.iter().map(|object| json!([object["kind"], object["metadata"]["name"]])).collect();
    assert_eq!(
        names,
        json!([
            ["PersistentVolumeClaim", "registry-pvc"],
            ["Deployment", "registry"],
            ["Service", "registry"]
        ])
    );
    assert_eq!(objects[2]["spec"]["ports"][0]["port"], 5001);
}

#[test]
fn a_proxy_command_that_only_hops_becomes_the_bastion() {
    let variables = |arguments: &str| json!({"ansible_ssh_common_args": arguments}).to_string();
    for (arguments, bastion) in [
        (
            r#"-o ProxyCommand="ssh -W %h:%p -q ops@gate.example""#,
            json!({"host": "gate.example", "user": "ops"}),
        ),
        (
            "-o HostKeyAlias=pet -o StrictHostKeyChecking=no -o 'ProxyCommand ssh gate -oStrictHostKeyChecking=no -p2200 -i ~/.ssh/gate -W [%h]:%p'",
            json!({"host": "gate", "port": 2200, "key": "~/.ssh/gate"}),
        ),
    ] {
        let folder = Folder::with_variables(&variables(arguments));

        assert_eq!(folder.import(&[]).exits(0).written()["all"]["ssh"]["bastion"], bastion);
    }
    for lost in [
        "-o ProxyCommand='nc -x socks.example %h %p'",
        "-o ProxyCommand='ssh -F other -W %h:%p gate'",
        "-o ProxyCommand='ssh -W %h:%p %r@gate'",
        "-o ProxyCommand='ssh -W %h:%p gate' -o Ciphers=aes128-ctr",
    ] {
        let folder = Folder::with_variables(&variables(lost));

        assert_eq!(folder.import(&[]).exits(3).not_carried(), ["ansible_ssh_common_args"], "{lost}");
    }
}

#[test]
fn kube_vips_other_settings_reach_its_environment() {
    let folder = Folder::with_variables(
        "kube_vip_enabled: true\nkube_vip_controlplane_enabled: true\nkube_vip_address: 192.0.2.100\n\
         kube_vip_lb_enable: true\nkube_vip_enableServicesElection: true\nkube_vip_leaseduration: 15\n\
         kube_vip_retryperiod: 1\nkube_vip_cp_detect: false",
    );

    let import = folder.import(&[]).exits(0);

    assert_eq!(
        import.written()["cluster"]["virtual_ip"]["env"],
        json!({"lb_enable": "true", "svc_election": "true", "vip_leaseduration": "15"})
    );
    let manifest =
        fs::read_to_string(import.render("cp1").join("etc/kubernetes/manifests/kube-vip.yaml")).unwrap();
    let pod = &yaml_documents(&manifest)[0];
    let env = pod["spec"]["containers"][0]["env"].as_array().unwrap();
    assert!(env.contains(&json!({"name": "lb_enable", "value": "true"})), "{manifest}");
    let privileged = folder.import(&["-e", "kube_vip_lb_fwdmethod=masquerade"]).exits(3);
    assert_eq!(privileged.not_carried(), ["kube_vip_lb_fwdmethod"]);
}
