use crate::rig::Rig;
use crate::support::api_settings;

const STORED: &str = "-n kube-system get configmap kubeadm-config -o jsonpath={.data}";

fn served_names(rig: &Rig) -> String {
    rig.on("cp1", "openssl s_client -connect 192.0.2.11:6443 </dev/null 2>/dev/null | openssl x509 -noout -ext subjectAltName")
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_new_argument_and_san_reach_the_running_server_and_leave_it_again() {
    let rig = Rig::built(&["cp1"], "cluster.cert_sans = ['old.example.com']");
    let (ca, first_names) = (rig.on("cp1", "cat /etc/kubernetes/pki/ca.crt"), served_names(&rig));
    rig.set("cluster = { api_server.args.audit-log-maxage = 30, cert_sans = ['old.example.com', 'api.example.com', '203.0.113.10'] }");
    let before = rig.tree("cp1");

    rig.kprov("plan --out saved")
        .exits(0)
        .says("+    - --audit-log-maxage=30")
        .says("+api.example.com")
        .says("the API is down");
    rig.kprov("apply").exits(2).says("--yes");
    assert_eq!(rig.tree("cp1"), before);
    rig.kprov("apply --plan saved").exits(0);

    assert!(rig.arguments_of("cp1", "kube-apiserver").contains("--audit-log-maxage=30"));
    assert!(
        ["DNS:old.example.com", "DNS:api.example.com", "IP Address:203.0.113.10"]
            .iter()
            .all(|name| served_names(&rig).contains(name))
    );
    assert!(["audit-log-maxage", "api.example.com"].iter().all(|text| rig.kubectl(STORED).contains(text)));
    assert_eq!(rig.on("cp1", "cat /etc/kubernetes/pki/ca.crt"), ca);
    rig.kprov("plan --exit-code").exits(0);

    rig.set("cluster.cert_sans = ['old.example.com']");
    rig.kprov("apply --plan saved").exits(2).says("no longer those of the saved plan");
    rig.kprov("apply --yes").exits(0);
    assert!(
        !rig.arguments_of("cp1", "kube-apiserver").contains("audit-log-maxage")
            && !rig.kubectl(STORED).contains("audit-log-maxage")
    );
    assert_eq!(served_names(&rig), first_names);
}

#[test]
fn an_argument_that_stops_the_api_server_is_rolled_back_and_its_log_quoted() {
    let rig = Rig::built(&["cp1"], "");
    let files = || rig.on("cp1", "cat /etc/kubernetes/manifests/* /etc/kubernetes/kprov/kubeadm.yaml");
    let (before, stored) = (files(), rig.kubectl(STORED));
    rig.set("cluster = { api_server.args.no-such-flag = 1, rollout.timeout = '10s' }");

    rig.kprov("apply --yes").exits(1).says("unknown flag: --no-such-flag").says("the previous state is back");

    assert_eq!((files(), rig.kubectl(STORED)), (before, stored));
}

#[test]
fn hand_edits_show_as_drift_and_are_mended_and_other_peoples_marks_stay() {
    let rig = Rig::built(
        &["cp1", "w1"],
        "hosts.w1 = { taints = ['ours:NoSchedule', 'gone:NoSchedule'], labels.ours = 'a' }",
    );
    rig.kubectl("taint node w1 theirs:NoSchedule gone:NoSchedule-");
    rig.on("w1", "echo 'maxPods: 7' >>/var/lib/kubelet/config.yaml; echo 0 >/proc/sys/net/ipv4/ip_forward");
    rig.on(
        "cp1",
        "sed -i 's/--leader-elect=true/--leader-elect=false/' /etc/kubernetes/manifests/kube-scheduler.yaml",
    );
    rig.set("");

    let planned = rig.kprov("plan --exit-code --output json").exits(3).planned();
    let changed = rig.kprov("apply --yes --output json").exits(0).changed();

    assert_eq!(planned, ["cp1 control-plane", "w1 kubelet", "w1 labels-and-taints", "w1 sysctls"]);
    assert_eq!(changed, planned);
    assert!(rig.arguments_of("cp1", "kube-scheduler").contains("--leader-elect=true"));
    let node =
        rig.kubectl("get node w1 -o jsonpath='{.spec.taints} {.metadata.labels} {.status.capacity.pods}'");
    assert!(node.contains("theirs") && !node.contains("ours") && node.ends_with(" 110"), "{node}");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn what_cannot_change_on_a_live_cluster_is_refused_with_the_reason() {
    let rig = Rig::built(&["cp1"], "");
    let edits = [
        ("network.service_subnets", "['10.97.0.0/16']", "every Service has its address from that CIDR"),
        ("network.node_prefix", "25", "a node keeps the pod CIDR"),
        ("network.plugin", "'bridge'", "running pods would lose their network"),
        ("cluster.api_server.port", "7443", "every kubeconfig in the cluster names it"),
    ];

    for (key, value, reason) in edits {
        rig.set(&format!("{key} = {value}"));
        rig.kprov("apply --yes").exits(2).says(&format!("{key} cannot change")).says(reason);
    }
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_real_api_server_starts_with_every_first_class_setting() {
    let rig = Rig::up(&["cp1"]);
    rig.set(api_settings(&rig.path("")));

    rig.kprov("apply").exits(0).omits("secretbox");

    let arguments = rig.arguments_of("cp1", "kube-apiserver");
    for argument in [
        "--secure-port=7443",
        "--oidc-client-id=k8s",
        "=Node,RBAC,Webhook",
        "=NodeRestriction,AlwaysPullImages",
        "=VersionTLS12",
    ] {
        assert!(arguments.contains(argument), "{argument} in {arguments}");
    }
    rig.kubectl("create service nodeport in-range --tcp 80 --node-port 20001");
    rig.on("cp1", "grep -q in-range /var/log/kubernetes/audit/audit.log");
    rig.kprov("plan --exit-code").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_roles_mounts_and_a_hosts_own_add_up_on_that_host_alone() {
    let mount = |name: &str| {
        let volume = format!(
            "{{ name = '{name}', hostPath = {{ path = '/srv/{name}', type = 'DirectoryOrCreate' }} }}"
        );
        let container = format!(
            "{{ name = 'kube-scheduler', volumeMounts = [{{ name = '{name}', mountPath = '/mnt/{name}' }}] }}"
        );
        format!(
            "{{ target = 'kube-scheduler', strategic.spec = {{ volumes = [{volume}], containers = [{container}] }} }}"
        )
    };
    let patches = format!(
        "roles.control-plane.patches = [{}, {}]\nhosts.cp2.patches = [{}]",
        mount("a"),
        mount("b"),
        mount("c")
    );

    let rig = Rig::built(&["cp1", "cp2"], &patches);

    let mounts =
        |host| rig.on(host, "grep -o '/mnt/[a-z]' /proc/$(pgrep -x kube-scheduler)/mountinfo | sort | xargs");
    assert_eq!([mounts("cp1"), mounts("cp2")], ["/mnt/a /mnt/b", "/mnt/a /mnt/b /mnt/c"]);
    rig.kprov("plan --exit-code").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn every_api_server_can_read_with_the_key_before_any_writes_with_it_and_until_none_does() {
    let rig = Rig::built(&["cp1", "cp2"], "");
    rig.kubectl("create secret generic kept --from-literal word=swordfish");
    let rounds = || -> Vec<String> {
        let events = rig.kprov("apply --yes --output json").exits(0).json_lines();
        let tasks = events
            .iter()
            .filter(|event| event["event"] == "changed")
            .map(|event| event["task"].as_str().unwrap().into());
        assert_eq!(rig.kubectl("get secret kept -o jsonpath={.data.word} | base64 -d"), "swordfish");
        tasks.filter(|task| task != "store-config").collect()
    };

    rig.set("cluster.encrypt_secrets = true");
    assert_eq!(
        rounds(),
        ["control-plane", "control-plane", "start-encrypting", "start-encrypting", "rewrite-secrets"]
    );
    rig.set("cluster.encrypt_secrets = false");
    assert_eq!(
        rounds(),
        ["control-plane", "control-plane", "rewrite-secrets", "stop-decrypting", "stop-decrypting"]
    );
}
