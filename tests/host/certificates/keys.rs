//! `keys rotate`, on two real API servers, killed in each round.

use std::fs;
use std::process::{Command, Stdio};

use crate::rig::Rig;
use crate::support::{Ran, eventually, part, run};

const PLANES: [&str; 2] = ["cp1", "cp2"];
const KEYS: &str = "/etc/kubernetes/kprov/apiserver/encryption.yaml";

fn command(rig: &Rig, words: &str) -> Command {
    let mut command = rig.outside(&rig.program);
    command.args(["keys", "rotate", "inventory.toml"]).args(words.split(' '));
    command
}

fn rotate(rig: &Rig, words: &str) -> Ran {
    run(&mut command(rig, words))
}

/// Kills the run when the first control plane has that round's file, and has not restarted its API server.
/// The restart begins with a `grep` for the process, which ends its own script there.
fn kill_in(rig: &Rig, round: &str, words: &str) {
    let hold = format!(
        r#"! /usr/bin/grep -sq '"{round}", "is_done": false' /var/lib/kprov/unfinished/rotate.* || [ "$1" != -slxF ] ||
            {{ touch /run/held; until [ -e /run/go ]; do sleep 0.1; done; rm /run/held; kill -9 0; }}
        exec /usr/bin/grep "$@""#
    );
    for plane in PLANES {
        rig.on(plane, "rm -f /run/go");
        rig.wrap(plane, "grep", &hold);
    }
    let mut running = command(rig, words).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the round has begun", || {
        PLANES.iter().any(|plane| rig.try_on(plane, "test -e /run/held").status == 0)
    });
    running.kill().unwrap();
    running.wait().unwrap();
    for plane in PLANES {
        rig.on(plane, "rm /usr/local/sbin/grep; touch /run/go; flock -w 60 /var/lib/kprov/lock true");
    }
}

/// kubectl on a control plane, against its own API server.
fn ask(rig: &Rig, plane: &str, words: &str) -> Ran {
    let address = if plane == "cp1" { "192.0.2.11" } else { "192.0.2.12" };
    let kubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf --cache-dir /dev/null";
    rig.try_on(plane, &format!("{kubectl} --server https://{address}:6443 {words}"))
}

#[track_caller]
fn assert_each_reads_what_the_other_writes(rig: &Rig, name: &str) {
    for (writer, reader) in [("cp1", "cp2"), ("cp2", "cp1")] {
        ask(rig, writer, &format!("create secret generic {name}-{writer} --from-literal word=fish")).exits(0);
        ask(rig, reader, &format!("get secret {name}-{writer} old -o jsonpath={{..word}}"))
            .exits(0)
            .says("ZmlzaA== ZmlzaA==");
    }
}

