//! Inventories as people have them, and input that must be refused.

use serde_json::json;

use crate::folder::{Folder, HOSTS};
use crate::support::saving::forms;

#[test]
fn false_in_an_ini_inventory_is_off_and_draws_a_warning_where_ansible_holds_it_as_text() {
    for (written, is_text) in [("False", false), ("false", true), ("no", true)] {
        let folder = Folder::with_hosts(&format!("[all:vars]\nkube_proxy_remove={written}\n{HOSTS}"));

        let import = folder.import(&[]).exits(0);

        assert_eq!(import.shown()["network"]["kube_proxy"]["enabled"], true);
        let warning = "in/hosts.ini:2: kube_proxy_remove is imported as off, but Ansible holds it as text";
        assert_eq!(import.ran.stderr.matches(warning).count(), usize::from(is_text), "{written}");
    }
}

#[test]
fn a_switch_that_is_neither_on_nor_off_is_an_error_with_file_line_and_key() {
    let folder = Folder::with_hosts(&format!("[all:vars]\nkube_proxy_remove=maybe\n{HOSTS}"));

    let import = folder.import(&[]).exits(2);

    assert!(!import.path("").exists());
    import.ran.says("error: in/hosts.ini:2: kube_proxy_remove is neither on nor off");
}

#[test]
fn an_inventory_of_kubernetes_1_24_imports_with_its_old_names() {
    let folder = Folder::with_hosts(
        "[all]\nm ansible_ssh_host=192.0.2.1 ansible_ssh_user=ops\nn ansible_ssh_host=192.0.2.2 ansible_ssh_port=2200\n\
         [kube-master]\nm\n[etcd]\nm\n[kube-node]\nn\n[calico-rr]\n",
    );
    folder.write(
        "in/group_vars/k8s-cluster/k8s-cluster.yml",
        "kube_version: v1.24.6\nenable_dual_stack_networks: true\netcd_kubeadm_enabled: true\n\
         skydns_server: \"{{ kube_service_addresses|ipaddr('net')|ipaddr(4)|ipaddr('address') }}\"\n\
         kubeadm_patches: {enabled: false, source_dir: patches}\n",
    );
    folder.write("in/group_vars/kube_node.yml", "kubelet_max_pods: 50");

    let shown = folder.import(&[]).exits(0).shown();

    assert_eq!(shown["cluster"]["kubernetes"], "1.24.6");
    assert_eq!(shown["cluster"]["etcd"]["deployment"], "pod");
    assert_eq!(shown["network"]["dns_address"], "10.233.0.4");
    assert_eq!(shown["network"]["pod_subnets"].as_array().unwrap().len(), 2);
    let [m, n] = ["m", "n"].map(|host| &shown["hosts"][host]);
    assert_eq!(
        json!([m["roles"], m["ssh"]["user"], m["ssh"]["host"]]),
        json!([["control-plane"], "ops", "192.0.2.1"])
    );
    assert_eq!(
        json!([n["roles"], n["ssh"]["port"], n["kubelet"]["max_pods"]]),
        json!([["worker"], 2200, 50])
    );
}

#[test]
fn an_inventory_imports_alike_however_its_files_are_saved() {
    let ini = format!("# Zürich\n{HOSTS}[all:vars]\nansible_user = Zoë\n");
    let yaml =
        "# 東京\nsearchdomains:\n  - corp.example\nkube_kubeadm_apiserver_extra_args: {a: 東京, b: c}\n";
    let json = "{\n\t\"kube_node\": {\"hosts\": [\"w3\"], \"vars\": {\"kubelet_max_pods\": 50}}\n}\n";
    let files = [("in/hosts.ini", &*ini), ("in/group_vars/all.yml", yaml), ("in/more.json", json)];

    let results = [0, 1, 2, 3].map(|form| {
        let folder = Folder::empty();
        files.iter().for_each(|(path, text)| folder.write(path, &forms(text)[form]));
        folder.import(&[]).exits(0).text()
    });

    assert!(["Zoë", "東京", "corp.example", "max_pods = 50"].iter().all(|text| results[0].contains(text)));
    assert!(results.iter().all(|result| *result == results[0]));
}

