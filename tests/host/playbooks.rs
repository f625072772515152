//! An operator's playbooks, on hosts that are in no cluster.

use std::fs;
use std::process::Command;

use crate::rig::Rig;
use crate::support::{CAPS, KPROV, Ran, run, turns};

fn play(rig: &Rig, playbook: &str, flags: &str) -> Ran {
    fs::write(rig.path("book.toml"), playbook).unwrap();
    run(rig.command(format!("run book.toml {flags}").trim()).env("TOKEN", "s3cret value"))
}

const EVERY_KIND: &str = r#"
vars.greeting = "it's $(id) {{ x }}"
secrets.token = { env = "TOKEN" }
tasks = [
    { name = "folder", resource = { kind = "file", path = "/srv/my app", state = "directory", mode = "0750", group = "ops" } },
    { name = "blob", resource = { kind = "file", path = "/srv/my app/blob", source = "blob", owner = "ops", mode = "4755" } },
    { name = "old", resource = { kind = "file", path = "/stale", state = "absent" } },
    { name = "settings", resource = { kind = "template", path = "/app.conf", content = "{{ host.name }} {{ hosts.w1.address }} {{ vars.greeting }} {{ host.firewall.manage }}\n" } },
    { name = "login", resource = { kind = "template", path = "/etc/app.token", content = "{{ secrets.token | upper }}" } },
    { name = "unit", resource = { kind = "file", path = "/etc/systemd/system/app.service", content = "[Service]\nExecStart=/usr/bin/sleep 600\n[Install]\nWantedBy=multi-user.target\n" } },
    { name = "app", on_change = ["settings"], resource = { kind = "service", name = "app", state = "restarted", enabled = true } },
    { name = "tuning", resource = { kind = "sysctl", values = { "net.ipv4.tcp_syn_retries" = 3 } } },
    { name = "modules", resource = { kind = "module", names = ["nf-conntrack"] } },
    { name = "scratch", resource = { kind = "mount", path = "/mnt/my scratch", source = "tmpfs", type = "tmpfs", options = "size=1m" } },
    { name = "greet", resource = { kind = "command", run = 'echo "$KPROV_HOST $greeting $token" >/run/greeted', creates = "/run/greeted" } },
]
"#;

