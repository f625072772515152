//! etcd on hosts of its own: a static pod under a kubelet that belongs to no cluster.

use serde_json::json;

use super::members;
use crate::diagnostic::Result;
use crate::document;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Site;
use crate::facts::{Membership, paths, resolver};
use crate::inventory::patch::Target;
use crate::kubeadm::config::{self, files};
use crate::kubeadm::encryption::{Encryption, Stage};
use crate::kubeadm::scripts::{self, kubeadm_with};
use crate::kubeadm::tasks::{kubelet, static_pod};
use crate::resource::change::{Action, Change, Step};
use crate::resource::unit::Unit;
use crate::resource::{Need, Resource};
use crate::shell::Script;

const KUBELET_CONFIG: &str = "/etc/kubernetes/kprov/etcd-kubelet.yaml";

const GENERATE: &str = r#"printf %s "$config" | sed "s|MEMBERS|$members|" | env -i PATH="$PATH" kubeadm init phase etcd local --config /dev/stdin"#;

pub struct StandaloneKubelet<'a> {
    pub site: Site<'a>,
    pub unit: Unit,
}

impl Resource for StandaloneKubelet<'_> {
    fn probe(&self) -> Probe {
        self.unit.probe().path(KUBELET_CONFIG)
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let site = self.site;
        let mut settings =
            config::kubelet::of(site.inventory, site.host, resolver::effective_file(&site.facts.seen))?
                .document;
        let standalone = json!({
            "authentication": {"webhook": {"enabled": false}, "x509": null},
            "authorization": {"mode": "AlwaysAllow"},
            "enableServer": false,
            "rotateCertificates": null,
            "serverTLSBootstrap": null,
        });
        json_patch::merge(&mut settings, &standalone);
        let mut change = Change::new("run a kubelet for etcd alone");
        let changed = self.unit.write_files(&mut change, seen)
            | change.write(seen, KUBELET_CONFIG, document::to_yaml(&settings)?, 0o644);
        self.unit.enable(&mut change, seen);
        if changed || self.unit.is_due(seen) {
            change.then(Script::new("mkdir -p").arg(paths::MANIFESTS));
            self.unit.restart(&mut change, seen, site.patience(), kubelet::is_healthy(&settings));
            change.restarts.extend(seen.succeeded("active").then(|| "kubelet".into()));
        }
        Ok(change.into())
    }
}

pub struct NewMember<'a> {
    pub site: Site<'a>,
    pub encryption: &'a Encryption,
}

impl Resource for NewMember<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([paths::PATCHES])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let site = self.site;
        let first = site.survey.first_etcd().filter(|first| first.name() != site.name());
        let patience = site.patience();
        let mut change = Change::new(if first.is_some() { "join etcd" } else { "start etcd" });
        if first.is_some() {
            change.then(Action::DropEtcdMember(site.address()));
        }
        if site.facts.membership != Membership::Blank {
            change.then(scripts::clear_failed_attempt());
            change.then(Script::new("systemctl start kubelet"));
        }
        change.then(
            Script::new("echo etcd >").arg(paths::BUILDING).then(Script::new("rm -f").arg(paths::JOB_STATUS)),
        );
        files::write_for_pods(site, self.encryption, Stage::Off, &mut change, seen)?;
        change.then(Script::new("mkdir -p").arg(paths::PATCHES));
        members::issue(site, &members::CERTIFICATES, &mut change)?;
        if let Some(first) = first {
            let text = config::with_local_etcd(
                site,
                &[("initial-cluster", "MEMBERS"), ("initial-cluster-state", "existing")],
            )?;
            change.then(members::add_learner(site, first, Script::new(GENERATE).with("config", text)));
            change.then(members::promote(site, first));
        } else {
            if site.facts.seen.has(paths::SEED_INFO) {
                change.then(super::restore_seed(site)?);
            }
            change.then(kubeadm_with(
                &config::with_local_etcd(site, &[])?,
                &["init", "phase", "etcd", "local"],
            ));
        }
        change.then(Step::wait("waiting for etcd", patience, members::has_leader(site)));
        change.then(Script::new("rm -rf").args([paths::BUILDING, paths::SEED]));
        change.evidence.push(static_pod::log(Target::Etcd));
        (change.takes_turn, change.proves_itself) = (true, true);
        Ok(change.into())
    }
}
