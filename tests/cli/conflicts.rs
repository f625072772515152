//! Settings that cannot work, alone or together.

use std::process::Command;

use serde_json::json;

use crate::project::Project;
use crate::support::{api_settings, kubelet_refusals, part, run};

const AUTHENTICATION: &str =
    "apiVersion: apiserver.config.k8s.io/v1beta1\nkind: AuthenticationConfiguration\njwt: []\n";

#[test]
fn a_patch_with_which_the_kubelet_would_not_start_is_refused_at_its_line() {
    for (message, merge) in kubelet_refusals() {
        let settings = json!({"all": {"patches": [{"target": "kubelet", "merge": merge}]}});
        let project = Project::with(&toml::to_string(&settings).unwrap());

        project.kprov("check").exits(2).says(&message).says(&project.place_of("[[all.patches]]"));
    }
}

#[test]
fn a_rule_holds_between_a_key_and_a_patch_and_on_each_host_by_itself() {
    let policy = "all.patches = [{ target = 'kubelet', merge.cpuManagerPolicy = 'static' }]\n";

    Project::with(&format!("{policy}all.kubelet.system_reserved.cpu = '500m'"))
        .kprov("check --strict")
        .exits(0);
    Project::with(&format!("{policy}hosts.w1.kubelet.system_reserved.cpu = 1")).kprov("check").exits(2);
    let project = Project::with("all.kubelet.eviction_hard = { 'memory.free' = '1Gi' }");
    project.kprov("check").exits(2).says(&project.place_of("eviction_hard"));
}

#[test]
fn arguments_that_the_real_api_server_refuses_are_refused() {
    for (arguments, ours, theirs) in [
        ("profiling=no", "--profiling must be true or false", "invalid argument"),
        ("request-timeout=60", "--request-timeout must be a duration", "missing unit"),
        ("audit-log-maxage=30d", "must be a whole number", "invalid argument"),
        (
            "authentication-config=authn.yaml oidc-issuer-url=https://id.test oidc-client-id=a",
            "excludes the OIDC",
            "mutually exclusive",
        ),
        (
            "authorization-config=authz.yaml authorization-mode=Node,RBAC",
            "excludes --authorization-mode",
            "can not be specified",
        ),
        ("authorization-mode=Node,RBAC,Webhook", "go together", "config file not passed"),
        ("authorization-mode=Node,RBAC,Rbac", "unknown mode", "not a valid mode"),
        (
            "oidc-client-id=a",
            "--oidc-issuer-url and --oidc-client-id go together",
            "must be specified together",
        ),
        ("enable-admission-plugins=PodSecurty", "did you mean `PodSecurity`?", "is unknown"),
        (
            "enable-admission-plugins=Priority disable-admission-plugins=Priority",
            "both enabled and disabled",
            "overlapped",
        ),
    ] {
        let table: toml::Table = arguments
            .split(' ')
            .map(|one| one.split_once('=').unwrap())
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let project = Project::with(&format!("[cluster.api_server.args]\n{table}"));
        project.write("authn.yaml", AUTHENTICATION);
        api_settings(&project.path(""));

        project.kprov("check").exits(2).says(ours);

        let needed = "etcd-servers=http://127.0.0.1:1 advertise-address=192.0.2.1 service-account-issuer=https://a.test cert-dir=. \
            service-account-key-file=ca.key service-account-signing-key-file=ca.key tls-cert-file=ca.crt tls-private-key-file=ca.key";
        let flags = needed.split_whitespace().chain(arguments.split(' ')).map(|flag| format!("--{flag}"));
        let mut server = Command::new("unshare");
        server.args(["--net", "timeout", "60"]).arg(part("kubernetes/1.34.3/bin/kube-apiserver"));
        run(server.args(flags).current_dir(project.path(""))).exits(1).says(theirs);
    }
}

#[test]
fn the_admission_plugins_of_each_minor_are_those_that_its_api_server_lists() {
    let listed = |version: &str| -> Vec<String> {
        let help =
            run(Command::new(part(&format!("kubernetes/{version}/bin/kube-apiserver"))).arg("-h")).stdout;
        let list = help
            .split_once("Comma-delimited list of admission plugins: ")
            .unwrap()
            .1
            .split('.')
            .next()
            .unwrap();
        list.split(", ").map(String::from).collect()
    };
    let versions = ["1.29.4", "1.31.4", "1.33.4", "1.34.3"].map(|version| (version, listed(version)));
    let all: std::collections::BTreeSet<&String> = versions.iter().flat_map(|(_, plugins)| plugins).collect();
    for (version, plugins) in &versions {
        let project = Project::with(&format!(
            "cluster = {{ kubernetes = '{version}', api_server.admission.enable = {} }}",
            json!(all)
        ));

        let said = project.kprov("check").exits(2).all();

        for plugin in &all {
            assert_eq!(
                said.contains(&format!("no admission plugin `{plugin}`")),
                !plugins.contains(plugin),
                "{version} {plugin}"
            );
        }
    }
}

