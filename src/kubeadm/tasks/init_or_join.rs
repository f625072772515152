//! `kubeadm init` or `kubeadm join`, run as a job that outlives the connection.

use std::rc::Rc;

use crate::diagnostic::{Diagnostic, Result};
use crate::document;
use crate::facts::{HostState, Machine, Observation, Probe, paths};
use crate::inventory::Target;
use crate::kubeadm::config::{self, JoinSecrets, files};
use crate::kubeadm::encryption::Encryption;
use crate::kubeadm::endpoint::vacancy;
use crate::kubeadm::phases::{self, Subcommand};
use crate::kubeadm::pki::{own_ca, rotating};
use crate::kubeadm::scripts::{self, kubeadm_with};
use crate::kubeadm::{etcd, join_token};
use crate::resource::change::EtcdMember;
use crate::resource::{Action, Change, Disruption, Need, Resource, Step};
use crate::shell::Script;
use crate::text::joined;

pub struct InitOrJoin<'a> {
    pub machine: Machine<'a>,
    pub encryption: Rc<Encryption>,
    /// Of `etcd::storage::probe`, on a host that starts from a backup.
    pub storage_probe: Probe,
}

impl InitOrJoin<'_> {
    fn verb(&self) -> &'static str {
        if self.machine.is_lead() { "init" } else { "join" }
    }

    /// Clears away what an earlier try, or an earlier host of this address, left here and in the cluster.
    fn clear_the_way(&self, change: &mut Change, seen: &Observation) -> Result<()> {
        let machine = self.machine;
        if !machine.is_lead() && machine.runs_etcd_pod() {
            let remove_member = Action::RemoveEtcdMember(EtcdMember::At(machine.address()));
            change.then(remove_member.clone());
            // A member that is half added costs etcd its margin, or blocks the next.
            change.recovery = Some(vec![remove_member.into(), scripts::clear_failed_attempt(machine)?]);
        }
        if machine.facts.state == HostState::Failed {
            change.summary += ", after clearing away a failed attempt";
            change.then(scripts::clear_failed_attempt(machine)?);
        }
        let Some(view) = &seen.cluster else { return Ok(()) };
        if let Some(node) = view.node(machine.name()) {
            if !node.addresses().contains(&machine.address())
                && !node.is_silent()
                && !node.addresses().is_empty()
            {
                return Err(Diagnostic::new("a node of this name is running at another address")
                    .hint("`kprov remove` that one first"));
            }
            change.warnings.push("the cluster still has a node of this name, which is replaced".into());
            change.then(Step::on_lead(
                machine.survey,
                Script::new("kube delete node --ignore-not-found").arg(machine.name()),
            ));
        }
        if view.removed_hosts().any(|host| host == machine.name()) {
            if !machine.survey.rejoining.contains(&machine.host.name) {
                return Err(Diagnostic::new("the host was removed from the cluster")
                    .hint(format!("to bring it back, add --rejoin {}", machine.name())));
            }
            change.then(Step::on_lead(machine.survey, super::stored::mark_removed(machine.name(), false)));
        }
        Ok(())
    }

    fn is_in_place(&self) -> bool {
        self.machine.facts.state == HostState::PartlyInitialized
    }

    /// Puts a restore's keys and data where init will find them.
    fn prepare_init(&self, change: &mut Change, seen: &Observation) -> Result<()> {
        let machine = self.machine;
        if self.is_in_place() {
            change.write(seen, paths::INIT_IN_PLACE, "", 0o600);
        }
        // From here on the host has a CA, and must not be taken for a member.
        change.then(
            Script::new("echo init >").arg(paths::BUILDING).then(Script::new("rm -f").arg(paths::JOB_STATUS)),
        );
        if machine.facts.has_staged_backup() {
            change.summary += ", from the restored data";
            let copy = scripts::api_files().then(sh!("copy_staged_keys"));
            change.then(copy.with("staged", paths::STAGED_BACKUP).with("key", paths::ENCRYPTION));
            if machine.runs_etcd_pod() && !self.is_in_place() {
                change.then(etcd::restore_staged(machine, seen)?);
            }
        } else if !self.is_in_place() {
            own_ca::write(machine, change)?;
        }
        Ok(())
    }

    /// The flags with which init accepts the data, and in place also the files and processes, that are there.
    fn init_flags(&self) -> Result<Vec<String>> {
        let (machine, mut flags) = (self.machine, vec!["--skip-token-print".to_owned()]);
        if machine.facts.has_staged_backup() || self.is_in_place() {
            let data_dir = etcd::storage::configured_data_dir(machine.inventory)?;
            let mut expected = vec![format!("DirAvailable-{}", data_dir.replace('/', "-"))];
            if self.is_in_place() {
                let manifests = Target::PODS.map(crate::kubeadm::static_pod::manifest_path);
                expected.extend(manifests.map(|path| format!("FileAvailable-{}", path.replace('/', "-"))));
                expected.extend(crate::preflight::ports(machine).iter().map(|port| format!("Port-{port}")));
            }
            let expected: Vec<&str> = expected.iter().map(String::as_str).collect();
            flags.push(format!(
                "--ignore-preflight-errors={}",
                config::ignored_preflight_errors(machine, &expected).join(",")
            ));
        }
        if machine.facts.has_staged_backup() {
            let skipped = phases::skipped(machine.inventory, Subcommand::Init).into_iter();
            flags.push(format!(
                "--skip-phases={}",
                joined(skipped.chain(super::restored::SKIPPED_PHASES.map(String::from)), ",")
            ));
        }
        Ok(flags)
    }

    fn new_change(&self, summary: String) -> Change {
        let mut change = Change::new(summary);
        change.quote_journal("kubelet");
        if self.machine.host.is_control_plane() {
            change.evidence.extend(crate::kubeadm::static_pod::logs_of_failing());
        }
        // Members of etcd join one at a time.
        if self.machine.host.is_control_plane() {
            change.disruption = Disruption::TakesTurn;
        }
        change.proves_itself = true;
        change
    }

    fn change(&self, secrets: &JoinSecrets, seen: &Observation) -> Result<Need> {
        let machine = self.machine;
        let mut change = self.new_change(match (machine.is_lead(), machine.host.is_control_plane()) {
            (true, _) if self.is_in_place() => {
                "run kubeadm init again, keeping the data and keys of the one that failed".into()
            }
            (true, _) => "create the cluster with kubeadm init".into(),
            (false, true) => "join the cluster as a control plane".into(),
            (false, false) => "join the cluster".into(),
        });
        self.clear_the_way(&mut change, seen)?;
        let text = match machine.is_lead() {
            true => config::for_init(machine, self.encryption.goal)?,
            false => document::to_yaml(&config::join(machine, secrets)?.document)?,
        };
        change.write(seen, paths::KUBEADM_CONFIG, text, 0o600);
        files::write_for_kubelet(machine, &mut change, seen)?;
        files::write_for_pods(machine, &self.encryption, self.encryption.goal, &mut change, seen)?;
        change.record(seen, paths::JOIN_PATCHES_RECORD, &super::finish::join_patches(machine));
        let kubeadm_targets = [Target::KubeadmCluster, Target::KubeadmInit, Target::KubeadmJoin];
        let has_own_fields =
            machine.host.patches.iter().any(|patch| kubeadm_targets.contains(&patch.written.target));
        if has_own_fields && machine.inventory.cluster.minor() >= 28 {
            // The other commands only warn of a field that they do not know.
            change.then(Script::new("kubeadm config validate --config").arg(paths::KUBEADM_CONFIG));
        }
        if machine.is_lead() {
            self.prepare_init(&mut change, seen)?;
        }
        rotating::write_files(machine, &mut change)?;
        if machine.host.is_control_plane() && !machine.is_lead() {
            change.then(scripts::copy_api_files(machine.survey));
        }
        if machine.host.is_control_plane() && machine.survey.first_etcd().is_some() {
            etcd::members::issue(machine, &["apiserver-etcd-client"], &mut change)?;
        }
        let start = Script::new("start_job").args([self.verb(), "--config", paths::KUBEADM_CONFIG]);
        if machine.is_lead() {
            let mut script = start.args(self.init_flags()?);
            let cluster = &machine.inventory.cluster;
            if machine.facts.has_staged_backup() && machine.runs_etcd_pod() {
                script =
                    script.then(etcd::space::on_member(machine, Script::new("clear_alarms_during_init")));
            }
            if cluster.api_server.authorization_webhook.is_some() && cluster.minor() >= 29 {
                script = script.then("bind_admins");
            }
            change.then(scripts::job(self.verb(), script.then("await_job")));
        } else if machine.host.is_control_plane() {
            self.admit_control_plane(secrets, &mut change)?;
            let extend =
                rotating::cross_certificate(machine).map(|cross| Script::new("extend_chain").arg(cross));
            let start = extend.into_iter().fold(start, Script::then);
            change.then(scripts::job(self.verb(), start.then("await_job")));
            change.then(Step::on_lead(machine.survey, join_token::delete(secrets, &["kubeadm-certs"])));
        } else {
            change.then(join_token::admit_workers(machine, secrets));
            change.then(scripts::job(self.verb(), start.then("await_job")));
        }
        Ok(change.into())
    }

    /// Makes the cluster accept the secrets of this one join.
    fn admit_control_plane(&self, secrets: &JoinSecrets, change: &mut Change) -> Result<()> {
        let (machine, survey) = (self.machine, self.machine.survey);
        change.then(Step::on_lead(survey, scripts::create_token(secrets, machine.name(), join_token::LIFE)));
        if let Some(lead) = survey.machine(survey.lead) {
            let mut init = config::init(lead)?.document;
            init["certificateKey"] = secrets.certificate_key.as_str().into();
            let text = document::to_yaml_stream([
                &init,
                &config::cluster(machine.inventory, self.encryption.goal)?.document,
            ])?;
            let upload = ["init", "phase", "upload-certs", "--upload-certs", "--skip-certificate-key-print"];
            change.then(Step::on_lead(machine.survey, kubeadm_with(&text, &upload)));
        }
        let is_signed = join_token::is_signed(survey, secrets);
        change.then(Step::wait(join_token::WAITING, machine.timeout(), is_signed).on(&survey.lead.name));
        Ok(())
    }
}

