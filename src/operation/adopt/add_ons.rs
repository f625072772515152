//! `adopt --take-over`: the inventory's lines with which kprov upgrades CoreDNS, the DNS cache or the pod network.

use serde_json::{Value, json};

use super::Offer;
use crate::addon::in_place::{CALICO, CILIUM, DNS_CACHE, Installation};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::document::{self, leaves};
use crate::facts::{ClusterView, Machine, Observation, Probe};
use crate::inventory::Version;
use crate::inventory::network::Plugin;
use crate::kubeadm::corefile;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::kubeadm::tasks::foreign_dns;
use crate::resource::images::name_and_tag;
use crate::shell::Script;
use crate::text::joined;

/// In the order in which they edit the offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Part {
    Coredns,
    NodeLocalDns,
    Network,
}

const SERVICES: &str = "the Services";
const IMAGES: &str = "kubeadm's images";
const RELEASE: &str = "Cilium's release";
const CALICO_API: &str = "Calico's API server";

pub fn probe(lead: Machine) -> Probe {
    let kube = |call| lead.kubectl().then(Script::new(call));
    let release = include_str!("sh/cilium_release.sh");
    let images =
        Script::new("kubeadm config images list --kubernetes-version").arg(lead.inventory.cluster.kubernetes);
    Probe::default()
        .command(SERVICES, kube(r#"kube get services -A -o jsonpath='{range .items[*]}{.spec.clusterIP} {.metadata.namespace}/{.metadata.name}{"\n"}{end}'"#))
        .command(IMAGES, images)
        .command(RELEASE, kube(release))
        .command(CALICO_API, kube("kube get deployments -n calico-apiserver -o name"))
}

fn answer(seen: &Observation, question: &str) -> Result<String> {
    seen.printed_or(question, format!("cannot read {question}"))
}

fn coredns(offer: &mut Offer, view: &ClusterView, seen: &Observation) -> Result<()> {
    let inventory = offer.inventory()?;
    if KubeadmAddOn::Coredns.is_wanted(&inventory) {
        return Ok(());
    }
    let not_kubesprays = || {
        Diagnostic::new("kube-system has no Deployment coredns of kubespray's")
            .hint("for a chart's CoreDNS, list that chart under [addons]")
    };
    let deployment = view
        .object("Deployment", "coredns")
        .filter(|one| foreign_dns::is_kubesprays(one))
        .ok_or_else(not_kubesprays)?;
    foreign_dns::check(deployment, &inventory.cluster.coredns)?;
    let (address, services) = (joined(inventory.network.kubeadm_dns_address(), ""), answer(seen, SERVICES)?);
    let mut holders = services.lines().filter_map(|line| line.strip_prefix(&address)?.strip_prefix(' '));
    if let Some(holder) = holders.find(|name| *name != "kube-system/kube-dns") {
        return Err(Diagnostic::new(format!(
            "kubeadm's Service kube-dns needs {address}, which {holder} has"
        ))
        .hint("create that Service again, so that it gets another address"));
    }

    let cluster = &inventory.cluster;
    let keep = |phase| match phase {
        "addon" => Some("addon/kube-proxy"),
        other => (other != "addon/coredns").then_some(other),
    };
    let skipped: Vec<&str> = cluster.skip_phases.iter().filter_map(|phase| keep(&**phase)).collect();
    offer.set(&["cluster", "skip_phases"], json!(Some(skipped).filter(|phases| !phases.is_empty())))?;

    let image = deployment["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap_or_default();
    let (repository, tag) =
        name_and_tag(image).and_then(|(name, tag)| Some((name.strip_suffix("/coredns")?, tag))).ok_or_else(
            || Diagnostic::new(format!("kubeadm cannot name {image}, which is not REPOSITORY/coredns:TAG")),
        )?;
    let usual = cluster.image_repository.as_deref().unwrap_or("registry.k8s.io/coredns");
    offer.follow(
        "cluster.coredns.image_repository",
        cluster.coredns.image_repository.as_deref().unwrap_or(usual),
        repository,
    )?;
    let images = answer(seen, IMAGES)?;
    let kubeadms = images.lines().find_map(|image| Version::find_in(image.split_once("/coredns:")?.1));
    let is_newer = Version::find_in(tag) > kubeadms;
    let pinned =
        image.rsplit_once("/coredns:").map(|(_, pinned)| pinned).filter(|pinned| pinned.contains('@'));
    offer.follow(
        "cluster.coredns.image_tag",
        &cluster.coredns.image_tag,
        pinned.or(is_newer.then_some(tag)),
    )?;
    offer.warnings.extend(is_newer.then(|| {
        Diagnostic::new(format!(
            "CoreDNS {tag} is newer than kubeadm's, so cluster.coredns.image_tag holds it there"
        ))
        .hint("remove that key once an upgrade of Kubernetes has caught up")
    }));
    let text = view.entry("coredns", "Corefile");
    let upstreams = corefile::upstreams_in(text.unwrap_or_default());
    if cluster.coredns.upstreams.is_empty() && !upstreams.is_empty() {
        offer.set(&["cluster", "coredns", "upstreams"], json!(upstreams))?;
    }
    Ok(())
}

/// Returns the version that runs.
fn keep_in_place(offer: &mut Offer, installation: &Installation, view: &ClusterView) -> Result<Version> {
    let version = installation.version(view).unwrap_or_default();
    installation.check(view, version)?;
    offer.set(&["addons", installation.name, "in_place"], true.into())?;
    Ok(version)
}

fn dns_cache(offer: &mut Offer, view: &ClusterView) -> Result<()> {
    if offer.inventory()?.keeps_in_place(DNS_CACHE.name) {
        return Ok(());
    }
    let version = keep_in_place(offer, &DNS_CACHE, view)?;
    offer.set(&["addons", DNS_CACHE.name, "version"], json!(version))?;
    offer.set(&["addons", DNS_CACHE.name, "values", "address"], json!(DNS_CACHE.address(view)))
}

/// The release's own values, without the tags that would hold its images back in an upgrade.
fn ciliums_values(offer: &mut Offer, seen: &Observation) -> Result<()> {
    let release: Value = serde_json::from_str(&answer(seen, RELEASE)?)
        .context("Cilium's release has no revision that is deployed")
        .map_err(|error| error.hint("`helm -n kube-system history cilium` shows its state"))?;
    let (mut values, mut pinned) = (release["config"].clone(), Vec::new());
    for (path, tag) in leaves::of(&release["config"]) {
        match path.ends_with(&["image".into(), "tag".into()]) {
            true if leaves::get(&release["chart"]["values"], &path) == Some(tag) => {
                leaves::remove(&mut values, &path)
            }
            true => pinned.push(path.join(".")),
            false => {}
        }
    }
    let file = offer.attach("cilium-values", "yaml", document::to_readable_yaml(&values)?);
    offer.warnings.extend((!pinned.is_empty()).then(|| {
        Diagnostic::new(format!("{file} has tags that are not the chart's: {}", pinned.join(", ")))
            .hint("remove them at the next upgrade of Cilium, so that those images follow it")
    }));
    offer.set(&["addons", CILIUM.name, "values_files"], json!([file]))
}

fn network(offer: &mut Offer, view: &ClusterView, seen: &Observation) -> Result<()> {
    if offer.inventory()?.network.plugin != Plugin::None {
        return Ok(());
    }
    let running: Vec<Installation> =
        [CALICO, CILIUM].into_iter().filter(|one| one.workload(view).is_some()).collect();
    let [installation] = &running[..] else {
        return Err(Diagnostic::new("kube-system must have either the DaemonSet calico-node or cilium")
            .hint(
                "for another network, keep plugin = \"none\" and list its manifest or chart under [addons]",
            ));
    };
    if installation.name == CALICO.name && !answer(seen, CALICO_API)?.trim().is_empty() {
        return Err(Diagnostic::new("Calico has an API server, which kprov would leave at its old version")
            .hint("remove that server first, or go on upgrading Calico yourself"));
    }
    let version = keep_in_place(offer, installation, view)?;
    offer.set(&["network", "plugin"], installation.name.into())?;
    offer.set(&["network", "version"], json!(version))?;
    if installation.name == CILIUM.name { ciliums_values(offer, seen) } else { Ok(()) }
}

/// `seen` has `probe`. A part that kprov manages already is left as it is.
pub fn take_over(offer: &mut Offer, parts: &[Part], view: &ClusterView, seen: &Observation) -> Result<()> {
    std::collections::BTreeSet::from_iter(parts).into_iter().try_for_each(|part| match part {
        Part::Coredns => coredns(offer, view, seen),
        Part::NodeLocalDns => dns_cache(offer, view),
        Part::Network => network(offer, view, seen),
    })
}
