//! A live node gets another address.

use crate::rig::Rig;
use crate::support::{Ran, eventually, renumber};

const APPLY: &str = "apply --yes --accept-new-host-keys";

fn addresses(rig: &Rig) -> String {
    rig.kubectl(r#"get nodes -o jsonpath='{..addresses[?(@.type=="InternalIP")].address}'"#)
}

fn peer_urls(rig: &Rig) -> String {
    let pki = "/etc/kubernetes/pki/etcd";
    let ask = format!(
        "echo {{}} | kubectl --kubeconfig /dev/null --server https://127.0.0.1:2379 --certificate-authority {pki}/ca.crt \
        --client-certificate {pki}/peer.crt --client-key {pki}/peer.key create --raw /v3/cluster/member/list -f -"
    );
    let list: serde_json::Value = serde_json::from_str(&rig.on("cp1", &ask)).unwrap();
    let mut urls =
        Vec::from_iter(list["members"].as_array().unwrap().iter().map(|one| one["peerURLs"].to_string()));
    urls.sort();
    urls.concat().replace("https://192.0.2", "").replace(['"', '[', ']'], "")
}

#[track_caller]
fn assert_forgets(rig: &Rig, host: &str, last: u8) {
    let look = format!(
        "grep -rlswF 192.0.2.{last} /etc/kubernetes /etc/hosts /etc/etcd.env /var/lib/kubelet/*.* || true"
    );
    assert_eq!(rig.on(host, &look), "");
}

fn applied(rig: &Rig) -> Ran {
    let ran = rig.kprov(APPLY);
    println!("{}", ran.all());
    ran.exits(0)
}

#[test]
fn a_worker_and_then_a_lone_control_plane_change_their_addresses_and_a_copy_of_a_node_is_refused() {
    let rig = Rig::built(&["cp1", "w1"], "");
    rig.mark();
    let worker = "hosts.w1.address = '192.0.2.22'";
    rig.set(&format!("{worker}\nhosts.w1.ssh.host = '192.0.2.12'"));
    rig.kprov(APPLY).exits(2).says("the machine does not have it");

    rig.on("w1", &renumber(12, 22));
    rig.set(worker);
    rig.kprov(&format!("{APPLY} --limit w1")).exits(2).says("every node must learn of it");
    let report = |boot: &str| {
        rig.kubectl(&format!(
            r#"patch node w1 --subresource status -p '{{"status": {{"nodeInfo": {{"bootID": "{boot}"}}}}}}'"#
        ))
    };
    report("another");
    rig.kprov(APPLY).exits(1).says("another machine still reports as that node");
    report(&rig.on("w1", "cat /proc/sys/kernel/random/boot_id"));
    rig.kprov("plan").exits(0).says("change the node's address from 192.0.2.12 to 192.0.2.22");
    applied(&rig);
    assert_eq!(addresses(&rig), "192.0.2.11 192.0.2.22");

    rig.on("cp1", &renumber(11, 21));
    rig.set(&format!("{worker}\nhosts.cp1.address = '192.0.2.21'"));
    applied(&rig).says("the API is down during the restart");
    assert_eq!((addresses(&rig), peer_urls(&rig)), ("192.0.2.21 192.0.2.22".into(), ".21:2380".into()));
    ["cp1", "w1"].iter().for_each(|host| [11, 12].iter().for_each(|old| assert_forgets(&rig, host, *old)));
    rig.assert_marked();
    rig.kprov("plan --exit-code").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn one_control_plane_of_three_changes_its_address_also_while_it_has_both_and_after_a_killed_run() {
    let rig = Rig::built(&["cp1", "cp2", "cp3"], "");
    rig.mark();
    let servers = || ["cp2", "cp3"].map(|host| rig.on(host, "pgrep -l '^(etcd|kube-apiserver)$'"));
    let before = servers();
    rig.on("cp1", &renumber(11, 21));
    let first = "hosts.cp1.address = '192.0.2.21'";
    rig.set(first);
    let mut cut_off = rig.spawn(APPLY);
    eventually("a manifest has changed", || {
        rig.try_on("cp1", "grep -qF 192.0.2.21 /etc/kubernetes/manifests/etcd.yaml").status == 0
    });
    cut_off.kill().unwrap();
    cut_off.wait().unwrap();
    ["cp1", "cp2", "cp3"].iter().for_each(|host| drop(rig.on(host, "flock /var/lib/kprov/lock true")));
    rig.kprov("remove cp3 --yes").exits(2).says("only `apply` does that");
    applied(&rig);
    assert_eq!((peer_urls(&rig), servers()), (".12:2380.13:2380.21:2380".into(), before));
    assert_forgets(&rig, "cp1", 11);

    rig.on("cp2", "ip address add 192.0.2.22/24 dev eth0");
    rig.on("cp3", "ip address add 192.0.2.23/24 dev eth0");
    let second = format!("{first}\nhosts.cp2.address = '192.0.2.22'");
    rig.set(&format!("{second}\nhosts.cp3.address = '192.0.2.23'"));
    rig.kprov(APPLY).exits(2).says("have no quorum");
    rig.set(&second);
    applied(&rig);
    assert_eq!(peer_urls(&rig), ".13:2380.21:2380.22:2380");
    assert_eq!(rig.etcd(), "cp1=up cp2=up cp3=up");
    rig.assert_marked();
    rig.kprov("plan --exit-code").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_control_plane_with_etcd_as_a_service_changes_its_address() {
    let rig = Rig::up(&["cp1"]);
    crate::adopting::set_host_etcd(&rig, "");
    rig.kprov("apply").exits(0);
    rig.mark();
    rig.on("cp1", &renumber(11, 21));
    crate::adopting::set_host_etcd(&rig, "[hosts.cp1]\naddress = '192.0.2.21'");

    applied(&rig);

    assert_eq!(peer_urls(&rig), ".21:2380");
    assert_forgets(&rig, "cp1", 11);
    rig.assert_marked();
    rig.kprov("plan --exit-code").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_node_takes_the_address_on_an_interface_or_in_a_subnet() {
    let rig = Rig::up(&["cp1"]);
    rig.on("cp1", "ip link add lan type veth; ip link set lan up; ip address add 198.51.100.5/24 dev lan");
    let choose = |key: &str| {
        rig.set(&format!("all.{key}\nhosts.cp1.ssh.host = '192.0.2.11'"));
        rig.unset("/hosts/cp1", "address");
    };
    choose("address_interface = 'eth7'");
    rig.kprov("apply").exits(1).says("no IPv4 address fits").says("198.51.100.5 on lan");

    choose("address_interface = 'lan'");
    applied(&rig);
    assert_eq!(addresses(&rig), "198.51.100.5");

    choose("address_subnets = ['192.0.2.0/24', '198.51.100.0/24']");
    rig.kprov("plan --exit-code").exits(0);
    choose("address_subnets = ['192.0.2.0/24']");
    applied(&rig).says("from 198.51.100.5 to 192.0.2.11");
    assert_eq!(addresses(&rig), "192.0.2.11");
}
