use std::fs;

use serde_json::json;

use super::converge;
use crate::rig::Rig;
use crate::support::{eventually, run};

/// Starts a Python program in /srv, and waits for the file that it makes.
fn serve(rig: &Rig, program: &str, ready: &str) {
    let start = format!(
        "setsid python3 service.py >log 2>&1 &\nuntil [ -e {ready} ]; do kill -0 $!; sleep 0.1; done"
    );
    rig.on("cp1", &format!("mkdir -p /srv; cd /srv; cat >service.py <<'END'\n{program}\nEND\n{start}"));
}

const SETTINGS: &str = r#"
[cluster.api_server]
authentication_config = "authentication.yaml"
authorization_config = "authorization.yaml"
audit.webhook = { url = "https://127.0.0.1:8443/audit", ca = "tls.crt", batch_max_wait = "1s" }
admission = { enable = ["EventRateLimit"], config = "admission.yaml" }
files = ["limits.yaml"]
args.service-account-issuer = ["https://new.test", "https://kubernetes.default.svc.cluster.local"]
[cluster.controller_manager]
files = ["cloud.conf"]
[cluster.scheduler]
config = "scheduler.yaml"
"#;

fn write_files(rig: &Rig, ca: &str) {
    const API: &str = "apiserver.config.k8s.io/v1";
    let issuer =
        json!({"url": "https://127.0.0.1:8443", "audiences": ["kubernetes"], "certificateAuthority": ca});
    let jwt = json!({"issuer": issuer, "claimMappings": {"username": {"claim": "sub", "prefix": "oidc:"}}});
    let authorizers = json!([{"type": "Node", "name": "node"}, {"type": "RBAC", "name": "rbac"}]);
    let limits = json!([{"type": "Server", "qps": 500, "burst": 1000}]);
    for (name, content) in [
        ("authentication", json!({"apiVersion": API, "kind": "AuthenticationConfiguration", "jwt": [jwt]})),
        (
            "authorization",
            json!({"apiVersion": API, "kind": "AuthorizationConfiguration", "authorizers": authorizers}),
        ),
        (
            "admission",
            json!({"apiVersion": API, "kind": "AdmissionConfiguration", "plugins": [{"name": "EventRateLimit", "path": "limits.yaml"}]}),
        ),
        (
            "limits",
            json!({"apiVersion": "eventratelimit.admission.k8s.io/v1alpha1", "kind": "Configuration", "limits": limits}),
        ),
        (
            "scheduler",
            json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": [{"schedulerName": "own"}]}),
        ),
    ] {
        fs::write(rig.path(&format!("{name}.yaml")), content.to_string()).unwrap();
    }
    fs::write(rig.path("tls.crt"), ca).unwrap();
    fs::write(rig.path("cloud.conf"), "password = hunter2\n").unwrap();
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn an_oidc_token_is_accepted_its_audit_event_is_received_and_each_component_follows_its_files() {
    let rig = Rig::built(&["cp1"], "");
    let certify = "cd /srv; openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=issuer -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt; cat tls.crt";
    write_files(&rig, &rig.on("cp1", &format!("mkdir -p /srv; {certify}")));
    serve(&rig, include_str!("../../support/services/identity.py"), "token");
    let ask = "kubectl --kubeconfig /dev/null --cache-dir /dev/null --server https://192.0.2.11:6443 --certificate-authority /etc/kubernetes/pki/ca.crt --token $(cat /srv/token) auth whoami";

    converge(&rig, SETTINGS);

    eventually("the token is accepted", || rig.try_on("cp1", ask).stdout.contains("oidc:alice"));
    eventually("the receiver has its event", || {
        rig.try_on("cp1", "grep -q oidc:alice /srv/events").status == 0
    });
    let arguments = rig.arguments_of("cp1", "kube-apiserver");
    let issuers: Vec<&str> =
        arguments.lines().filter_map(|word| word.strip_prefix("--service-account-issuer=")).collect();
    assert_eq!(issuers, ["https://new.test", "https://kubernetes.default.svc.cluster.local"]);
    rig.kubectl("create serviceaccount own");
    rig.kubectl(r#"run own --image none --overrides '{"spec": {"schedulerName": "own", "serviceAccountName": "own"}}'"#);
    eventually("the scheduler of that name looks at the pod", || {
        rig.kubectl("get pod own -o yaml").contains("PodScheduled")
    });

    fs::write(rig.path("cloud.conf"), "password = hunter3\n").unwrap();
    rig.kprov("plan").exits(0).says("restarts: kube-controller-manager\n").omits("hunter");
    rig.kprov("etcd backup --out backup.tar").exits(0);
    run(rig.outside("tar").args(["-xOf", "backup.tar", "files/controller-manager/cloud.conf"]))
        .says("hunter2");

    converge(&rig, "");

    rig.try_on("cp1", ask).exits(1);
    assert_eq!(
        rig.on("cp1", "cd /etc/kubernetes/kprov; find apiserver controller-manager scheduler -type f"),
        ""
    );
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn secrets_go_through_a_kms_and_back_and_no_edit_or_restore_drops_it_while_they_need_it() {
    const KMS: &str = "cluster.api_server.kms = { name = 'vault', socket = '/run/kms/plugin.sock' }";
    const ON: &str = "cluster.encrypt_secrets = true";
    let rig = Rig::built(&["cp1"], "");
    rig.kubectl("create secret generic kept --from-literal a=b");
    let assert_kept = || assert_eq!(rig.kubectl("get secret kept -o jsonpath={.data.a}"), "Yg==");
    serve(&rig, include_str!("../../support/services/kms.py"), "/run/kms/plugin.sock");

    converge(&rig, ON);
    converge(&rig, &format!("{KMS}\n{ON}"));

    rig.kprov("etcd backup --out backup.tar").exits(0);
    run(rig.outside("grep").args(["-qa", "k8s:enc:kms:v2:vault:", "backup.tar"])).exits(0);
    for settings in [ON, "", &format!("{}\n{ON}", KMS.replace("vault", "other"))] {
        rig.set(settings);
        assert_ne!(rig.kprov("apply --yes").says("cannot move from the KMS vault").status, 0);
    }
    rig.kprov("etcd restore backup.tar --yes").exits(2).says("through the KMS vault");
    rig.set(&format!("{KMS}\n{ON}"));
    rig.kprov("etcd restore backup.tar --yes").exits(0);
    assert_kept();

    converge(&rig, &format!("{}\n{ON}", KMS.replace(" }", ", read_only = true }")));
    converge(&rig, ON);
    rig.on("cp1", "pkill -f '^python3 service.py'");
    assert_kept();
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn coredns_gets_its_settings_and_loses_them_again() {
    let base = "cluster.skip_phases = ['addon/kube-proxy']";
    let rig = Rig::built(&["cp1"], base);
    let state = || {
        rig.kubectl("-n kube-system get deployment/coredns configmap/coredns -o jsonpath='{.items[0].spec.replicas} {.items[1].data.Corefile} {.items[0].spec.template.spec}'")
    };
    let before = state();

    converge(
        &rig,
        &format!(
            "{base}\ncluster.coredns = {{ replicas = 3, hosts.'db.test' = ['192.0.2.5'], rewrites.'old.test' = 'db.test', \
             forward.policy = 'sequential', plugins = ['whoami'], node_selector.tier = 'dns', \
             tolerations = [{{ key = 'infra', operator = 'Exists' }}], resources.limits = {{ cpu = '0.5', memory = '1024Mi' }} }}
             all.annotations.'example.com/note' = 'a \"b\"'"
        ),
    );

    let after = state();
    assert!(
        after.starts_with("3 ")
            && after.contains("192.0.2.5 db.test")
            && after.contains("rewrite name exact old.test db.test"),
        "{after}"
    );
    for part in [
        "policy sequential",
        "whoami",
        r#""tier":"dns""#,
        r#""key":"infra""#,
        r#""cpu":"500m","memory":"1Gi""#,
    ] {
        assert!(after.contains(part), "{part}: {after}");
    }
    let note = || rig.kubectl(r"get node cp1 -o 'jsonpath={.metadata.annotations.example\.com/note}'");
    assert_eq!(note(), r#"a "b""#);
    converge(&rig, base);
    assert_eq!((state(), note()), (before, String::new()));
}
