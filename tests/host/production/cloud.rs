use super::converge;
use crate::add_ons::{config_map, manifest};
use crate::rig::Rig;

const EXTERNAL: &str = "network.plugin = 'bridge'
    cluster.cloud_provider = 'external'
    hosts.cp1.provider_id = 'test://one'";
/// Once its add-on is installed, it does to each node what a cloud's controller does.
const CONTROLLER: &str = r#"export KUBECONFIG=/etc/kubernetes/admin.conf
(
    until kubectl get configmap controller; do sleep 1; done
    sleep 15
    for node in cp1 w1; do
        kubectl patch node $node --subresource status -p '{"status": {"addresses": [{"type": "InternalIP", "address": "198.51.100.1"}]}}'
        kubectl taint node $node node.cloudprovider.kubernetes.io/uninitialized-
    done
) >/dev/null 2>&1 &"#;

#[test]
#[ignore = "`tests/run slow` runs it"]
fn nodes_without_addresses_get_their_routes_and_a_run_waits_only_for_a_controller_that_it_installs() {
    let rig = Rig::up(&["cp1", "w1"]);
    rig.set(EXTERNAL);

    rig.kprov("apply").exits(0).says("it stays tainted until a cloud controller runs");

    assert_eq!(rig.kubectl("get node cp1 -o jsonpath={.spec.providerID}{.status.addresses}"), "test://one");
    rig.on("cp1", "grep -q 'endpoint .* 192.0.2.12' /etc/kubernetes/kprov/network/peers");
    rig.kprov("doctor").exits(3).says("no cloud controller has initialised the node");

    let add_on = manifest(&rig, "cloud", &[config_map("controller", serde_json::json!({}))]);
    let settings = format!(
        "{EXTERNAL}\nhosts.w1.provider_id = 'test://two'\ncluster.cloud_controller = 'cloud'\n{add_on}"
    );
    rig.set(&settings);
    rig.kprov("verify").exits(1).says("see the log of the add-on cloud");
    rig.on("cp1", CONTROLLER);
    converge(&rig, &settings);

    assert!(!rig.kubectl("get nodes -o yaml").contains("cloudprovider.kubernetes.io/uninitialized"));
    assert_eq!(rig.kubectl("get node w1 -o jsonpath={.spec.providerID}"), "test://two");
    rig.back_up();
    rig.kprov("doctor").exits(0);
    rig.set(&settings.replace("//two", "//three"));
    rig.kprov("plan").says("provider_id cannot change from test://two to test://three");
}
