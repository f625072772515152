//! Whether each host is this cluster's to touch. Nothing overrules these checks.

use super::refusal;
use crate::diagnostic::Findings;
use crate::facts::survey::{Site, Survey};
use crate::facts::{Membership, paths};

const RESET: &str = "take it out of the inventory, or wipe it with `kubeadm reset` if that cluster is gone";

pub fn check(survey: &Survey, findings: &mut Findings) {
    let ca_of = |site: Site| site.facts.seen.text(paths::CA).split_whitespace().collect::<String>();
    let lead_ca = survey.site(survey.lead).filter(|_| survey.has_cluster()).map(ca_of);
    for site in survey.sites() {
        let seen = &site.facts.seen;
        let format = seen.text(paths::FORMAT);
        let name = seen.text(paths::CLUSTER_NAME);
        let name = name.trim();
        let mut refuse = |message: String, hint: &str| findings.error(refusal(site, message, hint));
        if !format.is_empty() && !format.trim().parse().is_ok_and(|format: u32| format <= paths::STATE_FORMAT)
        {
            refuse(
                format!("the host's state has format {}, which is newer than this kprov", format.trim()),
                "upgrade kprov",
            );
        } else if site.facts.membership == Membership::Blank {
            continue;
        } else if name.is_empty() {
            refuse("the host already belongs to a cluster that kprov did not build".into(), RESET);
        } else if name != &*survey.inventory.cluster.name {
            refuse(format!("the host already belongs to the cluster `{name}`"), RESET);
        } else if !site.facts.is_node() {
            continue;
        } else if !site.host.is_control_plane() && seen.has(paths::API_SERVER_MANIFEST) {
            refuse(
                "the host is a control plane, but the inventory says that it is not".into(),
                "give the role back",
            );
        } else if site.host.is_control_plane()
            && !seen.has(paths::API_SERVER_MANIFEST)
            && joined_as_worker(site)
        {
            refuse("the host joined as a worker, and cannot become a control plane in place".into(), RESET);
        } else if lead_ca.is_none() {
            refuse("the host belongs to a cluster, but no control plane in the inventory does".into(), RESET);
        } else if lead_ca != Some(ca_of(site)) {
            refuse(
                format!("the host has another CA than {}, so it is of another cluster", survey.lead.name),
                RESET,
            );
        }
    }
}

fn joined_as_worker(site: Site) -> bool {
    let config =
        crate::document::from_yaml(&site.facts.seen.text(paths::KUBEADM_CONFIG), paths::KUBEADM_CONFIG);
    config.is_ok_and(|config| config["kind"] == "JoinConfiguration" && config["controlPlane"].is_null())
}
