//! The archive of what a playbook collects, with secrets masked.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use tempfile::NamedTempFile;

use super::offline;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::inventory::Inventory;
use crate::inventory::playbook::Playbook;
use crate::inventory::playbook::kinds::Kind;
use crate::operation::Report;
use crate::report::{self, clean, masked_json};
use crate::secret::foreign;
use crate::text::timestamp;

const FORMAT: u32 = 1;

pub struct Archive {
    path: PathBuf,
    draft: NamedTempFile,
}

/// A secret is masked once it has been read, and a run reads only those that it needs.
fn read_secrets(inventory: &Inventory) {
    for host in inventory.hosts.values() {
        let (ssh, proxy) = (&host.ssh, &host.proxy);
        let own = [&ssh.password, &ssh.sudo_password, &ssh.passphrase, &proxy.http, &proxy.https];
        let all = own.into_iter().chain(host.registries.values().map(|registry| &registry.password));
        let all = all.chain(ssh.bastion.iter().map(|bastion| &bastion.password));
        all.flatten().for_each(|secret| drop(secret.reveal()));
    }
    let (network, vip) = (&inventory.network, inventory.cluster.virtual_ip.iter().map(|vip| &vip.bgp));
    let peers =
        vip.chain([&network.calico.bgp, &network.metallb.bgp]).flatten().flat_map(|bgp| bgp.peers.values());
    peers.flat_map(|peer| &peer.password).for_each(|secret| drop(secret.reveal()));
    let registries = inventory.hosts.values().flat_map(|host| host.registries.values());
    registries.flat_map(|registry| registry.secret_headers.values()).for_each(|secret| drop(secret.reveal()));
    inventory
        .addons
        .values()
        .flat_map(|add_on| add_on.secrets.values())
        .for_each(|secret| drop(secret.reveal()));
}

impl Archive {
    /// `None` if there will be nothing to write.
    pub fn begin(book: &Playbook, inventory: &Inventory, out: Option<&Path>) -> Result<Option<Self>> {
        if !book.entries.iter().any(|entry| matches!(entry.kind, Kind::Collect(_))) {
            return out.map_or(Ok(None), |_| {
                Err(Diagnostic::new("the playbook collects nothing").hint("leave --out out"))
            });
        }
        let usual = || format!("{}-{}-{}.tar.gz", inventory.cluster.name, book.name, timestamp()).into();
        let path = out.map_or_else(usual, PathBuf::from);
        if path.exists() {
            return Err(
                Diagnostic::new(format!("{} exists", path.display())).hint("name another file with --out")
            );
        }
        let draft = crate::draft::beside(&path).context(format!("cannot write {}", path.display()))?;
        Ok(Some(Self { draft, path }))
    }

    pub fn finish(self, report: &Report, inventory: &Inventory, json: bool) -> Result<()> {
        read_secrets(inventory);
        let about =
            json!({"format": FORMAT, "kprov": env!("CARGO_PKG_VERSION"), "errors": report.outcome.errors});
        let own = [("about.json", about), ("inventory.json", offline::effective(inventory))];
        let own = own.map(|(name, value)| {
            (name.to_owned(), format!("{:#}\n", foreign::mask_json(masked_json(&value))))
        });
        let collected = report.collected.iter().map(|(name, text)| (name.clone(), foreign::mask(text)));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let write = || -> std::io::Result<()> {
            let mut tar = tar::Builder::new(GzEncoder::new(self.draft, Compression::default()));
            for (name, text) in own.into_iter().chain(collected) {
                let mut header = tar::Header::new_gnu();
                header.set_size(text.len() as u64);
                header.set_mode(0o600);
                header.set_mtime(now);
                tar.append_data(&mut header, format!("{}/{name}", inventory.cluster.name), text.as_bytes())?;
            }
            Ok(tar.into_inner()?.finish()?.persist_noclobber(&self.path).map(drop)?)
        };
        write().context(format!("cannot write {}", self.path.display()))?;
        match json {
            true => report::json_line(&json!({"event": "archive", "path": self.path.to_string_lossy()})),
            false => report::to_stdout(&clean(&format!(
                "Wrote {}. Secrets are masked as far as kprov can tell them; read it before you pass it on.\n",
                self.path.display()
            ))),
        }
        Ok(())
    }
}
