pub mod add_ons;
mod outgrowing;

use std::fs;

use crate::rig::Rig;
use crate::support::{Ran, as_kubespray, eventually, merged, take_offer};

const PROCESSES: &str = "pgrep -l '^(etcd|kube-.*)$'";

/// No key of the inventory gives a mirror that only pulls.
const ODD_REGISTRY: &str = "[host.\"https://mirror.test\"]\ncapabilities = [\"pull\"]";

/// The restart of the kubelet is in it, and it ends before the first change.
fn assert_shows_one_plan(adopted: &Ran) {
    let printed = format!("{}{}", adopted.stderr, adopted.stdout);
    println!("{printed}");
    assert_eq!(printed.matches("Plan:").count(), 1);
    assert!(printed.split("Plan:").next().unwrap().contains("configure the kubelet"));
}

/// etcd as a service, which has no image.
pub fn set_host_etcd(rig: &Rig, settings: &str) {
    rig.set(&format!("[cluster.etcd]\ndeployment = 'host'\nversion = '3.5.16'\n{settings}"));
    rig.unset("/cluster/etcd", "image_tag");
}

/// cp1 runs such a cluster. Any other host is blank, and not in the inventory.
fn kubespray(names: &[&str]) -> Rig {
    let rig = Rig::up(names);
    set_host_etcd(&rig, "");
    rig.kprov("apply --limit cp1 --tags programs,containerd,import-images").exits(0);
    rig.on("cp1", &as_kubespray("1.34.3", "rig.test", "control_plane addon"));
    set_host_etcd(&rig, "[cluster]\nencrypt_secrets = true\n[hosts.cp1.kubelet]\nmax_pods = 110");
    names[1..].iter().for_each(|name| rig.unset("/hosts", name));
    rig
}

fn early_secret(rig: &Rig, host: &str) -> String {
    let get = "get secret early -o jsonpath={.data.text}";
    rig.on(host, &format!("kubectl --kubeconfig /etc/kubernetes/admin.conf --server https://127.0.0.1:6443 {get} | base64 -d"))
}