#[test]
fn every_kind_shows_its_diff_takes_effect_and_then_needs_nothing() {
    let rig = Rig::up(&["cp1", "w1"]);
    fs::write(rig.path("blob"), b"\xef\xbb\xbf\0\xff\r\n").unwrap();
    rig.on("cp1", "touch /stale; printf '# mine\\nproc /proc proc defaults 0 0' >/etc/fstab");
    let before = rig.tree("cp1");

    play(&rig, EVERY_KIND, "--limit cp1 --dry-run")
        .exits(0)
        .says("+cp1 192.0.2.12 it's $(id) {{ x }} true\n")
        .says("/etc/app.token (new, mode 0600, secret)")
        .says("cp1: enable and start app")
        .says("+net.ipv4.tcp_syn_retries = 3")
        .omits("S3CRET");
    assert_eq!(rig.tree("cp1"), before);
    play(&rig, EVERY_KIND, "--limit cp1").exits(0).says("11 changes on 1 host");

    let seen = rig.on(
        "cp1",
        "cd '/srv/my app'; stat -c '%a %U %G' . blob; od -An -tx1 blob; test ! -e /stale; cat /run/greeted /etc/app.token; echo
        cat /proc/sys/net/ipv4/tcp_syn_retries /etc/fstab; tail -n 1 /etc/modules-load.d/*; mountpoint '/mnt/my scratch'",
    );
    let expected = "750 root ops\n4755 ops root\n ef bb bf 00 ff 0d 0a\ncp1 it's $(id) {{ x }} s3cret value\nS3CRET VALUE\n3\n# mine
proc /proc proc defaults 0 0\ntmpfs /mnt/my\\040scratch tmpfs size=1m 0 0\nnf_conntrack\n/mnt/my scratch is a mountpoint";
    assert_eq!(seen, expected);
    play(&rig, EVERY_KIND, "--limit cp1").exits(0).says("no changes");
    let again = play(&rig, EVERY_KIND, "--limit cp1 --var greeting=hello --output json").exits(0);
    assert_eq!(again.changed(), ["cp1 app", "cp1 settings"]);
    rig.kprov("reset --all --yes").exits(0);
    rig.on("cp1", "grep hello /app.conf; systemctl is-active app");
}

#[test]
fn what_a_change_calls_for_is_not_lost_when_the_run_fails_between_the_two() {
    let rig = Rig::up(&["cp1"]);
    let book = r#"tasks = [
        { name = "edit", resource = { kind = "file", path = "/etc/app", content = "new" } },
        { name = "gate", tags = ["slow"], resource = { kind = "command", run = "echo $token; test -e /open" } },
        { name = "reload", on_change = ["edit"], resource = { kind = "command", run = "echo once >>/reloads" } },
        { name = "late", only_if = "test -e /reloads", resource = { kind = "command", run = "touch /late", unless = "test -e /late" } },
    ]
    secrets.token = { env = "TOKEN" }"#;

    play(&rig, book, "--dry-run").exits(0).says("cp1: run reload").says("cp1: perhaps run late");
    let failed = play(&rig, book, "").exits(1).says("cp1: gate: failed while running gate").omits("s3cret");
    play(&rig, book, "--skip-tags slow").exits(0).says("2 changes");
    play(&rig, book, "--tags edit,reload,late").exits(0).says("no changes");

    assert_eq!(rig.on("cp1", "cat /reloads /late"), "once");
    let log = fs::read_to_string(failed.stdout.lines().find_map(|line| line.strip_prefix("Log: ")).unwrap())
        .unwrap();
    assert!(log.contains("write /etc/app") && log.contains(r#""lines":["********"]"#), "{log}");
}

#[test]
fn a_change_that_does_not_hold_fails_and_a_bad_mount_leaves_fstab_as_it_was() {
    let rig = Rig::up(&["cp1"]);
    for (resource, error) in [
        ("kind = 'command', run = 'true', creates = '/never'", "the change did not take effect"),
        ("kind = 'command', run = 'sleep 600', timeout = '1s'", "did not finish within 1s"),
        ("kind = 'file', path = '/etc', content = ''", "/etc is a directory"),
        ("kind = 'mount', path = '/mnt', source = '/dev/none', type = 'ext4'", "the previous state is back"),
    ] {
        play(&rig, &format!("tasks = [{{ name = 'try', resource = {{ {resource} }} }}]"), "")
            .exits(1)
            .says(error);
    }
    play(&rig, "tasks = [{ name = 'a', resource = { kind = 'template', path = '/a', content = '{{ vars.nope }}' } }]", "")
        .exits(2)
        .says("book.toml:1: cp1: a: cannot fill in the template");

    rig.try_on("cp1", "grep /mnt /etc/fstab").exits(1);
}

#[test]
fn a_template_saved_on_windows_arrives_clean_and_one_that_has_no_end_is_refused() {
    let rig = Rig::up(&["cp1"]);
    let book =
        "[[tasks]]\r\nname = 'a'\r\nresource = { kind = 'template', path = '/a', source = 'a.j2' }\r\n";
    fs::write(rig.path("book.toml"), book).unwrap();
    let fill = |template: &str| {
        fs::write(rig.path("a.j2"), template).unwrap();
        run(rig.outside("prlimit").args(CAPS).args([KPROV, "run", "inventory.toml", "book.toml"]))
    };

    fill("\u{feff}{% if true %}\r\n\té {{ host.name }} \r\n{% endif %}\r\n").exits(0);
    for (template, reason) in [
        ("{% for a in range(99999) %}{{ 'a' * 99999 }}{% endfor %}", "2,000,000 steps"),
        ("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}", "recursion limit"),
        ("{% set n = namespace() %}{% set n.a = n %}{{ n }}", "the limit of 64 levels"),
    ] {
        fill(template).exits(2).says(reason);
    }

    assert_eq!(rig.try_on("cp1", "cat /a").stdout, "\té cp1 \n");
}

/// The stand-in for a reboot gives the host another boot id, and ends its logins.
fn let_reboot(rig: &Rig, host: &str) {
    let id = "/proc/sys/kernel/random";
    let reboot = format!("cat {id}/uuid >/run/boot; echo >>/run/boots; pkill sshd-session");
    rig.on(host, &format!("touch /run/boot /run/boots; mount --bind /run/boot {id}/boot_id"));
    rig.wrap(host, "systemctl", &format!("[ $1 = reboot ] || exec /usr/bin/systemctl \"$@\"; {reboot}"));
}

#[test]
fn hosts_reboot_in_turn_control_planes_first_and_stay_locked_also_behind_one_that_reboots() {
    let rig = Rig::up(&["w1", "w2", "cp1"]);
    ["w1", "w2", "cp1"].into_iter().for_each(|host| let_reboot(&rig, host));
    rig.set("roles.worker.ssh.bastion = '192.0.2.13'");
    let book = "tasks = [{ name = 'reboot', resource = { kind = 'reboot' } },
        { name = 'locked', resource = { kind = 'command', run = '! flock -n /var/lib/kprov/lock true' } }]";

    let events = play(&rig, book, "--output json").exits(0).json_lines();

    let order = turns(&events, &["reboot", "locked"]);
    assert_eq!((order.len(), order[0].as_str()), (3, "cp1"));
    assert_eq!(rig.on("w2", "wc -l </run/boots"), "1");
}

#[test]
fn a_failure_in_a_turn_stops_the_rest() {
    let rig = Rig::up(&["cp1", "w1", "w2"]);
    let book = "hosts = 'worker'\ntasks = [{ name = 'a', resource = { kind = 'command', run = 'false' } }]";

    assert_eq!(
        play(&rig, book, "--rolling 1").exits(1).says("1 task not run").stderr.matches("error:").count(),
        1
    );
    assert_eq!(play(&rig, book, "").exits(1).stderr.matches("error:").count(), 2);
}

#[test]
fn apt_is_waited_for_and_os_update_reboots_only_who_got_updates_and_holds_kubernetes_back() {
    let rig = Rig::up(&["cp1", "w1"]);
    for host in ["cp1", "w1"] {
        let_reboot(&rig, host);
        rig.on(host, "mkdir -p /var/lib/apt/lists/partial /repo; cp /parts/packages/hello* /repo; cd /repo
            echo 'deb [trusted=yes] file:/repo ./' >/etc/apt/sources.list
            for version in 1 2; do mkdir -p k/DEBIAN; printf 'Package: kubelet\\nVersion: %s\\nArchitecture: all\\n' $version >k/DEBIAN/control; dpkg -b k k$version.deb; done
            for file in hello* k2.deb; do dpkg -f $file; printf 'Filename: ./%s\\nSize: %s\\nSHA256: %s\\n\\n' $file $(stat -c %s $file) $(sha256sum $file | cut -c -64); done >Packages
            dpkg -i k1.deb");
    }
    let hold = "import fcntl, time; lock = open(\"/var/lib/dpkg/lock-frontend\", \"w\"); fcntl.lockf(lock, fcntl.LOCK_EX); time.sleep(3)";
    rig.on("w1", &format!("setsid python3 -c '{hold}' >/dev/null 2>&1 &"));
    let package = |state| {
        format!(
            "hosts = 'w1'\ntasks = [{{ name = 'a', resource = {{ kind = 'package', names = ['hello'], state = '{state}' }} }}]"
        )
    };

    play(&rig, &package("present"), "").exits(0).says("w1: done: install hello");
    rig.on("w1", "sed -i '/^Package: hello/,/^$/ s/^Version: .*/Version: 1/' /var/lib/dpkg/status");

    assert_eq!(rig.kprov("run os-update --output json").exits(0).changed(), ["w1 reboot", "w1 update"]);
    assert_eq!(
        rig.on(
            "w1",
            "dpkg-query -Wf '${Version} ' hello kubelet | cut -d . -f 1; dpkg-query -Wf '${Version}' kubelet"
        ),
        "2\n1"
    );
    rig.kprov("run os-update").exits(0).says("no changes");
    play(&rig, &package("absent"), "").exits(0);
    rig.try_on("w1", "hello").exits(127);
}

#[test]
fn a_package_database_that_cannot_be_read_does_not_make_a_package_absent() {
    let rig = Rig::up(&["cp1"]);
    let book =
        "tasks = [{ name = 'a', resource = { kind = 'package', names = ['unheard-of'], state = 'absent' } }]";
    play(&rig, book, "").exits(0).says("no changes");

    rig.on("cp1", "echo damaged >>/var/lib/dpkg/status");

    play(&rig, book, "").exits(1).says("cannot tell which packages are installed");
}

#[test]
fn the_support_archive_has_what_answers_with_secrets_masked_and_changes_nothing() {
    let rig = Rig::up(&["cp1", "cp2", "w1"]);
    rig.set("hosts.cp2.ssh.port = 23\nall.registries.'r.example' = { username = 'me', password = { env = 'TOKEN' } }");
    rig.on("w1", "mkdir -p /etc/containerd /var/log/pods/kube-system_a/b; echo 'password = \"hunter2\" # theirs' >/etc/containerd/config.toml
        echo 'joined with abcdef.0123456789abcdef and s3cret value' >/var/log/pods/kube-system_a/b/0.log");

    run(rig.command("run support --out out.tgz").env("TOKEN", "s3cret value")).exits(1).says("Wrote out.tgz");

    let tar = |flags| run(Command::new("tar").arg(flags).arg(rig.path("out.tgz"))).exits(0);
    tar("-tf").says("test/cp1/cluster.txt").says("test/w1/journal.txt").says("test/inventory.json");
    tar("-xOf")
        .says("password = ******** # theirs")
        .says("joined with ******** and ********")
        .says("cannot connect to 192.0.2.12 port 23")
        .says("default via 192.0.2.1");
    rig.on("w1", "test ! -e /var/lib/kprov");
    rig.kprov("run support --out out.tgz").exits(2).says("out.tgz exists");
}

#[test]
fn new_options_keep_a_mount_and_its_files_and_an_absent_one_leaves_fstab() {
    let rig = Rig::up(&["cp1"]);
    rig.on("cp1", "mount -t tmpfs scratch /mnt; touch /mnt/kept");
    let mount = |keys: &str| {
        let book =
            format!("tasks = [{{ name = 'a', resource = {{ kind = 'mount', path = '/mnt', {keys} }} }}]");
        play(&rig, &book, "").exits(0);
        rig.on("cp1", "findmnt -rno SOURCE,SIZE /mnt | xargs; ls /mnt; grep -c /mnt /etc/fstab || true")
    };

    assert_eq!(mount("source = 'scratch', type = 'tmpfs', options = 'size=2m'"), "scratch 2M\nkept\n1");
    assert_eq!(mount("source = 'other', type = 'tmpfs', options = 'size=1m'"), "other 1M\n1");
    assert_eq!(mount("state = 'absent'"), "0");
}

#[test]
fn a_task_can_wait_for_every_host_and_a_host_that_does_not_come_back_is_named() {
    let rig = Rig::up(&["cp1", "w1"]);
    let book = "tasks = [{ name = 'first', hosts = 'w1', resource = { kind = 'command', run = 'sleep 1' } },
        { name = 'then', hosts = 'lead', after_all = ['first'], resource = { kind = 'command', run = 'true' } }]";
    rig.wrap("w1", "systemctl", r#"[ "$1" = reboot ] || exec /usr/bin/systemctl "$@"; pkill sshd"#);

    assert_eq!(
        turns(&play(&rig, book, "--output json").exits(0).json_lines(), &["first", "then"]),
        ["w1", "cp1"]
    );
    play(&rig, "tasks = [{ name = 'a', resource = { kind = 'reboot', timeout = '1s' } }]", "--limit w1")
        .exits(1)
        .says("w1: a: the host is not back from its reboot after 1s");
}
