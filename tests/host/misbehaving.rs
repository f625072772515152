//! A worker that misbehaves gets a clear error, and the other hosts finish.

use std::process::Command;

use crate::rig::Rig;
use crate::support::{KPROV, Ran, run};

const APPLY: [&str; 6] = ["apply", "inventory.toml", "--tags", "sysctls,install-runc", "--output", "json"];

/// Under a cap on memory, and on time.
fn apply(rig: &Rig, seconds: u32) -> Ran {
    let mut capped: Command = rig.outside("prlimit");
    run(capped.args(["--data=1500000000", "timeout", &seconds.to_string(), KPROV]).args(APPLY)).exits(1)
}

fn during_upload(rig: &Rig, host: &str, mischief: &str) {
    rig.wrap(host, "cat", &format!(r#"[ $# != 0 ] || {mischief}; exec /usr/bin/cat "$@""#));
}

#[track_caller]
fn failures(rig: &Rig, ran: &Ran, expected: &[(&str, &str)]) {
    let summary = ran.json_lines().pop().unwrap();
    let errors = summary["errors"].as_array().unwrap();
    for (host, cause) in expected {
        let is_clear = |error: &serde_json::Value| {
            error["host"] == *host
                && error.to_string().contains(cause)
                && error["task"].is_string()
                && error["hint"].is_string()
        };
        assert!(errors.iter().any(is_clear), "{host} should fail with {cause:?}: {errors:#?}");
    }
    assert!(
        errors.iter().all(|error| expected.iter().any(|(host, _)| error["host"] == *host)),
        "{errors:#?}"
    );
    for host in ["cp1", "good"] {
        assert_eq!(rig.on(host, "sysctl -n net.ipv4.ip_forward; command -v runc"), "1\n/usr/local/bin/runc");
    }
    assert!(ran.all().len() < 200_000 && !ran.all().contains(['\x1b', '\x07']));
}

#[test]
fn a_full_disk_a_read_only_etc_and_a_reboot_each_fail_only_their_host() {
    let rig = Rig::up(&["cp1", "good", "full", "filling", "read-only", "rebooting"]);
    let small = "mkdir /var/lib/kprov; mount -t tmpfs -o size=256k tmpfs /var/lib/kprov";
    rig.on("full", &format!("{small}; cat /dev/zero >/var/lib/kprov/ballast || true"));
    rig.on("filling", "mount -t tmpfs -o size=256k tmpfs /usr/local/bin");
    rig.on("read-only", "mount --bind /etc /etc; mount -o remount,bind,ro /etc");
    during_upload(&rig, "rebooting", "kill -KILL -1");

    let ran = apply(&rig, 170);

    let expected = [
        ("full", "cannot lock"),
        ("filling", "No space left"),
        ("read-only", "Read-only file system"),
        ("rebooting", "the connection was lost"),
    ];
    failures(&rig, &ran, &expected);
}

#[test]
fn endless_output_broken_text_and_terminal_escapes_each_fail_only_their_host() {
    let rig = Rig::up(&["cp1", "good", "endless", "endless-probe", "binary", "escapes"]);
    rig.wrap("endless", "sync", r#"case $1 in /etc/*) exec yes ;; esac"#);
    rig.wrap("endless-probe", "grep", r#"[ "$1" != -sH ] || exec yes >&2; exec /usr/bin/grep "$@""#);
    rig.wrap("binary", "base64", r"printf 'caf\351 \377\376\0 broke' >&2; exit 1");
    rig.wrap("escapes", "base64", r"printf '\033]0;title\007\033[2Jwiped' >&2; exit 1");

    let ran = apply(&rig, 170);

    let expected = [
        ("endless", "printed more"),
        ("endless-probe", "printed more"),
        ("binary", "broke"),
        ("escapes", "wiped"),
    ];
    failures(&rig, &ran, &expected);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_command_that_hangs_and_a_host_that_freezes_each_fail_only_their_host() {
    let rig = Rig::up(&["cp1", "good", "hanging", "frozen"]);
    rig.wrap("hanging", "sync", "case $1 in /etc/*) exec sleep 3600 ;; esac");
    during_upload(&rig, "frozen", "kill -STOP -1");

    let ran = apply(&rig, 300);

    failures(&rig, &ran, &[("hanging", "did not finish within 3m"), ("frozen", "the connection was lost")]);
    rig.try_on("hanging", "pgrep -xf 'sleep 3600'").exits(1);
}
