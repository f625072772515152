//! Add-ons that go on as kubespray installed them, with kprov in charge of their version.
//!
//! Their settings, address pools and workloads stay, so no pod loses its address. Calico and the DNS cache are upgraded
//! as their manifests are, by their images. Cilium is a Helm release already.

use serde_json::Value;

use super::object::{self, Id};
use super::record::AddOnRecord;
use crate::diagnostic::{Diagnostic, Result};
use crate::document::{items, strings};
use crate::facts::{ClusterView, Survey};
use crate::inventory::Version;
use crate::resource::images::name_and_tag;
use crate::resource::{Change, Diff, Step};
use crate::shell::Script;
use crate::text::joined;

/// Up to here, Calico's manifest runs the same commands in the same images.
const LAST_CALICO_MINOR: u32 = 32;

/// Of Cilium's settings, those by which running pods have their addresses and identities.
const CILIUMS_FIXED: [&str; 9] = [
    "ipam",
    "cluster-pool-ipv4-cidr",
    "cluster-pool-ipv4-mask-size",
    "cluster-pool-ipv6-cidr",
    "cluster-pool-ipv6-mask-size",
    "identity-allocation-mode",
    "enable-ipv4",
    "cluster-id",
    "cluster-name",
];

pub struct Installation {
    pub name: &'static str,
    /// The first is the one that it cannot be without.
    workloads: &'static [(&'static str, &'static str)],
    /// The ends of the names of the images that have its version.
    images: &'static [&'static str],
}

/// It is never applied: kubectl would take over every field that `kubectl apply` once set, and drop those left out.
#[derive(Debug)]
pub struct KeptWorkload {
    pub id: Id,
    /// Empty if it has the version already.
    pub images: Vec<NewImage>,
}

#[derive(Debug)]
pub struct NewImage {
    container: String,
    before: String,
    after: String,
}

impl KeptWorkload {
    /// Adds the step that sets its images, if it needs one.
    pub fn set_images(&self, survey: &Survey, change: &mut Change) {
        if self.images.is_empty() {
            return;
        }
        let pairs = self.images.iter().map(|image| format!("{}={}", image.container, image.after));
        change.then(Step::on_lead(survey, Script::new("kube set image").arg(&self.id).args(pairs)));
        let lines = |pick: fn(&NewImage) -> &String| {
            self.images.iter().map(|image| format!("{}: {}\n", image.container, pick(image))).collect()
        };
        let (before, after) = (lines(|image| &image.before), lines(|image| &image.after));
        change.diffs.push(Diff { subject: format!("the images of {}", self.id), before, after });
    }
}

pub const CALICO: Installation = Installation {
    name: "calico",
    workloads: &[
        ("DaemonSet", "calico-node"),
        ("Deployment", "calico-kube-controllers"),
        ("Deployment", "calico-typha"),
    ],
    images: &["node", "cni", "kube-controllers", "typha", "pod2daemon-flexvol"],
};
pub const CILIUM: Installation =
    Installation { name: "cilium", workloads: &[("DaemonSet", "cilium")], images: &["cilium"] };
pub const DNS_CACHE: Installation = Installation {
    name: "node-local-dns",
    workloads: &[("DaemonSet", "nodelocaldns"), ("DaemonSet", "nodelocaldns-second")],
    images: &["dns-node-cache"],
};

fn containers<'a>(workload: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> {
    items(&workload["spec"]["template"]["spec"][list])
}

impl Installation {
    pub fn named(name: &str) -> Option<Self> {
        [CALICO, CILIUM, DNS_CACHE].into_iter().find(|one| one.name == name)
    }

