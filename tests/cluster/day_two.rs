//! Day-two work on a cluster under the test workload. Each scenario says what the workload may lose.
//!
//! The cluster has one control plane, so the API is down whenever that restarts.

use crate::lab::{Lab, at_release};
use crate::reconfiguring::API_ARGUMENTS;
use crate::support::{eventually, merged, part};
use crate::workload::{Loss, Workload};

pub const SECOND_WORKER: &str = "hosts.w2 = { address = '192.0.2.13', roles = ['worker'] }";
/// What a drain of both workers takes. The DaemonSets stay.
const EVICTED: [Loss; 4] = [Loss::Pods("web"), Loss::Pods("db"), Loss::Pods("cache"), Loss::Pods("report")];

fn set(lab: &Lab, settings: &str) {
    lab.set(&merged(SECOND_WORKER, settings));
}

fn cluster_at_work() -> (Lab, Workload) {
    let lab = Lab::built(3, SECOND_WORKER);
    let workload = Workload::start(&lab, &[2, 3]);
    (lab, workload)
}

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
fn a_reconfiguration_is_shown_done_confirmed_and_taken_back_and_restarts_no_pod() {
    let (lab, workload) = cluster_at_work();
    let files = || {
        [1, 2].map(|node| lab.on(node, "cat /etc/containerd/config.toml /etc/kubernetes/kprov/patches/* /etc/kubernetes/manifests/[a-z]* || true"))
    };
    let (first_state, first_files) = (running_state(&lab), files());
    set(
        &lab,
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
            "w1 labels-and-taints",
            "w2 containerd"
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

    set(&lab, "");
    lab.kprov("apply --yes").exits(0).says("w2: lab.test/pause:3.10.1");
    assert_eq!((running_state(&lab), files()), (first_state, first_files));
    workload.losses().are_within(&[Loss::ApiCalls]);
}

#[test]
fn a_renewal_gives_the_api_server_a_new_certificate_and_restarts_no_pod() {
    let (lab, workload) = cluster_at_work();
    let served =
        || lab.on(1, "openssl s_client -connect 192.0.2.11:6443 </dev/null | openssl x509 -noout -serial");
    let before = served();

    lab.kprov("certs renew --yes").exits(0);

    assert_ne!(served(), before);
    workload.losses().are_within(&[Loss::ApiCalls]);
}

#[test]
fn a_reboot_of_each_node_in_turn_fails_no_call_to_the_service() {
    let (lab, workload) = cluster_at_work();
    let boots = || [1, 2, 3].map(|node| lab.on(node, "cat /proc/sys/kernel/random/boot_id"));
    let before = boots();
    lab.kprov("run reboot --yes").exits(1).says("shop/cache-").says("--delete-local-data");
    workload.losses().are_within(&[]);

    lab.kprov("run reboot --yes --delete-local-data").exits(0);

    assert!(boots().iter().all(|boot| !before.contains(boot)));
    let rebooted = [Loss::ApiCalls, Loss::Pods("agent"), Loss::Pods("client")];
    workload.losses().are_within(&[&EVICTED[..], &rebooted].concat());
}

#[test]
fn after_the_loss_of_etcds_data_a_backup_brings_an_encrypted_secret_back_and_the_workers_pods_run_on() {
    let (lab, workload) = cluster_at_work();
    set(&lab, "cluster = { encrypt_secrets = true, etcd.backup = { schedule = 'minutely', keep = 1 } }");
    lab.kprov("apply --yes").exits(0);
    lab.kubectl("create secret generic kept --from-literal word=swordfish");
    lab.kprov("etcd backup --out backup.tar").exits(0);
    eventually("the timer has made a backup", || {
        lab.on(1, "ls /var/backups/kprov || true").contains("scheduled-")
    });

    lab.on(1, "systemctl stop kprov-backup.timer; rm -rf /var/lib/etcd/member; pkill -9 -x etcd");
    lab.kprov("etcd restore backup.tar --yes").exits(0).says("ok      service");

    assert_eq!(lab.kubectl("get secret kept -o jsonpath={.data.word} | base64 -d"), "swordfish");
    // CoreDNS runs on the control plane, which is taken apart.
    workload.losses().are_within(&[Loss::ApiCalls, Loss::NameLookups]);
}

#[test]
fn an_upgrade_moves_the_pods_and_fails_no_call_to_the_service() {
    let lab = Lab::bare(&["plain"; 3]);
    set(&lab, &at_release("1.33.4"));
    lab.kprov("apply").exits(0);
    let workload = Workload::start(&lab, &[2, 3]);
    set(&lab, &at_release("1.34.3"));

    lab.kprov("apply --yes --delete-local-data").exits(0).says("ok      service");

    assert_eq!(lab.kubectl("get nodes -o jsonpath={..kubeletVersion}"), "v1.34.3 v1.34.3 v1.34.3");
    workload.losses().are_within(&[&EVICTED[..], &[Loss::ApiCalls]].concat());
}

#[test]
fn drains_of_two_nodes_in_turn_fail_no_name_lookup() {
    let lab = Lab::cluster();
    // As where its image must be pulled, a new pod of CoreDNS is Ready only after an evicted one has stopped.
    let delay = r#"[{"op": "add", "path": "/spec/template/spec/containers/0/readinessProbe/initialDelaySeconds", "value": 15}]"#;
    lab.kubectl(&format!("-n kube-system patch deployment coredns --type json -p '{delay}'"));
    lab.kubectl("-n kube-system rollout status deployment coredns --timeout 3m");
    let workload = Workload::start(&lab, &[2]);
    // With one worker, the budget would stop its drain.
    lab.kubectl("-n shop delete pdb web");
    std::fs::write(part("run").join("drain.toml"), "[[tasks]]\nname = 'drain'\nresource.kind = 'drain'")
        .unwrap();

    lab.kprov("run drain.toml --yes --delete-local-data").exits(0);

    workload.losses().are_within(&[&EVICTED[..], &[Loss::ServiceCalls]].concat());
    lab.kubectl("-n kube-system rollout undo deployment coredns");
    lab.kubectl("-n kube-system rollout status deployment coredns --timeout 3m");
}

#[test]
fn the_workload_tells_of_a_service_that_is_cut_off_and_of_a_pod_that_is_replaced() {
    let (lab, workload) = cluster_at_work();
    let rule = "FORWARD -p tcp --dport 8080 -j DROP";

    lab.on(3, &format!("iptables -t mangle -I {rule}; sleep 6; iptables -t mangle -D {rule}"));
    lab.kubectl("-n shop delete pod db-0");

    let losses = workload.losses();
    assert_eq!(losses.kinds(), [Loss::ServiceCalls, Loss::Pods("db")].into());
}
