use std::fs;
use std::process::Command;

use crate::rig::Rig;
use crate::support::{KPROV, part, run};

fn fingerprint(key_file: &std::path::Path) -> String {
    run(Command::new("ssh-keygen").arg("-lf").arg(key_file)).exits(0).stdout.split(' ').nth(1).unwrap().into()
}

#[test]
fn the_known_key_type_is_asked_for_and_the_file_left_alone() {
    let rig = Rig::up(&["cp1"]);
    assert_eq!(rig.on("cp1", "ls /etc/ssh/ssh_host_*_key | wc -l"), "3");

    for kind in ["ed25519", "ecdsa", "rsa"] {
        let line =
            format!("192.0.2.11 {}\n", rig.on("cp1", &format!("cat /etc/ssh/ssh_host_{kind}_key.pub")));
        fs::write(rig.path("known_hosts"), &line).unwrap();

        rig.kprov("exec --accept-new-host-keys -- true").exits(0);

        assert_eq!(fs::read_to_string(rig.path("known_hosts")).unwrap(), line);
    }
}

#[test]
fn a_changed_host_key_is_refused_with_both_fingerprints() {
    let rig = Rig::up(&["cp1"]);
    let (real, other) = (fingerprint(&rig.path("known_hosts")), fingerprint(&part("key.pub")));
    fs::write(
        rig.path("known_hosts"),
        format!("192.0.2.11 {}", fs::read_to_string(part("key.pub")).unwrap()),
    )
    .unwrap();

    rig.kprov("exec --accept-new-host-keys -- touch ran")
        .exits(1)
        .says("cp1: the host key of 192.0.2.11 has changed")
        .says(&real)
        .says(&other);

    rig.on("cp1", "test ! -e /home/ops/ran");
}

#[test]
fn an_unknown_host_is_refused_until_it_is_accepted_and_then_known_under_a_hashed_name_too() {
    let rig = Rig::up(&["cp1"]);
    fs::remove_file(rig.path("known_hosts")).unwrap();

    rig.kprov("exec -- true").exits(1).says("--accept-new-host-keys");
    rig.kprov("exec --accept-new-host-keys -- true").exits(0);
    run(Command::new("ssh-keygen").arg("-Hf").arg(rig.path("known_hosts"))).exits(0);

    assert!(fs::read_to_string(rig.path("known_hosts")).unwrap().starts_with("|1|"));
    rig.kprov("exec -- true").exits(0);
}

#[test]
fn ssh_agent_serves_when_there_is_no_key_file() {
    let rig = Rig::up(&["cp1"]);
    rig.unset("/all/ssh", "key");
    let script = format!("ssh-add -q {} && {KPROV} exec inventory.toml -- id -un", part("key").display());

    rig.kprov("exec -- true").exits(1).says("there is no key to offer");
    run(rig.outside("ssh-agent").args(["sh", "-c", &script])).exits(0).says("cp1 | ops");
}

#[test]
fn root_is_reached_directly_through_sudo_and_with_a_password() {
    let rig = Rig::up(&["cp1", "w1", "w2"]);
    rig.set("hosts.w1.ssh.user = 'root'\nhosts.w2.ssh.user = 'guarded'\nall.ssh.sudo_password = { env = 'PASSWORD' }");

    let ran = run(rig.command("exec --sudo -- id -un; cat").env("PASSWORD", "correct horse")).exits(0);

    let mut lines: Vec<&str> = ran.stdout.lines().collect();
    lines.sort();
    assert_eq!(lines, ["cp1 | root", "w1  | root", "w2  | root"]);
    run(rig.command("exec --sudo -- true").env("PASSWORD", "wrong donkey"))
        .exits(1)
        .says("w2: sudo refuses the password")
        .omits("donkey");
}

#[test]
fn a_user_who_may_not_sudo_is_told_what_to_do() {
    let rig = Rig::up(&["cp1"]);
    rig.set("all.ssh.user = 'nobody-special'");

    rig.kprov("plan").exits(1).says("cp1: connect: cannot become root with sudo").says("ssh.sudo_password");
}

#[test]
fn exec_reports_each_host_and_keeps_arguments_whole() {
    let rig = Rig::up(&["cp1", "w1", "w2"]);

    let mixed = rig
        .kprov("exec --limit worker --output json -- hostname; [ $(hostname) = w1 ] || exit 7")
        .exits(1)
        .json_lines();
    let words =
        run(rig.command("exec --limit cp1").args(["--", "printf", "%s|", "a b", "$HOME", "\x1b[31m"]))
            .exits(0);

    let mut results: Vec<String> =
        mixed.iter().map(|line| format!("{} {} {}", line["host"], line["status"], line["stdout"])).collect();
    results.sort();
    assert_eq!(results, [r#""w1" 0 "w1\n""#, r#""w2" 7 "w2\n""#]);
    assert_eq!(words.stdout, "cp1 | a b|$HOME|\\u{1b}[31m|\n");
    rig.on("cp1", "test ! -e /var/lib/kprov");
}

#[test]
fn a_command_past_its_deadline_is_ended_on_the_host() {
    let rig = Rig::up(&["cp1"]);

    rig.kprov("exec --sudo --timeout 1s -- sleep 600").exits(1).says("did not finish within 1s");

    rig.try_on("cp1", "pgrep -x sleep").exits(1);
}

#[test]
fn a_server_that_never_answers_meets_a_deadline() {
    let rig = Rig::up(&["cp1"]);
    rig.set("all.ssh.timeout = '1s'");
    rig.on("cp1", "kill -STOP $(cat /run/sshd.pid)");

    rig.kprov("plan").exits(1).says("no answer within 1s");
    rig.kprov("doctor").exits(1).says("no answer within 1s");
    rig.set("");
    rig.kprov("doctor").exits(1).says("no answer within 7s");
}

#[test]
fn a_noisy_login_changes_nothing() {
    let rig = Rig::up(&["cp1"]);
    let quiet = rig.kprov("plan").exits(0).stdout;

    rig.on("cp1", "echo 'echo welcome; echo beware >&2' >/home/ops/.bashrc");

    assert_eq!(rig.kprov("plan").exits(0).stdout, quiet);
}

#[test]
fn a_server_that_is_limited_to_one_nist_curve_is_reached() {
    let rig = Rig::up(&["cp1"]);
    for bits in [256, 384, 521] {
        rig.serve_ssh("cp1", 2000 + bits, &format!("-o KexAlgorithms=ecdh-sha2-nistp{bits}"));
        rig.set(&format!("all.ssh.port = {}", 2000 + bits));

        rig.kprov("exec --accept-new-host-keys -- id -un").exits(0).says("cp1 | ops");
    }
}
