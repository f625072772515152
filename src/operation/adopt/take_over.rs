//! What must be in place on an adopted host before `apply`'s own tasks can take it for kprov's.

use super::live::EXTRA_FLAGS;
use super::{LiveCluster, LiveHost, programs, registries};
use crate::diagnostic::Result;
use crate::document;
use crate::facts::{Installed, Machine, Observation, Survey, paths};
use crate::kubeadm::backup;
use crate::kubeadm::config::{self, JoinSecrets};
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::etcd::members;
use crate::kubeadm::scripts;
use crate::kubeadm::tasks::certificate_folder::CertificateFolder;
use crate::kubeadm::tasks::{finish, kubelet};
use crate::playbook::{Task, in_stages};
use crate::resource::Change;
use crate::text::{joined, timestamp};

const FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";

/// The kubelet's settings, moved to where kubeadm's own unit reads them.
fn move_kubelet(host: &LiveHost, change: &mut Change) -> Result<()> {
    let (blank, extra) = (&Observation::default(), host.seen.text(EXTRA_FLAGS));
    let in_unit = |flag: &String| {
        ["--config=", "--kubeconfig=", "--bootstrap-kubeconfig="].iter().any(|own| flag.starts_with(own))
    };
    let flags =
        host.kubelet_flags()?.into_iter().filter(|flag| !in_unit(flag) && !extra.contains(flag.as_str()));
    change.write(
        blank,
        FLAGS,
        format!("KUBELET_KUBEADM_ARGS={}\n", serde_json::json!(joined(flags, " "))),
        0o644,
    );
    change.write_secret(blank, kubelet::CONFIG, Some(&document::to_sorted_yaml(&host.kubelet_config()?)?));
    Ok(())
}

fn take_over(machine: Machine, host: &LiveHost) -> Result<Change> {
    let (mut change, blank) = (Change::new("take the host's settings over"), &Observation::default());
    change.steps.extend(CertificateFolder::new(machine.inventory)?.map(|folder| folder.link().into()));
    if let Some(ca) = machine.facts.etcd_settings().get("ETCD_TRUSTED_CA_FILE") {
        change.then(sh!("copy_etcd_ca").with("ca", ca));
        members::issue_here(machine, &members::CERTIFICATES, &mut change)?;
    }
    if !host.is_node() {
        return Ok(change);
    }
    move_kubelet(host, &mut change)?;
    let joined_as = match machine.is_lead() {
        true => config::for_init(machine, Stage::Off)?,
        false => document::to_yaml(&config::join(machine, &JoinSecrets::placeholders())?.document)?,
    };
    change.write_secret(blank, paths::KUBEADM_CONFIG, Some(&joined_as));
    change.record(blank, paths::JOIN_PATCHES_RECORD, &finish::join_patches(machine));
    change.steps.extend(
        (machine.host.is_control_plane() && !machine.is_lead())
            .then(|| scripts::copy_api_files(machine.survey).into()),
    );
    registries::take_over(host, machine.host, &mut change)?;
    if machine.facts.has.nginx_proxy {
        change.write(blank, &format!("{}had-nginx-proxy", paths::STATE), "", 0o600);
    } else if machine.facts.has.balancer_pod {
        change
            .warnings
            .push("kprov does not update this host's haproxy pod when control planes come and go".into());
    }
    Ok(change)
}

/// For the API server's next start. It comes after etcd's CA is in its usual place.
fn issue_etcd_client(machine: Machine, host: &LiveHost) -> Result<Change> {
    let mut change = Change::new("issue the API server's certificate for etcd");
    if host.is_control_plane() && machine.survey.first_etcd().is_some() {
        members::issue(machine, &["apiserver-etcd-client"], &mut change)?;
    }
    Ok(change)
}

fn adopted<'a>(
    survey: &'a Survey,
    live: &'a LiveCluster,
) -> impl Iterator<Item = (Machine<'a>, &'a LiveHost)> {
    live.hosts
        .iter()
        .filter_map(|host| Some((survey.machine(survey.inventory.hosts.get(&host.name)?)?, host)))
}

pub fn tasks(survey: &Survey, live: &LiveCluster) -> Result<Vec<Task>> {
    let on_each = |name: &str, change: &dyn Fn(Machine, &LiveHost) -> Result<Change>| -> Result<Task> {
        let changes =
            adopted(survey, live).map(|(machine, host)| Ok((machine.name(), change(machine, host)?)));
        Ok(Task::fixed(name, changes.collect::<Result<Vec<_>>>()?))
    };
    let backup = backup::change(survey.inventory, &format!("before-adoption-{}", timestamp()));
    let stages = [
        // First, since the snapshot and etcd's certificates need them.
        on_each("programs", &|machine, _| programs::change(machine, live))?,
        Task::fixed("backup", [(survey.lead.name.as_str(), backup)]),
        on_each("take-over", &take_over)?,
        on_each("etcd-client", &issue_etcd_client)?,
    ];
    Ok(in_stages(stages.map(|task| vec![task])))
}

/// The hosts as `tasks` will leave them, as far as a plan would not see that from their files.
pub fn afterwards<'a>(survey: &Survey<'a>, live: &LiveCluster) -> Result<Survey<'a>> {
    let mut facts = survey.facts.clone();
    for (machine, _) in adopted(survey, live) {
        let Some(facts) = facts.get_mut(machine.name()) else { continue };
        for program in programs::missing(machine) {
            let installed =
                Installed { version: program.version(machine), foreign_path: Some(program.path(machine)) };
            facts.installed.insert(program.name().into(), installed);
        }
    }
    let hosts: Vec<_> = survey.inventory.hosts.values().collect();
    let later = Survey::new(survey.inventory, facts, &hosts)?.seen_through(survey.lead, survey.view.clone());
    Ok(later.given(survey.bundle.clone(), survey.losses, &[]).with_archives(survey.archives.clone()))
}
