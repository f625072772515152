use crate::lab::Lab;

const API_ARGUMENTS: &str = "tr '\\0' '\\n' </proc/$(pgrep -x kube-apiserver)/cmdline";

/// What the running processes and the API show of the settings that one test edits.
fn running_state(lab: &Lab) -> [String; 5] {
    let served = "python3 -c \"import ssl; print(b'api.example.com' in ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate(('192.0.2.11', 6443))))\"";
    [
        lab.on(1, &format!("{API_ARGUMENTS} | grep audit-log-maxage || true")),
        lab.on(1, served),
        lab.kubectl("get --raw /api/v1/nodes/w1/proxy/configz | grep -o '\"maxPods\":[0-9]*'"),
        lab.kubectl("get node w1 -o jsonpath={.spec.taints[*].key}"),
        lab.kubectl("get --raw /api/v1/nodes/cp1/proxy/configz | grep -o '\"maxPods\":[0-9]*'"),
    ]
}

#[test]
fn one_edit_is_shown_done_confirmed_and_taken_back() {
    let lab = Lab::cluster();
    let files = || {
        [1, 2].map(|node| lab.on(node, "cat /etc/containerd/config.toml /etc/kubernetes/kprov/patches/* /etc/kubernetes/manifests/[a-z]* || true"))
    };
    let (first_state, first_files) = (running_state(&lab), files());
    lab.set(
        "cluster = { api_server.args.audit-log-maxage = '30', cert_sans = ['api.example.com'] }
        hosts.w1 = { kubelet.max_pods = 42, taints = ['example.com/a=b:PreferNoSchedule'] }
        all.containerd.sandbox_image = 'lab.test/pause:lab'",
    );

    let planned = lab.kprov("plan --output json --out saved").exits(0).planned();
    let applied = lab.kprov("apply --output json --plan saved").exits(0);

    assert_eq!(
        planned,
        [
            "cp1 containerd",
            "cp1 control-plane",
            "cp1 store-config",
            "w1 containerd",
            "w1 kubelet",
            "w1 labels-and-taints"
        ]
    );
    assert_eq!(applied.changed(), planned);
    assert!(
        applied.json_lines().last().unwrap()["checks"]
            .as_array()
            .unwrap()
            .iter()
            .any(|check| check["name"] == "pod-sandbox" && check["detail"] == "lab.test/pause:lab")
    );
    assert_eq!(
        running_state(&lab),
        ["--audit-log-maxage=30", "True", r#""maxPods":42"#, "example.com/a", r#""maxPods":110"#]
    );
    lab.kprov("plan --exit-code").exits(0);

    lab.set("");
    lab.kprov("apply --yes").exits(0).says("w1: lab.test/pause:3.10.1");
    assert_eq!((running_state(&lab), files()), (first_state, first_files));
}

#[test]
fn a_hand_edit_shows_as_drift_and_is_mended() {
    let lab = Lab::cluster();
    lab.on(2, "echo 'maxPods: 7' >>/var/lib/kubelet/config.yaml; systemctl restart kubelet; systemctl stop kprov-network; ip route flush proto 211");

    lab.kprov("plan --exit-code").exits(3).says("-maxPods: 7").says("[routes]");
    lab.kprov("apply --yes").exits(0).says("ok      pod-to-pod");

    assert!(lab.kubectl("get --raw /api/v1/nodes/w1/proxy/configz").contains(r#""maxPods":110"#));
    lab.kprov("plan --exit-code").exits(0);
}

#[test]
fn a_secret_reads_back_before_during_and_after_encryption() {
    let lab = Lab::cluster();
    lab.kubectl("create secret generic before --from-literal word=swordfish");
    let reads_back =
        || assert_eq!(lab.kubectl("get secret before -o jsonpath={.data.word} | base64 -d"), "swordfish");
    let in_etcd = || {
        let pki = "/etc/kubernetes/pki/etcd";
        let get = format!(
            "etcdctl --cacert {pki}/ca.crt --cert {pki}/server.crt --key {pki}/server.key get /registry/secrets/default/before"
        );
        lab.kubectl(&format!("-n kube-system exec etcd-cp1 -- {get}"))
    };
    assert!(in_etcd().contains("swordfish"));

    lab.set("cluster.encrypt_secrets = true");
    lab.kprov("apply --yes").exits(0);
    reads_back();
    assert!(in_etcd().contains("k8s:enc:secretbox:v1") && !in_etcd().contains("swordfish"));
    lab.kprov("plan --exit-code").exits(0);

    lab.set("");
    lab.kprov("apply --yes").exits(0);
    reads_back();
    assert!(in_etcd().contains("swordfish") && !lab.on(1, API_ARGUMENTS).contains("encryption"));
    lab.on(1, "grep -q secretbox /etc/kubernetes/kprov/apiserver/encryption.yaml");
    lab.kubectl("delete secret before");
}

#[test]
fn an_argument_that_stops_the_api_server_is_rolled_back() {
    let lab = Lab::cluster();
    lab.set("cluster.api_server.args.no-such-flag = '1'");

    lab.kprov("apply --yes").exits(1).says("unknown flag: --no-such-flag").says("the previous state is back");

    assert!(!lab.kubectl("-n kube-system get configmap kubeadm-config -o yaml").contains("no-such-flag"));
    lab.set("");
    lab.kprov("plan --exit-code").exits(0);
}

#[test]
fn a_setting_that_stops_the_kubelet_is_rolled_back_and_halts_the_run() {
    let lab = Lab::cluster();
    lab.set("all.patches = [{ target = 'kubelet', merge = { cpuManagerPolicy = 'nonsense' } }]");

    lab.kprov("apply --yes").exits(1).says("nonsense").says("the previous state is back").says("not run");

    lab.set("");
    lab.kprov("plan --exit-code").exits(0);
}

#[test]
fn kube_proxy_changes_its_mode_and_kubelets_get_serving_certificates() {
    let lab = Lab::cluster();
    let mode = || lab.on(2, "curl -s http://127.0.0.1:10249/proxyMode");

    for wanted in ["nftables", "ipvs"] {
        lab.set(&format!(
            "network.kube_proxy.mode = '{wanted}'\nall.kubelet.rotate_server_certificates = true"
        ));
        lab.kprov("apply --yes").exits(0).says("ok      service");
        assert_eq!(mode(), wanted);
    }

    lab.on(2, "curl -s --cacert /etc/kubernetes/pki/ca.crt https://192.0.2.12:10250/healthz");
    lab.set("");
    lab.kprov("apply --yes").exits(0).says("ok      service");
    assert_eq!(mode(), "iptables");
}