#[test]
fn extra_variables_win_in_each_form_and_text_takes_the_variables_kind() {
    let folder = Folder::with_variables("kubelet_max_pods: 1\ncluster_name: old\n");
    folder.write("more.yml", "cluster_name: new");
    let pairs = "kubelet_max_pods=70 dns_domain={{ cluster_name }}.example searchdomains=\"['a.example']\"";

    let shown = folder
        .import(&["-e", pairs, "-e", "@more.yml", "-e", r#"{"kube_proxy_mode": "nftables"}"#])
        .exits(0)
        .shown();

    assert_eq!(shown["cluster"]["domain"], "new.example");
    assert_eq!(shown["network"]["kube_proxy"]["mode"], "nftables");
    assert_eq!(shown["hosts"]["w1"]["kubelet"]["max_pods"], 70);
    assert_eq!(shown["hosts"]["w1"]["dns"]["search"], json!(["a.example"]));
}

#[test]
fn the_ipaddr_filters_answer_as_their_documentation_says() {
    let answers = [
        ("'10.233.0.0/18' | ansible.utils.ipaddr('net') | ansible.utils.ipaddr(3)", json!("10.233.0.3/18")),
        ("'10.233.0.3/18' | ipaddr('address')", json!("10.233.0.3")),
        ("'10.233.0.3/18' | ipaddr('net')", json!(false)),
        ("'10.233.0.3/18' | ipaddr('netmask')", json!("255.255.192.0")),
        ("'fd00::/112' | ipaddr(-1)", json!("fd00::ffff/112")),
        ("['a', '192.0.2.1', 'fd00::1'] | ipv4", json!(["192.0.2.1"])),
        ("'fd00::1' | ipwrap", json!("[fd00::1]")),
        ("'10.0.0.0/8' | nthhost(305)", json!("10.0.1.49")),
        ("'192.0.2.5' | ipmath(-2)", json!("192.0.2.3")),
        ("'192.168.0.0/16' | ipsubnet(20, 5)", json!("192.168.80.0/20")),
    ];
    let templates = answers.clone().map(|(expression, _)| format!("{{{{ {expression} }}}}"));

    let listing = Folder::with_variables(&json!({"answers": templates}).to_string()).listing(&[]);

    assert_eq!(listing["hosts"]["w1"]["answers"], json!(answers.map(|(_, answer)| answer)));
}

#[test]
fn jinja_that_cannot_be_worked_out_is_not_carried_and_nothing_is_run_or_made() {
    let folder = Folder::empty();
    let cases = [
        ("{{ lookup('pipe', 'touch ran') }}", "kprov runs no `pipe` lookup"),
        ("{{ lookup('password', 'credentials/new length=9') }}", "cannot read in/credentials/new"),
        ("{{ ansible_hostname | default('x') }}", "ansible_hostname is a fact"),
        ("{% if ansible_facts.os_family %}a{% endif %}", "ansible_facts is a fact"),
        ("a{{ missing }}", "does not define"),
        ("{{ missing | lower }}", "does not define"),
        ("{{ missing }}-{{ other | default(1) }}", "does not define"),
        ("{{ ansible_user }}", "refers to itself"),
        ("{{ 1 | no_such_filter }}", "no_such_filter"),
        ("{{ 1 +", "syntax error"),
    ];
    folder.write("in/hosts.ini", HOSTS);
    for (template, reason) in cases {
        folder.write("in/group_vars/all.yml", format!("\nansible_user: {}", json!(template)));

        let import = folder.import(&[]).exits(3);

        let verdict = import.verdict("ansible_user");
        assert!(verdict["advice"].as_str().unwrap().contains(reason), "{verdict}");
        assert_eq!(verdict["places"], json!([{"file": "in/group_vars/all.yml", "line": 2}]));
    }
    assert!(!folder.path("ran").exists() && !folder.path("in/credentials").exists());
}

#[test]
fn long_chains_and_values_that_multiply_end_in_a_reason() {
    let chain = |link: &str| -> String {
        (1..30).map(|n| format!("v{n}: \"{}\"\n", link.replace("NEXT", &format!("v{}", n - 1)))).collect()
    };
    for (variables, reason) in [
        (chain("{{ NEXT }}"), "does not define"),
        (chain("{{ NEXT }}{{ NEXT }}") + "v0: text", "the limit of 8 MiB"),
    ] {
        let folder = Folder::with_variables(&variables);

        let import = folder.import(&["-e", "ansible_user={{ v29 }}"]).exits(3);

        assert!(import.verdict("ansible_user")["advice"].as_str().unwrap().contains(reason));
    }
}

#[test]
fn bad_input_is_refused_with_its_place_before_anything_is_written() {
    let cases = [
        ("in/more.ini", "[a:children]\nmissing", "in/more.ini:2: there is no group missing"),
        ("in/more.ini", "[a:children]\nb\n[b:children]\na", "is inside itself"),
        ("in/more.ini", "[a]\nn ansible_password='open", "in/more.ini:2: a quote is not closed"),
        ("in/more.ini", "[a b]", "in/more.ini:1: not a section"),
        ("in/more.ini", "n[01:100]", "not a range of hosts"),
        (
            "in/more.ini",
            "n\u{a0}ip=192.0.2.1",
            "more.ini:1: a host's name holds curly quotes or a no-break space",
        ),
        ("in/group_vars/all.yml", "a:\u{a0}1\nb: 2", "line 1 holds curly quotes or a no-break space"),
        ("in/more.py", "#!/bin/sh\ntouch ran # --list", "in/more.py is a script, and kprov runs none"),
        ("in/more.yml", "plugin: aws_ec2", "configures an inventory plugin"),
        ("in/more.yml", "all:\n  host:\n    n:", "did you mean `hosts`?"),
        ("in/group_vars/all.yml", "a: 1\nb: {{ a }}", "all.yml:2: a key that is not text"),
        ("in/group_vars/all.yml", "a: 1\n  b: 2", "all.yml:2: not valid YAML"),
        ("in/group_vars/all.yml", "- a", "all.yml:1: expected a map"),
        ("in/hosts.ini", "[kube_node]\nn", "no host is in the group kube_control_plane"),
    ];
    for (path, text, message) in cases {
        let folder = Folder::with_hosts(HOSTS);
        folder.write(path, text);

        let import = folder.import(&[]).exits(2);

        assert!(!import.path("").exists());
        import.ran.says(message);
    }
}
