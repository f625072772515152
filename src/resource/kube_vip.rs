//! kube-vip as a static pod. It starts only once the host is a control plane, so init never depends on it.

use serde_json::json;

use super::change::Change;
use super::{Need, OWNED_HEADER, Resource};
use crate::diagnostic::Result;
use crate::document;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::{Machine, Survey};
use crate::inventory::cluster::VipProvider;
use crate::inventory::values::Version;
use crate::shell::Script;

const REPOSITORY: &str = "ghcr.io/kube-vip/kube-vip";
pub const MANIFEST: &str = "/etc/kubernetes/manifests/kube-vip.yaml";
const ADMIN: &str = "/etc/kubernetes/admin.conf";

/// The inventory's, or else the one that runs. `None` without kube-vip.
pub fn image(survey: &Survey) -> Option<String> {
    let vip =
        survey.inventory.cluster.virtual_ip.as_ref().filter(|vip| vip.provider == VipProvider::KubeVip)?;
    let running = survey.control_plane_machines().find_map(|plane| {
        let pod = document::from_yaml(&plane.facts.seen.text(MANIFEST), MANIFEST).ok()?;
        Version::find_in(pod["spec"]["containers"][0]["image"].as_str()?.strip_prefix(REPOSITORY)?)
    });
    let standard =
        || format!("{REPOSITORY}:v{}", running.unwrap_or_else(|| survey.default_version("kube-vip")));
    Some(vip.image.as_deref().map_or_else(standard, String::from))
}

/// It reads admin.conf only when it starts, so a standby would keep a certificate until that has expired.
pub fn restart() -> Script {
    Script::new(r#"pid=$(process kube-vip); [ -z "$pid" ] || end_process "$pid" 15"#)
}

pub struct KubeVip<'a>(pub Machine<'a>);

impl Resource for KubeVip<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([MANIFEST])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, cluster) = (self.0, &self.0.inventory.cluster);
        let Some(vip) = cluster.virtual_ip.as_ref().filter(|vip| vip.provider == VipProvider::KubeVip) else {
            let mut change = Change::new("remove kube-vip");
            if seen.text(MANIFEST).starts_with(OWNED_HEADER) {
                change.remove(seen, MANIFEST);
            }
            return Ok(change.into());
        };
        let (address, port) = (vip.address.0.to_string(), cluster.api_port().to_string());
        let settings = [
            ("address", address.as_str()),
            ("port", &port),
            ("vip_interface", machine.interface()),
            ("vip_subnet", if vip.address.0.is_ipv6() { "128" } else { "32" }),
            ("vip_nodename", machine.name()),
            ("cp_namespace", "kube-system"),
            ("cp_enable", "true"),
            ("vip_arp", "true"),
            ("vip_leaderelection", "true"),
        ];
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "kube-vip", "namespace": "kube-system"},
            "spec": {
                "containers": [{
                    "name": "kube-vip",
                    "image": image(machine.survey),
                    "args": ["manager"],
                    "env": settings.map(|(name, value)| json!({"name": name, "value": value})),
                    "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"], "drop": ["ALL"]}},
                    "volumeMounts": [{"name": "kubeconfig", "mountPath": ADMIN, "readOnly": true}],
                }],
                "hostNetwork": true,
                "hostAliases": [{"ip": "127.0.0.1", "hostnames": ["kubernetes"]}],
                "priorityClassName": "system-node-critical",
                "volumes": [{"name": "kubeconfig", "hostPath": {"path": ADMIN, "type": "File"}}],
            },
        });
        let mut change = Change::new("hold the virtual IP with kube-vip");
        change.write(seen, MANIFEST, format!("{OWNED_HEADER}{}", document::to_yaml(&pod)?), 0o600);
        Ok(change.into())
    }
}
