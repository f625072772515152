//! What kprov tells a host's other managers. Here they are only names of units; the lab has real ones.

use crate::rig::Rig;

const PREPARE: &str = "--tags coexistence,swap,sysctls,host-names";
const TEMPLATE: &str = "/etc/cloud/templates/hosts.debian.tmpl";

#[test]
fn each_manager_that_a_host_has_gets_its_setting_and_reset_takes_them_all_back() {
    let rig = Rig::up(&["cp1", "w1"]);
    rig.wrap("cp1", "swapoff", "true");
    rig.wrap("cp1", "swapon", "true");
    rig.wrap("cp1", "systemctl", r#"[ "$1" = reload ] || exec /usr/bin/systemctl "$@""#);
    rig.on("cp1", &format!(
        "mkdir -p /etc/cloud/templates /etc/NetworkManager /etc/fapolicyd /run/systemd/netif; touch /run/systemd/netif/state
        echo '# change {TEMPLATE} instead' | tee {TEMPLATE} >>/etc/hosts
        printf 'net.ipv4.ip_forward=0\\nvm.swappiness = 1\\n' >/etc/sysctl.conf
        echo https_proxy=http://proxy.test >/run/stand-in/environment
        for unit in systemd-networkd NetworkManager fapolicyd zramswap; do
            printf '[Service]\\nExecStart=/usr/bin/sleep 600\\n[Install]\\nWantedBy=multi-user.target\\n' >/etc/systemd/system/$unit.service
            systemctl enable --now $unit
        done"
    ));
    let theirs =
        || rig.on("cp1", &format!("cat {TEMPLATE} /etc/sysctl.conf; systemctl is-enabled zramswap || true"));
    let ours =
        |host| rig.on(host, "find /etc -name '*kprov*' -type f ! -path '/etc/sysctl.d/*' | sort | xargs");
    let before = theirs();

    rig.kprov(&format!("apply {PREPARE}")).exits(0);

    let after = theirs();
    assert!(after.contains("192.0.2.11 api.test.internal"), "{after}");
    assert!(
        after.ends_with("# kprov sets this: net.ipv4.ip_forward=0\nvm.swappiness = 1\ndisabled"),
        "{after}"
    );
    assert_eq!(
        ours("cp1"),
        "/etc/NetworkManager/conf.d/90-kprov.conf /etc/fapolicyd/rules.d/25-kprov.rules /etc/systemd/networkd.conf.d/kprov.conf \
         /etc/systemd/system/kprov-.service.d/kprov-no-proxy.conf /etc/systemd/system/kubelet.service.d/kprov-no-proxy.conf \
         /etc/systemd/system/kubelet.service.d/kprov-swap.conf"
    );
    assert_eq!(ours("w1"), "");
    rig.kprov(&format!("plan --exit-code {PREPARE}")).exits(0);
    rig.kprov("reset --all --yes").exits(0);
    assert_eq!((theirs(), ours("cp1")), (before, String::new()));
}