#[test]
fn a_flag_is_judged_also_if_a_patch_of_kubeadm_or_of_the_pod_adds_it() {
    let oidc = "cluster.api_server.oidc = { issuer_url = 'https://id.example.com', client_id = 'lab' }";
    for patch in [
        "target = 'kubeadm-cluster', json = [{ op = 'add', path = '/apiServer/extraArgs/-', value = { name = 'authentication-config', value = '/a' } }]",
        "target = 'kube-apiserver', json = [{ op = 'add', path = '/spec/containers/0/command/-', value = '--authentication-config=/a' }]",
    ] {
        let project = Project::with(&format!("{oidc}\nall.patches = [{{ {patch} }}]"));

        project.kprov("check").exits(2).says("excludes the OIDC").says(&project.place_of("[[all.patches]]"));
    }
}

#[test]
fn an_authentication_configuration_is_written_beside_the_api_server_and_named() {
    let project = Project::with("cluster.api_server.authentication_config = 'authn.yaml'");
    project.write("authn.yaml", AUTHENTICATION);

    let server = &project.kubeadm("cp1")[1]["apiServer"];

    let path = server["extraArgs"][0]["value"].as_str().unwrap();
    assert_eq!(server["extraArgs"][0]["name"], "authentication-config");
    assert!(path.starts_with(server["extraVolumes"][0]["mountPath"].as_str().unwrap()));
    assert_eq!(project.read(&format!("cp1{path}")), AUTHENTICATION);
}

#[test]
fn what_kubeadm_or_the_runtime_cannot_take_is_refused() {
    for (settings, message) in [
        (
            "all.patches = [{ target = 'kubeadm-cluster', merge.scheduler.extraArgs = { v = '2' } }]",
            "cannot read scheduler.extraArgs",
        ),
        (
            "all.patches = [{ target = 'kubeadm-cluster', merge.scheduler.extraArgs = [{ name = 'v', value = 2 }] }]",
            "in quotes too",
        ),
        (
            "all.patches = [{ target = 'kubeadm-init', merge.localAPIEndpoint.bindPort = '6443' }]",
            "of the wrong type",
        ),
        (
            "all = { containerd.version = '1.7.34', patches = [{ target = 'kubelet', merge.cgroupDriver = 'cgroupfs' }] }",
            "cgroup driver",
        ),
        ("network = { plugin = 'cilium', tunnel = 'vxlan' }", "network.tunnel has no effect"),
        ("addons.node-local-dns.values.address = 'fd00::10'", "values.address is not of its kind"),
    ] {
        Project::with(settings).kprov("check").exits(2).says("inventory.toml:").says(message);
    }
}

#[test]
fn what_would_half_work_draws_a_warning() {
    let drops_node_ip = "all.patches = [{ target = 'kubeadm-join', merge.nodeRegistration.kubeletExtraArgs = [{ name = 'cloud-provider', value = 'external' }] }]";
    let second_plane = "hosts.cp2 = { address = '192.0.2.12', roles = ['control-plane'] }";
    for (settings, message) in [
        ("network.node_prefix = 26\nall.kubelet.max_pods = 250", "a /26, has 61 addresses"),
        ("cluster.api_server.args.anonymous-auth = false", "no host can join"),
        ("cluster.api_server.args.authorization-mode = 'RBAC'", "modes Node and RBAC"),
        (drops_node_ip, "takes away node-ip"),
        (
            "all.patches = [{ target = 'kubeadm-cluster', merge.apiServer.certSANs = ['a.test'] }]",
            "takes away api.test.internal",
        ),
        (
            "addons.cert-manager = true\nroles.worker.taints = ['a=b:NoSchedule']",
            "cert-manager has no node to run on",
        ),
        (
            &format!("network = {{ plugin = 'calico', kube_proxy.enabled = false }}\n{second_plane}"),
            "only the first control plane's",
        ),
    ] {
        Project::with(settings).kprov("check").exits(0).says("warning: inventory.toml:").says(message);
    }
}

