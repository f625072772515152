//! The result does what kubespray did, or the report says what is lost. Either way it passes `check`.

use std::fs;

use serde_json::{Value, json};

use crate::folder::{Folder, HOSTS};

const DIGEST: &str = "sha256:abcdefabcdefabcdefabcdefabcdefabcdefabcdefabcdefabcdefabcdefabcd";

fn written(variables: &str, release: &str) -> Value {
    Folder::with_variables(variables).import(&["--kubespray-version", release]).exits(0).written()
}

#[test]
fn a_machine_that_two_files_list_under_two_names_is_one_host() {
    for (first, second) in [
        ("ansible_host=10.1.0.5", "ansible_host=10.1.0.5"),
        ("ansible_host=Box.example ip=10.1.0.5", "ansible_host=box.example"),
        ("ansible_host=203.0.113.5 ip=10.1.0.5", "ansible_host=10.1.0.5"),
        ("ip=10.1.0.5", "ip=10.1.0.5"),
    ] {
        let folder = Folder::with_hosts(&format!("[kube_control_plane]\nalpha {first}\n"));
        folder.write(
            "in/older.ini",
            format!("[kube_node]\nnode1 {second}\nnode2 ansible_host=10.1.0.5 ansible_port=2202\n"),
        );

        let import = folder.import(&[]).exits(3);

        let hosts = &import.shown()["hosts"];
        assert_eq!(Vec::from_iter(hosts.as_object().unwrap().keys()), ["alpha", "node2"]);
        assert_eq!(hosts["alpha"]["roles"], json!(["control-plane", "worker"]));
        assert_eq!(import.not_carried(), ["hosts.node1"]);
    }
}

#[test]
fn two_names_for_one_ssh_address_in_one_file_draw_a_warning() {
    let folder =
        Folder::with_hosts(&format!("{HOSTS}a ansible_host=box.example\nb ansible_host=box.example\n"));

    assert!(folder.import(&[]).exits(0).warns_of("b is the same machine as a"));
}

#[test]
fn zones_count_only_for_a_dns_server_that_runs() {
    let zones = |more: &str| {
        let zone = |name| format!("[{{zones: [{name}.example], nameservers: [192.0.2.53]}}]");
        let both =
            format!("coredns_external_zones: {}\nnodelocaldns_external_zones: {}", zone("a"), zone("b"));
        let zones = &written(&format!("{both}\n{more}"), "2.30")["cluster"]["coredns"]["stub_zones"];
        Vec::from_iter(zones.as_object().into_iter().flatten().map(|(name, _)| name.clone())).join(" ")
    };

    assert_eq!(
        ["", "enable_nodelocaldns: false", "dns_mode: none"].map(zones),
        ["a.example b.example", "a.example", ""]
    );
}

#[test]
fn a_balancer_keeps_the_name_that_its_release_gave_it_and_the_hosts_resolve_that() {
    let balancer = "loadbalancer_apiserver: {address: 192.0.2.200, port: 8443}";
    let named = format!("{balancer}\napiserver_loadbalancer_domain_name: api.corp.example");
    for (variables, release, host, is_pinned) in [
        (balancer, "2.24", "lb-apiserver.kubernetes.local", true),
        (balancer, "2.29", "lb-apiserver.kubernetes.local", true),
        (balancer, "2.30", "192.0.2.200", false),
        (&named, "2.28", "api.corp.example", true),
        (&named, "2.29", "api.corp.example", false),
    ] {
        let folder = Folder::with_variables(variables);

        let import = folder.import(&["--kubespray-version", release]).exits(0);

        assert_eq!(import.written()["cluster"]["endpoint"], format!("{host}:8443"));
        let hosts = fs::read_to_string(import.render("w2").join("etc/hosts")).unwrap();
        assert_eq!(hosts.contains(&format!("192.0.2.200 {host}\n")), is_pinned, "{release}: {hosts}");
    }
}