/// The keys under which etcd holds Secrets.
fn keys_in_etcd(rig: &Rig) -> String {
    let get = "cd /etc/kubernetes/pki/etcd; /parts/runtime/usr/bin/etcdctl --endpoints https://127.0.0.1:2379 \
        --cacert ca.crt --cert server.crt --key server.key get --prefix /registry/secrets/ --print-value-only";
    rig.on("cp1", &format!("{get} | grep -ao 'k8s:enc:secretbox:v1:[a-z0-9]*' | cut -d : -f 5 | sort -u"))
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn the_encryption_key_is_rotated_through_kills_and_an_apply_and_an_older_backup_still_restores() {
    let rig = Rig::built(&PLANES, "cluster.encrypt_secrets = true");
    rig.kubectl("create secret generic old --from-literal word=fish");
    rig.kprov("etcd backup --out old.tar").exits(0);
    let old_key = rig.on("cp1", &format!("sed -n 's/.*secret: //p' {KEYS} | tr -d '\"'"));
    rotate(&rig, "encryption").exits(2).says("kprov2").says("--yes").omits(&old_key);

    kill_in(&rig, "accept", "encryption --yes");
    rig.kprov("doctor").exits(3).says("kprov keys rotate inventory.toml encryption");
    rig.kprov("apply --yes").exits(0);
    assert_each_reads_what_the_other_writes(&rig, "first");
    kill_in(&rig, "use", "encryption --yes");
    rig.kprov("apply --yes").exits(0);
    assert_each_reads_what_the_other_writes(&rig, "second");
    rotate(&rig, "encryption --yes").exits(0).omits("read Secrets with the new key");

    assert_eq!(keys_in_etcd(&rig), "kprov2");
    assert_each_reads_what_the_other_writes(&rig, "third");
    assert!(rig.on("cp2", &format!("cat {KEYS}")).contains(&old_key));
    rig.kprov("plan --exit-code").exits(0);
    rig.kprov("doctor").omits("rotation");
    rig.kprov("etcd backup --out new.tar").exits(0);

    for (file, key) in [("old.tar", "kprov1"), ("new.tar", "kprov2")] {
        rig.kprov(&format!("etcd restore {file} --yes")).exits(0);
        assert_each_reads_what_the_other_writes(&rig, "restored");
        assert_eq!(keys_in_etcd(&rig), key);
    }
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_lone_control_planes_keys_rotate_and_an_older_kprov_then_refuses_to_rewrite_them() {
    let mut rig = Rig::built(&["cp1"], "");
    rotate(&rig, "encryption --yes").exits(2).says("not encrypted");
    rig.set("cluster.encrypt_secrets = true");
    rig.kprov("apply --yes").exits(0);
    rotate(&rig, "encryption --yes").exits(0).says("the API is down during the restart");
    rig.kubectl("create secret generic old --from-literal word=fish");
    rotate(&rig, "encryption --yes").exits(0);
    rotate(&rig, "service-account --yes --now").exits(0);
    assert_eq!(keys_in_etcd(&rig), "kprov3");
    rig.kprov("plan --exit-code").exits(0);

    let first_release = include_str!("../../parts/released-commits").lines().next().unwrap();
    rig.program = part("released").join(first_release).display().to_string();
    rig.kprov("apply --yes").exits(1).says("has format 2");
}

/// Which API servers take the token.
fn takers(rig: &Rig, token: &str) -> Vec<&'static str> {
    let config = format!(
        "users: [{{name: a, user: {{token: {token}}}}}]\ncontexts: [{{name: a, context: {{user: a}}}}]\ncurrent-context: a"
    );
    fs::write(rig.path("token"), config).unwrap();
    let takes = |(_, last): &(&str, u8)| {
        let words = format!(
            "--kubeconfig token --insecure-skip-tls-verify --server https://192.0.2.{last}:6443 get --raw /api"
        );
        let ran =
            run(rig.outside(part("kubernetes/1.34.3/bin/kubectl").to_str().unwrap()).args(words.split(' ')));
        assert!(ran.status == 0 || ran.stderr.contains("logged in"), "{}", ran.all());
        ran.status == 0
    };
    PLANES.into_iter().zip([11, 12]).filter(takes).map(|(plane, _)| plane).collect()
}

#[track_caller]
fn assert_each_takes_the_others_tokens(rig: &Rig) {
    for plane in PLANES {
        assert_eq!(takers(rig, ask(rig, plane, "create token default").exits(0).stdout.trim()), PLANES);
    }
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn the_service_account_key_is_rotated_through_kills_and_old_tokens_are_refused_only_after_the_wait() {
    const STORED: &str = "get secret robot -o jsonpath={.data.token} | base64 -d";
    let rig = Rig::built(&PLANES, "");
    let secret = "{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, \
        metadata: {name: robot, annotations: {kubernetes.io/service-account.name: default}}}";
    rig.kubectl(&format!("create -f - <<END\n---\n{secret}\nEND"));
    eventually("the Secret has a token", || !rig.kubectl(STORED).is_empty());
    let old = [rig.kubectl("create token default --duration 24h"), rig.kubectl(STORED)];
    let plan = rotate(&rig, "service-account --now").exits(2).says("shut out of the API");
    plan.says("default/robot").omits("PRIVATE KEY");

    for round in ["accept", "use"] {
        kill_in(&rig, round, "service-account --yes");
        assert_each_takes_the_others_tokens(&rig);
        rig.kprov("doctor").exits(3).says("kprov keys rotate inventory.toml service-account").omits("sa.pub");
    }
    rig.kprov("apply --yes").exits(0);
    rotate(&rig, "service-account --yes").exits(3).says("again in 60 minutes").omits("stop trusting");
    rotate(&rig, "service-account --yes").exits(3).says("no changes");
    assert!(old.iter().all(|token| takers(&rig, token) == PLANES));
    rig.kprov("etcd backup --out midway.tar").exits(0);
    let new = rig.kubectl("create token default");

    for plane in PLANES {
        rig.on(plane, r#"sed -i 's/"at": [0-9]*/"at": 1/' /var/lib/kprov/unfinished/rotate.service-account"#);
    }
    kill_in(&rig, "retire", "service-account --yes");
    rotate(&rig, "service-account --yes").exits(0).says("trusts only its new");

    assert!(old.iter().all(|token| takers(&rig, token).is_empty()));
    assert_eq!([takers(&rig, &new), takers(&rig, &rig.kubectl(STORED))], [PLANES, PLANES]);
    rig.kprov("plan --exit-code").exits(0);
    rig.kprov("doctor").omits("rotation");

    rotate(&rig, "service-account --yes --now").exits(0);
    assert!(takers(&rig, &new).is_empty());
    assert_each_takes_the_others_tokens(&rig);

    // kubeadm's init and join must take the keys as a rotation leaves them.
    rig.kprov("etcd restore midway.tar --yes").exits(0);
    assert_eq!(takers(&rig, &new), PLANES);
    rig.kprov("doctor").exits(3).says("trusts several service account keys");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn rewriting_secrets_ends_though_one_changes_and_one_goes_between_each_listing_and_its_writes() {
    let rig = Rig::built(&["cp1"], "cluster.encrypt_secrets = true");
    ["busy", "calm", "brief"]
        .iter()
        .for_each(|name| drop(rig.kubectl(&format!("create secret generic {name}"))));
    let meddle = r#"case "$*" in *' patch '*)
            admin='/usr/local/bin/kubectl --kubeconfig /etc/kubernetes/admin.conf'
            $admin annotate --overwrite secret busy "at=$(date +%N)"; $admin delete --ignore-not-found secret brief ;;
        esac >/dev/null </dev/null
        exec /usr/local/bin/kubectl "$@""#;
    rig.wrap("cp1", "kubectl", meddle);

    rotate(&rig, "encryption --yes").exits(0);

    assert_eq!(keys_in_etcd(&rig), "kprov2");
    assert_eq!(rig.kubectl("get secrets -o name | xargs"), "secret/busy secret/calm");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn what_a_controller_put_into_an_applied_secret_outlasts_a_rotation_and_the_next_kubectl_apply() {
    let rig = Rig::built(&["cp1"], "cluster.encrypt_secrets = true");
    rig.on(
        "cp1",
        "echo '{apiVersion: v1, kind: Secret, metadata: {name: webhook}}' | sed '1i ---' >/run/empty.yaml",
    );
    rig.kubectl("apply -f /run/empty.yaml");
    rig.kubectl(r#"patch secret webhook -p '{"stringData": {"word": "fish"}}'"#);

    rotate(&rig, "encryption --yes").exits(0);

    assert_eq!(keys_in_etcd(&rig), "kprov2");
    rig.kubectl("apply -f /run/empty.yaml");
    assert_eq!(rig.kubectl("get secret webhook -o jsonpath={.data.word} | base64 -d"), "fish");
}
