use super::processes;
use crate::rig::Rig;
use crate::support::turns;

#[test]
fn a_missing_certificate_is_named_stops_every_restart_and_is_issued_again_by_a_renewal() {
    let rig = Rig::built(&["cp1"], "");
    let before = processes(&rig);
    rig.on("cp1", "cd /etc/kubernetes; rm pki/apiserver-etcd-client.crt scheduler.conf");

    rig.kprov("certs check").exits(3).says("apiserver-etcd-client.crt").says("scheduler.conf");
    rig.kprov("verify").exits(1).says("apiserver-etcd-client.crt");
    rig.set("cluster.api_server.args.v = 1");
    rig.kprov("apply --yes --skip-tags certificates")
        .exits(1)
        .says("apiserver-etcd-client.crt")
        .says("issues it again");
    rig.set("");
    rig.on("cp1", "mv /etc/kubernetes/pki/sa.key /root");
    rig.kprov("certs renew --yes").exits(1).says("sa.key");
    assert_eq!(processes(&rig), before);
    rig.on("cp1", "mv /root/sa.key /etc/kubernetes/pki");

    rig.kprov("certs renew --yes").exits(0);

    rig.kprov("verify").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn kubelets_whose_certificates_end_soon_get_new_ones_one_at_a_time() {
    let rig =
        Rig::built(&["cp1", "w1", "w2"], "cluster.controller_manager.args.cluster-signing-duration = '48h'");
    let certificates =
        || ["w1", "w2"].map(|host| rig.on(host, "cksum /var/lib/kubelet/pki/kubelet-client-current.pem"));
    let before = certificates();

    let events = rig.kprov("certs renew --yes --output json").exits(0).json_lines();

    assert_eq!(turns(&events, &["kubelet"]).len(), 2);
    assert!(certificates().iter().all(|new| !before.contains(new)));
}