#[test]
fn an_extra_argument_wins_over_the_variable_for_its_flag() {
    let result = written(
        "kubernetes_audit: true\nevent_ttl_duration: 3h\nkube_feature_gates: [A=true]\ntls_min_version: VersionTLS12
kube_kubeadm_apiserver_extra_args:
  {audit-log-maxsize: 9, audit-log-path: /var/log/mine/a.log, event-ttl: 4h, feature-gates: B=true, tls-min-version: VersionTLS13}
kube_kubeadm_controller_extra_args: {node-cidr-mask-size: 26}",
        "2.30",
    );

    let (api, scheduler) = (&result["cluster"]["api_server"], &result["cluster"]["scheduler"]["args"]);
    let flags = ["audit-log-maxsize", "event-ttl", "feature-gates", "tls-min-version"];
    assert_eq!(flags.map(|flag| &api["args"][flag]), ["9", "4h", "B=true", "VersionTLS13"]);
    assert_eq!(
        [&api["audit"]["log"], &api["audit"]["max_age_days"]],
        [&json!("/var/log/mine/a.log"), &json!(30)]
    );
    assert_eq!([&scheduler["feature-gates"], &scheduler["tls-min-version"]], ["A=true", "VersionTLS12"]);
    assert!(result["all"]["patches"].to_string().contains(r#""featureGates":{"A":true}"#));
    assert_eq!(result["network"]["node_prefix"], 26);
}

#[test]
fn what_check_refuses_is_left_out_and_reported_and_the_rest_is_carried() {
    for (name, value, kept, said) in [
        (
            "kube_apiserver_enable_admission_plugins",
            "[EventRateLimit, AlwaysPullImages]",
            "AlwaysPullImages",
            "api_server.admission.config",
        ),
        ("supplementary_addresses_in_ssl_keys", "[a.example, 'no name']", "a.example", "`no name`"),
        ("node_labels", "{good: x, bad: 'a b'}", "good", "`a b`"),
        ("kubelet_custom_flags", "['--hostname-override=x', '--v=4']", "args.v", "hostname-override"),
        ("kubelet_config_extra_args", "{maxPods: many, podsPerCore: 9}", "podsPerCore", "maxPods"),
        ("etcd_image_tag", &format!("v3.6.5@{DIGEST}"), "\"v3.6.5\"", "The digest is left out"),
        (
            "kube_oidc_url",
            "http://id.example\nkube_oidc_auth: true\nkube_oidc_client_id: k8s",
            "[cluster]",
            "plain HTTP",
        ),
    ] {
        let folder = Folder::with_variables(&format!("etcd_deployment_type: kubeadm\n{name}: {value}"));

        let import = folder.import(&[]).exits(3);

        assert_eq!((import.not_carried(), &import.report["errors"]), (vec![name], &json!([])));
        assert!(import.verdict(name)["advice"].as_str().unwrap().contains(said), "{}", import.verdict(name));
        assert!(import.text().contains(kept) && import.text().contains(&format!("# Not carried: {name}")));
    }
}

#[test]
fn a_digest_stays_with_its_tag() {
    let result =
        written(&format!("coredns_image_tag: v1.11.3@{DIGEST}\npod_infra_image_tag: 3.10@{DIGEST}"), "2.30");

    assert_eq!(result["cluster"]["coredns"]["image_tag"], format!("v1.11.3@{DIGEST}"));
    assert_eq!(result["all"]["containerd"]["sandbox_image"], format!("registry.k8s.io/pause:3.10@{DIGEST}"));
}

#[test]
fn a_new_node_reserves_the_node_ports_and_discards_layers_as_its_release_did() {
    let all = |release| written("kube_apiserver_node_port_range: 31000-32000", release)["all"].clone();

    assert_eq!(all("2.22")["kernel"]["sysctls"]["net.ipv4.ip_local_reserved_ports"], "31000-32000");
    assert_eq!(
        written("", "2.30")["all"]["kernel"]["sysctls"]["net.ipv4.ip_local_reserved_ports"],
        "30000-32767"
    );
    let discards = |release| all(release)["patches"].to_string().contains("discard_unpacked_layers");
    assert_eq!(["2.24", "2.26", "2.30"].map(discards), [false, true, false]);
}

#[test]
fn a_comment_that_ansible_takes_for_a_part_of_a_value_draws_a_warning() {
    let folder = Folder::with_hosts(&format!(
        "{HOSTS}[all:vars]\nansible_ssh_private_key_file=~/key ; mine\nndots=3 # more\n"
    ));

    let import = folder.import(&[]).exits(0);

    assert!(
        import.warns_of("a part of the value of ansible_ssh_private_key_file") && !import.warns_of("ndots")
    );
}

#[test]
fn an_upgrade_without_drains_stays_one() {
    assert_eq!(written("drain_nodes: no", "2.30")["all"]["drain"], json!({"enabled": false}));
}

#[test]
fn corednss_options_plugins_placement_and_resources_are_carried() {
    let result = written(
        "dns_upstream_forward_extra_opts: {policy: sequential, force_tcp: '', max_fails: '3'}
old_dns_domains: [old.local]\nenable_coredns_k8s_external: true\ncoredns_deployment_nodeselector: 'tier: infra'
dns_extra_tolerations: [{key: infra, operator: Exists}]\ndns_memory_requests: 200Mi",
        "2.30",
    );

    assert_eq!(
        result["cluster"]["coredns"],
        json!({
            "plugins": ["rewrite name suffix old.local cluster.local answer auto", "k8s_external k8s_external.local"],
            "forward": {"policy": "sequential", "force_tcp": true, "max_fails": 3},
            "node_selector": {"tier": "infra"},
            "tolerations": [{"key": "infra", "operator": "Exists"}],
            "resources": {"requests": {"memory": "200Mi"}, "limits": {"memory": "300Mi"}},
        })
    );
}

#[test]
fn an_ip_that_picks_an_interface_or_a_subnet_is_carried() {
    for (ip, key, value) in [
        ("ansible_eth1.ipv4.address", "address_interface", json!("eth1")),
        ("ansible_facts['ens4']['ipv4']['address']", "address_interface", json!("ens4")),
        (
            "hostvars[inventory_hostname]['ansible_bond0.12'].ipv4.address",
            "address_interface",
            json!("bond0.12"),
        ),
        (
            "ansible_all_ipv4_addresses | ansible.utils.ipaddr('10.20.0.0/16') | first",
            "address_subnets",
            json!(["10.20.0.0/16"]),
        ),
    ] {
        let folder = Folder::with_hosts("[kube_control_plane]\ncp1\n[etcd]\ncp1\n[kube_node]\nw1\n");
        folder
            .write("in/group_vars/all.yml", format!("etcd_deployment_type: kubeadm\nip: \"{{{{ {ip} }}}}\""));

        let hosts = &folder.import(&[]).exits(0).shown()["hosts"];

        assert_eq!(
            [&hosts["cp1"][key], &hosts["w1"][key], &hosts["w1"]["address"]],
            [&value, &value, &Value::Null]
        );
    }
}
