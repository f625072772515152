//! An adopted cluster leaves kubespray's layout behind.

use super::add_ons::{APPLY, PRETENCE, edit, offer};
use super::{early_secret, set_host_etcd};
use crate::rig::Rig;
use crate::support::{as_kubespray, take_offer, version_of};

#[test]
#[ignore = "`tests/run slow` runs it"]
fn with_etcd_on_a_worker_it_is_adopted_grows_moves_its_endpoint_loses_its_first_control_plane_and_is_upgraded_with_its_coredns()
 {
    let rig = Rig::with_network(&["cp1", "w1", "cp2", "cp3"]);
    let script = |call: &str| as_kubespray("1.33.4", "rig.test", &format!("etcd=192.0.2.12; {call}"));
    let with_old_version =
        |more: &str| set_host_etcd(&rig, &format!("[cluster]\nkubernetes = '1.33.4'\n{more}"));
    with_old_version("[hosts.w1]\nroles = ['worker', 'etcd']");
    rig.kprov("apply --limit cp1,w1 --tags programs,containerd,import-images").exits(0);
    rig.on("w1", &script("host_etcd"));
    let certificates = rig.on("w1", "cd /etc/ssl; tar -c etcd/ssl/ca.pem etcd/ssl/node-cp1* | base64 -w 0");
    rig.on("cp1", &format!("echo {certificates} | base64 -d | tar -x -C /etc/ssl"));
    rig.on("cp1", &script("control_plane addon"));
    rig.on("w1", &script("node w1 192.0.2.12; join w1"));
    with_old_version("");
    ["cp2", "cp3"].iter().for_each(|name| rig.unset("/hosts", name));
    let running = || ["cp1", "w1"].map(|host| rig.on(host, super::PROCESSES));
    let before = running();

    rig.kprov("adopt --yes").exits(0).says(r#"+roles = ["worker", "etcd"]"#);
    take_offer(&rig.path(""), "");
    rig.kprov("plan --exit-code").exits(0);
    assert_eq!((running(), rig.etcd()), (before, "cp1=- w1=up".into()));

    let plane = |(name, last): (&str, u8)| {
        let plugins = format!("cni_plugins.version = '{}'", version_of("cni"));
        format!(
            "hosts.{name} = {{ address = '192.0.2.{last}', roles = ['control-plane', 'etcd'], {plugins} }}\n"
        )
    };
    let planes = [("cp2", 13), ("cp3", 14)].map(plane).concat();
    take_offer(&rig.path(""), &planes);
    rig.kprov("apply --yes").exits(0);
    rig.unset("/cluster", "endpoint");
    rig.kprov("apply --yes").exits(0).says("finish-move");

    rig.kill("cp1");
    rig.kprov("remove cp1 --yes").exits(0);
    rig.unset("/hosts", "cp1");

    let kubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf -n kube-system";
    let objects = include_str!("../../support/kubespray_add_ons.yaml");
    ["w1", "cp2", "cp3"].iter().for_each(|host| drop(rig.on(host, &format!("touch {PRETENCE}"))));
    rig.on(
        "cp2",
        &format!("{kubectl} apply -f - <<'END'\n{objects}END\n{kubectl} rollout status deployment"),
    );
    offer(&rig, "coredns");
    rig.kprov(APPLY).exits(0);
    let image = || rig.on("cp2", &format!("{kubectl} get deployment coredns -o jsonpath={{..image}}"));
    assert_eq!(image(), "rig.test/coredns:v1.12.0");
    edit(&rig, "cluster.kubernetes = '1.34.3'");
    rig.kprov(APPLY).exits(0);

    assert_eq!(image(), "rig.test/coredns:v1.12.1");
    assert_eq!(rig.status("version"), "w1=1.34.3 cp2=1.34.3 cp3=1.34.3");
    assert_eq!(early_secret(&rig, "cp3"), "written-before-adoption");
}
