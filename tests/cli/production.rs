//! What the settings of a production inventory render, and what `check` refuses of them.

use std::process::Command;

use serde_json::{Value, json};

use crate::project::Project;
use crate::support::{in_project, part, run, yaml_documents};

const PATCHES: &str = "etc/kubernetes/kprov/patches";

fn kubeadm(version: &str) -> Command {
    Command::new(part(&format!("kubernetes/{version}/bin/kubeadm")))
}

/// The documents that `render` prints for an add-on.
fn printed(project: &Project, add_on: &str) -> Vec<Value> {
    let all = project.render("cp1").exits(0).stdout;
    yaml_documents(
        all.split_once(&format!(" of the add-on {add_on}\n")).unwrap().1.split("\n# The ").next().unwrap(),
    )
}

/// The add-ons that this one waits for, from the graph's edges.
fn awaited_by(project: &Project, add_on: &str) -> Vec<String> {
    let graph = project.kprov("graph --format dot --limit cp1").exits(0).stdout;
    let named: Vec<(&str, &str)> = graph
        .lines()
        .filter_map(|line| {
            Some((line.split_whitespace().next()?, line.split_once("addon/")?.1.split(['"', '\\']).next()?))
        })
        .collect();
    let id = named.iter().find(|(_, name)| *name == add_on).unwrap().0;
    let leads_here =
        |from: &str| graph.lines().any(|line| line.trim().trim_end_matches(';') == format!("{from} -> {id}"));
    named.iter().filter(|(from, _)| leads_here(from)).map(|(_, name)| name.to_string()).collect()
}

#[test]
fn the_real_kubeadm_accepts_what_staging_and_production_render_with_no_patch_or_hook_of_theirs() {
    let project = Project::exactly("");
    for (name, hosts) in
        [("staging", &["cp1", "gpu1"][..]), ("production", &["cp1", "cp2", "gpu1", "store1"])]
    {
        let file = in_project(&format!("inventory-examples/{name}.toml")).display().to_string();
        for host in hosts {
            project.bare(&format!("render {file} --host {host} --root {name}/{host}")).exits(0);
            let config = project.path(&format!("{name}/{host}/etc/kubernetes/kprov/kubeadm.yaml"));

            run(kubeadm("1.34.3").args(["config", "validate", "--config"]).arg(config)).exits(0).says("ok");
        }
        project.bare(&format!("explain {file} gpu1 patches")).exits(0).omits(".toml:");
        Project::exactly(project.bare(&format!("show {file}")).exits(0).stdout)
            .kprov("check --strict")
            .exits(0);
    }
}

#[test]
fn a_repeated_flag_keeps_its_order_though_kubeadm_sorts_it_or_takes_only_one() {
    for (version, values, patched) in [
        ("1.34.3", "['https://a', 'https://b']", None),
        ("1.34.3", "['https://b', 'https://a']", Some("https://a")),
        ("1.29.4", "['https://a', 'https://b']", Some("https://b")),
    ] {
        let project = Project::with(&format!(
            "cluster = {{ kubernetes = '{version}', api_server.args.service-account-issuer = {values} }}"
        ));

        let held = project.kubeadm("cp1")[1]["apiServer"]["extraArgs"].to_string();

        assert_eq!(held.matches("https://").count(), if patched.is_some() { 1 } else { 2 });
        if let Some(value) = patched {
            let patch = yaml_documents(&project.read(&format!("cp1/{PATCHES}/kube-apiserver-000+json.yaml")));
            assert_eq!(patch[0][0]["value"], format!("--service-account-issuer={value}"));
            assert!(!held.contains(value));
        }
    }
}