    pub fn workload<'a>(&self, view: &'a ClusterView) -> Option<&'a Value> {
        self.workloads.first().and_then(|(kind, name)| view.object(kind, name))
    }

    fn version_of(&self, container: &Value) -> Option<Version> {
        let (name, tag) = name_and_tag(container["image"].as_str()?)?;
        Version::find_in(tag).filter(|_| self.images.iter().any(|end| name.ends_with(end)))
    }

    pub fn version(&self, view: &ClusterView) -> Option<Version> {
        containers(self.workload(view)?, "containers").find_map(|container| self.version_of(container))
    }

    /// Where the DNS cache listens.
    pub fn address<'a>(&self, view: &'a ClusterView) -> Option<&'a str> {
        let mut words = containers(self.workload(view)?, "containers").flat_map(|one| strings(&one["args"]));
        words.find(|word| *word == "-localip").and(words.next())
    }

    /// Whether kprov has been keeping it in place.
    pub fn is_recorded(&self, record: &AddOnRecord) -> bool {
        let is_own = |id: &Id| self.workloads.first() == Some(&(&id.kind, &id.name));
        !record.is_chart && record.objects.iter().any(is_own)
    }

    pub fn workloads_at(&self, version: Version, view: &ClusterView) -> Vec<KeptWorkload> {
        let new_image = |container: &Value| {
            let old = self.version_of(container).filter(|old| *old != version)?;
            let (container, image) = (container["name"].as_str()?.into(), container["image"].as_str()?);
            let (name, tag) = name_and_tag(image)?;
            let after = format!("{name}:{}", tag.replacen(&old.to_string(), &version.to_string(), 1));
            Some(NewImage { container, before: image.into(), after })
        };
        let kept = |workload: &Value| {
            let all = containers(workload, "initContainers").chain(containers(workload, "containers"));
            KeptWorkload { id: Id::of(workload), images: all.filter_map(new_image).collect() }
        };
        self.workloads.iter().filter_map(|(kind, name)| view.object(kind, name)).map(kept).collect()
    }

    /// Refuses what cannot go from how it runs to `wanted` with every pod keeping its address.
    pub fn check(&self, view: &ClusterView, wanted: Version) -> Result<()> {
        let name = self.name;
        let refuse = |message: String, hint: &str| Err(Diagnostic::new(message).hint(hint));
        let Some(workload) = self.workload(view) else {
            // Its chart and values are all of it, so it can be installed afresh.
            if name == CILIUM.name {
                return Ok(());
            }
            let missing =
                joined(self.workloads.iter().take(1).map(|(kind, name)| format!("{kind} {name}")), "");
            return refuse(
                format!("kube-system has no {missing} to keep in place"),
                "for a new installation, remove `in_place`",
            );
        };
        let Some(live) = self.version(view) else {
            return refuse(
                format!("the image of {} does not tell its version", Id::of(workload)),
                "give it a release's tag",
            );
        };
        let is_release = object::release_of(workload) == Some((name, "kube-system"));
        let settings = view.object("ConfigMap", "calico-config").map_or(&Value::Null, |map| &map["data"]);
        match name {
            "calico" if settings["etcd_endpoints"].is_string() => refuse(
                "Calico keeps its addresses in etcd, with a certificate on each node that kprov would not give a new one".into(),
                "move it to the Kubernetes datastore first, with `calicoctl datastore migrate`",
            ),
            "calico" if wanted.minor < live.minor => {
                refuse(format!("Calico cannot go back from {live} to {wanted}"), "its CRDs would lose fields; keep the minor")
            }
            "calico" if wanted.minor > LAST_CALICO_MINOR || wanted.major != live.major => refuse(
                format!("Calico {wanted} runs other commands than the DaemonSet that is kept in place"),
                &format!("stay at 3.{LAST_CALICO_MINOR} or below"),
            ),
            "cilium" if !is_release => Err(Diagnostic::new("this Cilium is no Helm release, so its values are not known")
                .caused_by("the chart's defaults could give pods other addresses")
                .hint("move it to the chart first, as the release `cilium` in kube-system")),
            "cilium" if wanted.minor.abs_diff(live.minor) > 1 => {
                refuse(format!("Cilium cannot go from {live} to {wanted} at once"), "go one minor at a time")
            }
            _ => Ok(()),
        }
    }
}

/// Renames a ClusterRole or its binding, so that its rights add to those of the one that is there and take none away.
pub fn put_beside(object: &mut Value) {
    if object["kind"] == "ClusterRole" || object["kind"] == "ClusterRoleBinding" {
        for pointer in ["/metadata/name", "/roleRef/name"] {
            if let Some(Value::String(name)) = object.pointer_mut(pointer) {
                name.insert_str(0, "kprov:");
            }
        }
    }
}

