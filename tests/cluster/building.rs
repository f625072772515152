use crate::lab::Lab;
use crate::support::eventually;

#[test]
fn bare_servers_become_a_verified_cluster_that_a_rerun_leaves_alone_and_a_reboot_keeps() {
    let lab = Lab::bare(&["plain", "resolved"]);

    lab.kprov("apply")
        .exits(0)
        .says("ok      pod-to-pod")
        .says("ok      service")
        .says("cluster.local lab.example.org corp.example");

    assert!(lab.on(1, "cat /etc/resolv.conf").contains("search corp.example lab.example.org"));
    assert_eq!(
        lab.on(2, "grep resolvConf /var/lib/kubelet/config.yaml"),
        "resolvConf: /run/systemd/resolve/resolv.conf"
    );
    let processes = lab.processes();
    lab.kprov("apply").exits(0).says("no changes, nothing restarted");
    assert_eq!(lab.processes(), processes);

    lab.reboot(1);
    lab.reboot(2);
    eventually("the cluster is back", || lab.kprov("verify").status == 0);
    lab.kprov("verify").exits(0).says("ok      service");
    lab.kprov("plan --exit-code").exits(0);
    assert_eq!(lab.kubectl("get pods,services -A -l kprov/verify -o name"), "");
}

#[test]
fn a_cluster_without_kube_proxy_has_exactly_its_taint_and_sandbox_image() {
    let lab = Lab::bare(&["plain", "plain"]);
    lab.set(
        "network.kube_proxy.enabled = false
        all.containerd.sandbox_image = 'lab.test/pause:lab'
        hosts.w1.taints = ['example.com/gpu=yes:NoSchedule']",
    );

    lab.kprov("apply").exits(0).says("ok      pod-to-pod").says("skipped service");

    assert!(!lab.kubectl("-n kube-system get daemonsets,configmaps -o name").contains("kube-proxy"));
    assert_eq!(
        lab.kubectl("get node w1 -o jsonpath={.spec.taints}"),
        r#"[{"effect":"NoSchedule","key":"example.com/gpu","value":"yes"}]"#
    );
    assert_eq!(
        lab.on(1, "ctr -n k8s.io containers ls | grep -o 'lab.test/pause[^ ]*' | sort -u"),
        "lab.test/pause:lab"
    );
}
