//! Text and secrets on their way to a real host.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::schema::PLACES;
use crate::support::{part, run};
use crate::tracing::Tracing;

/// Run by any shell, it would leave a file. It has no slash, so that it can be a file's name too.
const LINE: &str = r#"--x '$(touch RAN)' "$(touch RAN)" `touch RAN`; touch RAN # {{ 1 + 1 }} %h ${HOME} \ é"#;
const PREPARE: &str = "--tags install-containerd,install-runc,install-kubeadm,containerd,import-images";

fn set(rig: &Rig, settings: Value) {
    rig.set(&toml::to_string(&settings).unwrap());
}

#[test]
fn any_text_reaches_the_host_unchanged_and_none_of_it_runs() {
    let rig = Rig::up(&["cp1"]);
    let lines = format!("{LINE}.\ntouch RAN2\n'\n\"\ntouch RAN3");
    fs::rename(rig.path("images.tar"), rig.path(&format!("{LINE}.tar"))).unwrap();
    std::os::unix::fs::symlink(part("launchers"), rig.path(LINE)).unwrap();
    set(
        &rig,
        json!({"all": {
            "sources": {"folder": LINE},
            "images": {"archives": [format!("{LINE}.tar")]},
            "proxy": {"https": format!("http://127.0.0.1:1/{LINE}"), "no_proxy": [LINE]},
            "registries": {"r.test": {"username": LINE, "password": lines}},
            "containerd": {"runtimes": {"odd": {"binary": LINE, "options": {LINE: lines}}}},
            "kernel": {"sysctls": {"net.ipv4.tcp_congestion_control": LINE}},
        }}),
    );

    rig.kprov(&format!("apply {PREPARE}")).exits(0);
    rig.kprov("apply --tags sysctls").exits(1).says(&format!("tcp_congestion_control = {LINE}; is its"));

    let config: Value = toml::from_str(&rig.on("cp1", "containerd config dump")).unwrap();
    let plugins = &config["plugins"];
    let options = &plugins["io.containerd.cri.v1.runtime"]["containerd"]["runtimes"]["odd"]["options"];
    let login = &plugins["io.containerd.cri.v1.images"]["registry"]["configs"]["r.test"]["auth"];
    assert_eq!([&options["BinaryName"], &options[LINE]], [LINE, &lines]);
    assert_eq!([&login["username"], &login["password"]], [LINE, &lines]);
    let environment = rig.on("cp1", "cat /proc/$(pgrep -x containerd)/environ");
    let variable = |name| environment.split('\0').find_map(|variable| variable.strip_prefix(name)).unwrap();
    assert_eq!(variable("HTTPS_PROXY=http://127.0.0.1:1/"), LINE);
    assert!(variable("NO_PROXY=").ends_with(LINE));
    assert_eq!(run(Command::new("find").arg(rig.path("")).args(["-name", "RAN*"])).exits(0).stdout, "");
}

#[test]
fn the_second_line_of_a_sudo_password_does_not_reach_roots_shell() {
    let rig = Rig::up(&["cp1"]);
    rig.set("all.ssh = { user = 'guarded', sudo_password.file = 'password' }");

    fs::write(rig.path("password"), "correct horse\ntouch /RAN\n").unwrap();
    rig.kprov("plan").exits(1).says("ssh.sudo_password has more than one line");
    rig.on("cp1", "test ! -e /RAN");

    fs::write(rig.path("password"), "\u{feff}correct horse\r\n").unwrap();
    rig.kprov("exec --sudo -- id -un").exits(0).says("cp1 | root");
}