#[test]
fn a_default_runtime_that_the_host_defines_gets_the_kubelets_cgroup_driver() {
    let project = Project::with("");
    let runtimes = "plugins.'io.containerd.grpc.v1.cri'.containerd";
    project.write(
        "w1/etc/containerd/config.toml",
        format!("version = 2\n[{runtimes}]\ndefault_runtime_name = 'gpu'\nruntimes.gpu.runtime_type = 'io.containerd.runc.v2'\n"),
    );

    project.render("w1").exits(0);

    let config: serde_json::Value = toml::from_str(&project.read("w1/etc/containerd/config.toml")).unwrap();
    let gpu = &config["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["runtimes"]["gpu"];
    assert_eq!(gpu["options"]["SystemdCgroup"], true);
}

#[test]
fn under_selinux_haproxy_and_keepalived_have_their_files_where_the_policy_lets_them_read() {
    let project = Project::with("");
    for (way, host) in [("node_balancer = true", "w1"), ("virtual_ip.address = '192.0.2.9'", "cp1")] {
        project.set(&format!("cluster.{way}\nall.selinux = 'enforcing'"));
        project.render(host).exits(0);
    }

    assert!(
        project.read("w1/etc/systemd/system/kprov-haproxy.service").contains("-f /etc/haproxy/kprov.cfg")
    );
    assert!(project.read("w1/etc/haproxy/kprov.cfg").contains("192.0.2.11:6443"));
    assert!(
        project
            .read("cp1/etc/keepalived/kprov.conf")
            .contains("script \"/usr/libexec/keepalived/kprov-check\"")
    );
    assert!(project.read("cp1/usr/libexec/keepalived/kprov-check").ends_with("get --raw /readyz\n"));
}

#[test]
fn the_environment_of_kube_vip_takes_only_what_no_other_key_decides() {
    let check = |provider: &str, name: &str| {
        let vip = format!("address = '192.0.2.100', provider = '{provider}', env.{name} = 'true'");
        Project::with(&format!("cluster.virtual_ip = {{ {vip} }}")).kprov("check")
    };

    check("kube-vip", "lb_enable").exits(0);
    check("kube-vip", "svc_enable").exits(2).says("kprov sets kube-vip's svc_enable itself");
    check("keepalived", "lb_enable").exits(2).says("has no effect with this provider");
}

#[test]
fn a_patch_or_flag_that_drops_the_default_eviction_thresholds_draws_a_warning() {
    for settings in [
        "all.patches = [{ target = 'kubelet', merge.evictionHard.'nodefs.available' = '7%' }]",
        "all.kubelet.args.eviction-hard = 'nodefs.available<7%'",
    ] {
        Project::with(settings)
            .kprov("check")
            .exits(0)
            .says("nothing guards memory.available, nodefs.inodesFree");
    }
    let merged = "all.patches = [{ target = 'kubelet', merge = { evictionHard.'pid.available' = '9', mergeDefaultEvictionSettings = true } }]";
    Project::with(merged).kprov("check").exits(0).omits("nothing guards");
}

#[test]
fn the_kubelets_rules_hold_for_its_flags_too() {
    for (flag, message) in [
        ("max-pods = 'many'", "maxPods must be a whole number"),
        ("eviction-hard = 'memory.free<1Gi'", "`memory.free` is no eviction signal"),
        ("eviction-soft = 'memory.available<1Gi'", "needs an evictionSoftGracePeriod"),
        ("image-gc-high-threshold = 70", "must be below imageGCHighThresholdPercent"),
        ("cpu-manager-policy = 'static'", "needs reserved CPU"),
    ] {
        let project = Project::with(&format!("all.kubelet.args.{flag}"));

        project
            .kprov("check")
            .exits(2)
            .says(message)
            .says(&project.place_of(flag.split(' ').next().unwrap()));
    }
    let both = "all.kubelet.args.reserved-cpus = '0-1'\nall.patches = [{ target = 'kubelet', merge.cpuManagerPolicy = 'static' }]";
    Project::with(both).kprov("check").exits(0);
}

#[test]
fn an_admission_plugin_that_needs_a_configuration_is_refused_without_one() {
    let checked = |settings: &str, plugins: &str| {
        let project =
            Project::with(&format!("cluster.api_server = {{ files = ['limits.yaml'], {settings} }}"));
        project.write("plugins.yaml", format!("{{kind: AdmissionConfiguration, plugins: [{plugins}]}}"));
        project.write("limits.yaml", "limits: [{type: Server, qps: 9, burst: 9}]");
        project.kprov("check")
    };
    let configured = "admission = { enable = ['EventRateLimit'], config = 'plugins.yaml' }";

    for (settings, plugins) in [
        ("admission.enable = ['EventRateLimit']", ""),
        ("args.enable-admission-plugins = 'NodeRestriction,ImagePolicyWebhook'", ""),
        (configured, "{name: PodSecurity, configuration: {}}"),
        (configured, "{name: EventRateLimit, configuration: {limits: []}}"),
    ] {
        checked(settings, plugins).exits(2).says("api_server.admission.config");
    }
    checked(configured, "{name: EventRateLimit, configuration: {limits: [{type: Server}]}}").exits(0);
    checked(configured, "{name: EventRateLimit, path: ./limits.yaml}").exits(0);
}

#[test]
fn a_user_that_no_account_is_called_draws_a_warning() {
    Project::with("all.ssh.user = 'deploy ; old'").kprov("check").exits(0).says("hardly any account");
    Project::with("all.ssh.user = 'first.last@corp.example'").kprov("check").exits(0).omits("warning");
}

#[test]
fn a_kube_vip_that_is_too_old_is_refused_with_the_oldest_that_works() {
    let vip = "cluster.virtual_ip = { address = '192.0.2.99', provider = 'kube-vip', image = 'r.example/vip:0.3.1' }";

    Project::with(vip).kprov("check").exits(2).says("0.4.2 or later");
}
