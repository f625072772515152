//! What the catalogue gives each chart, where upstream's default would not work.

use serde_json::json;

use super::*;
use crate::diagnostic::Findings;
use crate::inventory::Inventory;

const HOSTS: &str = "hosts.cp1 = { address = '192.0.2.1', roles = ['control-plane'] }";

fn add_on(name: &str, settings: &str) -> AddOn {
    let kubernetes =
        if settings.contains("cluster.kubernetes") { "" } else { "cluster.kubernetes = '1.34.3'" };
    let text = format!("cluster.name = 'test'\n{kubernetes}\n{HOSTS}\n{settings}");
    let inventory = Inventory::from_text(&text, "inventory.toml".as_ref(), &mut Findings::default()).unwrap();
    wanted(&Survey::offline(&inventory, &[]).unwrap())
        .unwrap()
        .into_iter()
        .find(|one| one.name == name)
        .unwrap()
}

#[test]
fn calico_without_kube_proxy_gets_an_ip_address_of_the_api_and_never_a_name() {
    for (cluster, host, port) in [
        ("", "192.0.2.1", "6443"),
        ("cluster.endpoint = 'api.example.com:443'", "192.0.2.1", "6443"),
        ("cluster.endpoint = '192.0.2.9:443'", "192.0.2.9", "443"),
        ("cluster.virtual_ip.address = '192.0.2.8'", "192.0.2.8", "6443"),
    ] {
        let calico = add_on(
            "calico",
            &format!("{cluster}\nnetwork = {{ plugin = 'calico', kube_proxy.enabled = false }}"),
        );

        assert_eq!(calico.values["kubernetesServiceEndpoint"], json!({"host": host, "port": port}));
    }
}

#[test]
fn calico_has_kube_proxys_dataplane_and_each_workload_of_its_operator_is_awaited() {
    let calico = |more: &str| add_on("calico", &format!("network = {{ plugin = 'calico', {more} }}"));
    let awaited = |more| {
        crate::text::joined(
            calico(more).extras.awaits.iter().map(|id| format!("{}/{}", id.namespace, id.name)),
            " ",
        )
    };
    let always = "calico-system/calico-node calico-system/calico-typha calico-system/calico-kube-controllers";

    assert_eq!(
        calico("kube_proxy.mode = 'nftables'").values["installation"]["calicoNetwork"]["linuxDataplane"],
        "Nftables"
    );
    assert_eq!(awaited(""), format!("{always} calico-system/calico-apiserver"));
    assert_eq!(awaited("version = '3.30.7'"), format!("{always} calico-apiserver/calico-apiserver"));
    assert_eq!(awaited("values.apiServer.enabled = false"), always);
}

#[test]
fn ciliums_pods_restart_when_the_addresses_behind_the_default_endpoint_change() {
    let network = "network = { plugin = 'cilium', kube_proxy.enabled = false }";
    let second = "hosts.cp2 = { address = '192.0.2.2', roles = ['control-plane'] }";
    let values = add_on("cilium", &format!("{network}\n{second}")).values;
    let annotations = json!({"kprov/control-planes": "192.0.2.1,192.0.2.2"});

    assert_eq!([&values["podAnnotations"], &values["operator"]["podAnnotations"]], [&annotations; 2]);
    assert!(add_on("cilium", "network.plugin = 'cilium'").values["podAnnotations"].is_null());
}

#[test]
fn metallb_announces_from_a_control_plane_that_is_also_a_worker() {
    let both = "hosts.cp2 = { address = '192.0.2.2', roles = ['control-plane', 'worker'] }";

    assert_eq!(
        add_on("metallb", &format!("addons.metallb = true\n{both}")).values["speaker"]["ignoreExcludeLB"],
        true
    );
    assert_eq!(add_on("metallb", "addons.metallb = true").values, json!({}));
}

#[test]
fn the_dns_cache_listens_in_the_family_of_the_dns_service() {
    let ipv6 = "network = { pod_subnets = ['fd00:1::/56'], service_subnets = ['fd00:2::/112'] }";
    let cache = add_on("node-local-dns", &format!("addons.node-local-dns = true\n{ipv6}"));

    assert!(format!("{:?}", cache.source).contains("-localip=fd00:169:254:20::10,fd00:2::a"));
}

