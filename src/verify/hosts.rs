//! Checks made on each host, in one round trip: its API server and etcd, the sandbox image and the resolver.

use super::{Check, Verdict};
use crate::diagnostic::Result;
use crate::engine::fleet::Fleet;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::facts::{self, identity, paths};
use crate::inventory::host::ContainerRuntime;
use crate::kubeadm::images;
use crate::resource::containerd::{self, DUMP, config, layout};
use crate::resource::crio;
use crate::resource::dns::lists::Kind;
use crate::resource::dns::{Resolver, resolv_conf};
use crate::resource::release::Program;
use crate::shell::Script;
use crate::text::https_url;

const FILES: &str = "files";
const HEALTH: [(&str, &str); 2] = [("api", "/readyz"), ("etcd", "/readyz/etcd")];

/// A virtual IP takes some seconds to settle.
const REACH_API: &str = r#"check() {
    kube --server "$server" --tls-server-name "$name" get --request-timeout 10s --raw /readyz
}
retry check 20"#;

pub async fn check(fleet: &Fleet<'_>, machine: Machine<'_>) -> Vec<Check> {
    let checks = look(fleet, machine).await.unwrap_or_else(|error| vec![Check::from_error("host", &error)]);
    checks.into_iter().map(|check| check.on(machine)).collect()
}

async fn look(fleet: &Fleet<'_>, machine: Machine<'_>) -> Result<Vec<Check>> {
    let (resolver, sandbox) = (Resolver::new(machine), images::sandbox(machine)?);
    let mut probe = Probe::paths([resolver.result_file()]).and(sandbox.probe());
    let has_crio = machine.host.runtime == ContainerRuntime::CriO;
    probe = if has_crio {
        probe.and(crio::sandbox_probe(machine))
    } else {
        probe.command(DUMP, Script::new(DUMP))
    };
    let health = HEALTH.into_iter().filter(|_| machine.host.is_control_plane());
    for (name, path) in health.clone() {
        probe = probe.command(
            name,
            machine.kubectl().then(Script::new("kube get --request-timeout 10s --raw").arg(path)),
        );
    }
    if machine.host.is_control_plane() {
        let list_missing = facts::missing_files().then(Script::new("missing_files"));
        probe = probe.and(identity::uid_probe(machine)).path(paths::CLUSTER_UID).command(FILES, list_missing);
    }
    // A balancer or virtual IP is asked directly, since the name would fall back on the control planes.
    let cluster = &machine.inventory.cluster;
    let front = cluster
        .virtual_ip
        .as_ref()
        .map(|vip| vip.address.0)
        .or((cluster.node_balancer && !machine.host.holds_cluster_state()).then_some([127, 0, 0, 1].into()));
    let server = front
        .map_or(format!("https://{}", cluster.endpoint()), |address| https_url(address, cluster.api_port()));
    let reach = machine
        .kubectl_as_kubelet()
        .then(Script::new(REACH_API))
        .with("server", &server)
        .with("name", cluster.endpoint().host);
    let seen = fleet.observe(machine.name(), probe.command("endpoint", reach)).await?;
    let judge = |(name, detail): (&'static str, &str)| match seen
        .outputs
        .get(name)
        .cloned()
        .unwrap_or_default()
        .or_fail("no good answer")
    {
        Ok(_) => Check::new(name, Verdict::Passed, detail),
        Err(error) => Check::from_error(name, &error),
    };
    let mut checks: Vec<Check> =
        health.map(|(name, _)| (name, "healthy")).chain([("endpoint", &*server)]).map(judge).collect();
    if machine.host.is_control_plane() {
        checks.extend([check_identity(&seen), check_files(&seen)]);
    }
    checks.push(check_sandbox(machine, &sandbox.resolve(&seen), &seen)?.of_settings());
    let lists = resolv_conf::parse(seen.bytes(resolver.result_file()));
    let search = Some(lists.of(Kind::Search).join(" ")).filter(|domains| !domains.is_empty());
    checks.push(
        Check::of("search-domains", resolver.unmet(&lists), search.unwrap_or("none".into())).of_settings(),
    );
    Ok(checks)
}

/// Read from etcd, since the API server's cache outlives lost data.
fn check_identity(seen: &Observation) -> Check {
    const NAME: &str = "identity";
    let recorded = seen.text(paths::CLUSTER_UID);
    match identity::uid_in(seen) {
        Ok(uid) => {
            let is_other = !recorded.is_empty() && recorded.trim() != uid;
            let fault = is_other.then(|| {
                format!("the API shows the cluster {uid}, and the host was part of {}", recorded.trim())
            });
            Check::of(NAME, Vec::from_iter(fault), "etcd holds this cluster")
        }
        Err(error) => Check::from_error(NAME, &error),
    }
}

fn check_files(seen: &Observation) -> Check {
    match seen.outputs.get(FILES).cloned().unwrap_or_default().or_fail("cannot look for them") {
        Ok(missing) => {
            let faults = missing.text().lines().map(|line| line.replacen(' ', " lacks ", 1)).collect();
            Check::of(FILES, faults, "every certificate, key and kubeconfig is there")
        }
        Err(error) => Check::from_error(FILES, &error),
    }
}

/// The sandbox image that containerd's own dump names.
pub fn loaded_sandbox(seen: &Observation) -> Result<String> {
    let dump = seen
        .outputs
        .get(DUMP)
        .cloned()
        .unwrap_or_default()
        .or_fail("containerd cannot read its configuration")?;
    Ok(layout::sandbox_image_in(&config::parse(&dump.text(), DUMP)?).unwrap_or("none").into())
}

fn check_sandbox(machine: Machine, asked: &str, seen: &Observation) -> Result<Check> {
    if machine.host.runtime == ContainerRuntime::CriO {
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
