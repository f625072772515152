//! Servers as clouds and hypervisors hand them out.

use serde_json::json;

use crate::add_ons::{depot, give_pods_a_bridge, online};
use crate::lab::Lab;
use crate::support::{eventually, kubelet_refusals, version_of};

#[test]
fn a_cloud_image_keeps_its_cluster_through_its_own_managers_and_a_reboot() {
    let lab = Lab::bare(&["cloud", "cloud"]);
    // Docker's containerd stays in use, and this proxy answers nobody.
    lab.unset("/all", "containerd");
    for node in [1, 2] {
        let managers = "systemctl is-active docker tuned zramswap systemd-networkd | sort -u; grep -c zram /proc/swaps; grep -c manage_etc_hosts /etc/hosts";
        assert!(lab.on(node, managers).starts_with("active\n1\n"));
        lab.on(node, "mkdir -p /etc/systemd/system.conf.d; printf '[Manager]\\nDefaultEnvironment=https_proxy=http://127.0.0.1:9\\n' \
            >/etc/systemd/system.conf.d/proxy.conf; systemctl daemon-reexec");
    }
    lab.kprov("apply").exits(0).says("ok      service");
    assert_eq!(lab.on(1, "grep -rci _proxy /etc/kubernetes/manifests | cut -d : -f 2 | sort -u"), "0");

    for node in [1, 2] {
        let bounce = "systemctl restart systemd-networkd; ip link set vec0 down; sleep 2; ip link set vec0 up; iptables -t nat -F KPROV-MASQUERADE";
        lab.on(node, &format!("systemd-run --wait sh -c '{bounce}'; sleep 15; sh /etc/kubernetes/kprov/network/routes.sh check"));
    }
    lab.kprov("verify").exits(0).says("ok      service");

    [1, 2].iter().for_each(|node| lab.reboot(*node));
    eventually("the cluster is back", || lab.kprov("verify").status == 0);
    lab.kprov("plan --exit-code").exits(0);
    assert_eq!(
        lab.on(2, "systemctl is-active docker tuned | xargs; sysctl -n net.ipv4.ip_forward; swapon --show"),
        "active active\n1"
    );
}

#[test]
fn cloud_init_itself_runs_the_user_data_and_the_node_outlives_a_reboot() {
    let lab = Lab::bare(&["plain", "cloud"]);
    let depot = depot(&lab);
    let pool = "groups.pool.self_joining = true\ngroups.pool.override = ['sources', 'images']";
    lab.set(&format!("network.plugin = 'none'\n{}{pool}", online("groups.pool", &depot)));
    lab.unset("/hosts", "w1");
    give_pods_a_bridge(&lab);
    lab.kprov("apply").exits(0);
    let user_data = lab.kprov("user-data --group pool").exits(0).stdout;
    let seed = "/var/lib/cloud/seed/nocloud/user-data";
    lab.on(
        2,
        &format!(
            "cat >{seed} <<'END_OF_SEED'\n{user_data}\nmanage_etc_hosts: true\nEND_OF_SEED\ncloud-init clean"
        ),
    );
    let is_back = || {
        lab.reboot(2);
        let boot = lab.on(2, "cat /proc/sys/kernel/random/boot_id");
        let state = r#"get nodes -l kprov/group=pool -o jsonpath='{.items[*].status.nodeInfo.bootID} {.items[*].status.conditions[?(@.type=="Ready")].status}'"#;
        eventually("the node is Ready", || lab.kubectl(state) == format!("{boot} True"));
    };

    is_back();
    assert!(lab.on(2, "cat /var/log/cloud-init-output.log").contains("This node has joined the cluster"));
    is_back();

    assert_eq!(lab.on(2, "sysctl -n net.ipv4.ip_forward; swapon --show"), "1");
}

#[test]
fn on_debian_12_a_cluster_is_built_and_one_run_repairs_a_kubelet_that_keeps_exiting() {
    let lab = Lab::bare(&["debian12", "debian12"]);
    lab.set(&format!("all.runc.version = '{}'", version_of("runc_debian12")));
    lab.kprov("apply").exits(0).says("ok      service").says("cluster.local corp.example lab.example.org");
    lab.on(2, "echo 'cpuManagerPolicy: nonsense' >>/var/lib/kubelet/config.yaml; systemctl restart kubelet");
    eventually("the kubelet has exited three times", || {
        lab.on(2, "systemctl show -p NRestarts --value kubelet").parse::<u32>().unwrap() >= 3
    });

    lab.kprov("apply --yes").exits(0).says("ok      service");

    lab.kprov("etcd backup").exits(0);
    lab.kprov("doctor").exits(0);
    lab.kprov("plan --exit-code").exits(0);
}

#[test]
fn the_real_kubelet_refuses_each_patch_that_check_refuses() {
    let lab = Lab::cluster();
    let live = crate::support::yaml_documents(&lab.on(2, "cat /var/lib/kubelet/config.yaml")).remove(0);
    // It would refuse another manager's checkpoint for that reason alone.
    let status_with = |patch: &serde_json::Value| {
        let mut config = live.clone();
        json_patch::merge(&mut config, patch);
        let kubelet = "timeout 15 kubelet --config /run/tried.yaml --kubeconfig /etc/kubernetes/kubelet.conf --hostname-override w1 --node-ip 192.0.2.12";
        lab.on(2, &format!("rm -f /var/lib/kubelet/*_manager_state; echo '{config}' >/run/tried.yaml; {kubelet} >/run/said 2>&1 || echo $?; tail -n 1 /run/said"))
    };
    lab.on(2, "systemctl stop kubelet");

    assert!(status_with(&json!({})).starts_with("124"));
    for (message, patch) in kubelet_refusals() {
        let said = status_with(&patch);
        println!("{message}: {said}");
        assert!(said.starts_with("1\n"), "{message}");
    }

    lab.on(2, "rm -f /var/lib/kubelet/*_manager_state; systemctl start kubelet");
}
