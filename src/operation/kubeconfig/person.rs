//! A client certificate for one person, which kubeadm signs with the cluster's CA.

use std::time::Duration;

use serde_json::{Value, json};

use super::record::{self, Issued};
use crate::diagnostic::{Diagnostic, Result};
use crate::document;
use crate::facts::Machine;
use crate::inventory::Version;
use crate::kubeadm::scripts::kubeadm_with;
use crate::transport::Session;

pub struct Person {
    pub user: String,
    pub groups: Vec<String>,
    pub valid_for: Duration,
}

impl Person {
    /// A kubeconfig whose cluster has yet to get its address.
    pub(super) async fn issue(
        &self,
        session: &Session<'_>,
        machine: Machine<'_>,
        ca: &[u8],
    ) -> Result<Value> {
        let seconds = self.valid_for.as_secs();
        if let Some(end) =
            record::last_end(ca).filter(|end| machine.facts.time.saturating_add_unsigned(seconds) > *end)
        {
            let error = Diagnostic::new(format!("the CA expires sooner, on {}", record::time(end)));
            return Err(error.hint("give a shorter --valid-for"));
        }
        let mut words = vec![format!("--client-name={}", self.user), format!("--validity-period={seconds}s")];
        // kubeadm reads this flag as a line of CSV.
        words.extend(self.groups.iter().map(|group| format!("--org=\"{}\"", group.replace('"', "\"\""))));
        let words: Vec<&str> =
            ["kubeconfig", "user"].into_iter().chain(words.iter().map(String::as_str)).collect();
        let output = session.run(kubeadm_with(&settings(machine)?, &words)).await?;
        let printed = output.or_fail_quietly("kubeadm does not issue the certificate")?.text();
        let issued = document::from_yaml(&printed, "what kubeadm printed")?;

        let cluster = &*machine.inventory.cluster.name;
        let name = format!("{}@{cluster}", self.user);
        let (server, login) = (&issued["clusters"][0]["cluster"], &issued["users"][0]["user"]);
        let config = crate::facts::kubeconfig::of_context(&name, (cluster, server), (&name, login));
        let Issued { user, groups, .. } = Issued::of(&config, machine.facts.time)?;
        if user != self.user || groups != self.groups.iter().cloned().collect() {
            return Err(Diagnostic::new("kubeadm issued a certificate of another user or other groups"));
        }
        Ok(config)
    }
}

/// For the kubeadm that is installed, since the inventory may already ask for a newer one.
fn settings(machine: Machine) -> Result<String> {
    let installed = machine.facts.installed.get("kubeadm").map(|kubeadm| kubeadm.version);
    let version: Version = installed.unwrap_or(machine.inventory.cluster.kubernetes);
    let api = if version.minor >= 31 { "kubeadm.k8s.io/v1beta4" } else { "kubeadm.k8s.io/v1beta3" };
    document::to_yaml_stream(&[
        json!({
            "apiVersion": api,
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": machine.address()},
            // Unused, but kubeadm would look for one, and fail if it found two.
            "nodeRegistration": {"criSocket": "unix:///run/containerd/containerd.sock"},
        }),
        json!({"apiVersion": api, "kind": "ClusterConfiguration", "kubernetesVersion": format!("v{version}")}),
    ])
}
