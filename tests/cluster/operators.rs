//! kprov as an operator installs it, in the places where an operator runs it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::lab::{Lab, install, nodes};
use crate::support::{eventually, in_project, merged, part, run, turns};

const GUARDED: &str = "useradd -m -s /bin/bash guarded; echo 'guarded:correct horse' | chpasswd
    cp -r /home/ops/.ssh /home/guarded; chown -R guarded /home/guarded; echo 'guarded ALL=(ALL) ALL' >/etc/sudoers.d/guarded";

/// The last commit, as `cargo install` makes it from `git` or from a `package`.
fn installed(source: &str) -> PathBuf {
    run(nodes().arg("down")).exits(0);
    run(&mut Command::new(in_project("tests/lab/install-kprov"))).exits(0);
    part("installed").join(source).join("kprov")
}

#[test]
fn the_program_from_git_builds_through_a_bastion_and_firewalld_and_reboots_node_by_node() {
    let program = installed("git");
    install(&["packages"]);
    let lab = Lab::bare(&["resolved", "networkmanager", "plain"]);
    for node in [1, 2] {
        lab.on(node, GUARDED);
        let unpack = "tar -xC /srv; echo 'deb [trusted=yes] file:/srv/packages ./' >/etc/apt/sources.list";
        let copy = r#"tar -cC "$1" packages | "$0" ssh "$2" "$3""#;
        run(Command::new("sh")
            .args(["-c", copy])
            .arg(nodes().get_program())
            .arg(part(""))
            .args([&node.to_string(), unpack]))
        .exits(0);
    }
    lab.set(
        "all.ssh = { user = 'guarded', sudo_password = { env = 'PASSWORD' }, bastion = 'ops@192.0.2.13' }
        all.time = { sync = true, servers = ['192.0.2.1'] }",
    );
    // From where the operator is, there is a way to the bastion and to nothing else.
    let kprov = |words: &str| {
        let (command, rest) = words.split_once(' ').unwrap_or((words, ""));
        let mut far = nodes();
        far.args(["afar", "3"]).arg(&program).args([command, "inventory.toml"]).args(rest.split_whitespace());
        let ran = run(far.current_dir(part("run")).env("PASSWORD", "correct horse").env("HOME", part("run")))
            .exits(0);
        println!(
            "kprov {words}: {}",
            ran.stdout.lines().rfind(|line| line.contains("change")).unwrap_or_default()
        );
        ran.omits("correct horse")
    };
    let firewalld = "tasks = [{ name = 'install', resource = { kind = 'package', names = ['firewalld'] } },
        { name = 'start', resource = { kind = 'service', name = 'firewalld', state = 'started', enabled = true } }]";
    fs::write(part("run").join("firewalld.toml"), firewalld).unwrap();
    let boots = || [1, 2].map(|node| lab.on(node, "cat /proc/sys/kernel/random/boot_id"));
    kprov("run firewalld.toml");

    kprov("apply").says("passed verification");
    let before = boots();
    let events = kprov("run reboot --yes --output json").json_lines();

    assert_eq!(turns(&events, &["drain", "reboot", "end of turn"]), ["cp1", "w1"]);
    assert!(boots().iter().all(|boot| !before.contains(boot)));
    kprov("verify").omits("skipped");
    kprov("plan --exit-code");
    kprov("run support --out support.tgz");
    let archive = run(Command::new("tar").arg("-xOf").arg(part("run/support.tgz"))).exits(0);
    archive
        .says("readyz check passed")
        .says("kube-apiserver-cp1")
        .says("kubelet[")
        .omits(&lab.on(2, "sed -n 's/.*token: //p' /etc/kubernetes/kprov/kubeadm.yaml"));
    for node in [1, 2] {
        let search = lab.on(node, "grep ^search /etc/resolv.conf");
        assert!(search.contains("corp.example") && search.contains("lab.example.org"), "{search}");
        assert_eq!(lab.on(node, "firewall-cmd --state"), "running");
        eventually("the clock is in sync", || {
            lab.on(node, "timedatectl show -p NTPSynchronized --value") == "yes"
        });
    }
    run(lab.outside("timeout").args(["5", "bash", "-c", ": </dev/tcp/192.0.2.11/6443"])).exits(0);
    run(lab.outside("timeout").args(["5", "bash", "-c", ": </dev/tcp/192.0.2.11/10250"])).exits(1);
    assert_eq!(lab.kubectl("get nodes -o name --field-selector spec.unschedulable=true"), "");
}

/// A copy of `vagrant/`, and a home for Vagrant.
fn vagrant_project() -> TempDir {
    install(&["vagrant"]);
    let folder = TempDir::new().unwrap();
    for name in ["Vagrantfile", "cluster.toml"] {
        fs::copy(in_project("vagrant").join(name), folder.path().join(name)).unwrap();
    }
    fs::create_dir(folder.path().join(".vagrant.d")).unwrap();
    folder
}

fn in_folder<'a>(command: &'a mut Command, folder: &TempDir) -> &'a mut Command {
    command.current_dir(folder.path()).env("HOME", folder.path()).env("VAGRANT_CHECKPOINT_DISABLE", "yes")
}

#[test]
fn vagrant_accepts_the_vagrantfile_and_it_refuses_a_wrong_count() {
    let folder = vagrant_project();
    let validate = |workers| {
        let mut vagrant = Command::new("unshare");
        vagrant.args(["--net", "vagrant", "validate", "--ignore-provider"]);
        run(in_folder(&mut vagrant, &folder).env("KPROV_CONTROL_PLANES", "3").env("KPROV_WORKERS", workers))
    };

    validate("0").exits(0).says("validated successfully");
    validate("12").exits(0).says("validated successfully");
    validate("many").exits(1).says("KPROV_WORKERS must be a number");
}

#[test]
fn vagrant_up_ends_in_a_cluster_on_the_private_network_built_by_the_packaged_program() {
    let program = installed("package");
    let (folder, lab) = (vagrant_project(), Lab::behind_nat(2));
    fs::copy(in_project("tests/lab/provider.rb"), folder.path().join(".vagrant.d/Vagrantfile")).unwrap();
    lab.unset("", "hosts");
    lab.unset("/all", "ssh");
    let read = |path| fs::read_to_string(path).unwrap();
    let settings = merged(&read(folder.path().join("cluster.toml")), &read(part("run/inventory.toml")));
    fs::write(folder.path().join("cluster.toml"), settings).unwrap();
    let mut vagrant = lab.outside("vagrant");
    in_folder(&mut vagrant, &folder).args(["up", "--provider", "lab"]).env("KPROV_PROGRAM", program);
    vagrant.env("LAB_NODES", nodes().get_program()).env("LAB_KEY", part("key"));

    let up = run(&mut vagrant).exits(0).says("passed verification").omits("skipped");

    println!("{}", up.stdout);
    assert!(read(folder.path().join("ssh-config")).contains("HostName 127.0.0.1\n  User ops\n  Port 2222"));
    assert_eq!(
        [1, 2].map(|node| lab.on(node, "ip route get 203.0.113.1 | grep -o 'src [0-9.]*'")),
        ["src 10.0.2.15"; 2]
    );
    let addresses = lab.kubectl("get nodes -o jsonpath={..status.addresses[0].address}");
    assert_eq!(addresses, "192.168.56.11 192.168.56.21");
    run(&mut vagrant).exits(0).says("no changes");
}
