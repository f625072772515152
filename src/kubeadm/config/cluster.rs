//! The ClusterConfiguration and kube-proxy's. Only the `[all]` layer's patches reach them.

use serde_json::{Value, json};

use super::{api_server, arguments, component_files, is_v1beta4, of_kind};
use crate::diagnostic::Result;
use crate::document::patch::Edit;
use crate::document::without_blanks;
use crate::facts::etcd_storage::DEFAULT_DATA_DIR;
use crate::facts::paths;
use crate::facts::survey::UNKNOWN_ADDRESS;
use crate::inventory::network::ProxyMode;
use crate::inventory::patching::{self, Patched};
use crate::inventory::values::Endpoint;
use crate::inventory::{Inventory, Target};
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::text::{https_url, joined};

pub fn cluster(inventory: &Inventory, stage: Stage) -> Result<Patched> {
    let mut patched = as_if_stacked(inventory, stage)?;
    let [ca, cert, key] = match &inventory.cluster.etcd.external {
        Some(_) => super::files::EXTERNAL_ETCD,
        None => [
            paths::ETCD_CA,
            "/etc/kubernetes/pki/apiserver-etcd-client.crt",
            "/etc/kubernetes/pki/apiserver-etcd-client.key",
        ],
    };
    let own = inventory
        .etcd_members()
        .map(|host| https_url(host.address.map_or(UNKNOWN_ADDRESS, |own| own.0), 2379));
    let theirs = inventory
        .cluster
        .etcd
        .external
        .iter()
        .flat_map(|external| &external.endpoints)
        .map(|url| url.0.clone());
    if !inventory.has_stacked_etcd() {
        let endpoints: Vec<String> = own.chain(theirs).collect();
        let mut external = json!({"endpoints": endpoints, "caFile": ca, "certFile": cert, "keyFile": key});
        // A patch may name other files, as an adopted cluster has them.
        if let Some(patch) = patched.document["etcd"].get("external") {
            json_patch::merge(&mut external, patch);
        }
        patched.document["etcd"] = json!({"external": external});
    }
    Ok(patched)
}

/// For the phases that make etcd's certificates and manifest, which do nothing for an etcd elsewhere.
pub fn cluster_with_local_etcd(inventory: &Inventory, more_arguments: &[(&str, &str)]) -> Result<Value> {
    let mut document = as_if_stacked(inventory, Stage::Off)?.document;
    crate::document::leaves::remove(&mut document, &["etcd", "external"]);
    if !more_arguments.is_empty() {
        let more = arguments::encode(inventory, more_arguments.iter().copied());
        Edit::Strategic(json!({"etcd": {"local": {"extraArgs": more}}})).apply(&mut document, |_| false)?;
    }
    Ok(document)
}

fn as_if_stacked(inventory: &Inventory, stage: Stage) -> Result<Patched> {
    let (cluster, network) = (&inventory.cluster, &inventory.network);
    let [api, manager, scheduler, etcd] =
        arguments::of_all(inventory, stage).map(|flags| flags.extra_args(inventory));
    let sans = cluster.cert_sans.iter().map(|name| name.to_lowercase());
    let sans = sans.chain(cluster.virtual_ip.iter().map(|vip| vip.address.0.to_string()));
    let sans = sans.chain(cluster.uses_loopback().then(|| "127.0.0.1".into()));
    let sans: indexmap::IndexSet<String> = [cluster.endpoint().host].into_iter().chain(sans).collect();
    let disabled =
        |add_on: KubeadmAddOn| (is_v1beta4(inventory) && !add_on.is_wanted(inventory)).then_some(true);
    // 1.24 takes this registry for a mirror, and would flatten CoreDNS's path.
    let dns_of_1_24 =
        (cluster.minor() == 24 && cluster.image_repository.is_none()).then_some("registry.k8s.io/coredns");
    // kubeadm mounts only this folder. With the argument alone, the data would be lost with the container.
    let data_dir = cluster.etcd.own_data_dir().unwrap_or(DEFAULT_DATA_DIR);
    let volumes = |pod| component_files::volume(cluster, pod, stage).map(Vec::from_iter);
    let fields = json!({
        "clusterName": cluster.name,
        "kubernetesVersion": format!("v{}", cluster.kubernetes),
        "controlPlaneEndpoint": cluster.endpoint(),
        "imageRepository": cluster.image_repository(),
        "encryptionAlgorithm": cluster.certificates.key_algorithm,
        "certificateValidityPeriod": cluster.certificates.valid_for,
        "caCertificateValidityPeriod": cluster.certificates.ca_valid_for,
        "networking": {
            "dnsDomain": cluster.domain(),
            "podSubnet": joined(network.pod_ranges(), ","),
            "serviceSubnet": joined(network.service_ranges(), ","),
        },
        "apiServer": {
            "certSANs": sans,
            "extraArgs": api,
            "extraVolumes": ([volumes(Target::KubeApiserver)?, api_server::volumes(&cluster.api_server, stage)].concat()),
        },
        "controllerManager": {"extraArgs": manager, "extraVolumes": volumes(Target::KubeControllerManager)?},
        "scheduler": {"extraArgs": scheduler, "extraVolumes": volumes(Target::KubeScheduler)?},
        "etcd": {"local": {
            "dataDir": data_dir,
            "imageRepository": cluster.etcd.image_repository,
            "imageTag": cluster.etcd.image_tag,
            "extraArgs": etcd,
        }},
        "dns": {
            "imageRepository": cluster.coredns.image_repository.as_deref().or(dns_of_1_24),
            "imageTag": cluster.coredns.image_tag,
            "disabled": disabled(KubeadmAddOn::Coredns),
        },
        "proxy": {"disabled": disabled(KubeadmAddOn::KubeProxy)},
    });
    let mut document = of_kind(inventory, "ClusterConfiguration", fields);
    // Present even when empty, so that a patch can append below them.
    json_patch::merge(&mut document, &json!({"controllerManager": {}, "scheduler": {}, "dns": {}}));
    patching::apply(document, &inventory.shared, Target::KubeadmCluster, |_| false)
}

pub fn kube_proxy(inventory: &Inventory) -> Result<Patched> {
    let proxy = &inventory.network.kube_proxy;
    let metrics = proxy
        .metrics_address
        .clone()
        .map(|address| Endpoint { port: address.port.or(Some(10249)), ..address });
    let document = without_blanks(json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "mode": proxy.mode,
        "ipvs": {"strictARP": (proxy.mode == ProxyMode::Ipvs).then_some(proxy.strict_arp.unwrap_or(true))},
        "metricsBindAddress": metrics,
        "nodePortAddresses": proxy.node_port_addresses,
        "featureGates": inventory.cluster.feature_gates,
    }));
    patching::apply(document, &inventory.shared, Target::KubeProxy, |_| false)
}
