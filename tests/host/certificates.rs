mod keys;
mod kubeconfigs;

use crate::rig::Rig;

/// Signs the API server's and etcd's certificates again, to end `days` from now.
fn backdate(rig: &Rig, days: i32) {
    let script = format!(
        r#"cd /etc/kubernetes/pki
        for pair in ca:apiserver etcd/ca:etcd/server etcd/ca:apiserver-etcd-client; do
            openssl x509 -in ${{pair#*:}}.crt -CA ${{pair%:*}}.crt -CAkey ${{pair%:*}}.key -not_before 20200101000000Z \
                -not_after $(date -ud '{days} days + 1 hour' +%Y%m%d%H%M%SZ) -out new; mv new ${{pair#*:}}.crt
        done"#
    );
    rig.on("cp1", &script);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn expired_certificates_are_named_and_renewed_from_the_same_ca_with_the_api_down() {
    let rig = Rig::built(&["cp1"], "cluster.certificates.renew = 'monthly'");
    let ca = rig.on("cp1", "cat /etc/kubernetes/pki/ca.crt");
    rig.kprov("certs check").exits(0).says("apiserver.crt").says("admin.conf");

    backdate(&rig, 20);
    rig.kprov("certs check").exits(3).says("20 days");
    rig.kprov("plan").exits(0).says("warning: cp1: preflight: certificates expire on");
    rig.on("cp1", "systemctl start kprov-renew.service");
    rig.kprov("certs check").exits(0);

    backdate(&rig, -1);
    rig.on("cp1", "pkill -9 kube-apiserver || true");
    rig.kprov("status").exits(0).says("expired (").says("the API does not answer");
    rig.kprov("apply --yes")
        .exits(1)
        .says("certificates expired on")
        .says("apiserver.crt")
        .says("kprov certs renew")
        .omits("kubeadm init");
    rig.kprov("certs renew --yes").exits(0);

    rig.kprov("certs check").exits(0);
    rig.kprov("verify").exits(0);
    assert_eq!(rig.on("cp1", "cat /etc/kubernetes/pki/ca.crt"), ca);
}