/// `is_first` says that kprov has yet to run Helm on the release, which would take back any edit by hand.
pub fn check_ciliums_settings(rendered: &[Value], existing: &[Value], is_first: bool) -> Result<()> {
    let is_settings =
        |object: &&Value| object["kind"] == "ConfigMap" && object["metadata"]["name"] == "cilium-config";
    let [Some(new), Some(old)] =
        [rendered, existing].map(|all| all.iter().find(is_settings).map(|map| &map["data"]))
    else {
        return Ok(());
    };
    let change = |(key, value): (&String, &Value)| {
        let (old, new) = (value.as_str()?, new[key].as_str());
        // A pool may gain ranges.
        let is_kept = new
            .is_some_and(|new| new == old || key.ends_with("-cidr") && new.starts_with(&format!("{old} ")));
        let matters = CILIUMS_FIXED.contains(&key.as_str()) || is_first && new.is_some();
        (matters && !is_kept).then(|| format!("{key} from {old:?} to {:?}", new.unwrap_or_default()))
    };
    let changes: Vec<String> = old.as_object().into_iter().flatten().filter_map(change).collect();
    if changes.is_empty() {
        return Ok(());
    }
    Err(Diagnostic::new(format!("Cilium's settings would change: {}", changes.join(", ")))
        .caused_by("running pods could lose their addresses or their network")
        .hint("give its values what the ConfigMap cilium-config has now"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cluster(name: &str, image: &str, more: &[Value]) -> ClusterView {
        let containers =
            json!([{"name": "main", "image": image}, {"name": "theirs", "image": "proxy:1.0.0"}]);
        let metadata = json!({"name": name, "namespace": "kube-system"});
        let set = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": {"template": {"spec": {"containers": containers}}}});
        ClusterView::parse(json!({"items": ([&[set], more].concat())}).to_string().as_bytes(), String::new())
            .unwrap()
    }

    #[test]
    fn an_upgrade_keeps_the_registry_drops_the_digest_and_leaves_other_containers() {
        let view = cluster("calico-node", "r.test:5000/calico/node:v3.29.1@sha256:00", &[]);
        let images = |minor| {
            let workloads = CALICO.workloads_at(Version::new(3, minor, 1), &view);
            joined(
                workloads[0].images.iter().map(|image| format!("{}={}", image.container, image.after)),
                " ",
            )
        };

        assert_eq!([29, 30].map(images), ["", "main=r.test:5000/calico/node:v3.30.1"]);
    }

    #[test]
    fn what_could_cost_a_pod_its_address_is_refused_with_the_reason() {
        let in_etcd = json!({"kind": "ConfigMap", "metadata": {"name": "calico-config"}, "data": {"etcd_endpoints": "x"}});
        let calico = |more: &[Value]| cluster("calico-node", "calico/node:v3.30.6", more);
        for (installation, view, version, reason) in [
            (CALICO, calico(&[in_etcd]), "3.30.6", "in etcd"),
            (CALICO, calico(&[]), "3.29.7", "cannot go back"),
            (CALICO, calico(&[]), "3.33.0", "other commands"),
            (CALICO, cluster("canal", "calico/node:v3.30.6", &[]), "3.30.6", "no DaemonSet calico-node"),
            (
                CALICO,
                cluster("calico-node", "calico/node:master", &[]),
                "3.30.6",
                "does not tell its version",
            ),
            (CILIUM, cluster("cilium", "cilium/cilium:v1.15.9", &[]), "1.15.9", "no Helm release"),
        ] {
            let error = installation.check(&view, Version::parse(version).unwrap()).unwrap_err();

            assert!(error.in_one_line().contains(reason), "{reason}");
        }
    }

    #[test]
    fn ciliums_pool_may_grow_and_an_edit_by_hand_stops_only_the_take_over() {
        let map =
            |data: Value| [json!({"kind": "ConfigMap", "metadata": {"name": "cilium-config"}, "data": data})];
        let is_refused = |key: &str, new: &str, is_first| {
            check_ciliums_settings(&map(json!({key: new})), &map(json!({key: "a"})), is_first).is_err()
        };

        assert!(is_refused("ipam", "b", false) && is_refused("cluster-pool-ipv4-cidr", "b a", false));
        assert!(!is_refused("cluster-pool-ipv4-cidr", "a b", false));
        assert!(is_refused("debug", "b", true) && !is_refused("debug", "b", false));
    }
}
