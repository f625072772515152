//! What needs no cluster: secrets from a command, vars, packages, and a registry's headers and client certificate.

use std::fs;

use crate::rig::Rig;
use crate::support::run;

#[test]
fn a_secrets_command_runs_once_in_its_files_folder_with_no_shell_and_only_when_needed() {
    let rig = Rig::up(&["cp1", "w1"]);
    let print = "printf '%s\\n' \"$*\" >>calls; echo 'correct horse'";
    fs::create_dir(rig.path("shared")).unwrap();
    fs::write(rig.path("shared/print"), print).unwrap();
    fs::write(
        rig.path("shared/common.toml"),
        "all.ssh.sudo_password.command = ['sh', 'print', '$HOME', '-n', '-n']",
    )
    .unwrap();
    let unused = "all.registries.'r.test' = { username = 'me', password.command = ['touch', 'needless'] }";
    rig.set(&format!("include = ['shared/common.toml']\nall.ssh.user = 'guarded'\n{unused}"));

    rig.kprov("exec --sudo -- id -un").exits(0).says("cp1 | root").says("w1  | root").omits("horse");

    assert_eq!(fs::read_to_string(rig.path("shared/calls")).unwrap(), "$HOME -n -n\n");
    assert!(!rig.path("needless").exists());
    for (script, cause) in [
        ("echo leaked-half; echo 'the vault is sealed: leaked-half' >&2; exit 3", "the vault is sealed"),
        ("true", "it printed nothing"),
        ("exec yes", "limit of 8 MiB"),
    ] {
        fs::write(rig.path("shared/print"), script).unwrap();
        rig.kprov("exec --sudo -- id")
            .exits(1)
            .says("cannot get a secret from `sh`")
            .says(cause)
            .omits("leaked");
    }
}

#[test]
fn a_hosts_vars_win_over_the_playbooks_and_the_command_line_over_both() {
    let rig = Rig::up(&["cp1", "w1"]);
    let book = r#"vars.disk = "none"
        tasks = [
            { name = "say", resource = { kind = "command", run = 'echo "$disk $paths" >/said' } },
            { name = "fill", resource = { kind = "template", path = "/filled", content = "{{ vars.paths[-1] }}" } },
        ]"#;
    fs::write(rig.path("book.toml"), book).unwrap();
    rig.set("all.vars.paths = ['/a']\nroles.worker.vars = { disk = '/dev/$(id)', paths = ['/b'] }");
    let said = |host| rig.on(host, "cat /said /filled");

    rig.kprov("run book.toml").exits(0);
    assert_eq!([said("cp1"), said("w1")], ["none [\"/a\"]\n/a", "/dev/$(id) [\"/a\",\"/b\"]\n/b"]);

    rig.kprov("run book.toml --var disk=sdz").exits(0);
    assert!(said("w1").starts_with("sdz "));
}

#[test]
fn a_package_goes_with_its_key_unless_it_was_there_before_or_another_needs_it() {
    let rig = Rig::up(&["cp1"]);
    let repository = r#"mkdir -p /var/lib/apt/lists/partial /repo/p/DEBIAN; cd /repo
        echo 'deb [trusted=yes] file:/repo ./' >/etc/apt/sources.list
        pack() { printf 'Package: %s\nVersion: 1\nArchitecture: all\nDepends: %s\n' "$1" "${2:-dpkg}" >p/DEBIAN/control; dpkg -b p "$1.deb"; }
        pack ours; pack theirs; pack library; pack user library
        for file in *.deb; do dpkg -f $file; printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' $file $(stat -c %s $file) $(sha256sum $file | cut -c -64); done >Packages
        dpkg -i theirs.deb"#;
    rig.on("cp1", repository);
    let installed =
        || rig.on("cp1", "dpkg -l | grep -Eo '^ii +(ours|theirs|library|user) ' | cut -c 3- | xargs");
    let apply = |names: &str| {
        rig.set(&format!("all.packages = [{names}]"));
        let ran = rig.kprov("apply --tags listed-packages").exits(0);
        rig.kprov("plan --exit-code --tags listed-packages").exits(0);
        ran
    };

    apply("'ours', 'theirs', 'library'").says("install the packages library, ours");
    apply("'library'").says("remove the packages ours");
    assert_eq!(installed(), "library theirs");

    rig.on("cp1", "dpkg -i /repo/user.deb");
    apply("").says("other packages depend on library");
    assert_eq!(installed(), "library theirs user");
}

