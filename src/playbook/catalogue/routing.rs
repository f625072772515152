//! The objects that `network.metallb` and `network.calico` stand for. They follow the chart that brings their CRDs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::document::without_blanks;
use crate::inventory::local::Secret;
use crate::inventory::network::Network;
use crate::inventory::routing::{Bgp, BgpPeer, Calico, MetalLb};
use crate::inventory::values::{Label, VariableName};

#[derive(Default)]
pub struct Configuration {
    pub objects: Vec<Value>,
    /// What the objects name as `${NAME}`.
    pub secrets: BTreeMap<VariableName, Secret>,
}

/// `None` for an add-on that has no such settings.
pub fn of(name: &str, network: &Network, has_calico_api_server: bool) -> Option<Configuration> {
    match name {
        "metallb" => Some(metallb(&network.metallb)),
        "calico" => Some(calico(&network.calico, has_calico_api_server)),
        _ => None,
    }
}

impl Configuration {
    fn add(&mut self, api_version: &str, kind: &str, name: &str, spec: Value) {
        self.objects.push(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": without_blanks(spec)}));
    }

    /// Adds the peer's password as a Secret, and returns that Secret's name.
    fn add_password(&mut self, name: &Label, peer: &BgpPeer, namespace: Option<&str>) -> Option<String> {
        let (variable, secret) = (name.replace('-', "_"), format!("bgp-{name}"));
        self.secrets.insert(variable.clone().try_into().ok()?, peer.password.clone()?);
        self.objects.push(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": without_blanks(json!({"name": secret, "namespace": namespace})),
            "type": "kubernetes.io/basic-auth",
            "stringData": {"password": format!("${{{variable}}}")},
        }));
        Some(secret)
    }
}

fn metallb(settings: &MetalLb) -> Configuration {
    const API: &str = "metallb.io/v1beta1";
    let mut made = Configuration::default();
    for (name, pool) in &settings.pools {
        made.add(
            API,
            "IPAddressPool",
            name,
            json!({"addresses": pool.addresses, "autoAssign": pool.auto_assign}),
        );
        let kind = if pool.layer2 || settings.bgp.is_none() { "L2Advertisement" } else { "BGPAdvertisement" };
        made.add(API, kind, name, json!({"ipAddressPools": [name]}));
    }
    let Some(Bgp { asn, peers }) = &settings.bgp else { return made };
    for (name, peer) in peers {
        let secret = made.add_password(name, peer, None);
        let spec = json!({
            "myASN": asn,
            "peerASN": peer.asn,
            "peerAddress": peer.address,
            "ebgpMultiHop": peer.multihop.then_some(true),
            "passwordSecret": {"name": secret},
        });
        made.add("metallb.io/v1beta2", "BGPPeer", name, spec);
    }
    made
}

fn calico(settings: &Calico, has_api_server: bool) -> Configuration {
    const NAMESPACE: &str = "calico-system";
    const RBAC: &str = "rbac.authorization.k8s.io";
    // Calico's API server validates what the CRDs behind it would take unchecked.
    let api = if has_api_server { "projectcalico.org/v3" } else { "crd.projectcalico.org/v1" };
    let (mut made, mut secrets) = (Configuration::default(), Vec::new());
    let Some(Bgp { asn, peers }) = &settings.bgp else { return made };
    made.add(api, "BGPConfiguration", "default", json!({"asNumber": asn}));
    for (name, peer) in peers {
        let secret = made.add_password(name, peer, Some(NAMESPACE));
        let password =
            secret.as_ref().map(|secret| json!({"secretKeyRef": {"name": secret, "key": "password"}}));
        made.add(
            api,
            "BGPPeer",
            name,
            json!({"peerIP": peer.address, "asNumber": peer.asn, "password": password}),
        );
        secrets.extend(secret);
    }
    if !secrets.is_empty() {
        let (version, metadata) =
            (format!("{RBAC}/v1"), json!({"name": "bgp-passwords", "namespace": NAMESPACE}));
        let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": secrets, "verbs": ["get", "list", "watch"]});
        made.objects
            .push(json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": [rule]}));
        made.objects.push(json!({
            "apiVersion": version,
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "bgp-passwords"},
            "subjects": [{"kind": "ServiceAccount", "name": "calico-node", "namespace": NAMESPACE}],
        }));
    }
    made
}
