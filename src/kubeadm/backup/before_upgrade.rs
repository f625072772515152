//! The backup before Kubernetes or etcd gets another version.

use serde::Deserialize;

use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::Version;
use crate::kubeadm::etcd::version::Wanted;
use crate::kubeadm::{backup, etcd, images, version};
use crate::resource::{Need, Resource};
use crate::shell::Script;

const IMAGES: &str = "kubeadm's images";

/// An etcd that kubeadm does not manage changes before the nodes do, so its backup comes earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Before {
    Etcd,
    Nodes,
}

pub struct UpgradeBackup<'a> {
    lead: Machine<'a>,
    /// The version of Kubernetes that the cluster is about to leave.
    upgrades_from: Option<Version>,
    list_images: Script,
}

impl<'a> UpgradeBackup<'a> {
    pub fn new(lead: Machine<'a>, before: Before) -> Result<Option<Self>> {
        let is_early = lead.survey.first_etcd().is_some();
        // Once the lead's turn has begun, a backup may no longer be of the old version.
        if is_early != (before == Before::Etcd) || !lead.facts.is_node() || lead.is_mid_upgrade() {
            return Ok(None);
        }
        let upgrades_from =
            version::of_cluster(lead.survey).filter(|running| *running < lead.inventory.cluster.kubernetes);
        Ok(Some(Self { lead, upgrades_from, list_images: images::printed_on(lead)? }))
    }

    /// The oldest version that a member is about to leave. `kubeadms` is the version in kubeadm's list of images.
    fn etcd_upgrades_from(&self, kubeadms: Option<Version>) -> Result<Option<Version>> {
        let mut versions = Vec::new();
        for member in self.lead.survey.etcd_machines().filter(Machine::is_selected) {
            let Some(from) = etcd::version::running(member) else { continue };
            let to = match etcd::version::wanted(member)? {
                Wanted::Minor(minor) => kubeadms.map_or(Wanted::Minor(minor), Wanted::Exactly),
                exactly => exactly,
            };
            etcd::version::check_step(etcd::version::start(member)?.unwrap_or(from), to)?;
            versions.extend((to != Wanted::Exactly(from) && to != Wanted::Minor(from.minor)).then_some(from));
        }
        Ok(versions.into_iter().min())
    }

    fn need_with(&self, kubeadms: Option<Version>) -> Result<Need> {
        Ok(match (self.upgrades_from, self.etcd_upgrades_from(kubeadms)?) {
            (Some(kubernetes), _) => {
                backup::change(self.lead.inventory, &format!("before-upgrade-from-{kubernetes}")).into()
            }
            (None, Some(etcd)) => {
                backup::change(self.lead.inventory, &format!("before-etcd-upgrade-from-{etcd}")).into()
            }
            (None, None) => Need::Nothing,
        })
    }
}

impl Resource for UpgradeBackup<'_> {
    fn probe(&self) -> Probe {
        Probe::default().command(IMAGES, self.list_images.clone())
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let listed = seen.output(IMAGES)?.or_fail("kubeadm does not list its images")?;
        self.need_with(
            listed.text().lines().find(|image| image.contains("/etcd:")).and_then(etcd::version::of_image),
        )
    }

    /// The kubeadm that is installed now may not be the one that will choose etcd's image.
    fn plan(&self, seen: &Observation) -> Result<Need> {
        let installed = self.lead.facts.installed.get("kubeadm").map(|kubeadm| kubeadm.version);
        match installed == Some(self.lead.inventory.cluster.kubernetes) && seen.succeeded(IMAGES) {
            true => self.need(seen),
            false => self.need_with(None),
        }
    }
}
