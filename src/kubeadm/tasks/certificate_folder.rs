//! Where the cluster keeps its certificates elsewhere, as kubespray's do, the usual place is a link to there.

use crate::diagnostic::Result;
use crate::facts::{Observation, Probe};
use crate::inventory::Inventory;
use crate::kubeadm::config;
use crate::kubeadm::encryption::Stage;
use crate::resource::{Change, Need, Resource};
use crate::shell::Script;

const USUAL: &str = "/etc/kubernetes/pki";

pub struct CertificateFolder(String);

impl CertificateFolder {
    pub fn new(inventory: &Inventory) -> Result<Option<Self>> {
        let cluster = config::cluster(inventory, Stage::Off)?.document;
        let folder = cluster["certificatesDir"].as_str().map(|folder| folder.trim_end_matches('/'));
        Ok(folder.filter(|folder| *folder != USUAL).map(|folder| Self(folder.into())))
    }

    pub fn link(&self) -> Script {
        let link = r#"mkdir -p "$folder" /etc/kubernetes; [ -L "$usual" ] || { rmdir "$usual" 2>/dev/null || true; ln -sT "$folder" "$usual"; }"#;
        Script::new(link).with("folder", &self.0).with("usual", USUAL)
    }
}

impl Resource for CertificateFolder {
    fn probe(&self) -> Probe {
        Probe::default().command("linked", Script::new("test").args([USUAL, "-ef", &self.0]))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut change = Change::new(format!("link {USUAL} to {}", self.0));
        change.steps.extend((!seen.succeeded("linked")).then(|| self.link().into()));
        Ok(change.into())
    }
}
