use crate::rig::Rig;

/// Takes a program away, so that its package is missing.
const WITHOUT_IP: &str = "rm /usr/bin/ip /usr/sbin/ip";

/// Makes the host pose as another distribution, whose package manager only notes its arguments.
fn pose(rig: &Rig, host: &str, release: &str, manager: &str) {
    rig.on(
        host,
        &format!(
            "rm -f /etc/os-release /usr/local/sbin/*; printf '{release}\\n' >/etc/os-release; : >/run/calls"
        ),
    );
    rig.wrap(host, manager, "echo \"${0##*/} $*\" >>/run/calls");
}

#[test]
fn each_family_installs_with_its_own_manager_under_its_own_names() {
    let rig = Rig::up(&["cp1"]);
    rig.on("cp1", WITHOUT_IP);
    let dnf = "dnf -qy install iproute";
    let zypper = "zypper --non-interactive --quiet install --no-recommends iproute2";
    // ID and ID_LIKE as each distribution's os-release has them.
    for (release, call) in [
        ("ID=ubuntu\nID_LIKE=debian", "--no-install-recommends --no-remove iproute2"),
        ("ID=\"rhel\"\nID_LIKE=\"fedora\"", dnf),
        ("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"", dnf),
        ("ID=\"almalinux\"\nID_LIKE=\"rhel centos fedora\"", dnf),
        ("ID=\"centos\"\nID_LIKE=\"rhel fedora\"", dnf),
        ("ID=\"ol\"\nID_LIKE=\"fedora\"", dnf),
        ("ID=fedora", dnf),
        ("ID=\"amzn\"\nID_LIKE=\"fedora\"", dnf),
        ("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"", "yum -qy install iproute"),
        ("ID=\"sles\"\nID_LIKE=\"suse\"", zypper),
        ("ID=\"opensuse-leap\"\nID_LIKE=\"suse opensuse\"", zypper),
    ] {
        let manager = call.split(' ').next().filter(|word| !word.starts_with('-')).unwrap_or("apt-get");
        pose(&rig, "cp1", release, manager);

        rig.kprov("apply --tags packages").exits(0).omits("does not know this distribution");

        let calls = rig.on("cp1", "cat /run/calls");
        assert!(calls.ends_with(call), "{release}: {calls}");
    }
}

#[test]
fn an_unknown_distribution_works_with_a_warning_while_it_has_the_programs() {
    let rig = Rig::up(&["cp1"]);
    rig.on("cp1", "rm /etc/os-release /usr/bin/apt-get; echo ID=arch >/etc/os-release");

    rig.kprov("apply --tags packages,modules,sysctls").exits(0).says("does not know this distribution");
    rig.on("cp1", WITHOUT_IP);
    rig.kprov("plan").exits(1).says("the host lacks ip, and has no package manager");
}

#[test]
fn an_arm_host_gets_the_programs_for_arm64() {
    let rig = Rig::up(&["cp1"]);
    rig.wrap("cp1", "uname", "/usr/bin/uname \"$@\" | sed s/x86_64/aarch64/");

    rig.kprov("plan").exits(2).says("linux/arm64/kubeadm is missing").says("runc.arm64").omits("amd64");
}

#[test]
fn selinux_is_set_now_and_for_the_next_boot_and_enforcing_brings_the_policy() {
    let rig = Rig::up(&["cp1"]);
    let apply = |mode: &str| {
        rig.set(&format!("all.selinux = '{mode}'"));
        rig.kprov("apply --tags selinux")
    };
    apply("permissive").exits(0).says("no changes");
    apply("enforcing").exits(1).says("SELinux is not enabled");
    pose(&rig, "cp1", "ID=fedora", "dnf");
    rig.wrap("cp1", "rpm", "grep -q \"$2\" /run/calls");
    rig.wrap("cp1", "restorecon", "[ $2 = -nv ] || echo relabel >>/run/calls");
    rig.wrap("cp1", "getenforce", "grep -q 0 /run/enforce && echo Permissive || echo Enforcing");
    rig.wrap("cp1", "setenforce", "echo $1 >/run/enforce");
    rig.on("cp1", "mkdir -p /etc/selinux; printf '# SELINUX= is\\nSELINUX=enforcing\\nSELINUXTYPE=targeted\\n' >/etc/selinux/config");
    let state = || rig.on("cp1", "cat /run/enforce /etc/selinux/config /run/calls | xargs");

    apply("permissive").exits(0);
    assert_eq!(state(), "0 # SELINUX= is SELINUX=permissive SELINUXTYPE=targeted");
    apply("enforcing").exits(0);
    assert_eq!(
        state(),
        "1 # SELINUX= is SELINUX=enforcing SELINUXTYPE=targeted dnf -qy install container-selinux relabel"
    );
}

#[test]
fn under_selinux_cri_o_gets_a_lasting_label_and_haproxy_its_boolean() {
    let rig = Rig::up(&["cp1", "w1"]);
    rig.set("cluster.node_balancer = true\nall.runtime = 'cri-o'\nhosts.w1.selinux = 'enforcing'");
    ["containerd", "runc", "images"].iter().for_each(|key| rig.unset("/all", key));
    pose(&rig, "w1", "ID=fedora", "dnf");
    let note = r#"echo "${0##*/} $*" >>/run/calls"#;
    rig.wrap("w1", "semanage", &format!("[ $2 = -lC ] && cat /run/calls || {note}"));
    rig.wrap("w1", "setsebool", note);
    rig.wrap("w1", "getsebool", "grep -q setsebool /run/calls && echo $1 '--> on'");
    rig.wrap("w1", "getenforce", "echo Enforcing");
    ["rpm", "restorecon"].iter().for_each(|program| rig.wrap("w1", program, "true"));

    rig.kprov("apply --tags selinux").exits(0);

    assert_eq!(
        rig.on("w1", "cat /run/calls"),
        "semanage fcontext -a -t container_runtime_exec_t /usr/lib/cri-o/(crio|crun|runc)\nsetsebool -P haproxy_connect_any on"
    );
    rig.kprov("plan --exit-code --tags selinux").exits(0);
}

#[test]
fn a_module_that_the_image_lacks_comes_from_the_package_of_the_running_kernel() {
    let rig = Rig::up(&["cp1"]);
    pose(&rig, "cp1", "ID=rhel\nID_LIKE=\"centos fedora\"", "dnf");
    rig.on("cp1", "rmdir /sys/module/br_netfilter");
    rig.wrap("cp1", "modprobe", "grep -q extra /run/calls && mkdir -p /sys/module/br_netfilter");

    rig.kprov("apply --tags modules").exits(0);

    assert_eq!(
        rig.on("cp1", "cat /run/calls"),
        rig.on("cp1", "echo dnf -qy install kernel-modules-extra-$(uname -r)")
    );
    rig.on("cp1", "rmdir /sys/module/br_netfilter; : >/run/calls");
    rig.wrap("cp1", "dnf", "false");
    rig.kprov("apply --tags modules").exits(1).says("update the kernel and reboot");
}

#[test]
fn chrony_is_installed_and_given_the_servers_and_its_own_lines_stay() {
    let rig = Rig::up(&["cp1"]);
    pose(&rig, "cp1", "ID=fedora", "dnf");
    let unit = "[Service]\\nExecStart=/usr/bin/sleep 600\\n[Install]\\nWantedBy=multi-user.target\\n";
    rig.wrap(
        "cp1",
        "dnf",
        &format!("echo pool theirs >/etc/chrony.conf; printf '{unit}' >/etc/systemd/system/$3d.service"),
    );
    rig.wrap("cp1", "timedatectl", "systemctl -q is-active chronyd && echo yes");
    rig.set("all.time = { sync = true, servers = ['ntp.example.com'] }");

    rig.kprov("apply --tags time").exits(0);

    let settings = || rig.on("cp1", "grep -v '#' /etc/chrony.conf; systemctl is-enabled chronyd");
    assert_eq!(settings(), "pool theirs\nserver ntp.example.com iburst\nenabled");
    rig.kprov("plan --exit-code --tags time").exits(0);
    rig.on("cp1", "mkdir /etc/chrony; echo 'pool ntp.test iburst nts prefer' >/etc/chrony/pools.sources");
    rig.kprov("plan --tags time --verbose")
        .exits(0)
        .says("+authselectmode ignore")
        .says("as much as its NTS sources");
    rig.set("");
    rig.kprov("apply --tags time").exits(0);
    assert_eq!(settings(), "pool theirs\nenabled");
}

#[test]
fn ufw_lets_the_cluster_in_and_nobody_else_and_reset_leaves_the_operators_rules() {
    let rig = Rig::up(&["cp1", "w1", "w2"]);
    rig.on("cp1", "dpkg -x /parts/packages/ufw_*.deb /tmp/ufw; cp -r /tmp/ufw/usr /tmp/ufw/etc /; cp /usr/share/ufw/*.rules /usr/share/ufw/ufw.conf /etc/ufw
        sed -i '/^IPT_SYSCTL/d' /etc/default/ufw; ufw allow 22/tcp; ufw allow 8080/tcp; ufw --force enable");
    rig.serve_ssh("cp1", 2200, "");
    let knocks = |host| rig.try_on(host, "timeout 0.5 bash -c ': </dev/tcp/192.0.2.11/2200'").status == 0;
    let rules = || rig.on("cp1", "ufw status | grep -c ^Status:.active; ufw show added");
    let before = rules();
    rig.set("all.firewall.ports = ['8080/tcp', '30000-32767/udp']");
    rig.unset("/hosts", "w2");
    assert!(!knocks("w1"));

    rig.kprov("plan").exits(0).says("+allow from 192.0.2.12\n").says("+route allow to 10.244.0.0/16");
    rig.kprov("apply --tags firewall").exits(0);

    assert!(knocks("w1") && !knocks("w2"));
    assert!(rules().contains("allow 6443/tcp") && rules().contains("allow 30000:32767/udp"));
    rig.kprov("plan --exit-code --tags firewall").exits(0);
    rig.kprov("reset --all --yes").exits(0);
    assert_eq!(rules(), before);
}

/// Makes a repository with `app` and `kubelet` in the version `$1`.
const PUBLISH: &str = r#"for name in app kubelet; do
    printf 'Name: %s\nVersion: %s\nRelease: 1\nSummary: a\nLicense: a\nBuildArch: noarch\n%%description\n%%files\n' $name $1 >/run/spec
    rpmbuild --quiet -bb --define '_rpmdir /repo' /run/spec
done
createrepo_c --quiet /repo"#;

#[test]
#[ignore = "`tests/run slow` runs it"]
fn the_real_dnf_and_zypper_install_update_and_remove() {
    for (id, manager, folder) in [("fedora", "dnf", "yum.repos.d"), ("suse", "zypper", "zypp/repos.d")] {
        let rig = Rig::up(&["cp1"]);
        rig.on("cp1", &format!("mkdir -p /var/lib/apt/lists/partial /etc/{folder} /etc/dnf/vars; echo 1 >/etc/dnf/vars/releasever
            echo 'deb [trusted=yes] file:/parts/rpm-tools ./' >/etc/apt/sources.list
            apt-get update; apt-get install -y --no-install-recommends createrepo-c rpm {manager}
            rm /etc/os-release; echo ID={id} >/etc/os-release
            printf '[test]\\nname=test\\nbaseurl=file:///repo\\ngpgcheck=0\\nmetadata_expire=0\\nautorefresh=1\\n' >/etc/{folder}/test.repo"));
        let play = |keys: &str| {
            let book = format!("tasks = [{{ name = 'a', resource = {{ kind = 'package', {keys} }} }}]");
            std::fs::write(rig.path("book.toml"), book).unwrap();
            rig.kprov("run book.toml").exits(0).says("1 change");
            rig.kprov("run book.toml").exits(0).says("no changes");
            rig.on("cp1", "rpm -qa --qf '%{NAME}-%{VERSION}\\n' | sort | xargs")
        };
        rig.on("cp1", &format!("set -- 1; {PUBLISH}"));

        assert_eq!(play("names = ['app', 'kubelet']"), "app-1 kubelet-1");
        rig.on("cp1", &format!("set -- 2; {PUBLISH}"));
        assert_eq!(play("state = 'latest'"), "app-2 kubelet-1");
        assert_eq!(play("names = ['app'], state = 'absent'"), "kubelet-1");
    }
}