#[test]
fn no_secret_is_in_any_output_log_or_process_list() {
    let rig = Rig::up(&["cp1"]);
    rig.on("cp1", "echo guarded:planted-login | chpasswd");
    fs::copy(part("key"), rig.path("locked")).unwrap();
    run(rig.outside("ssh-keygen").args(["-p", "-a", "1", "-N", "planted-phrase", "-f", "locked"])).exits(0);
    let tracing =
        Tracing::start(&rig, &["-oPasswordAuthentication=yes", "-oAuthenticationMethods=publickey,password"]);
    fs::write(rig.path("token"), "planted-token").unwrap();
    let hook = r#"secrets.token.file = "token"
        tasks = [
            { name = "use", resource = { kind = "command", run = 'echo "$token" | tee /used', creates = "/used" } },
            { name = "fill", resource = { kind = "template", path = "/filled", content = "{{ secrets.token }}" } },
        ]"#;
    fs::write(rig.path("hook.toml"), hook).unwrap();
    let bgp = |address| json!({"asn": 1, "peers": {"router": {"address": address, "asn": 2, "password": "planted-bgp"}}});
    let settings = json!({
        "all": {
            "ssh": {
                "user": "guarded", "port": 2200, "key": "locked",
                "passphrase": "planted-phrase", "password": "planted-login", "sudo_password": "planted-login",
                "bastion": {"host": "192.0.2.11", "port": 2200, "password": "planted-login"},
            },
            "proxy": {"http": "http://me:planted-http@127.0.0.1:1", "https": "http://me:planted-https@127.0.0.1:1"},
            "registries": {"r.test": {"username": "me", "password": "planted-'first\"\nplanted-second\\", "secret_headers": {"x-pass": "planted-header"}}},
            "hooks": {"before_prepare": ["hook.toml"]},
        },
        "addons": {"app": {"chart": "oci://r.test/app", "version": "1.0.0", "secrets": {"A": "planted-value"}}},
    });
    run(rig
        .outside("openssl")
        .args("req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.crt".split(' ')))
    .exits(0);
    // These would need a cluster and the charts, so only the commands that reach no host get them.
    let mut routed = settings.clone();
    json_patch::merge(
        &mut routed,
        &json!({
            "cluster": {
                "virtual_ip": {"address": "192.0.2.99", "provider": "kube-vip", "bgp": bgp("192.0.2.2")},
                "certificates": {"ca": {"cert": "ca.crt", "key": "planted-key"}},
            },
            "network": {"plugin": "calico", "calico": {"bgp": bgp("192.0.2.3")}, "metallb": {"bgp": bgp("192.0.2.4")}},
            "addons": {"metallb": true},
        }),
    );
    for place in PLACES.iter().filter(|place| {
        place.is_secret && [".env", ".file", ".command.[]"].iter().all(|end| !place.path.ends_with(end))
    }) {
        let first = |table: &'_ Value, key: &str| {
            if key == "*" { table.as_object()?.values().next().cloned() } else { table.get(key).cloned() }
        };
        let value = place.path.split('.').try_fold(routed.clone(), |table, key| first(&table, key));
        assert!(
            value.is_some_and(|value| value.to_string().contains("planted")),
            "plant a secret in {}",
            place.path
        );
    }
    set(&rig, routed);

    for words in [
        "show",
        "show --output json",
        "explain cp1 ssh",
        "explain cp1 proxy",
        "explain cp1 registries",
        "explain cp1 network",
        "graph",
    ] {
        rig.kprov(words).exits(0).omits("planted");
    }
    rig.kprov("render --host cp1 --root root").exits(0).says("BGPPeer").omits("planted");
    assert!(
        !fs::read_to_string(rig.path("root/etc/kubernetes/manifests/kube-vip.yaml"))
            .unwrap()
            .contains("planted")
    );
    set(&rig, settings);
    let prepare = format!("inventory.toml {PREPARE},hooks --accept-new-host-keys");
    tracing
        .kprov(&format!("plan {prepare} --verbose --out saved.json"))
        .exits(0)
        .says("password")
        .omits("planted");
    tracing.kprov(&format!("apply {prepare} --output json")).exits(0).omits("planted");
    rig.on("cp1", "grep -q planted-second /etc/containerd/config.toml; grep -q planted-token /used; grep -q planted-token /filled");

    let written = tracing.finish() + &fs::read_to_string(rig.path("saved.json")).unwrap();
    assert!(written.contains(r#"["sudo", "-S""#) && written.contains("configure containerd"));
    assert_eq!(written.lines().find(|line| line.contains("planted")), None);
    rig.try_on("cp1", "grep -rl planted /var/log /run/stand-in/calls").exits(1);
}
