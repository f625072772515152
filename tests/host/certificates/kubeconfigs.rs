//! Kubeconfigs, with the real kubectl, ssh and API server as their judges.

use std::fs;
use std::process::Child;

use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::{Ran, eventually, part, run};

fn kubectl(rig: &Rig, files: &str, words: &str) -> Ran {
    let mut command = rig.outside(part("kubernetes/1.34.3/bin/kubectl").to_str().unwrap());
    run(command.env("KUBECONFIG", files).args(words.split(' ')))
}

fn listed(rig: &Rig) -> Vec<Value> {
    rig.kprov("kubeconfig --list --output json").exits(0).json()["kubeconfigs"].as_array().unwrap().clone()
}

struct Tunnel(Child);

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_persons_kubeconfig_has_their_groups_and_lifetime_is_recorded_and_merges_into_their_own() {
    let rig = Rig::built(&["cp1"], "");
    rig.kubectl("create clusterrolebinding developers --clusterrole view --group developers");
    assert!(listed(&rig).is_empty());
    // An upgrade that is still to come makes no difference.
    rig.set("cluster.kubernetes = '1.35.0'");

    let (user, odd) = ("-ada'$(id)é", "cn=\"a\",ou=b");
    rig.kprov(&format!("kubeconfig --user={user} --group developers --group {odd} --valid-for 2h --out ada"))
        .exits(0);

    let known = kubectl(&rig, "ada", "auth whoami -o json").exits(0).json()["status"]["userInfo"].take();
    assert_eq!(known["username"], user);
    assert!(
        ["developers", odd].iter().all(|group| known["groups"].as_array().unwrap().contains(&json!(group)))
    );
    // The controller manager fills the role `view` some time after it starts.
    eventually("ada may view", || kubectl(&rig, "ada", "get configmaps").status == 0);
    kubectl(&rig, "ada", "get secrets").exits(1).says("Forbidden");
    let entry = listed(&rig).remove(0);
    let time = |key: &str| humantime::parse_rfc3339(entry[key].as_str().unwrap()).unwrap();
    assert_eq!(time("expires").duration_since(time("handed_out")).unwrap().as_secs() / 3600, 2);
    let hash = "openssl x509 -pubkey -noout -in /etc/kubernetes/pki/ca.crt | openssl pkey -pubin -outform der | sha256sum";
    assert_eq!(entry["ca"], format!("sha256:{}", &rig.on("cp1", hash)[..64]));
    assert_eq!([&entry["user"], &entry["groups"]], [&json!(user), &json!([odd, "developers"])]);
    rig.kprov("kubeconfig --user bob --valid-for 20y").exits(1).says("the CA expires sooner");

    kubectl(&rig, "own", "config set-context work --cluster work --namespace mine").exits(0);
    kubectl(&rig, "own", "config use-context work").exits(0);
    for words in ["--merge", "--merge --user bob", "--merge --user bob --group developers"] {
        run(rig.command(&format!("kubeconfig {words}")).env("KUBECONFIG", "absent:own")).exits(0);
    }
    assert_eq!(kubectl(&rig, "own", "config current-context").stdout, "work\n");
    kubectl(&rig, "own", "--context kubernetes-admin@test get secrets").exits(0);
    kubectl(&rig, "own", "--context bob@test get configmaps").exits(0);
    assert_eq!(
        Vec::from_iter(listed(&rig).iter().map(|one| one["user"].clone())),
        [user, "bob", "bob", "kubernetes-admin"]
    );

    rig.on("cp1", "systemctl stop kubelet; pkill -9 kube-apiserver");
    rig.kprov("kubeconfig --user eve --out eve").exits(1).says("kprov doctor");
    rig.kprov("kubeconfig --list").exits(1);
    rig.kprov("kubeconfig --out admin").exits(0).says("will not show this kubeconfig");
    assert!(!rig.path("eve").exists() && rig.path("admin").exists());
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_kubeconfig_works_from_behind_nat_and_through_a_bastions_tunnel_or_proxy() {
    let rig = Rig::up(&["cp1", "w1"]);
    rig.kprov("apply --limit cp1").exits(0);
    rig.on("cp1", "ip address add 192.0.2.99/32 dev eth0");
    let alias = format!("192.0.2.99 {}\n", rig.on("cp1", "cat /etc/ssh/ssh_host_ed25519_key.pub"));
    fs::write(rig.path("known_hosts"), fs::read_to_string(rig.path("known_hosts")).unwrap() + &alias)
        .unwrap();
    run(rig.outside("ip").args(["route", "add", "unreachable", "192.0.2.11/32"])).exits(0);

    rig.set("hosts.cp1.ssh.host = '192.0.2.99'");
    rig.kprov("kubeconfig --out nat").exits(0).says("names 192.0.2.99:6443");
    kubectl(&rig, "nat", "get node cp1").exits(0);

    rig.set("hosts.cp1.ssh.bastion = '192.0.2.12'");
    let forward = "-N -L 16443:192.0.2.11:6443";
    rig.kprov("kubeconfig --out direct")
        .exits(0)
        .says(&format!("ssh {forward} -J 'ops@192.0.2.12' 'ops@192.0.2.11'"));
    rig.kprov("kubeconfig --out tunnel --server localhost:16443").exits(0).omits("warning");
    rig.kprov("kubeconfig --out proxy --proxy-url socks5://localhost:1080").exits(0).omits("warning");
    let options = format!("-F none -o UserKnownHostsFile=known_hosts -D 1080 {forward} -i");
    let _tunnel = Tunnel(
        rig.outside("ssh").args(options.split(' ')).arg(part("key")).arg("ops@192.0.2.12").spawn().unwrap(),
    );

    for file in ["tunnel", "proxy"] {
        eventually("the tunnel is open", || kubectl(&rig, file, "get node cp1").status == 0);
    }
    kubectl(&rig, "direct", "get node cp1").exits(1);
}