#[test]
fn hardening_is_a_layer_that_explain_shows_and_any_key_overrides() {
    let project = Project::with(
        "hosts.w1.patches = [{ target = 'kubelet', merge.podPidsLimit = 99 }]
        [cluster]
        hardening = 'cis'
        encrypt_secrets = false
        tls.cipher_suites = ['TLS_AES_128_GCM_SHA256']
        api_server.args = { audit-log-maxage = 5, profiling = true }",
    );

    project
        .kprov("explain cp1 cluster.api_server.args.profiling")
        .exits(0)
        .says("<hardening cis>:")
        .says("inventory.toml:");
    project.kprov("explain w1 kernel.sysctls.kernel.panic").exits(0).says("<hardening cis>:");

    let arguments = project.kubeadm("cp1")[1]["apiServer"]["extraArgs"].to_string();
    for part in
        [r#""audit-log-maxage","value":"5""#, r#""profiling","value":"true""#, "DenyServiceExternalIPs"]
    {
        assert!(arguments.contains(part), "{part} in {arguments}");
    }
    assert!(!arguments.contains("encryption") && !arguments.contains("ECDHE"));
    let kubelet = project.kubelet("w1");
    assert_eq!(
        [&kubelet["podPidsLimit"], &kubelet["tlsCipherSuites"]],
        [&json!(99), &json!(["TLS_AES_128_GCM_SHA256"])]
    );
}

#[test]
fn metallb_calico_and_kube_vip_get_their_pools_and_peers() {
    let bgp =
        |last| format!("bgp = {{ asn = 64512, peers.rack = {{ address = '192.0.2.{last}', asn = 64500 }} }}");
    let project = Project::with(&format!(
        "addons.metallb = true
        cluster.virtual_ip = {{ address = '203.0.113.99', provider = 'kube-vip', {} }}
        network.plugin = 'calico'
        network.calico = {{ encapsulation = 'ipip-cross-subnet', {} }}
        network.metallb = {{ pools.a.addresses = ['203.0.113.0/28'], pools.b = {{ addresses = ['192.0.2.200-192.0.2.209'], layer2 = true }}, {} }}",
        bgp(1), bgp(2), bgp(3)
    ));

    let metallb = printed(&project, "metallb-config");
    let kinds: Vec<&Value> = metallb.iter().map(|object| &object["kind"]).collect();
    assert_eq!(kinds, ["IPAddressPool", "BGPAdvertisement", "IPAddressPool", "L2Advertisement", "BGPPeer"]);
    assert_eq!(metallb[4]["spec"], json!({"myASN": 64512, "peerASN": 64500, "peerAddress": "192.0.2.3"}));
    let calico = &printed(&project, "calico")[0]["installation"]["calicoNetwork"];
    assert_eq!([&calico["bgp"], &calico["ipPools"][0]["encapsulation"]], ["Enabled", "IPIPCrossSubnet"]);
    assert_eq!(
        printed(&project, "calico-config")[1]["spec"],
        json!({"peerIP": "192.0.2.2", "asNumber": 64500})
    );
    assert!(project.read("cp1/etc/kubernetes/manifests/kube-vip.yaml").contains("192.0.2.1:64500::false"));
}

#[test]
fn an_add_on_that_the_network_depends_on_comes_first_and_the_cloud_controller_goes_beside_the_network() {
    for order in ["network.depends_on = ['gateway-api']", "addons.cilium.depends_on = ['gateway-api']"] {
        let project = Project::with(&format!(
            "{order}
            network.plugin = 'cilium'
            cluster = {{ cloud_provider = 'external', cloud_controller = 'cloud' }}
            addons.cloud = {{ chart = 'oci://r.example/cloud', version = '1.0.0' }}
            addons.gateway-api = true
            addons.traefik = true"
        ));

        assert!(awaited_by(&project, "gateway-api").is_empty() && awaited_by(&project, "cloud").is_empty());
        assert_eq!(awaited_by(&project, "cilium"), ["gateway-api"]);
        assert_eq!(awaited_by(&project, "traefik").len(), 3);
    }
}

#[test]
fn settings_that_cannot_work_are_refused_with_the_cause() {
    for (settings, cause) in [
        ("all.kubelet.args.root-dir = '/data'", "use `kubelet.data_dir`"),
        ("all.kubelet = { max_pods = 9, args.max-pods = 10 }", "also set through kubelet.max_pods"),
        ("cluster.cloud_provider = 'external'\nall.kubelet.args.cloud-provider = 'aws'", "also set through"),
        ("cluster.scheduler.args.v = []", "or a list of them"),
        ("cluster.etcd.args.data-dir = ['/a/b', '/a/c']", "takes only one value"),
        ("all.kubelet.data_dir = '/var'", "a folder of its own"),
        (
            "all.kubelet.data_dir = '/data'\ncluster.etcd.data_dir = '/data/etcd'",
            "overlaps etcd's /data/etcd",
        ),
        ("all.provider_id = 'a://b'", "only a host can set"),
        ("hosts.w1.provider_id = 'a://b'\nhosts.w2.provider_id = 'a://b'", "the same provider_id"),
        ("cluster = { cloud_provider = 'external', cloud_controller = 'aws' }", "there is no add-on `aws`"),
        ("cluster.api_server.files = ['encryption.yaml']", "would be written twice"),
        (
            "cluster.api_server.admission.config = 'admission.yaml'",
            "would not find /etc/kubernetes/kprov/apiserver/limits.yaml",
        ),
        (
            "cluster.scheduler.args.config = '/etc/kubernetes/kprov/apiserver/a.yaml'",
            "kube-scheduler would not find",
        ),
        ("cluster.scheduler.config = 'admission.yaml'", "does not have `kind: KubeSchedulerConfiguration`"),
        (
            "cluster.api_server.authorization_config = 'authorization.yaml'",
            "without the authorizers Node and RBAC",
        ),
        ("all.registries.'r.example'.headers.Authorization = 'Bearer a'", "`secret_headers`"),
        (
            "all.registries.'r.example'.client_cert = 'admission.yaml'",
            "needs both `client_cert` and `client_key`",
        ),
        ("network.metallb.pools.a.addresses = ['192.0.2.200/30']", "add `metallb = true`"),
        (
            "addons.metallb = true\nnetwork.metallb.pools.a.addresses = ['192.0.2.0/24']",
            "overlaps cp1's address",
        ),
        (
            "addons.metallb = true\nnetwork.metallb.pools.a.addresses = ['192.0.2.9-192.0.2.8']",
            "neither a CIDR nor a range",
        ),
        ("network.calico.encapsulation = 'ipip'", "no effect with this pod network"),
        ("cluster.virtual_ip = { address = '192.0.2.99', services = true }", "no effect with this provider"),
        ("network.depends_on = ['gateway-api']", "is no add-on"),
    ] {
        let project = Project::with(settings);
        project.write("encryption.yaml", "kind: EncryptionConfiguration");
        project.write(
            "admission.yaml",
            "{kind: AdmissionConfiguration, plugins: [{name: A, path: limits.yaml}]}",
        );
        project
            .write("authorization.yaml", "{kind: AuthorizationConfiguration, authorizers: [{type: RBAC}]}");

        project.kprov("check").exits(2).says(cause).says("inventory.toml:");
    }
}

#[test]
fn each_clouds_recipe_is_a_valid_inventory() {
    let recipes = include_str!("../../docs/clouds.md").split("```toml\n").skip(2);
    let recipes: Vec<&str> = recipes.map(|rest| rest.split("```").next().unwrap()).collect();

    assert_eq!(recipes.len(), 4);
    for recipe in recipes {
        let project = Project::with(&format!(
            "cluster = {{ cloud_provider = 'external', cloud_controller = 'cloud' }}\n{recipe}"
        ));
        for file in ["csi-secret.yaml", "hcloud-secret.yaml"] {
            project.write(file, "{apiVersion: v1, kind: Secret, metadata: {name: a}}");
        }
        project.kprov("check --strict").exits(0);
    }
}