#[test]
fn a_default_follows_the_minor_of_kubernetes() {
    let version = |minor| {
        add_on("cert-manager", &format!("cluster.kubernetes = '1.{minor}.0'\naddons.cert-manager = true"))
            .version
    };

    assert_eq!([24, 29, 34].map(version), ["1.14.7", "1.18.6", "1.21.1"]);
}

#[test]
fn local_paths_namespace_admits_its_helper_and_the_enforcer_has_its_own_releases_image() {
    let filled = |name: &str, objects: Value| {
        let mut add_on = add_on(name, &format!("addons.{name} = true"));
        let object = |pair: &Value| {
            let pod = json!({"template": {"spec": {"containers": [{"name": name, "image": "older"}]}}});
            json!({"apiVersion": "v1", "kind": pair[0], "metadata": {"name": pair[1]}, "spec": pod})
        };
        add_on.fill(Content::Objects(document::items(&objects).map(object).collect()), false).unwrap();
        add_on.objects()[0].clone()
    };
    let of_storage = json!([
        ["Namespace", "local-path-storage"],
        ["StorageClass", "local-path"],
        ["ConfigMap", "local-path-config"]
    ]);

    let (namespace, enforcer) = (
        filled("local-path-storage", of_storage),
        filled("kube-network-policies", json!([["DaemonSet", "kube-network-policies"]])),
    );

    assert_eq!(namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"], "privileged");
    let image = &enforcer["spec"]["template"]["spec"]["containers"][0]["image"];
    assert_eq!(image, "registry.k8s.io/networking/kube-network-policies:v1.1.1");
}

#[test]
fn ingress_nginx_waits_for_metallbs_pools_and_is_privileged_only_on_the_hosts_ports() {
    let with = |values: &str| {
        let pools = "addons.metallb = true\nnetwork.metallb.pools.a.addresses = ['203.0.113.0/27']";
        add_on("ingress-nginx", &format!("{pools}\naddons.ingress-nginx.values.controller = {{ {values} }}"))
    };

    assert!(with("").settings.depends_on.iter().any(|name| &**name == "metallb-config"));
    assert_eq!(
        ["", "hostNetwork = true", "hostPort.enabled = true"].map(|values| with(values).extras.privileged),
        [false, true, true]
    );
}

#[test]
fn a_calico_that_runs_its_csi_driver_lists_its_images_and_follows_the_kubelets_folder() {
    let calico = |version: &str, more: &str| {
        add_on("calico", &format!("network = {{ plugin = 'calico', version = '{version}' }}\n{more}"))
    };
    let has_csi = |version| calico(version, "").settings.images.iter().any(|image| image.contains("/csi:"));
    let folder = |more| calico("3.30.7", more).values["kubeletVolumePluginPath"].clone();
    let worker =
        "hosts.w1 = { address = '192.0.2.2', roles = ['worker'], kubelet.data_dir = '/data/kubelet' }";

    assert_eq!(["3.30.7", "3.31.7"].map(has_csi), [true, false]);
    assert_eq!(
        ["", "all.kubelet.data_dir = '/data/kubelet'", worker].map(folder),
        [json!(null), json!("/data/kubelet"), json!("None")]
    );
}

#[test]
fn multus_mounts_the_kubelets_own_folder() {
    let mut multus = add_on("multus", "network.multus = true\nall.kubelet.data_dir = '/data/kubelet'");
    let volume = |name: &str, path: &str| json!({"name": name, "hostPath": {"path": path}});
    let pod =
        json!({"volumes": [volume("cni", "/etc/cni"), volume("host-var-lib-kubelet", "/var/lib/kubelet")]});
    let daemon_set = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "kube-multus-ds"}, "spec": {"template": {"spec": pod}}});

    multus.fill(Content::Objects(vec![daemon_set]), false).unwrap();

    assert_eq!(
        multus.objects()[0]["spec"]["template"]["spec"]["volumes"],
        json!([volume("cni", "/etc/cni"), volume("host-var-lib-kubelet", "/data/kubelet")])
    );
}
