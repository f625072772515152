//! Checks made on each host, in one round trip: its API server and etcd, the sandbox image and the resolver.

use super::{Check, Verdict};
use crate::diagnostic::Result;
use crate::engine::fleet::Fleet;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Site;
use crate::kubeadm::images;
use crate::resource::containerd::{self, DUMP, config, layout};
use crate::resource::dns::lists::Kind;
use crate::resource::dns::{Resolver, resolv_conf};
use crate::resource::release::Program;
use crate::shell::Script;

const HEALTH: [(&str, &str); 2] = [("api", "/readyz"), ("etcd", "/readyz/etcd")];

pub async fn check(fleet: &Fleet<'_>, site: Site<'_>) -> Vec<Check> {
    let checks = look(fleet, site).await.unwrap_or_else(|error| vec![Check::from_error("host", &error)]);
    checks.into_iter().map(|check| check.on(site)).collect()
}

async fn look(fleet: &Fleet<'_>, site: Site<'_>) -> Result<Vec<Check>> {
    let (resolver, sandbox) = (Resolver::new(site), images::sandbox(site)?);
    let mut probe =
        Probe::paths([resolver.result_file()]).and(sandbox.probe()).command(DUMP, Script::new(DUMP));
    let health = HEALTH.into_iter().filter(|_| site.host.is_control_plane());
    for (name, path) in health.clone() {
        probe = probe.command(
            name,
            site.kubectl().then(Script::new("kube get --request-timeout 10s --raw").arg(path)),
        );
    }
    let seen = fleet.observe(site.name(), probe).await?;
    let mut checks: Vec<Check> = health
        .map(|(name, _)| match seen.outputs.get(name).cloned().unwrap_or_default().or_fail("not healthy") {
            Ok(_) => Check::new(name, Verdict::Passed, "healthy"),
            Err(error) => Check::from_error(name, &error),
        })
        .collect();
    checks.push(check_sandbox(site, &sandbox.resolve(&seen), &seen)?);
    let lists = resolv_conf::parse(seen.bytes(resolver.result_file()));
    let search = Some(lists.of(Kind::Search).join(" ")).filter(|domains| !domains.is_empty());
    checks.push(Check::of("search-domains", resolver.unmet(&lists), search.unwrap_or("none".into())));
    Ok(checks)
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

fn check_sandbox(site: Site, asked: &str, seen: &Observation) -> Result<Check> {
    // A patch may set it too.
    let (patched, _) =
        containerd::configure(&serde_json::json!({}), site.host, Program::Containerd.version(site), asked)
            .map(|(patched, mirrors)| (Some(patched.document), mirrors))
            .unwrap_or_default();
    let (wanted, loaded) =
        (patched.as_ref().and_then(layout::sandbox_image_in).unwrap_or(asked), loaded_sandbox(seen)?);
    let fault = (loaded != wanted).then(|| format!("containerd has {loaded}, not {wanted}"));
    Ok(Check::of("sandbox-image", Vec::from_iter(fault), wanted))
}
