use crate::day_two::SECOND_WORKER;
use crate::lab::Lab;

pub const API_ARGUMENTS: &str = "tr '\\0' '\\n' </proc/$(pgrep -x kube-apiserver)/cmdline";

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
    lab.kprov("apply --yes").exits(0).says("Secrets stay encrypted").says("no changes");
    lab.set("cluster.encrypt_secrets = false");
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
    let lab = Lab::built(3, SECOND_WORKER);
    lab.set(&format!("{SECOND_WORKER}\nall.kubelet.args.nonsense = '1'"));

    lab.kprov("apply --yes").exits(1).says("nonsense").says("the previous state is back").says("not run");

    lab.set(SECOND_WORKER);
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
