//! `kubeconfig`: admin access, from the first selected control plane that has it.

use serde_json::Value;

use super::Pipeline;
use crate::diagnostic::{Diagnostic, Result};
use crate::document;
use crate::engine::fleet::observe_on;
use crate::facts::etcd_storage::DEFAULT_DATA_DIR;
use crate::facts::survey::Survey;
use crate::facts::{Facts, paths};
use crate::inventory::Inventory;
use crate::inventory::host::Host;
use crate::text::https_url;
use crate::transport::Session;

const ADMIN: &str = "/etc/kubernetes/admin.conf";

pub async fn fetch(pipeline: &Pipeline<'_>, inventory: &Inventory, selected: &[&Host]) -> Result<Value> {
    let mut fetched = Err(Diagnostic::new("--limit selects no control plane").hint("leave --limit out"));
    for host in selected.iter().filter(|host| host.is_control_plane()) {
        fetched = fetch_from(pipeline, inventory, host).await.map_err(|error| error.on(&host.name));
        if fetched.is_ok() {
            break;
        }
    }
    fetched
}

async fn fetch_from(pipeline: &Pipeline<'_>, inventory: &Inventory, host: &Host) -> Result<Value> {
    let session = Session::open(&pipeline.connector, &host.ssh).await?;
    let seen =
        observe_on(&session, &[Facts::probe(DEFAULT_DATA_DIR).path(ADMIN)]).await?.pop().unwrap_or_default();
    let mut config = document::from_yaml(&seen.text(ADMIN), ADMIN)?;
    let facts = Facts::parse(seen, false);
    let name = &*inventory.cluster.name;
    if facts.seen.text(paths::CLUSTER_NAME).trim() != name || !config["clusters"][0]["cluster"].is_object() {
        let hint = format!("run `kprov apply {}`", inventory.file());
        return Err(
            Diagnostic::new(format!("the host is not a control plane of the cluster {name}")).hint(hint)
        );
    }
    let survey = Survey::new(inventory, [(host.name.as_str(), facts)].into(), &[host])?;
    // Only the hosts can resolve the default endpoint's name.
    if let Some(machine) = survey.machine(host).filter(|_| inventory.cluster.endpoint.is_none()) {
        let address = inventory.cluster.virtual_ip.as_ref().map_or(machine.address(), |vip| vip.address.0);
        config["clusters"][0]["cluster"]["server"] = https_url(address, inventory.cluster.api_port()).into();
        let dialled = host.ssh.host.as_deref().and_then(|dialled| dialled.parse::<std::net::IpAddr>().ok());
        if let Some(dialled) =
            dialled.filter(|dialled| !dialled.is_loopback() && machine.facts.interface_at(*dialled).is_none())
        {
            let warning = Diagnostic::new(format!(
                "the kubeconfig names {address}, and SSH reaches the host through NAT at {dialled}"
            ));
            pipeline.warn(&warning.on(&host.name).hint(format!(
                "from outside, give kubectl --server {} --tls-server-name {}",
                https_url(dialled, inventory.cluster.api_port()),
                inventory.cluster.endpoint().host
            )));
        }
    }
    Ok(config)
}
