//! Servers that cannot be had here, from the facts that they would print.

use crate::diagnostic::Findings;
use crate::facts::{Facts, Observation, Survey};
use crate::inventory::Inventory;

const SOUND: &str =
    "uname Linux x86_64\nrelease 6.8.0-31-generic\nsystemd 255 (255.4)\nhas systemd\ncpus 2\nmemory 4000000
disk /dev/sda 1 1 9000000 1% /\nhas cgroup2\ncgroup cpu\ncgroup cpuset\ncgroup memory\ncgroup pids\n";

/// The errors and warnings for cp1 and w1, which both print `facts`.
fn judged(minor: u32, settings: &str, facts: &str) -> String {
    let text = format!(
        "cluster = {{ name = 'test', kubernetes = '1.{minor}.0' }}\n{settings}
        hosts.cp1 = {{ address = '192.0.2.1', roles = ['control-plane'] }}
        hosts.w1 = {{ address = '192.0.2.2', roles = ['worker'] }}"
    );
    let mut findings = Findings::default();
    let inventory = Inventory::from_text(&text, "inventory.toml".as_ref(), &mut findings).unwrap();
    let of_host = |last: u8| {
        let printed = facts.replace("LAST", &last.to_string());
        let mut facts =
            Facts::parse(Observation::default().with_output("gathered", &printed), false).unwrap();
        if printed.contains("foreign kubeadm") {
            facts.state = crate::facts::HostState::Member;
        }
        facts
    };
    let hosts: Vec<_> = inventory.hosts.values().collect();
    let survey = Survey::new(&inventory, [("cp1", of_host(1)), ("w1", of_host(2))].into(), &hosts).unwrap();
    super::preflight(&survey, &mut findings);
    findings.warnings.retain(|warning| !warning.message.contains("distribution"));
    let kinds = [("error", findings.errors), ("warning", findings.warnings)];
    let lines =
        kinds.iter().flat_map(|(kind, all)| all.iter().map(move |one| format!("{kind}: {}\n", one.message)));
    lines.collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

#[test]
fn a_kernel_is_refused_by_what_needs_a_newer_one() {
    let on = |release: &str| format!("{SOUND}release {release}");
    let (rhel_8, ubuntu_20) = (on("4.18.0-553.el8_10.x86_64"), on("5.4.0-200-generic"));
    let cilium = "network.plugin = 'cilium'";

    assert!(judged(33, "", &rhel_8).starts_with("error: kubeadm 1.33 needs Linux 4.19"));
    assert_eq!(judged(33, "all.preflight.kubeadm_ignore = ['SystemVerification']", &rhel_8), "");
    assert_eq!(judged(34, cilium, &rhel_8), "");
    assert!(judged(34, cilium, &ubuntu_20).contains("needs Linux 5.10, and the host runs 5.4.0"));
    assert_eq!(judged(29, cilium, &ubuntu_20), "");
    assert!(
        judged(34, "network.kube_proxy.mode = 'nftables'", &ubuntu_20)
            .contains("nftables mode needs Linux 5.13")
    );
}

#[test]
fn an_old_systemd_and_a_missing_memory_cgroup_are_refused() {
    assert_eq!(
        judged(34, "", &format!("{SOUND}systemd 219")),
        "error: the host has systemd 219, and kprov needs 236\n"
    );
    assert_eq!(
        judged(34, "", &SOUND.replace("cgroup memory\n", "")),
        "error: the kernel lacks the cgroup controllers memory\n"
    );
}

#[test]
fn a_member_is_checked_again_before_its_upgrade_and_only_then() {
    let member = |minor| {
        let programs =
            format!("foreign kubeadm /bin/kubeadm v1.{minor}.0\nforeign containerd /bin/containerd v1.7.30");
        SOUND.replace("has cgroup2\n", "") + &programs
    };

    assert_eq!(judged(35, "", &member(34)), "error: this Kubernetes needs cgroup v2\n");
    assert_eq!(judged(35, "", &member(35)), "");
    assert!(
        judged(38, "", &member(37)).contains("error: containerd 1.7.30 does not work with Kubernetes 1.38")
    );
}

#[test]
fn only_without_vxlan_do_a_cloud_and_a_lone_address_matter() {
    let on = |prefix| format!("{SOUND}vendor Amazon EC2\naddress 2: eth0 inet 192.0.2.LAST/{prefix}");
    let direct = "network.tunnel = 'none'";

    assert!(judged(34, direct, &on(24)).starts_with("warning: AWS drops packets"));
    assert!(judged(34, direct, &on(32)).starts_with("error: without a tunnel"));
    assert_eq!(judged(34, "", &on(32)), "");
}
