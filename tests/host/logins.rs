//! What happens between the login and root's shell.

use std::io::{Read, Write};
use std::process::Stdio;

use crate::rig::Rig;
use crate::support::{KPROV, run, version_of};

/// cp1 needs no password. w1 has sudo-rs, and w2 a sudo that speaks Chinese.
fn three_kinds_of_sudo(settings: &str) -> Rig {
    let rig = Rig::up(&["cp1", "w1", "w2"]);
    rig.on("w1", "dpkg -i /parts/packages/sudo-rs_*.deb; ln -sf sudo-rs /usr/bin/sudo; sudo --version 2>&1 | grep sudo-rs");
    let chinese = r#"Defaults passprompt="密码：", passprompt_override, badpass_message="对不起，请重试。", lecture=always"#;
    rig.on("w2", &format!("echo '{chinese}' >/etc/sudoers.d/chinese"));
    rig.set(&format!("roles.worker.ssh.user = 'guarded'\n{settings}"));
    rig
}

#[test]
fn a_file_arrives_byte_for_byte_whatever_sudo_asks_and_a_wrong_password_fails_at_once() {
    let rig = three_kinds_of_sudo("all.ssh.sudo_password = { env = 'PASSWORD' }");
    let apply = |password| run(rig.command("apply --tags install-runc").env("PASSWORD", password));

    apply("wrong donkey")
        .exits(1)
        .says("w1: connect: sudo refuses the password")
        .says("w2: connect: the same as on w1");
    apply("correct horse").exits(0);

    let original = format!(
        "/parts/releases/github.com/opencontainers/runc/releases/download/v{}/runc.amd64",
        version_of("runc")
    );
    for host in ["cp1", "w1", "w2"] {
        rig.on(host, &format!("cmp {original} $(command -v runc)"));
    }
}

#[test]
fn the_sudo_password_is_asked_for_once_on_a_terminal_and_an_instant_answer_is_neither_lost_nor_shown() {
    let rig = three_kinds_of_sudo("");
    let line = format!("{KPROV} exec inventory.toml --sudo -- id -un");
    let mut script = rig.outside("timeout");
    let mut terminal = script
        .args(["120", "script", "-qec", &line, "/dev/null"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut keyboard, mut screen) = (terminal.stdin.take().unwrap(), terminal.stdout.take().unwrap());

    let mut shown = Vec::new();
    while !shown.ends_with(b"sudo password of guarded: ") {
        shown.push(0);
        screen.read_exact(shown.last_chunk_mut::<1>().unwrap()).unwrap();
    }
    keyboard.write_all(b"correct horse\n").unwrap();
    screen.read_to_end(&mut shown).unwrap();

    let shown = String::from_utf8(shown).unwrap();
    assert!(terminal.wait().unwrap().success() && !shown.contains("horse"), "{shown}");
    assert_eq!((shown.matches("password").count(), shown.matches("| root").count()), (1, 3), "{shown}");
}

#[test]
fn a_banner_tcsh_one_session_and_a_noexec_tmp_change_nothing() {
    let rig = Rig::up(&["cp1"]);
    let usual = rig.kprov("plan").exits(0).stdout;
    let harden = "dpkg -i /parts/packages/tcsh_*.deb; usermod -s /usr/bin/tcsh ops
        echo 'echo welcome; echo beware >/dev/stderr' >/home/ops/.cshrc; echo 'Keep out!' >/etc/banner
        for folder in /tmp /var/tmp; do mount -t tmpfs -o noexec tmpfs $folder; done";
    rig.on("cp1", harden);
    rig.serve_ssh("cp1", 2200, "-o MaxSessions=1 -o Banner=/etc/banner");
    rig.set("all.ssh.port = 2200");

    assert_eq!(rig.kprov("plan").exits(0).stdout, usual);
    rig.kprov("exec --sudo -- printf '%s\\n' 'a!b' \\\n'c\\\\d'").exits(0).says("cp1 | a!b\ncp1 | c\\\\d\n");
    rig.kprov("apply --tags programs,containerd,import-images,sysctls").exits(0);
    rig.kprov("plan --exit-code --tags programs,containerd,import-images,sysctls").exits(0);
}
