//! kube-vip as a static pod. It starts only once the host is a control plane, so init never depends on it.

use serde_json::json;

use super::{Change, Need, OWNED_HEADER, Resource, Restart};
use crate::diagnostic::{Diagnostic, Result};
use crate::document;
use crate::facts::static_pod::StaticPod;
use crate::facts::{Machine, Observation, Probe, Survey};
use crate::inventory::Version;
use crate::inventory::cluster::{VipProvider, VirtualIp};
use crate::inventory::local::Secret;
use crate::inventory::routing::BgpPeer;
use crate::secret::MASK;

const REPOSITORY: &str = "ghcr.io/kube-vip/kube-vip";
pub const MANIFEST: &str = "/etc/kubernetes/manifests/kube-vip.yaml";
/// The oldest whose source has been held against the settings below.
const OLDEST: Version = Version::new(0, 4, 2);
const PEERS: &str = "bgp_peers";
const ADMIN: &str = "/etc/kubernetes/admin.conf";

/// The inventory's, or else the one that runs. `None` without kube-vip.
pub fn image(survey: &Survey) -> Option<String> {
    let vip =
        survey.inventory.cluster.virtual_ip.as_ref().filter(|vip| vip.provider == VipProvider::KubeVip)?;
    let running = survey.control_plane_machines().find_map(|plane| {
        let pod = document::from_yaml(&plane.facts.seen.text(MANIFEST), MANIFEST).ok()?;
        Version::find_in(StaticPod::of(&pod).image.strip_prefix(REPOSITORY)?)
    });
    let standard =
        || format!("{REPOSITORY}:v{}", running.unwrap_or_else(|| survey.default_version("kube-vip")));
    Some(vip.image.as_deref().map_or_else(standard, String::from))
}

/// `None` if its tag is no version. It then counts as new.
fn version_of(image: &str) -> Option<Version> {
    Version::find_in(super::images::name_and_tag(image)?.1)
}

pub fn check_image(image: &str) -> Result<()> {
    match version_of(image).filter(|version| *version < OLDEST) {
        Some(version) => Err(Diagnostic::new(format!("kprov cannot configure kube-vip {version}"))
            .hint(format!("set cluster.virtual_ip.image to {OLDEST} or later"))),
        None => Ok(()),
    }
}

fn settings<'a>(machine: Machine, vip: &'a VirtualIp) -> Result<Vec<(&'a str, String)>> {
    let image = image(machine.survey).unwrap_or_default();
    check_image(&image)?;
    // Before 0.9, `vip_subnet` is appended to the address as it is.
    let is_old = version_of(&image).is_some_and(|version| version < Version::new(0, 9, 0));
    let mut settings = vec![
        ("address", vip.address.0.to_string()),
        ("port", machine.inventory.cluster.api_port().to_string()),
        ("vip_interface", interface(machine).into()),
        (
            if is_old { "vip_cidr" } else { "vip_subnet" },
            if vip.address.0.is_ipv6() { "128" } else { "32" }.into(),
        ),
        ("vip_nodename", machine.name().into()),
        ("cp_namespace", "kube-system".into()),
        ("cp_enable", "true".into()),
        ("vip_arp", vip.bgp.is_none().to_string()),
        ("vip_leaderelection", "true".into()),
    ];
    settings.extend(vip.services.then(|| ("svc_enable", "true".into())));
    if let Some(bgp) = &vip.bgp {
        let peers =
            bgp.peers.values().map(|peer| describe_peer(machine, peer)).collect::<Result<Vec<_>>>()?;
        settings.extend([
            ("bgp_enable", "true".into()),
            ("bgp_routerid", machine.address().to_string()),
            ("bgp_as", bgp.asn.to_string()),
            (PEERS, peers.join(",")),
        ]);
    }
    settings.retain(|(name, _)| vip.env.keys().all(|own| **own != **name));
    settings.extend(vip.env.iter().map(|(name, value)| (&**name, value.to_string())));
    Ok(settings)
}

