//! The inventory that is written.

use serde_json::json;

use crate::folder::{Folder, HOSTS};

#[test]
fn kubesprays_defaults_are_written_out_where_kprovs_differ() {
    let folder = Folder::with_hosts(HOSTS);

    let import = folder.import(&[]).exits(0);

    let written = import.written();
    let network = &written["network"];
    assert_eq!(network["plugin"], "calico");
    assert_eq!(
        json!([network["pod_subnets"], network["service_subnets"]]),
        json!([["10.233.64.0/18"], ["10.233.0.0/18"]])
    );
    assert_eq!(network["kube_proxy"], json!({"mode": "ipvs", "strict_arp": false}));
    assert_eq!(network["dns_address"], "10.233.0.3");
    assert_eq!(written["addons"], json!({"node-local-dns": {"values": {"address": "169.254.25.10"}}}));
    assert_eq!(written["cluster"]["etcd"]["deployment"], "host");
    assert_eq!(
        written["hosts"]["w1"],
        json!({"address": "192.0.2.21", "roles": ["worker"], "ssh": {"host": "w1"}})
    );
    import.ran.says("kube_version is not set");
}

#[test]
fn each_setting_stands_in_the_widest_layer_that_keeps_every_hosts_value() {
    let folder = Folder::with_hosts(
        "[kube_control_plane]\ncp[1:3] ansible_user=ops\n[kube_node]\nw[1:5] ansible_user=ops\n[nvidia]\nw[1:2]\n[odd]\nw5 ansible_user=root\n",
    );
    folder.write("in/group_vars/all.yml", "searchdomains: [a.example]");
    folder.write("in/group_vars/kube_node.yml", "kubelet_max_pods: 200\nnode_labels: {tier: work}");
    folder
        .write("in/group_vars/nvidia.yml", "searchdomains: [a.example, b.example]\nnode_labels: {gpu: true}");

    let import = folder.import(&[]).exits(0);

    let (written, shown) = (import.written(), import.shown());
    assert_eq!(written["all"]["ssh"], json!({"user": "ops"}));
    assert_eq!(written["all"]["dns"]["search"], json!(["a.example"]));
    assert_eq!(written["roles"]["worker"], json!({"kubelet": {"max_pods": 200}}));
    assert_eq!(
        written["groups"]["nvidia"],
        json!({"labels": {"gpu": "True"}, "dns": {"search": ["b.example"]}})
    );
    // Ansible replaces a map whole, so the workers' label is not the GPU hosts'.
    assert_eq!(shown["hosts"]["w1"]["labels"], json!({"gpu": "True"}));
    assert_eq!(shown["hosts"]["w3"]["labels"], json!({"tier": "work"}));
    assert_eq!(shown["hosts"]["w5"]["ssh"]["user"], "root");
}

#[test]
fn layers_leave_each_host_the_values_that_ansible_gave_it() {
    let groups = [("kube_control_plane", 1), ("kube_node", 2), ("east", 3), ("big", 5)];
    let lists = [
        json!([]),
        json!(["a.example"]),
        json!(["a.example", "b.example"]),
        json!(["b.example", "a.example"]),
    ];
    for seed in 0..12_usize {
        let pick = |salt: usize, count: usize| (seed * 7919 + salt * 104_729).pow(2) % 1009 % count;
        let mut inventory = json!({});
        for (group, salt) in groups {
            let hosts = (0..8).filter(|host| {
                if salt == 1 { *host < 3 } else { salt == 2 && *host > 1 || pick(salt + 10 * host, 2) == 0 }
            });
            inventory[group] = json!({"hosts": hosts.map(|host| format!("n{host}")).collect::<Vec<_>>()});
            let all = [
                ("searchdomains", lists[pick(salt, 4)].clone()),
                ("kubelet_max_pods", json!(50 + pick(salt, 2))),
                ("node_labels", json!({format!("l{}", pick(salt, 2)): group})),
            ];
            inventory[group]["vars"] =
                all.into_iter().filter(|(name, _)| pick(salt + name.len(), 3) > 0).collect();
        }
        let folder = Folder::empty();
        folder.write("in/hosts.json", inventory.to_string());

        let (given, shown) = (folder.listing(&[]), folder.import(&[]).exits(0).shown());

        for (host, variables) in given["hosts"].as_object().unwrap() {
            let own = &shown["hosts"][host];
            assert_eq!(
                own["dns"]["search"],
                *variables.get("searchdomains").unwrap_or(&json!([])),
                "seed {seed}"
            );
            assert_eq!(own["labels"], *variables.get("node_labels").unwrap_or(&json!({})), "seed {seed}");
            assert_eq!(own["kubelet"]["max_pods"], variables["kubelet_max_pods"], "seed {seed}");
        }
    }
}

#[test]
fn hosts_get_their_roles_and_the_bastion_and_a_host_without_a_role_is_named() {
    let folder = Folder::with_hosts(
        "stray\nbastion ansible_host=gate.example ansible_user=door ansible_port=2200\n\
         [kube_control_plane]\nb\na ip=\"{{ ansible_default_ipv4.address }}\"\n[kube_node]\na\n[etcd]\ne ansible_host=192.0.2.5\n",
    );

    let import = folder.import(&[]).exits(0);

    let written = import.written();
    let roles: Vec<_> = written["hosts"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, host)| json!([name, host["roles"]]))
        .collect();
    assert_eq!(
        json!(roles),
        json!([["b", ["control-plane"]], ["a", ["control-plane", "worker"]], ["e", ["etcd"]]])
    );
    assert_eq!(written["hosts"]["e"]["address"], "192.0.2.5");
    assert_eq!(
        written["all"]["ssh"]["bastion"],
        json!({"host": "gate.example", "port": 2200, "user": "door"})
    );
    assert_eq!(import.verdict("ansible_user")["key"], "ssh.bastion");
    import.ran.says("in/hosts.ini:1: stray has no role");
}

#[test]
fn a_variable_behind_a_switch_is_carried_if_another_uses_it() {
    let folder = Folder::with_variables("metallb_port: 2222\nansible_port: '{{ metallb_port }}'");

    assert_eq!(folder.import(&[]).exits(0).verdict("metallb_port")["key"], "ssh.port");
}

#[test]
fn a_value_that_kprov_refuses_is_named_at_its_line_in_the_result() {
    let folder = Folder::with_variables("kube_version: '1.30'");

    let import = folder.import(&[]).exits(3);

    let line = import.report["errors"][0]["location"]["line"].as_u64().unwrap() as usize;
    assert!(import.text().lines().nth(line - 1).unwrap().ends_with("# kube_version"));
    import.ran.says("`1.30` is not a version");
}

#[test]
fn text_stays_text_in_the_result() {
    let odd = "a\"b'c\\d # é\n[x]";
    let folder =
        Folder::with_variables(&json!({"kube_kubeadm_apiserver_extra_args": {"a.b": odd}}).to_string());

    assert_eq!(folder.import(&[]).exits(0).shown()["cluster"]["api_server"]["args"]["a.b"], odd);
}

#[test]
fn an_import_overwrites_nothing() {
    let folder = Folder::with_hosts(HOSTS);
    folder.write("out0/inventory.toml", "mine");

    let import = folder.import(&[]).exits(2);

    assert_eq!(import.text(), "mine");
}
