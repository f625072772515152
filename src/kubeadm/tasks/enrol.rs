//! `kubeadm init` or `kubeadm join`, run as a job that outlives the connection.

use crate::diagnostic::{Diagnostic, Result};
use crate::document;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Site;
use crate::facts::view::ClusterView;
use crate::facts::{Membership, paths};
use crate::inventory::patch::Target;
use crate::kubeadm::config::{self, JoinSecrets, files};
use crate::kubeadm::encryption::Encryption;
use crate::kubeadm::etcd;
use crate::kubeadm::scripts::{self, kubeadm_with};
use crate::resource::change::{Action, Change, Step};
use crate::resource::{Need, Resource};
use crate::shell::Script;

/// Only the keys that all control planes share. kubeadm issues the rest afresh.
const COPY_SEED_KEYS: &str = r#"mkdir -p /etc/kubernetes/pki/etcd; cd "$seed/pki"
for file in ca.crt ca.key sa.key sa.pub front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key; do
    [ ! -e $file ] || cp -p $file /etc/kubernetes/pki/$file
done
[ ! -e ../api-files.tar ] || unpack_api_files <../api-files.tar"#;

pub struct Enrol<'a> {
    pub site: Site<'a>,
    pub encryption: &'a Encryption,
}

impl Enrol<'_> {
    fn verb(&self) -> &'static str {
        if self.site.is_lead() { "init" } else { "join" }
    }

    /// Clears away what an earlier try, or an earlier host of this address, left here and in the cluster.
    fn clear_the_way(&self, change: &mut Change, seen: &Observation) -> Result<()> {
        let site = self.site;
        if !site.is_lead() && site.runs_etcd_pod() {
            change.then(Action::DropEtcdMember(site.address()));
            // A member that is half added costs etcd its margin, or blocks the next.
            change.recovery =
                Some(vec![Action::DropEtcdMember(site.address()).into(), scripts::clear_failed_attempt()]);
        }
        if site.facts.membership == Membership::Failed {
            change.summary += ", after clearing away a failed attempt";
            change.then(scripts::clear_failed_attempt());
        }
        let Some(view) = &seen.cluster else { return Ok(()) };
        if let Some(node) = view.node(site.name()) {
            if !node.addresses().contains(&site.address())
                && !node.is_silent()
                && !node.addresses().is_empty()
            {
                return Err(Diagnostic::new("a node of this name is running at another address")
                    .hint("`kprov remove` that one first"));
            }
            change.warnings.push("the cluster still has a node of this name, which is replaced".into());
            change.then(Step::on_lead(
                site.survey,
                Script::new("kube delete node --ignore-not-found").arg(site.name()),
            ));
        }
        if view.removed_hosts().any(|host| host == site.name()) {
            if !site.survey.rejoining.contains(&site.host.name) {
                return Err(Diagnostic::new("the host was removed from the cluster")
                    .hint(format!("to bring it back, add --rejoin {}", site.name())));
            }
            change.then(Step::on_lead(site.survey, super::stored::mark_removed(site.name(), false)));
        }
        Ok(())
    }

    /// Puts a restore's keys and data where init will find them.
    fn seed(&self, change: &mut Change) -> Result<()> {
        let site = self.site;
        // From here on the host has a CA, and must not be taken for a member.
        change.then(
            Script::new("echo init >").arg(paths::BUILDING).then(Script::new("rm -f").arg(paths::JOB_STATUS)),
        );
        if site.facts.seen.has(paths::SEED_INFO) {
            change.summary += ", from the restored data";
            change.then(scripts::api_files().then(Script::new(COPY_SEED_KEYS)).with("seed", paths::SEED));
            change.steps.extend(site.runs_etcd_pod().then(|| etcd::restore_seed(site)).transpose()?);
        }
        Ok(())
    }

    fn new_change(&self, summary: String) -> Change {
        let mut change = Change::new(summary);
        change.quote_journal("kubelet");
        if self.site.host.is_control_plane() {
            change.evidence.push(super::static_pod::log(Target::KubeApiserver));
        }
        // Members of etcd join one at a time.
        change.takes_turn = self.site.host.is_control_plane();
        change.proves_itself = true;
        change
    }

    fn change(&self, secrets: &JoinSecrets, seen: &Observation) -> Result<Need> {
        let site = self.site;
        let mut change = self.new_change(match (site.is_lead(), site.host.is_control_plane()) {
            (true, _) => "create the cluster with kubeadm init".into(),
            (false, true) => "join the cluster as a control plane".into(),
            (false, false) => "join the cluster".into(),
        });
        self.clear_the_way(&mut change, seen)?;
        let text = match site.is_lead() {
            true => config::for_init(site, self.encryption.goal)?,
            false => document::to_yaml(&config::join(site, secrets)?.document)?,
        };
        change.write(seen, paths::KUBEADM_CONFIG, text, 0o600);
        files::write_for_kubelet(site, &mut change, seen)?;
        files::write_for_pods(site, self.encryption, self.encryption.goal, &mut change, seen)?;
        change.record(seen, paths::JOIN_PATCHES_RECORD, &super::finish::join_patches(site));
        let kubeadm_targets = [Target::KubeadmCluster, Target::KubeadmInit, Target::KubeadmJoin];
        let has_own_fields =
            site.host.patches.iter().any(|patch| kubeadm_targets.contains(&patch.written.target));
        if has_own_fields && site.inventory.cluster.minor() >= 28 {
            // The other commands only warn of a field that they do not know.
            change.then(Script::new("kubeadm config validate --config").arg(paths::KUBEADM_CONFIG));
        }
        if site.is_lead() {
            self.seed(&mut change)?;
        }
        if site.host.is_control_plane() && !site.is_lead() {
            change.then(scripts::copy_api_files(site.survey));
        }
        if site.host.is_control_plane() && site.survey.first_etcd().is_some() {
            etcd::members::issue(site, &["apiserver-etcd-client"], &mut change)?;
        }
        let start = Script::new("start_job").args([self.verb(), "--config", paths::KUBEADM_CONFIG]);
        if site.is_lead() {
            let mut script = start.arg("--skip-token-print");
            let cluster = &site.inventory.cluster;
            if cluster.api_server.authorization_webhook.is_some() && cluster.minor() >= 29 {
                script = script.then(Script::new("bind_admins"));
            }
            change.then(scripts::job(self.verb(), script.then(Script::new("await_job"))));
        } else {
            self.grant(secrets, &mut change)?;
            change.then(scripts::job(self.verb(), start.then(Script::new("await_job"))));
            let mut spent = vec![format!("bootstrap-token-{}", secrets.token_id)];
            spent.extend(site.host.is_control_plane().then(|| "kubeadm-certs".into()));
            // They expire by themselves, so failing to delete them must not undo the join.
            let delete = Script::new(r#"kube delete secret --ignore-not-found --wait=false "$@" || true"#);
            change.then(Step::on_lead(site.survey, delete.over(spent)));
        }
        Ok(change.into())
    }

    /// Makes the cluster accept the secrets of this one join.
    fn grant(&self, secrets: &JoinSecrets, change: &mut Change) -> Result<()> {
        let (site, survey) = (self.site, self.site.survey);
        change.then(Step::on_lead(survey, scripts::create_token(secrets, site.name(), "+30 minutes")));
        if let Some(lead) = survey.site(survey.lead).filter(|_| site.host.is_control_plane()) {
            let mut init = config::init(lead)?.document;
            init["certificateKey"] = secrets.certificate_key.as_str().into();
            let text = document::to_yaml_stream([
                &init,
                &config::cluster(site.inventory, self.encryption.goal)?.document,
            ])?;
            let upload = ["init", "phase", "upload-certs", "--upload-certs", "--skip-certificate-key-print"];
            change.then(Step::on_lead(site.survey, kubeadm_with(&text, &upload)));
        }
        // kubeadm would find this out too, but asks only every five seconds.
        let signature = format!("jws-kubeconfig-{}", secrets.token_id);
        let watch = ClusterView::watch("namespaces/kube-public/configmaps", "cluster-info", &signature);
        let unsigned = Script::new(r#"} || fail "the controller manager has not signed the token""#);
        let signed = survey.kubectl().then(Script::new("{")).then(watch).then(unsigned);
        let patience = site.patience();
        change.then(Step::wait("waiting for a join token", patience, signed).on(&survey.lead.name));
        Ok(())
    }
}

impl Resource for Enrol<'_> {
    fn probe(&self) -> Probe {
        use paths::*;
        let files =
            Probe::paths([KUBEADM_CONFIG, PATCHES, API_SERVER_FILES, ETCD_CLIENT_FILES, JOIN_PATCHES_RECORD]);
        if self.site.is_lead() { files } else { files.cluster() }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        if self.site.facts.membership == Membership::Joining {
            let mut change =
                self.new_change(format!("wait for the kubeadm {} of an earlier run", self.verb()));
            change.then(scripts::job(self.verb(), Script::new("await_job")));
            return Ok(change.into());
        }
        match &seen.cluster {
            _ if self.site.is_lead() => self.change(&JoinSecrets::placeholders(), seen),
            Some(view) => self.change(&JoinSecrets::fresh(&view.ca)?, seen),
            None => Ok(Need::later("join the cluster", "the API to answer")),
        }
    }

    fn foresee(&self, seen: &Observation) -> Result<Need> {
        match self.need(seen)? {
            Need::Later { .. } => self.change(&JoinSecrets::placeholders(), seen),
            need => Ok(need),
        }
    }
}
