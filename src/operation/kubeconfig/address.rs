//! The way from the operator's machine to the API, which NAT or a bastion may stand in.

use std::time::Duration;

use serde_json::Value;

use super::ca_of;
use crate::diagnostic::Diagnostic;
use crate::facts::Machine;
use crate::inventory::values::Endpoint;
use crate::shell::quote_if_needed;
use crate::text::https_url;
use crate::transport::Session;

/// kubeadm puts this name in every API server's certificate.
const ALWAYS_SERVED: &str = "kubernetes";
const TIMEOUT: Duration = Duration::from_secs(5);
const TUNNEL_PORT: u16 = 16443;

/// What the operator has asked for.
#[derive(Default)]
pub struct Address {
    pub server: Option<Endpoint>,
    pub proxy_url: Option<String>,
}

impl Address {
    pub fn is_given(&self) -> bool {
        self.server.is_some() || self.proxy_url.is_some()
    }

    pub(super) fn write(&self, machine: Machine, entry: &mut Value) {
        let cluster = &machine.inventory.cluster;
        match &self.server {
            Some(server) => {
                let port = server.port.or(cluster.endpoint().port);
                point_at(machine, &Endpoint { port, ..server.clone() }, entry);
            }
            // Only the hosts can resolve the default endpoint's name.
            None if cluster.endpoint.is_none() => {
                let address = cluster.virtual_ip.as_ref().map_or(machine.address(), |vip| vip.address.0);
                entry["server"] = https_url(address, cluster.api_port()).into();
            }
            None => {}
        }
        if let Some(url) = &self.proxy_url {
            entry["proxy-url"] = url.as_str().into();
        }
    }
}

fn point_at(machine: Machine, server: &Endpoint, entry: &mut Value) {
    let cluster = &machine.inventory.cluster;
    entry["server"] = format!("https://{server}").into();
    // A load balancer may route by the name, so one that the certificate has is left as it is.
    if server.host != cluster.endpoint().host && cluster.cert_sans.iter().all(|name| **name != server.host) {
        entry["tls-server-name"] = ALWAYS_SERVED.into();
    }
}

/// Whether a server with a certificate of this CA answers. A private address may be somebody else's here.
async fn answers(server: &str, ca: &[u8]) -> bool {
    let ask = async {
        let client = reqwest::Client::builder()
            .tls_certs_only(reqwest::Certificate::from_pem_bundle(ca)?)
            .tls_danger_accept_invalid_hostnames(true)
            .timeout(TIMEOUT);
        client.build()?.get(format!("{server}/livez")).send().await
    };
    ask.await.is_ok()
}

fn tunnel(machine: Machine) -> String {
    let ssh = &machine.host.ssh;
    let api = std::net::SocketAddr::new(machine.address(), machine.inventory.cluster.api_port());
    let login = |user: Option<&str>, host: Option<&str>| {
        format!("{}{}", user.map(|user| format!("{user}@")).unwrap_or_default(), host.unwrap_or_default())
    };
    let jump = ssh.bastion.as_ref().map(|bastion| {
        let login = login(bastion.user.as_deref().or(ssh.user.as_deref()), bastion.host.as_deref());
        let port = bastion.port.map(|port| format!(":{port}")).unwrap_or_default();
        format!(" -J {}", quote_if_needed(&(login + &port)))
    });
    let port = ssh.port.map(|port| format!(" -p {port}"));
    let target = quote_if_needed(&login(ssh.user.as_deref(), ssh.host.as_deref()));
    format!("ssh -N -L {TUNNEL_PORT}:{api}{}{} {target}", jump.unwrap_or_default(), port.unwrap_or_default())
}

/// If the entry's server does not answer here, moves it to the address that SSH dials. Returns what to warn of.
pub(super) async fn reach(
    machine: Machine<'_>,
    session: &Session<'_>,
    entry: &mut Value,
) -> Option<Diagnostic> {
    let (usual, ca) = (entry["server"].as_str()?.to_owned(), ca_of(entry));
    if answers(&usual, &ca).await {
        return None;
    }
    let problem = format!("the API does not answer this machine at {usual}");
    let port = Some(machine.inventory.cluster.api_port());
    let dialled = session.direct_host().map(|host| Endpoint { host: host.into(), port });
    match dialled.filter(|dialled| format!("https://{dialled}") != usual) {
        Some(dialled) if answers(&format!("https://{dialled}"), &ca).await => {
            point_at(machine, &dialled, entry);
            let warning = Diagnostic::new(format!(
                "{problem}, so the kubeconfig names {dialled}, where SSH reaches {}",
                machine.name()
            ));
            Some(warning.hint("--server names another address"))
        }
        _ => Some(Diagnostic::new(problem).hint(format!(
            "run this again with --server localhost:{TUNNEL_PORT}, and keep a tunnel open: {}",
            tunnel(machine)
        ))),
    }
}