/// An address that BGP announces belongs to no segment.
pub fn interface(machine: Machine<'_>) -> &str {
    let has_bgp = machine.inventory.cluster.virtual_ip.as_ref().is_some_and(|vip| vip.bgp.is_some());
    if has_bgp { "lo" } else { machine.interface() }
}

/// `ADDRESS:ASN:PASSWORD:MULTIHOP`, a form that has no escapes.
fn describe_peer(machine: Machine, peer: &BgpPeer) -> Result<String> {
    let reveal = |secret: &Secret| if machine.survey.is_offline { Ok(MASK.into()) } else { secret.reveal() };
    let password: String = peer.password.as_ref().map(reveal).transpose()?.unwrap_or_default();
    if password.contains([':', ',', ';', '$']) {
        return Err(Diagnostic::new("kube-vip cannot take a BGP password with `:`, `,`, `;` or `$`")
            .hint("choose another"));
    }
    let address = peer.address.0;
    let address = if address.is_ipv6() { format!("[{address}]") } else { address.to_string() };
    Ok(format!("{address}:{}:{password}:{}", peer.asn, peer.multihop))
}

/// No plan shows a manifest with a BGP password. A peer without one has `::` before its last field.
fn write(change: &mut Change, seen: &Observation, text: Option<&str>) {
    let has_password = |text: &str| {
        let pod = document::from_yaml(text, MANIFEST).unwrap_or_default();
        let peers =
            document::items(&pod["spec"]["containers"][0]["env"]).find(|variable| variable["name"] == PEERS);
        let peers = peers.and_then(|variable| variable["value"].as_str());
        peers.is_some_and(|all| all.split(',').any(|peer| peer.rsplit(':').nth(1) != Some("")))
    };
    let is_secret = has_password(&seen.text(MANIFEST)) || text.is_some_and(has_password);
    let is_replaced = change.write_private(seen, MANIFEST, text, is_secret) && seen.has(MANIFEST);
    change.restarts.extend(is_replaced.then(|| Restart::named("kube-vip")));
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
                write(&mut change, seen, None);
            }
            return Ok(change.into());
        };
        let settings = settings(machine, vip)?;
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "kube-vip", "namespace": "kube-system"},
            "spec": {
                "containers": [{
                    "name": "kube-vip",
                    "image": image(machine.survey),
                    "args": ["manager"],
                    "env": Vec::from_iter(settings.iter().map(|(name, value)| json!({"name": name, "value": value}))),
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
        write(&mut change, seen, Some(&format!("{OWNED_HEADER}{}", document::to_yaml(&pod)?)));
        Ok(change.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;

    fn prefix_variable(image: &str, running: &str) -> Result<String> {
        let vip =
            format!("cluster.virtual_ip = {{ address = '192.0.2.99', provider = 'kube-vip', {image} }}");
        let mut cluster = Fixture::with(&["cp1"], &vip);
        let container = json!({"name": "kube-vip", "image": format!("{REPOSITORY}:{running}")});
        cluster.put("cp1", MANIFEST, &json!({"spec": {"containers": [container]}}).to_string());
        let survey = cluster.survey(&[]);
        let vip = survey.inventory.cluster.virtual_ip.as_ref().unwrap();
        let settings = settings(survey.machines().next().unwrap(), vip)?;
        Ok(settings.iter().filter(|(_, value)| value == "32").map(|(name, _)| *name).collect())
    }

    #[test]
    fn the_prefix_goes_in_the_variable_that_the_pinned_or_running_version_reads() {
        assert_eq!(prefix_variable("", "v0.8.10").unwrap(), "vip_cidr");
        assert_eq!(prefix_variable("", "v0.9.0").unwrap(), "vip_subnet");
        assert_eq!(
            prefix_variable("image = '10.0.0.1:5000/vip:v0.6.4@sha256:ab'", "v1.0.0").unwrap(),
            "vip_cidr"
        );
        assert_eq!(prefix_variable("image = 'mirror.test/vip:main'", "v0.8.0").unwrap(), "vip_subnet");
        assert!(prefix_variable("", "v0.3.9").is_err());
    }
}
