use crate::rig::Rig;

const FILES: &str = "find /etc /usr/local /opt /var/lib -path /var/lib/sudo -prune -o -type f -print0 | sort -z | xargs -0 sha256sum";

#[test]
fn reset_puts_back_every_file_keeps_later_edits_and_a_new_cluster_can_be_built() {
    let rig = Rig::up(&["cp1"]);
    rig.set("all.dns.search = ['lab.example.org']\ncluster.etcd.backup = {}");
    rig.on("cp1", "mkdir /etc/containerd; printf 'version = 3\n# mine\nroot = \"/srv/containerd\"\n' >/etc/containerd/config.toml");
    let before = rig.on("cp1", FILES);
    rig.kprov("apply").exits(0);
    let ca = rig.on("cp1", "echo '192.0.2.9 later' >>/etc/hosts; cat /etc/kubernetes/pki/ca.crt");
    rig.on("cp1", "echo 'left by a reboot' >/usr/local/bin/.kubelet.kprov-staged.99");

    rig.kprov("reset --all").exits(2).says("cp1: wipe Kubernetes");
    rig.kprov("reset --all --yes").exits(0);

    rig.on("cp1", "grep later /etc/hosts; sed -i /later/d /etc/hosts; ! pgrep '^(containerd|etcd|kube)'");
    let after = rig.on("cp1", FILES);
    let differing: Vec<&str> = after
        .lines()
        .chain(before.lines())
        .filter(|line| !after.contains(line) || !before.contains(line))
        .collect();
    assert_eq!(differing, [""; 0]);
    rig.kprov("apply").exits(0);
    assert_ne!(rig.on("cp1", "cat /etc/kubernetes/pki/ca.crt"), ca);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_volume_that_cannot_be_unmounted_stops_the_reset_and_keeps_its_data() {
    let rig = Rig::built(&["cp1"], "");
    let volume = "/var/lib/kubelet/pods/1/volumes/my nfs";
    rig.on("cp1", &format!("mkdir -p '{volume}'; mount -t tmpfs tmpfs '{volume}'; cd '{volume}'; echo rows >orders.db; setsid sleep 600 >/dev/null 2>&1 &"));

    rig.kprov("reset --all --yes")
        .exits(1)
        .says(&format!("nothing is deleted while this is mounted: {volume}"));

    assert_eq!(
        rig.on("cp1", &format!("cat '{volume}/orders.db'; test -e /etc/kubernetes/pki/ca.key")),
        "rows"
    );
}
