use std::fs;

use crate::rig::Rig;
use crate::support::{part, run};

/// Forty hosts, all served by cp1, behind w1, which drops whatever comes on top of ten unfinished logins.
fn forty_behind_one(ssh: &str) -> Rig {
    let rig = Rig::up(&["cp1", "w1"]);
    // Unlike other options, this one would not win on the command line.
    rig.on("w1", "echo MaxStartups 10 >>/etc/ssh/sshd_config");
    // Logins are slow, so that they pile up.
    let slow = "-o AuthorizedKeysFile=none -o AuthorizedKeysCommandUser=root \
        -o 'AuthorizedKeysCommand=/bin/sh -c \"sleep 0.3; cat %h/.ssh/authorized_keys\"'";
    rig.serve_ssh("w1", 2200, &format!("-E /run/bastion.log {slow}"));
    rig.serve_ssh("cp1", 2200, "-o AllowUsers=*@192.0.2.12");
    let hosts: String = (2..41)
        .map(|n| format!("hosts.w{n} = {{ ssh.host = '192.0.2.11', roles = ['worker'] }}\n"))
        .collect();
    rig.set(&format!("{hosts}all.ssh.port = 2200\n{ssh}"));
    rig.unset("/hosts", "w1");
    rig
}

fn logged(rig: &Rig, text: &str) -> usize {
    rig.on("w1", "cat /run/bastion.log").matches(text).count()
}

#[test]
fn forty_hosts_share_one_login_to_their_bastion() {
    let rig = forty_behind_one("all.ssh.bastion = '192.0.2.12:2200'");

    let ran = rig.kprov("exec -- echo $SSH_CLIENT").exits(0);

    assert_eq!(ran.stdout.matches("| 192.0.2.12 ").count(), 40);
    assert_eq!(logged(&rig, "Accepted publickey for ops"), 1);
}

#[test]
fn a_handshake_that_the_bastion_drops_is_tried_again() {
    let rig = forty_behind_one("all.ssh.config = 'config'\nall.ssh.timeout = '3m'");
    let proxy = format!("ssh -F none -i {} -o UserKnownHostsFile=known_hosts -p 2200", part("key").display());
    fs::write(rig.path("config"), format!("ProxyCommand {proxy} -W %h:%p ops@192.0.2.12")).unwrap();

    let ran = rig.kprov("exec -- echo $SSH_CLIENT").exits(0);

    assert_eq!(ran.stdout.matches("| 192.0.2.12 ").count(), 40);
    assert!(logged(&rig, "drop connection") > 0);
}

#[test]
fn a_key_that_the_bastion_refuses_is_offered_once() {
    let rig = forty_behind_one("all.ssh.bastion = { host = '192.0.2.12', port = 2200, user = 'intern' }");

    let ran = rig.kprov("exec --parallel 5 -- true").exits(1);

    assert_eq!(ran.stderr.matches("cannot log in to the bastion 192.0.2.12 port 2200 as intern").count(), 1);
    assert_eq!(
        ran.stderr.lines().find(|line| line.contains("the same as on")).unwrap().split(", ").count(),
        39
    );
    assert_eq!(logged(&rig, "Invalid user intern"), 1);
}

#[test]
fn an_error_says_whether_the_bastion_or_the_host_failed() {
    let rig = Rig::up(&["cp1", "w1"]);
    rig.serve_ssh("w1", 2200, "-o AllowTcpForwarding=no");
    fs::write(rig.path("circle"), "Host a\nProxyJump b\nHost * !a\nProxyJump a\n").unwrap();
    for (ssh, error) in [
        ("bastion = '192.0.2.12:23'", "cannot connect to the bastion 192.0.2.12 port 23"),
        ("bastion = '192.0.2.12:2200'", "the bastion 192.0.2.12 port 2200 forbids forwarding"),
        (
            "bastion = '192.0.2.12', port = 23",
            "cannot connect to 192.0.2.11 port 23\ncause: the bastion 192.0.2.12 port 22 cannot reach it",
        ),
        ("bastion = 'ops@192.0.2.12', user = 'intern'", "cp1: cannot log in as intern"),
        ("config = 'circle'", "leads round in a circle"),
    ] {
        rig.set(&format!("hosts.cp1.ssh = {{ {ssh} }}"));

        rig.kprov("exec --limit cp1 -- true").exits(1).says(error);
    }
}

#[test]
fn the_inventory_gives_passwords_and_a_passphrase() {
    let rig = Rig::up(&["cp1", "w1"]);
    rig.serve_ssh("w1", 2200, "-o PasswordAuthentication=yes -o PubkeyAuthentication=no");
    fs::copy(part("key"), rig.path("locked")).unwrap();
    run(rig.outside("ssh-keygen").args(["-p", "-a", "1", "-N", "open sesame", "-f", "locked"])).exits(0);
    let login = "user = 'guarded', port = 2200, password = { env = 'PASSWORD' }";
    rig.set(&format!(
        "hosts.w1.ssh = {{ {login} }}
        hosts.cp1.ssh = {{ key = 'locked', passphrase = 'open sesame', bastion = {{ host = '192.0.2.12', {login} }} }}"
    ));

    run(rig.command("exec -- id -un").env("PASSWORD", "correct horse"))
        .exits(0)
        .says("cp1 | ops")
        .says("w1  | guarded");
    run(rig.command("exec -- true").env("PASSWORD", "wrong donkey"))
        .exits(1)
        .says(", the password")
        .omits("donkey");
}

#[test]
fn a_proxy_command_outlives_ctrl_c_and_its_complaint_is_quoted() {
    let rig = Rig::up(&["cp1"]);
    rig.set("all.ssh.config = 'config'");
    let through = |command: &str| {
        fs::write(rig.path("config"), format!("ProxyCommand {command}")).unwrap();
        rig.kprov("exec -- true")
    };
    let ssh =
        format!("ssh -F none -i {} -o UserKnownHostsFile=known_hosts -W %h:%p ops@%h", part("key").display());

    through(&format!("sh -c 'kill -INT $$; exec {ssh}'")).exits(0);
    through("sh -c 'echo no ticket for %r >&2'").exits(1).says("its ProxyCommand:\n  | no ticket for ops");
}