#[test]
fn containerd_shows_a_mirror_its_headers_and_client_certificate() {
    const SERVE: &str = r#"cat >/tls.crt <<END
CERTIFICATE
END
cat >/tls.key <<END
KEY
END
(sleep 60 | openssl s_server -accept 127.0.0.1:5443 -cert /tls.crt -key /tls.key -CAfile /tls.crt -Verify 1 -verify_return_error) >/requests 2>&1 &
until grep -q ACCEPT /requests; do sleep 0.05; done"#;
    let rig = Rig::up(&["cp1"]);
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=the-node -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt";
    run(rig.outside("openssl").args(request.split(' '))).exits(0);
    let [certificate, key] = ["tls.crt", "tls.key"].map(|name| fs::read_to_string(rig.path(name)).unwrap());
    rig.on("cp1", &SERVE.replacen("KEY", &key, 1).replacen("CERTIFICATE", &certificate, 1));
    let prepare = "--tags install-containerd,install-runc,install-kubeadm,containerd";
    rig.set(
        "[all.registries]
        'r.test'.mirrors = ['https://127.0.0.1:5443']
        '127.0.0.1:5443' = { ca = 'tls.crt', client_cert = 'tls.crt', client_key = 'tls.key', headers.x-site = 'a \"b\"', secret_headers.x-pass = 'hunter2' }",
    );

    rig.kprov(&format!("plan {prepare} --verbose")).exits(0).omits("hunter2").omits("PRIVATE KEY");
    rig.kprov(&format!("apply {prepare}")).exits(0);

    let pull =
        "timeout 60 ctr images pull --local --hosts-dir /etc/containerd/certs.d r.test/a:1 >/dev/null &
        while kill -0 $! && ! grep -q x-site /requests; do sleep 0.1; done; cat /requests; kill $!";
    rig.try_on("cp1", pull).says("the-node").says("x-site: a \"b\"").says("x-pass: hunter2");
    rig.set("");
    rig.kprov(&format!("plan {prepare} --verbose")).exits(0).omits("hunter2").omits("PRIVATE KEY");
    rig.kprov(&format!("apply {prepare}")).exits(0);
    assert_eq!(rig.on("cp1", "find /etc/containerd/certs.d -type f"), "");
}

#[test]
fn a_trusted_ca_enters_the_hosts_store_is_put_back_and_leaves_again() {
    let rig = Rig::up(&["cp1"]);
    let make = "req -x509 -newkey ed25519 -nodes -subj /CN=corp -keyout ca.key -out ca.crt";
    crate::support::run(
        std::process::Command::new("openssl").args(make.split(' ')).current_dir(rig.path("")),
    )
    .exits(0);
    let line = std::fs::read_to_string(rig.path("ca.crt")).unwrap().lines().nth(1).unwrap().to_owned();
    let is_trusted = || rig.on("cp1", "cat /etc/ssl/certs/ca-certificates.crt").contains(&line);
    rig.kprov("apply --tags programs,containerd").exits(0);
    let runtime = || rig.on("cp1", "pgrep -x containerd");
    let before = runtime();
    rig.set("all.trusted_cas = ['ca.crt']");

    rig.kprov("apply --tags trust-store,containerd").exits(0);

    assert!(is_trusted() && runtime() != before);
    rig.kprov("plan --exit-code --tags trust-store").exits(0);
    rig.on("cp1", "rm /usr/local/share/ca-certificates/kprov-*");
    rig.kprov("plan --exit-code --tags trust-store").exits(3);
    rig.set("");
    rig.kprov("apply --tags trust-store").exits(0);
    assert!(!is_trusted());

    rig.set("all.trusted_cas = ['ca.crt']");
    rig.kprov("apply --tags trust-store").exits(0);
    rig.kprov("reset --all --yes").exits(0);
    assert!(!is_trusted());
}
