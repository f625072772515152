//! Nodes change their addresses under the test workload.

use crate::lab::Lab;
use crate::support::{renumber, run};
use crate::workload::{Loss, Workload};

/// The lab's own helpers know a node only by its first address, so this goes through kprov.
fn on(lab: &Lab, host: &str, script: &str) -> String {
    let words = format!("exec --sudo --accept-new-host-keys --limit {host}");
    run(lab.command(&words).args(["--", script])).exits(0).stdout
}

/// The old address is gone before the inventory has the new one.
fn change(lab: &Lab, host: &str, [from, to]: [u8; 2], [cp1, w1]: [u8; 2]) {
    on(
        lab,
        host,
        &format!(
            "systemd-run --on-active=1 --timer-property=AccuracySec=1ms sh -ec \"$(cat <<'END'\n{}\nEND\n)\"",
            renumber(from, to).replace('$', "$$")
        ),
    );
    std::thread::sleep(std::time::Duration::from_secs(5));
    lab.set(&format!("hosts.cp1.address = '192.0.2.{cp1}'\nhosts.w1.address = '192.0.2.{w1}'"));
    lab.kprov("apply --yes --accept-new-host-keys")
        .exits(0)
        .says(&format!("from 192.0.2.{from} to 192.0.2.{to}"));
    lab.kprov("plan --exit-code").exits(0);
}

#[test]
fn a_worker_and_a_lone_control_plane_change_their_addresses_and_the_workload_keeps_its_data() {
    let lab = Lab::cluster();
    let workload = Workload::start(&lab, &[2]);

    change(&lab, "w1", [12, 22], [11, 22]);
    change(&lab, "cp1", [11, 21], [21, 22]);
    let nodes = on(&lab, "cp1", "kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes -o wide");
    assert!(nodes.contains("192.0.2.21") && nodes.contains("192.0.2.22"), "{nodes}");
    change(&lab, "cp1", [21, 11], [11, 22]);
    change(&lab, "w1", [22, 12], [11, 12]);

    workload.losses().are_within(&[Loss::ApiCalls, Loss::NameLookups, Loss::ServiceCalls]);
}
