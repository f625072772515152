use crate::rig::Rig;
use crate::support::version_of;

const CONTAINERD: &str = "apply --tags install-containerd,install-runc,install-kubeadm,containerd";

#[test]
fn plan_leaves_a_blank_hosts_whole_tree_as_it_was() {
    let rig = Rig::up(&["cp1", "w1"]);
    let before = [rig.tree("cp1"), rig.tree("w1")];

    rig.kprov("plan --exit-code --verbose")
        .exits(3)
        .says("cp1, w1: install kubeadm 1.34.3")
        .says("+kind: InitConfiguration");

    assert_eq!([rig.tree("cp1"), rig.tree("w1")], before);
}

#[test]
fn search_domains_are_merged_on_the_host_and_a_second_run_writes_nothing() {
    let rig = Rig::up(&["cp1"]);
    rig.set("all.dns.search = ['lab.example.org']");

    rig.kprov("apply --tags dns").exits(0);
    let after_first = rig.tree("cp1");
    rig.kprov("apply --tags dns").exits(0).says("no changes");

    assert_eq!(
        rig.on("cp1", "cat /etc/resolv.conf"),
        "search corp.example lab.example.org\nnameserver 192.0.2.1"
    );
    assert_eq!(rig.on("cp1", "head -n 1 /var/lib/kprov/originals/etc/resolv.conf"), "search corp.example");
    assert_eq!(rig.tree("cp1"), after_first);

    rig.set("");
    rig.kprov("apply --tags dns").exits(0);
    assert_eq!(rig.on("cp1", "head -n 1 /etc/resolv.conf"), "search corp.example");
}

#[test]
fn a_resolver_change_that_locks_logins_out_is_reverted() {
    let rig = Rig::up(&["cp1"]);
    let gate = r#"printf '#!/bin/sh\ngrep -q fatal /etc/resolv.conf || cat /etc/ssh/keys\n' >/usr/bin/gate; chmod 755 /usr/bin/gate
        mv /home/ops/.ssh/authorized_keys /etc/ssh/keys; chmod 644 /etc/ssh/keys
        printf 'AuthorizedKeysCommand /usr/bin/gate\nAuthorizedKeysCommandUser root\n' >/etc/ssh/sshd_config.d/gate.conf"#;
    rig.on("cp1", gate);
    rig.serve_ssh("cp1", 2222, "");
    rig.set("all.dns.search = ['fatal.example']\nall.ssh.port = 2222");

    rig.kprov("apply --tags dns --accept-new-host-keys")
        .exits(1)
        .says("a fresh SSH login fails after the change")
        .says("the previous state is back");

    assert_eq!(rig.on("cp1", "head -n 1 /etc/resolv.conf"), "search corp.example");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn containerd_restarts_only_when_its_settings_change() {
    let rig = Rig::up(&["cp1", "w1"]);
    let old = format!("hosts.w1.containerd.version = '{}'", version_of("containerd1"));
    rig.set(&old);
    let restarts = |host| rig.on(host, "grep -c 'restart containerd' /run/stand-in/calls");

    rig.kprov(CONTAINERD).exits(0);
    rig.kprov(CONTAINERD).exits(0).says("no changes");
    rig.set(&format!("{old}\nhosts.w1.containerd.sandbox_image = 'rig.test/pause:other'"));
    rig.kprov(CONTAINERD).exits(0);

    assert_eq!([restarts("cp1"), restarts("w1")], ["1", "2"]);
    assert!(rig.on("cp1", "containerd config dump").contains("sandbox = 'rig.test/pause:3.10.1'"));
    assert!(rig.on("w1", "containerd config dump").contains("sandbox_image = \"rig.test/pause:other\""));
}

#[test]
fn a_file_that_unloads_the_cri_plugin_is_taken_back() {
    let rig = Rig::up(&["cp1"]);
    let version = format!("all.containerd.version = '{}'", version_of("containerd1"));
    rig.set(&version);
    rig.kprov(CONTAINERD).exits(0);
    let working = rig.on("cp1", "cat /etc/containerd/config.toml");
    let patch = r#"{ target = "containerd", merge.plugins."io.containerd.grpc.v1.cri".stream_idle_timeout = "soon" }"#;
    rig.set(&format!("{version}\nall.patches = [{patch}]"));

    rig.kprov(CONTAINERD)
        .exits(1)
        .says("its CRI plugin did not load")
        .says("journal of containerd")
        .says("the previous state is back");

    assert_eq!(rig.on("cp1", "cat /etc/containerd/config.toml"), working);
    rig.on("cp1", "ctr plugins ls | grep -E 'grpc.v1 +cri .* ok'");
}

#[test]
fn a_containerd_setting_that_does_not_exist_fails_the_run() {
    let rig = Rig::up(&["cp1"]);
    rig.set("all.patches = [{ target = 'containerd', merge = { debug.levle = 'warn' } }]");

    rig.kprov(CONTAINERD).exits(1).says("containerd does not take up debug.levle");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_restart_that_a_killed_run_owed_is_made_by_the_next() {
    let rig = Rig::up(&["cp1"]);
    rig.kprov(CONTAINERD).exits(0);
    rig.wrap("cp1", "systemctl", r#"[ "$1" != daemon-reload ] || { touch /run/hung; sleep 600; exit 1; }; exec /usr/bin/systemctl "$@""#);
    rig.set("all.containerd.sandbox_image = 'rig.test/pause:other'");
    let mut killed = rig.spawn(CONTAINERD);
    crate::support::eventually("the restart hangs", || rig.try_on("cp1", "test -e /run/hung").status == 0);
    killed.kill().unwrap();
    killed.wait().unwrap();
    rig.on("cp1", "rm /usr/local/sbin/systemctl; grep -q pause:other /etc/containerd/config.toml; flock /var/lib/kprov/lock true");

    rig.kprov(CONTAINERD).exits(0).says("1 restart");

    assert_eq!(
        rig.on("cp1", "grep -c 'restart containerd' /run/stand-in/calls; ls /var/lib/kprov/pending"),
        "2"
    );
}