impl Resource for InitOrJoin<'_> {
    fn probe(&self) -> Probe {
        use paths::*;
        let files = Probe::paths([
            KUBEADM_CONFIG,
            PATCHES,
            API_SERVER_FILES,
            CONTROLLER_MANAGER_FILES,
            SCHEDULER_FILES,
            ETCD_CLIENT_FILES,
            JOIN_PATCHES_RECORD,
        ]);
        if self.machine.is_lead() {
            files.and(self.storage_probe.clone()).and(vacancy::probe(self.machine))
        } else {
            files.cluster()
        }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        vacancy::check(seen)?;
        if self.machine.facts.state == HostState::Bootstrapping {
            let mut change =
                self.new_change(format!("wait for the kubeadm {} of an earlier run", self.verb()));
            change.then(scripts::job(self.verb(), Script::new("await_job")));
            return Ok(change.into());
        }
        match &seen.cluster {
            _ if self.machine.is_lead() => self.change(&JoinSecrets::placeholders(), seen),
            Some(view) => self.change(&join_token::secrets_of(self.machine, &view.ca)?, seen),
            None => Ok(Need::once_api_answers("join the cluster")),
        }
    }

    fn takes_recent_view(&self) -> bool {
        !self.machine.holds_cluster_state()
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        vacancy::check(seen)?;
        let seen = &seen.without_outputs();
        match self.need(seen)? {
            Need::Later { .. } => self.change(&JoinSecrets::placeholders(), seen),
            need => Ok(need),
        }
    }
}
