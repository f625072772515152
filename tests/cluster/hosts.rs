use crate::lab::Lab;
use crate::support::eventually;
use crate::workload::Workload;

const PREPARE: &str = "--tags dns,swap,modules,sysctls";

/// `renew` makes each node's owner of resolv.conf write it afresh.
fn domains_survive(flavours: [&str; 2], renew: [&str; 2]) {
    let lab = Lab::bare(&flavours);
    let has_both = |node| {
        let file = lab.on(node, "cat /etc/resolv.conf");
        let search = file.lines().rfind(|line| line.starts_with("search")).unwrap_or_default();
        search.contains("corp.example") && search.contains("lab.example.org") && file.contains("nameserver")
    };

    lab.kprov(&format!("apply {PREPARE}")).exits(0);

    for (node, renew) in (1..).zip(renew) {
        assert!(has_both(node), "{}", lab.on(node, "cat /etc/resolv.conf"));
        lab.on(node, &format!("systemd-run --wait -p KillMode=none sh -c '{renew}'"));
        eventually("both domains are there after a renewal", || has_both(node));
        lab.reboot(node);
        eventually("both domains are there after a reboot", || has_both(node));
    }
    lab.kprov(&format!("plan --exit-code {PREPARE}")).exits(0);

    lab.set("hosts.cp1.override = ['dns']\nhosts.w1.override = ['dns']");
    lab.kprov(&format!("apply {PREPARE}")).exits(0);
    for node in [1, 2] {
        eventually("only the inherited domain is left", || {
            lab.on(node, "grep -E '^(search|domain)' /etc/resolv.conf | tail -n 1 | cut -d ' ' -f 2-")
                .trim_end_matches('.')
                == "corp.example"
        });
    }
}

#[test]
fn network_manager_and_resolved_keep_both_domains_through_a_renewal_and_a_reboot() {
    domains_survive(["networkmanager", "resolved"], ["nmcli connection up wired", "networkctl renew vec0"]);
}

#[test]
fn both_kinds_of_resolvconf_keep_both_domains_through_a_renewal_and_a_reboot() {
    domains_survive(["resolvconf", "openresolv"], ["ifdown vec0; ifup vec0"; 2]);
}

#[test]
fn dhclient_and_a_plain_file_keep_both_domains_through_a_renewal_and_a_reboot() {
    domains_survive(["dhclient", "plain"], ["ifdown vec0; ifup vec0", "true"]);
}

#[test]
fn swap_stays_off_and_modules_and_parameters_stay_set_after_a_reboot() {
    let lab = Lab::bare(&["plain", "plain"]);
    lab.on(2, "dd if=/dev/zero of=/swap bs=1M count=16; chmod 600 /swap; mkswap /swap; echo '/swap none swap sw 0 0' >>/etc/fstab; swapon -a");
    lab.set("all.kernel = { modules = ['ip_vs'], sysctls = { 'vm.swappiness' = 7 } }");

    lab.kprov(&format!("apply {PREPARE}")).exits(0);
    lab.reboot(2);

    assert_eq!(
        lab.on(2, "swapon --show; ls -d /sys/module/ip_vs; sysctl -n vm.swappiness net.ipv4.ip_forward"),
        "/sys/module/ip_vs\n7\n1"
    );
    lab.set("all.swap = 'keep'");
    lab.kprov(&format!("apply {PREPARE}")).exits(0);
    assert_eq!(lab.on(2, "swapon --show=NAME --noheadings; sysctl -n vm.swappiness"), "/swap\n60");
}

#[test]
fn a_cluster_runs_with_a_read_only_usr_and_its_programs_move_under_the_workload() {
    let lab = Lab::bare(&["plain", "plain"]);
    let mount = |mode: &str| [1, 2].map(|node| lab.on(node, &format!("mount -o remount,bind,{mode} /usr")));
    [1, 2].into_iter().for_each(|node| drop(lab.on(node, "mount --bind /usr /usr")));
    mount("ro");
    lab.kprov("apply").exits(1).says("/usr/local/bin is read-only").says("set bin_dir");
    assert_eq!(lab.try_on(1, "test -e /var/lib/kprov").status, 1);

    lab.set("all.bin_dir = '/opt/bin'\ncluster.etcd.backup.schedule = 'daily'");
    lab.kprov("apply").exits(0).says("ok      service");
    lab.kprov("plan --exit-code").exits(0);
    lab.on(1, "systemctl start kprov-backup.service; ls /var/backups/kprov/*.tar*");

    mount("rw");
    lab.on(1, "ln -s /opt/bin/kubectl /usr/local/sbin");
    let workload = Workload::start(&lab, &[2]);
    lab.set("");
    lab.kprov("apply --yes").exits(0).says("move kubelet 1.34.3 to /usr/local/bin");
    lab.kprov("plan --exit-code").exits(0);
    workload.losses().are_within(&[]);

    lab.kprov("reset --all --yes").exits(0);
    assert_eq!(lab.on(2, "find /opt/bin /usr/local/bin -mindepth 1"), "");
}
