//! Whether what runs has the inventory's settings: the sandbox image, the resolver, the Node and skipped add-ons.

use crate::diagnostic::Result;
use crate::facts::view::Node;
use crate::facts::{ClusterView, Machine, Observation, Probe};
use crate::health::{Check, Verdict};
use crate::inventory::host::ContainerRuntime;
use crate::kubeadm::images;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::resource::containerd::{self, DUMP, config, layout};
use crate::resource::crio;
use crate::resource::dns::lists::Kind;
use crate::resource::dns::{Resolver, resolv_conf};
use crate::resource::release::Program;
use crate::shell::Script;
use crate::text::joined;

pub fn probe(machine: Machine) -> Result<Probe> {
    if machine.host.is_dedicated_etcd() {
        return Ok(Probe::default());
    }
    let probe = Probe::paths([Resolver::new(machine).result_file()]).and(images::sandbox(machine)?.probe());
    Ok(match machine.running_runtime() {
        ContainerRuntime::CriO => probe.and(crio::sandbox_probe(machine)),
        ContainerRuntime::Containerd => probe.command(DUMP, Script::new(DUMP)),
    })
}

/// `seen` has `probe`.
pub fn of_host(machine: Machine, seen: &Observation, runtime_answers: bool) -> [Check; 2] {
    const SANDBOX: &str = "sandbox-image";
    let sandbox = match runtime_answers {
        true => {
            images::sandbox(machine).and_then(|sandbox| check_sandbox(machine, &sandbox.resolve(seen), seen))
        }
        false => Ok(Check::new(SANDBOX, Verdict::Skipped, "the runtime does not answer")),
    };
    let resolver = Resolver::new(machine);
    let lists = resolv_conf::parse(seen.bytes(resolver.result_file()));
    let search = Some(lists.of(Kind::Search).join(" ")).filter(|domains| !domains.is_empty());
    [
        sandbox.map_or_else(|error| Check::from_error(SANDBOX, &error), Check::of_settings),
        Check::of("search-domains", resolver.unmet(&lists), search.unwrap_or("none".into())).of_settings(),
    ]
}

pub fn of_node(machine: Machine, node: Option<Node>) -> Check {
    let Some(node) = node else { return Check::new("node", Verdict::Failed, "it is not in the cluster") };
    let (version, taints) = (machine.inventory.cluster.kubernetes, machine.host.lasting_taints());
    let mut faults =
        Vec::from_iter((node.version() != Some(version)).then(|| format!("its kubelet is not {version}")));
    let lacking = taints.iter().filter(|taint| !node.taints().contains(taint));
    faults.extend(lacking.map(|taint| format!("it lacks the taint {taint}")));
    let missing = machine.host.labels.iter().filter(|(key, value)| node.label(key) != Some(value));
    faults.extend(missing.map(|(key, value)| format!("it lacks the label {key}={value}")));
    let marks =
        if taints.is_empty() { "no taints".into() } else { format!("tainted {}", joined(&taints, ", ")) };
    Check::of("node", faults, format!("{version}, {marks}")).of_settings()
}

pub fn of_skipped(add_on: KubeadmAddOn, view: &ClusterView) -> Check {
    // A chart's objects and kubespray's say who manages them, and kubeadm's do not.
    let is_kubeadms = |object: &&serde_json::Value| {
        ["app.kubernetes.io/managed-by", "addonmanager.kubernetes.io/mode"]
            .iter()
            .all(|label| object["metadata"]["labels"][label].is_null())
    };
    let left = view.object(add_on.kind(), add_on.name()).filter(is_kubeadms);
    let fault = left.map(|_| format!("it is skipped, but the {} exists", add_on.kind()));
    Check::of(add_on.name(), Vec::from_iter(fault), "absent, as it is skipped").of_settings()
}

/// The sandbox image that containerd's own dump names.
pub fn loaded_sandbox(seen: &Observation) -> Result<String> {
    let dump = seen.output(DUMP)?.or_fail("containerd cannot read its configuration")?;
    Ok(layout::sandbox_image_in(&config::parse(&dump.text(), DUMP)?).unwrap_or("none").into())
}

fn check_sandbox(machine: Machine, asked: &str, seen: &Observation) -> Result<Check> {
    if machine.running_runtime() == ContainerRuntime::CriO {
        if Program::Crio.version(machine).minor < 27 {
            return Ok(Check::new("sandbox-image", Verdict::Skipped, "CRI-O tells it only from 1.27 on"));
        }
        let loaded = crio::loaded_sandbox(seen).unwrap_or("no answer".into());
        return Ok(Check::of(
            "sandbox-image",
            Vec::from_iter((loaded != asked).then(|| format!("CRI-O has {loaded}, not {asked}"))),
            asked,
        ));
    }
    // A patch may set it too.
    let version = Program::Containerd.version(machine);
    let patched = containerd::configure(&serde_json::json!({}), machine.host, version, asked, false).ok();
    let wanted = patched
        .as_ref()
        .and_then(|(patched, _)| layout::sandbox_image_in(&patched.document))
        .unwrap_or(asked);
    let loaded = loaded_sandbox(seen)?;
    let fault = (loaded != wanted).then(|| format!("containerd has {loaded}, not {wanted}"));
    Ok(Check::of("sandbox-image", Vec::from_iter(fault), wanted))
}