#[test]
fn a_cluster_as_kubespray_leaves_it_is_adopted_with_its_live_values_and_no_pod_restarted() {
    let rig = kubespray(&["cp1"]);
    let manifest = "/etc/kubernetes/manifests/kube-scheduler.yaml";
    rig.on(
        "cp1",
        &format!(r"sed -i 's/^    - kube-scheduler$/&\n    - --v=3/; s/cpu: 100m/cpu: 123m/' {manifest}"),
    );
    rig.on("cp1", "echo 'nameserver 10.233.0.3' >>/etc/resolv.conf");

    rig.on(
        "cp1",
        &format!("cd /etc/containerd/certs.d; mkdir odd.test; echo '{ODD_REGISTRY}' >odd.test/hosts.toml"),
    );

    rig.unset("/hosts/cp1", "address");
    let inventory = fs::read_to_string(rig.path("inventory.toml")).unwrap();
    let more =
        "hosts.cp1.ssh.host = '192.0.2.11'\nall.registries.'docker.io'.mirrors = ['https://never.test']";
    fs::write(rig.path("inventory.toml"), merged(&inventory, more)).unwrap();

    rig.kprov("apply --yes").exits(1).says("kprov adopt");
    rig.kprov("adopt --yes").exits(2).says("kube-scheduler would restart").says("cpu: 123m");
    rig.try_on("cp1", "test -e /var/lib/kprov").exits(1);
    rig.on("cp1", &format!("sed -i 's/cpu: 123m/cpu: 100m/' {manifest}"));
    eventually("the scheduler has the edit", || {
        rig.try_on("cp1", "sleep 2; pgrep -f '^.*kube-scheduler --v=3'").status == 0
    });
    let (before, listed) = (rig.on("cp1", PROCESSES), fs::read(rig.path("inventory.toml")).unwrap());

    let adopted = rig.kprov("adopt --yes").exits(0).says("-max_pods = 110").says("+max_pods = 99");

    assert_shows_one_plan(&adopted.says("inventory.live.toml"));
    let offered = fs::read_to_string(rig.path("inventory.live.toml")).unwrap();
    println!("{offered}");
    for idle in [
        "storage-backend",
        "service-cluster-ip-range",
        "kubernetes.default",
        "False",
        "node-cp1",
        "podPidsLimit",
        "max-wals",
        "docker.io",
        " ,",
    ] {
        assert!(!offered.contains(idle), "{idle}");
    }
    for kept in ["profiling = false", "event_ttl = \"2h0m0s\"", "bind_node_address = true", "lb-apiserver"] {
        assert!(offered.contains(kept), "{kept}");
    }
    let hosts_toml = |name: &str| rig.on("cp1", &format!("cat /etc/containerd/certs.d/{name}/hosts.toml"));
    assert!(
        hosts_toml("site.test")
            .contains("server = \"http://192.0.2.1:5000\"\n\n[host.\"http://192.0.2.1:5001\"]")
    );
    assert!(
        hosts_toml("docker.io").starts_with("server = \"https://docker.io\"")
            && !hosts_toml("docker.io").contains("never")
    );
    assert_eq!(hosts_toml("odd.test"), ODD_REGISTRY);
    assert_eq!(fs::read(rig.path("inventory.toml")).unwrap(), listed);
    take_offer(&rig.path(""), "");
    rig.kprov("plan --exit-code").exits(0);
    rig.assert_healthy_and_untouched("cp1");
    assert_eq!(rig.on("cp1", PROCESSES), before);
    take_offer(&rig.path(""), "hosts.w9 = { address = '192.0.2.19', roles = ['worker'] }");
    let patches = |host: &str| rig.kprov("show --output json").json()["hosts"][host]["patches"].to_string();
    assert!(patches("w9").contains("containerLogMaxFiles") && !patches("w9").contains(r#""address""#));
    take_offer(&rig.path(""), "");
    let kubelet = rig.on("cp1", "cat /var/lib/kubelet/config.yaml");
    assert!(kubelet.contains("containerLogMaxFiles: 7") && kubelet.contains("address: \"192.0.2.11\""));
    assert_eq!(
        rig.on("cp1", "tar -xOf /var/backups/kprov/before-adoption-*.tar api-files.tar | tar -t | sed 's|.*/||' | sort | xargs"),
        "admission-controls.yaml ca.pem kubescheduler-config.yaml node-cp1-key.pem node-cp1.pem podsecurity.yaml secrets_encryption.yaml"
    );
    assert_eq!((rig.etcd(), early_secret(&rig, "cp1")), ("cp1=up".into(), "written-before-adoption".into()));
    rig.unset("/cluster/api_server/args", "encryption-provider-config");
    rig.kprov("plan").exits(2).says("Secrets are encrypted with the key in that file");

    rig.kprov("reset --all --yes").exits(0);

    let left = format!(
        "{PROCESSES}; grep 10.233.0.3 /etc/resolv.conf; ls -d /etc/etcd.env /etc/ssl/etcd /var/lib/etcd/member"
    );
    assert_eq!(rig.try_on("cp1", &format!("set +e; {left}")).stdout, "");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn an_adopted_cluster_gains_and_loses_control_planes_and_is_restored_with_its_key() {
    let rig = kubespray(&["cp1", "cp2", "cp3"]);
    rig.kprov("adopt --yes").exits(0);
    let plane = |index| {
        let plugins = format!("cni_plugins.version = '{}'", crate::support::version_of("cni"));
        format!(
            "hosts.cp{index} = {{ address = '192.0.2.1{index}', roles = ['control-plane'], {plugins} }}\n"
        )
    };
    take_offer(&rig.path(""), &(plane(2) + &plane(3)));
    let config = "/etc/kubernetes/kubescheduler-config.yaml";
    rig.on("cp1", &format!("mv {config} /root"));
    rig.kprov("apply --yes").exits(1).says(config).says("cp2 cannot get it");
    rig.try_on("cp2", "test -e /var/lib/kprov").exits(1);
    rig.on("cp1", &format!("mv /root/kubescheduler-config.yaml {config}"));
    rig.on("cp2", &format!("mkdir -p {config}"));

    rig.kprov("apply --yes").exits(0);

    assert_eq!(rig.etcd(), "cp1=up cp2=up cp3=up");
    assert_eq!(early_secret(&rig, "cp3"), "written-before-adoption");
    assert!(rig.arguments_of("cp2", "kube-scheduler").contains(config));
    assert!(rig.arguments_of("cp2", "kube-apiserver").contains("apiserver-etcd-client.crt"));
    rig.kprov("plan --exit-code").exits(0);
    rig.kprov("etcd backup --out backup.tar").exits(0);
    rig.kprov("remove cp3 --yes").exits(0);
    take_offer(&rig.path(""), &plane(2));
    assert_eq!(rig.etcd(), "cp1=up cp2=up");

    rig.kprov("reset --all --yes").exits(0);
    take_offer(&rig.path(""), &format!("all.cni_plugins.version = '{}'", crate::support::version_of("cni")));
    rig.kprov("etcd restore backup.tar --yes").exits(0);

    assert_eq!(early_secret(&rig, "cp1"), "written-before-adoption");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_worker_is_adopted_with_no_download_and_a_dns_of_somebody_elses_is_verified() {
    let rig = Rig::with_network(&["cp1", "w1"]);
    set_host_etcd(&rig, "");
    rig.kprov("apply --tags programs,containerd,import-images").exits(0);
    rig.on("cp1", "cp --remove-destination /parts/kubernetes/1.34.3/bin/kubectl /usr/local/bin/kubectl");
    rig.on("cp1", &as_kubespray("1.34.3", "rig.test", "control_plane addon"));
    rig.on("w1", &as_kubespray("1.34.3", "rig.test", "node w1 192.0.2.12; join w1"));
    fs::create_dir(rig.path("nothing")).unwrap();
    set_host_etcd(&rig, "[all.sources]\nfolder = 'nothing'");

    let adopted = rig.kprov("adopt --yes").exits(0).says("copy kubectl 1.34.3 from cp1");

    assert_shows_one_plan(&adopted);
    let sum = |host| rig.on(host, "sha256sum /usr/local/bin/kubectl");
    assert_eq!(sum("w1"), sum("cp1"));
    take_offer(&rig.path(""), "");
    rig.kprov("plan --exit-code").exits(0);

    // The stand-in kubelet starts none of its pods.
    rig.kubectl("-n kube-system create deployment coredns --image rig.test/coredns:v1.8.4");
    rig.kubectl("-n kube-system label deployment coredns addonmanager.kubernetes.io/mode=Reconcile");
    rig.kprov("verify").exits(1).says("Deployment/coredns is not rolled out");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_failed_init_quotes_the_log_of_the_pod_that_fails() {
    let rig = Rig::up(&["cp1"]);
    rig.set("cluster.scheduler.args.config = '/etc/absent.yaml'\n[[all.patches]]\ntarget = 'kubeadm-init'\nmerge.timeouts.controlPlaneComponentHealthCheck = '45s'");

    let failed =
        rig.kprov("apply").exits(1).says("log of kube-scheduler").says("/etc/absent.yaml: no such file");

    assert!(!failed.stderr.contains("log of kube-apiserver"));
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn etcd_runs_as_a_service_on_hosts_of_its_own_and_takes_new_arguments_one_at_a_time() {
    let rig = Rig::up(&["cp1", "etcd1", "etcd2", "etcd3"]);
    set_host_etcd(&rig, "");
    rig.kprov("apply").exits(0);
    rig.try_on("etcd1", "command -v containerd || command -v kubelet").exits(127);
    set_host_etcd(&rig, "args.snapshot-count = 5000");

    let events = rig.kprov("apply --yes --output json").exits(0).json_lines();

    assert_eq!(crate::support::turns(&events, &["first-etcd-service", "etcd-service"]).len(), 3);
    assert!(rig.on("etcd3", "cat /proc/$(pgrep -x etcd)/environ").contains("ETCD_SNAPSHOT_COUNT=5000"));
    rig.kprov("certs renew --yes").exits(0);
    rig.kprov("etcd backup").exits(0);
    rig.kprov("plan --exit-code").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_failed_init_is_cleared_away_without_the_etcd_service_beside_it() {
    let rig = Rig::up(&["cp1"]);
    set_host_etcd(&rig, "[hosts.cp1.ssh]\nhost = '192.0.2.11'");
    rig.unset("/hosts/cp1", "address");
    rig.kprov("apply").exits(1).says(r#"set address = "192.0.2.11""#);
    set_host_etcd(&rig, "");
    let real = "/usr/local/bin/kubeadm";
    rig.wrap(
        "cp1",
        "kubeadm",
        &format!(
            r#"[ "$1 $2" != "init --config" ] || {{ {real} init phase certs ca; exit 1; }}; exec {real} "$@""#
        ),
    );
    rig.kprov("apply").exits(1);
    let etcd = rig.on("cp1", "rm /usr/local/sbin/kubeadm; pgrep -x etcd");

    rig.kprov("apply").exits(0).says("clearing away the failed attempt");

    assert_eq!(rig.on("cp1", "pgrep -x etcd"), etcd);
    rig.kprov("plan --exit-code").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn an_adoption_is_tried_dry_and_runs_from_its_saved_plan() {
    let rig = kubespray(&["cp1"]);

    crate::reviewing::reviewed(&rig, &["cp1"], "adopt").exits(0);

    assert!(!early_secret(&rig, "cp1").is_empty());
}
