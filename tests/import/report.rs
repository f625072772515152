//! What the report says, in what order, and when the status is 3.

use crate::folder::{Folder, HOSTS};
use crate::support::Ran;

fn report(folder: &Folder, more: &[&str]) -> Ran {
    folder.kprov(&[&["import", "kubespray", "in", "--out", "out"], more].concat())
}

const MIXED: &str = "\
kube_version: 1.34.3
site: corp
searchdomains: ['{{ site }}.example']
kubelet_max_pods: 110
metallb_port: 1
retry_stagger: 1
grafana_url: x
kube_config_dir: /opt/kubernetes
";

#[test]
fn what_changes_nothing_is_counted_in_one_line_and_what_needs_a_decision_comes_last() {
    let folder = Folder::with_variables(MIXED);
    folder.write("in/host_vars/w2.yml", "kube_proxy_mode: iptables");

    let ran = report(&folder, &[]).exits(3);

    assert_eq!(
        ran.stdout,
        "\
Read as kubespray 2.30, by kube_version and the variables.

Carried:
  ip -> address
  searchdomains, site -> dns.search

Other variables: 2 at kubespray's default, 1 switched off, 1 that kubespray does not read, 1 that kprov does not need. --all lists them.

Not carried:
  in/group_vars/all.yml:8: kube_config_dir: kprov uses /etc/kubernetes
  in/host_vars/w2.yml:1: kube_proxy_mode: cp1 and w2 differ in it, and kprov has one network.kube_proxy.mode for the cluster. Choose it

Wrote out/inventory.toml with 3 hosts. Variables: 5 carried, 3 of no effect, 2 not carried.
Next: settle what is not carried; then kprov adopt out/inventory.toml, or for new hosts kprov plan out/inventory.toml
"
    );
}

#[test]
fn all_lists_every_variable() {
    report(&Folder::with_variables(MIXED), &["--all"])
        .says("Of no effect:\n  grafana_url: kubespray 2.30 does not read it\n  metallb_port: metallb_enabled is off\n")
        .says("kubelet_max_pods -> kubelet.max_pods")
        .omits("Other variables");
}

#[test]
fn a_feature_is_one_line_and_one_that_is_lost_has_toml_to_paste() {
    let folder = Folder::with_variables(
        "kube_version: 1.34.3\ncinder_csi_enabled: true\ncinder_topology: true\ncinder_auth_url: x\n\
         ingress_nginx_enabled: true\ningress_nginx_class: public",
    );

    report(&folder, &[])
        .exits(3)
        .says("  ingress_nginx_class, ingress_nginx_enabled -> addons.ingress-nginx (")
        .says("all.yml:2: cinder_auth_url, cinder_csi_enabled, cinder_topology: list the cloud's CSI driver")
        .says("\n      [addons.csi]\n      repository = ");
}

#[test]
fn lines_of_old_samples_and_restated_defaults_change_nothing() {
    let switches = "kube_network_plugin: cilium\nmetrics_server_enabled: true\nmetallb_enabled: true\n";
    let idle = "\
kube_apiserver_insecure_port: 0
ingress_ambassador_enabled: false
force_certificate_regeneration: false
kubeadm_control_plane: false
kubelet_deployment_type: host
kube_users_dir: /etc/kubernetes/users
cilium_enable_ipv4: true
cilium_enable_ipv4_masquerade: true
cilium_cni_log_file: /var/run/cilium/cilium-cni.log
metrics_server_metric_resolution: 15s
metallb_protocol: layer2
metallb_port: '7472'
dns_memory_limit: 300Mi
";
    for version in ["kube_version=v1.25.6", "kube_version=1.34.3"] {
        let (plain, folder) =
            (Folder::with_variables(switches), Folder::with_variables(&format!("{switches}{idle}")));

        let (plain, import) = (plain.import(&["-e", version]), folder.import(&["-e", version]).exits(0));

        assert_eq!((import.text(), import.warnings()), (plain.text(), plain.warnings()));
    }
}

#[test]
fn a_setting_that_kprov_lacks_is_lost_whether_it_turns_something_on_or_off() {
    for name in [
        "enable_coredns_reverse_dns_lookups: false",
        "coredns_pod_disruption_budget: true",
        "disable_ipv6_dns: true",
    ] {
        assert_eq!(Folder::with_variables(name).import(&[]).exits(3).not_carried().len(), 1, "{name}");
    }
}

#[test]
fn a_variable_counts_only_for_the_hosts_on_which_kubespray_reads_it() {
    let folder = Folder::with_hosts(&format!("{HOSTS}[storage]\nnas\n"));
    folder.write("in/group_vars/storage.yml", "kube_config_dir: /opt/kubernetes");
    folder.write("in/group_vars/kube_node.yml", "kubelet_csr_approver_enabled: true");

    let import = folder.import(&[]).exits(0);

    assert_eq!(
        [
            &import.verdict("kube_config_dir")["cause"],
            &import.verdict("kubelet_csr_approver_enabled")["cause"]
        ],
        ["unused"; 2]
    );
}

#[test]
fn what_would_surprise_the_operator_is_a_warning() {
    for (file, text, warning) in [
        (
            "group_vars/k8s-cluster/main.yml",
            "kubelet_max_pods: 50",
            "in/group_vars/k8s-cluster matches no group, so Ansible does not read it  there is a group `k8s_cluster`",
        ),
        ("host_vars/gone.yml", "kubelet_max_pods: 50", "in/host_vars/gone.yml matches no host"),
        ("group_vars/all.yml", "kubelet_max_pod: 50", "did you mean `kubelet_max_pods`?"),
        (
            "group_vars/all.yml",
            "resolvconf_mode: docker_dns\nsearchdomains: [corp.example]",
            "set dns.search",
        ),
        ("group_vars/all.yml", "resolvconf_mode: none\nnameservers: [192.0.2.53]", "set dns.nameservers"),
        ("host_vars/cp1.yml", "ansible_connection: local", "kprov logs in to it by SSH"),
    ] {
        let folder = Folder::with_hosts(HOSTS);
        folder.write(&format!("in/{file}"), text);

        let import = folder.import(&[]).exits(0);

        assert!(import.warns_of(warning), "{:?}", import.warnings());
    }
}
