//! `certs rotate-ca`, and a cluster on the operator's own CA.

use std::fs;

use crate::plans::assert_snapshot;
use crate::rig::Rig;
use crate::support::{eventually, run};

const CAS: &str = "cd /etc/kubernetes/pki; sha256sum ca.crt ca.key front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key";

fn is_admitted(rig: &Rig, kubeconfig: &str) -> bool {
    rig.try_on("cp1", &format!("kubectl --kubeconfig {kubeconfig} get --raw /api")).status == 0
}

#[test]
fn every_ca_is_rotated_stage_by_stage_and_only_the_last_shuts_old_credentials_out() {
    let rig = Rig::up(&["cp1", "w1", "w2"]);
    rig.kprov("apply --limit cp1,w1").exits(0);
    rig.mark();
    rig.kprov("etcd backup --out before.tar").exits(0);
    rig.kprov("kubeconfig --user ada --out ada.kubeconfig").exits(0);
    rig.on(
        "cp1",
        "cp /etc/kubernetes/admin.conf /root/old.conf; cp /etc/kubernetes/pki/ca.crt /root/old.crt",
    );
    let before = rig.on("cp1", CAS);
    eventually("pods can be made", || rig.kubectl("get serviceaccounts").contains("default"));
    rig.kubectl("run early --image none");
    rig.kubectl(
        r#"patch pod early --subresource status -p '{"status": {"startTime": "2020-01-01T00:00:00Z"}}'"#,
    );

    rig.kprov("certs rotate-ca --yes --limit cp1").exits(2).says("leaves out w1");
    let asked = rig.kprov("certs rotate-ca").exits(2).says("--yes").stderr;
    assert_snapshot("ca-rotation", &asked[asked.find("Rotate").unwrap()..asked.find("error:").unwrap()]);
    rig.kprov("certs rotate-ca --verbose").exits(2).says("BEGIN CERTIFICATE").omits("PRIVATE KEY");
    assert_eq!(rig.on("cp1", CAS), before);
    rig.kprov("certs rotate-ca --yes").exits(0).says("trusts the old and the new CAs");
    rig.kprov("plan --exit-code --limit cp1,w1").exits(0);
    rig.kprov("doctor --limit cp1,w1").exits(3).says("at the stage `trust`");
    rig.kprov("etcd backup --out during.tar").exits(0);

    rig.kprov("certs rotate-ca --yes").exits(0).says("has certificates of the new CAs");
    rig.kprov("apply").exits(0).says("at the stage `reissue`").says("w2: done: join");
    assert!(is_admitted(&rig, "/root/old.conf"));
    rig.kprov("certs rotate-ca --yes").exits(1).says("default/early").says("for ada");
    assert!(is_admitted(&rig, "/root/old.conf"));

    rig.kubectl("delete pod early");
    let last = rig.kprov("certs rotate-ca --yes").exits(0).says("trusts only its new CAs");
    last.says("kubelet: 1 of 2 nodes done, about ").says("to be healthy, for up to 1m 30s (until ");
    assert!(!is_admitted(&rig, "/root/old.conf --insecure-skip-tls-verify"));
    let after = rig.on("cp1", CAS);
    assert!(after.lines().all(|line| !before.contains(line)), "{after}");
    let old = rig.on("cp1", "sed -n 8p /root/old.crt");
    assert!(!rig.kubectl("get configmaps -A -o jsonpath={.items[*].data}").contains(&old));
    rig.assert_marked();
    rig.kprov("plan --exit-code").exits(0).omits("rotation");

    rig.kprov("etcd restore during.tar --yes").exits(1).says("no longer trusts").says("--allow-other-ca");
    rig.kprov("etcd restore before.tar --yes").exits(1).says("--allow-other-ca");
    rig.kprov("etcd restore before.tar --yes --allow-other-ca").exits(0);
    assert_eq!(rig.on("cp1", CAS), before);
    rig.assert_marked();
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn control_planes_join_during_a_rotation_and_no_call_fails_twice_through_the_rest() {
    let rig = Rig::up(&["cp1", "cp2", "cp3", "w1"]);
    rig.set("cluster.certificates.key_algorithm = 'ECDSA-P256'");
    rig.kprov("apply --limit cp1,w1").exits(0);
    // With its token and the CA that a pod had at its start.
    rig.kubectl("create serviceaccount caller");
    let token = rig.kubectl("create token caller --duration 2h");
    rig.on("w1", &format!("cp /etc/kubernetes/pki/ca.crt /root/trusted; echo {token} >/root/token"));
    rig.kprov("certs rotate-ca --yes --limit cp1,w1").exits(0);
    rig.kprov("apply --yes").exits(0);
    let client = r#"ask() { kubectl --kubeconfig /dev/null --server https://api.test.internal:6443 --request-timeout 20s \
            --certificate-authority /root/trusted --token "$(cat /root/token)" get --raw /api >/dev/null 2>>/root/errors; }
        while sleep 1; do if ask || { sleep 1; ask; }; then echo ok; else echo failed; fi >>/root/calls; done"#;
    rig.on(
        "w1",
        &format!("cat >/root/client <<'END'\n{client}\nEND\nsystemd-run --unit client sh /root/client"),
    );

    rig.kprov("certs rotate-ca --yes --to reissue").exits(0);
    rig.on("w1", "cp /etc/kubernetes/pki/ca.crt /root/new; mv /root/new /root/trusted");
    rig.kprov("certs rotate-ca --yes").exits(0).says("trusts only its new CAs");

    let calls = rig.on("w1", "systemctl stop client; sort /root/calls | uniq -c");
    println!("{calls}");
    assert!(
        calls.ends_with(" ok") && !calls.contains("failed"),
        "{calls}\n{}",
        rig.on("w1", "cat /root/errors")
    );
    assert_eq!(rig.etcd(), "cp1=up cp2=up cp3=up w1=-");
    assert_eq!(rig.on("cp3", CAS), rig.on("cp1", CAS));
    rig.kprov("plan --exit-code").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_cluster_is_built_on_an_intermediate_ca_and_a_rotation_to_another_is_restored_and_taken_back() {
    let rig = Rig::up(&["cp1"]);
    let make = r#"new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/O=Example/CN=$1" -keyout $1.key -out $1.crt $2; }
        new root
        for name in first second; do new $name '-CA root.crt -CAkey root.key'; cat root.crt >>$name.crt; done"#;
    let openssl = |script: &str| run(rig.outside("sh").args(["-ec", script]));
    openssl(make).exits(0);
    let set = |certificate: &str, key: &str| {
        rig.set(&format!(
            "[cluster.certificates]\nca = {{ cert = '{certificate}.crt', key.file = '{key}.key' }}
            key_algorithm = 'ECDSA-P256'\nvalid_for = '2400h'"
        ))
    };
    let is_issued_by = |name: &str| {
        fs::write(rig.path("served.crt"), rig.on("cp1", "cat /etc/kubernetes/pki/apiserver.crt") + "\n")
            .unwrap();
        openssl(&format!("openssl verify -CAfile root.crt -untrusted {name}.crt served.crt")).status == 0
    };

    set("first", "second");
    rig.kprov("apply").exits(1).says("is not the key of");
    rig.on("cp1", "test ! -e /usr/local/bin/kubeadm");
    set("first", "first");
    rig.kprov("apply").exits(0);
    rig.mark();
    assert!(is_issued_by("first") && !is_issued_by("second"));
    openssl("openssl x509 -in served.crt -noout -text | grep P-256; ! openssl x509 -in served.crt -checkend 8700000").exits(0);
    assert_eq!(rig.on("cp1", "grep -c BEGIN /etc/kubernetes/pki/ca.crt"), "1");
    rig.kprov("certs rotate-ca --yes").exits(1).says("has the CA of cluster.certificates.ca already");

    set("second", "second");
    rig.kprov("plan --exit-code").exits(3).says("rotate-ca inventory.toml --ca cluster");
    rig.kprov("certs rotate-ca --yes --ca cluster --to reissue").exits(0);
    assert!(is_issued_by("second"));
    rig.kprov("certs rotate-ca --yes --ca etcd").exits(2).says("other CAs is under way");

    rig.kprov("etcd backup --out during.tar").exits(0);
    rig.reinstall("cp1");
    rig.kprov("etcd restore during.tar --yes").exits(0);
    rig.kprov("status").says("at the stage `reissue`");

    set("first", "first");
    rig.kprov("certs rotate-ca --yes --to none").exits(0).says("trusts only its old CAs");
    assert!(is_issued_by("first"));
    rig.assert_marked();
    rig.kprov("plan --exit-code").exits(0).omits("rotation");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn the_runbook_for_a_leak_shuts_out_the_old_admin_and_old_tokens_and_keeps_every_secret() {
    let rig = Rig::up(&["cp1", "w1"]);
    rig.set("cluster.encrypt_secrets = true");
    rig.kprov("apply --limit cp1").exits(0);
    rig.kubectl("create secret generic kept --from-literal word=swordfish");
    rig.kubectl("create serviceaccount caller");
    let token = rig.kubectl("create token caller --duration 2h");
    rig.on("cp1", "cp /etc/kubernetes/admin.conf /root/old.conf");
    let [with_token, with_join_token] = [token, rig.on("cp1", "kubeadm token create")]
        .map(|token| format!("/dev/null --server https://192.0.2.11:6443 --token {token}"));
    // The backup that leaks is from the middle of two rotations, and so holds their new keys.
    rig.kprov("certs rotate-ca --yes --limit cp1").exits(0);
    rig.kprov("keys rotate service-account --yes").exits(3);
    rig.kprov("etcd backup --out leaked.tar").exits(0);
    let admitted = || {
        ["/root/old.conf", &with_token, &with_join_token]
            .map(|old| is_admitted(&rig, &format!("{old} --insecure-skip-tls-verify")))
    };
    rig.on("cp1", "sed -i /certificate-authority-data/d /root/old.conf");
    assert_eq!(admitted(), [true; 3]);
    let runbook = include_str!("../../docs/runbooks/leaked-credential.md");
    let code = runbook.split("```").nth(1).unwrap();
    let commands: Vec<&str> = code.lines().filter_map(|line| line.strip_prefix("kprov ")).collect();
    assert_eq!(commands.len(), 5);

    for command in commands {
        run(rig.outside(&rig.program).args(command.split(' '))).exits(0);
    }

    assert_eq!(admitted(), [false; 3]);
    let leaked = String::from_utf8_lossy(&fs::read(rig.path("leaked.tar")).unwrap()).into_owned();
    let in_use = rig.on(
        "cp1",
        "cd /etc/kubernetes/pki; for key in ca front-proxy-ca etcd/ca sa; do sed -n 4p $key.key; done",
    );
    assert!(in_use.lines().count() == 4 && in_use.lines().all(|line| !leaked.contains(line)));
    assert_eq!(rig.kubectl("get secret kept -o jsonpath={.data.word} | base64 -d"), "swordfish");
    rig.kprov("apply").exits(0).says("w1: done: join the cluster");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn clients_of_the_old_ca_work_throughout_an_upgrade_a_renewal_and_a_new_name_at_the_stage_reissue() {
    let rig = Rig::built(&["cp1"], "cluster = { kubernetes = '1.33.4', certificates.renew = 'monthly' }");
    rig.on("cp1", "cp /etc/kubernetes/admin.conf /root/old.conf");
    rig.on("cp1", "echo 'pgrep -x etcd >/dev/null || echo \"$*\" >>/root/without-etcd' >/root/note");
    rig.wrap("cp1", "systemctl", r#"[ "$1" != restart ] || . /root/note; exec /usr/bin/systemctl "$@""#);
    rig.kprov("certs rotate-ca --yes --to reissue").exits(0);
    assert_eq!(
        rig.on("cp1", "cat /root/without-etcd 2>/dev/null || true"),
        "",
        "a unit restarted while etcd was down"
    );
    let client = "while sleep 0.3; do kubectl --kubeconfig /root/old.conf --request-timeout 5s get --raw /livez/ping; echo; done >/root/calls 2>&1";
    rig.on("cp1", &format!("echo '{client}' >/root/client; systemd-run --unit client sh /root/client"));

    rig.set("cluster = { cert_sans = ['api.example.org'], certificates.renew = 'monthly' }");
    rig.kprov("apply --yes").exits(0);
    rig.on("cp1", "systemctl start kprov-renew.service");

    assert!(is_admitted(&rig, "/root/old.conf"));
    let calls = rig.on("cp1", "systemctl stop client; sort -u /root/calls");
    assert!(calls.lines().any(|line| line == "ok") && !calls.contains("x509"), "{calls}");
}
