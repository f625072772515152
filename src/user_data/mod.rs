//! What a worker that joins by itself is booted with: the tasks of `apply`, as one script.

mod document;
mod installer;
pub mod token;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

pub use self::document::Format;
use self::token::Token;
use crate::diagnostic::{Diagnostic, Result};
use crate::document::to_yaml;
use crate::facts::{Machine, paths};
use crate::inventory::network::Plugin;
use crate::inventory::system::Selinux;
use crate::inventory::values::Endpoint;
use crate::kubeadm::config::{self, files};
use crate::plan::graph::Graph;
use crate::text::joined;

/// What EC2 takes, which is the least of the clouds.
const MAX_BYTES: usize = 16 * 1000;
const DISCOVERY: &str = "/etc/kubernetes/kprov/discovery.conf";

pub struct Joining<'a> {
    /// The host that stands for the group's nodes.
    pub machine: Machine<'a>,
    pub endpoint: Endpoint,
    /// With none, the node fetches it and checks it against its hash.
    pub ca: Option<&'a str>,
    pub token: &'a Token,
}

/// The settings that a node cannot follow with nobody to help it.
pub fn check(machine: Machine) -> Result<()> {
    let (host, inventory) = (machine.host, machine.inventory);
    let refusal = |key: &[&str], message: &str, hint: &str| {
        Err(Diagnostic::new(message).hint(hint).at(inventory.locate_setting(host, key)))
    };
    let local = "a booting node cannot reach the operator's machine";
    if inventory.network.plugin == Plugin::Bridge {
        let error = Diagnostic::new("the `bridge` network cannot route to a node that it does not know")
            .caused_by("its routes are written by `kprov apply`, for the hosts of the inventory");
        return Err(error
            .hint("use a network that finds new nodes by itself, such as Flannel")
            .at(inventory.locate(&["network", "plugin"])));
    }
    match () {
        () if inventory.cluster.minor() < 25 => {
            refusal(&[], "kubeadm 1.24 cannot give a joining node its own kubelet settings", "upgrade first")
        }
        () if host.sources.folder.is_some() => refusal(
            &["sources", "folder"],
            local,
            "give the group override = [\"sources\"] and a `sources.mirror`",
        ),
        () if host.sources.bundle.is_some() && host.sources.mirror.is_none() => {
            refusal(&["sources", "bundle"], local, "give the group a `sources.mirror`")
        }
        () if !host.images.archives.is_empty() => refusal(
            &["images", "archives"],
            local,
            "give the group override = [\"images\"], and push the images to a registry",
        ),
        () => Ok(()),
    }
}

impl Joining<'_> {
    /// What the inventory asks for and the node will not have.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        let host = self.machine.host;
        let refused = joined(host.labels.keys().filter(|key| !config::may_be_kubelet_label(key)), ", ");
        let labels = (!refused.is_empty()).then(|| {
            Diagnostic::new(format!(
                "a kubelet may not give itself these labels, so they are left out: {refused}"
            ))
            .hint("set them with kubectl once a node has joined")
        });
        let serving = host.kubelet.rotate_server_certificates.then(|| {
            Diagnostic::new("kprov approves no serving certificate of a node that joins by itself")
                .hint("run an approver in the cluster, or turn kubelet.rotate_server_certificates off for the group")
        });
        let firewall = &host.firewall;
        let asked = [
            ("selinux", host.selinux != Selinux::Keep),
            ("time", host.time.sync),
            ("hooks", host.hooks.all().iter().any(|(_, files)| !files.is_empty())),
            ("firewall", !firewall.ports.is_empty() || !firewall.trusted.is_empty()),
        ];
        let left_out = asked.into_iter().filter(|(_, is_asked)| *is_asked).map(|(key, _)| {
            Diagnostic::new(format!("user-data does not carry the `{key}` settings"))
                .hint("set that up in the machine's image")
        });
        labels.into_iter().chain(serving).chain(left_out).collect()
    }

    /// The files that say where and as what the node joins. They stay readable in the user-data.
    fn files(&self) -> Result<Vec<(String, String)>> {
        let mut join = config::join(self.machine, &self.token.secrets)?.document;
        join["discovery"]["bootstrapToken"]["apiServerEndpoint"] = json!(self.endpoint);
        join["patches"] = json!({"directory": paths::PATCHES});
        let mut all = files::patches(self.machine, None)?;
        if let Some(ca) = self.ca {
            let cluster = json!({"server": format!("https://{}", self.endpoint), "certificate-authority-data": BASE64_STANDARD.encode(ca)});
            let access =
                json!({"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": cluster}]});
            all.push((DISCOVERY.into(), to_yaml(&access)?));
            let from_file = json!({"bootstrapToken": null, "file": {"kubeConfigPath": DISCOVERY}, "tlsBootstrapToken": self.token.secrets.token()});
            json_patch::merge(&mut join["discovery"], &from_file);
        }
        all.push((paths::KUBEADM_CONFIG.into(), to_yaml(&join)?));
        Ok(all)
    }

    pub fn render(&self, graph: &Graph, format: Format) -> Result<String> {
        let note = format!(
            "Joins the cluster {} until {}.",
            self.machine.inventory.cluster.name, self.token.expires
        );
        let text = format.wrap(&note, &self.files()?, &installer::script(self.machine, graph)?)?;
        if text.len() > MAX_BYTES {
            return Err(Diagnostic::new(format!(
                "the user-data has {} bytes, and the limit is {MAX_BYTES}",
                text.len()
            ))
            .hint(
                "give the group fewer patches, registries or CAs, or leave the cluster's CA out with --no-ca",
            ));
        }
        Ok(text)
    }
}
