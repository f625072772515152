//! etcd on hosts of its own: a static pod under a kubelet that belongs to no cluster.

use std::time::Duration;

use serde_json::json;

use crate::diagnostic::Result;
use crate::document;
use crate::facts::etcd::gateway;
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
use crate::text::https_url;

const KUBELET_CONFIG: &str = "/etc/kubernetes/kprov/etcd-kubelet.yaml";

/// A learner has no vote, so a member that never starts cannot cost the quorum.
const ADD_LEARNER: &str = r#"check() { etcd_api cluster/member/add "{\"peerURLs\": [\"$peer\"], \"isLearner\": true}"; }
retry check 60
others=$(etcd_api cluster/member/list {} | grep -o '"name":"[^"]*","peerURLs":\["[^"]*"' | cut -d '"' -f 4,8 | tr '"\n' '=,')
generate() { printf %s "$config" | sed "s|MEMBERS|$others$name=$peer|" | env -i PATH="$PATH" kubeadm "$@" --config /dev/stdin; }
generate init phase etcd local"#;

const PROMOTE: &str = r#"member=$(etcd_api cluster/member/list {} | tr '{' '\n' | grep -F "\"$peer\"")
case $member in *'"isLearner":true'*) etcd_api cluster/member/promote "{\"ID\": \"$(echo "$member" | cut -d '"' -f 4)\"}" ;; esac"#;

/// Copies etcd's CA from its first host, and issues `certificates` with it.
pub fn issue(site: Site, certificates: &[&str], change: &mut Change) -> Result<()> {
    if let Some(first) = site.survey.first_etcd().filter(|first| first.name() != site.name()) {
        let produce = Script::new("tar -c -C /etc/kubernetes pki/etcd/ca.crt pki/etcd/ca.key");
        let consume = Script::new(
            r#"mkdir -p /etc/kubernetes; printf %s "$relayed" | base64 -d | tar -x -C /etc/kubernetes"#,
        );
        change.then(Action::Relay { from: first.name().into(), produce, consume });
    }
    let text = config::with_local_etcd(site, &[])?;
    certificates.iter().for_each(|name| change.then(kubeadm_with(&text, &["init", "phase", "certs", name])));
    Ok(())
}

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
            self.unit.restart(
                &mut change,
                seen,
                site.inventory.cluster.rollout.timeout(),
                kubelet::is_healthy(&settings),
            );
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
        let patience = site.inventory.cluster.rollout.timeout();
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
        issue(site, &["etcd-ca", "etcd-server", "etcd-peer", "etcd-healthcheck-client"], &mut change)?;
        if let Some(first) = first {
            let text = config::with_local_etcd(
                site,
                &[("initial-cluster", "MEMBERS"), ("initial-cluster-state", "existing")],
            )?;
            let ask = |code| {
                gateway(first.address()).then(Script::new(code)).with("peer", https_url(site.address(), 2380))
            };
            let add = ask(ADD_LEARNER).with("config", text).with("name", site.name());
            change.then(Step::long("adding the member", Duration::from_secs(120), add));
            change.then(Step::wait("waiting for the member to catch up", patience, ask(PROMOTE)));
        } else {
            if site.facts.seen.has(paths::SEED_INFO) {
                change.then(super::restore_seed(site)?);
            }
            change.then(kubeadm_with(
                &config::with_local_etcd(site, &[])?,
                &["init", "phase", "etcd", "local"],
            ));
        }
        let has_leader = gateway(site.address())
            .then(Script::new(r#"etcd_api maintenance/status {} | grep -q '"leader":"[1-9]'"#));
        change.then(Step::wait("waiting for etcd", patience, has_leader));
        change.then(Script::new("rm -rf").args([paths::BUILDING, paths::SEED]));
        change.evidence.push(static_pod::log(Target::Etcd));
        (change.takes_turn, change.proves_itself) = (true, true);
        Ok(change.into())
    }
}
