//! What must be in place on an adopted host before `apply`'s own tasks can take it for kprov's.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::live::EXTRA_FLAGS;
use super::{LiveCluster, LiveHost};
use crate::diagnostic::Result;
use crate::document;
use crate::facts::paths;
use crate::facts::probe::Observation;
use crate::facts::survey::{Machine, Survey};
use crate::kubeadm::config::{self, JoinSecrets};
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::etcd::{members, service};
use crate::kubeadm::scripts;
use crate::kubeadm::tasks::certificate_folder::CertificateFolder;
use crate::kubeadm::tasks::{backup, finish, kubelet};
use crate::playbook::{Task, boxed, in_stages};
use crate::resource::OWNED_HEADER;
use crate::resource::change::Change;
use crate::resource::containerd::REGISTRIES;
use crate::resource::release::{Program, Release};
use crate::shell::Script;
use crate::text::{joined, timestamp};

const FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";

/// kubespray keeps the key beside the certificate, on every member.
const COPY_ETCD_CA: &str = r#"to=/etc/kubernetes/pki/etcd; mkdir -p $to
[ ! -e $to/ca.key ] || exit 0
[ -e "${ca%.*}-key.pem" ] || fail "the key of etcd's CA is not at ${ca%.*}-key.pem"
cp "$ca" $to/ca.crt; install -m 600 "${ca%.*}-key.pem" $to/ca.key"#;

/// The kubelet's settings, moved to where kubeadm's own unit reads them.
fn move_kubelet(host: &LiveHost, change: &mut Change) -> Result<()> {
    let (blank, extra) = (&Observation::default(), host.seen.text(EXTRA_FLAGS));
    let in_unit = |flag: &String| {
        ["--config=", "--kubeconfig=", "--bootstrap-kubeconfig="].iter().any(|own| flag.starts_with(own))
    };
    let flags =
        host.kubelet_flags().into_iter().filter(|flag| !in_unit(flag) && !extra.contains(flag.as_str()));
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
    if let Some(ca) =
        service::parse(&machine.facts.seen.text(paths::ETCD_SETTINGS)).get("ETCD_TRUSTED_CA_FILE")
    {
        change.then(Script::new(COPY_ETCD_CA).with("ca", ca));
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
    // The inventory's mirrors replace these, which kprov does only to a file of its own.
    for path in machine.host.registries.keys().map(|name| format!("{REGISTRIES}{name}/hosts.toml")) {
        if host.seen.has(&path) && !host.seen.text(&path).starts_with(OWNED_HEADER) {
            change.amend(&host.seen, &path, format!("{OWNED_HEADER}{}", host.seen.text(&path)));
        }
    }
    if machine.facts.has("nginx-proxy") {
        change.write(blank, &format!("{}had-nginx-proxy", paths::STATE), "", 0o600);
    } else if machine.facts.has("balancer-pod") {
        change
            .warnings
            .push("kprov does not update this host's haproxy pod when control planes come and go".into());
    }
    Ok(change)
}

pub fn tasks(survey: &Survey, live: &LiveCluster) -> Result<Vec<Task>> {
    let listed = |host: &LiveHost| survey.machine(survey.inventory.hosts.get(&host.name)?);
    let changes = live
        .hosts
        .iter()
        .filter_map(|host| listed(host).map(|machine| Ok((machine.name(), take_over(machine, host)?))));
    let changes = changes.collect::<Result<Vec<_>>>()?;
    let names: Rc<BTreeSet<String>> = Rc::new(changes.iter().map(|(name, _)| (*name).into()).collect());
    // The snapshot and etcd's certificates need programs that the host may lack.
    let install = |program: Program| {
        let mut task = Task::of_command("programs", move |machine| {
            Ok(Release::new(machine, program)
                .filter(|_| !machine.facts.installed.contains_key(program.name()))
                .map(boxed))
        });
        task.only = Some(names.clone());
        task
    };
    let backup = backup::change(&format!("before-adoption-{}", timestamp()));
    let stages = [
        install(Program::Kubeadm),
        install(Program::Etcd),
        Task::fixed("backup", [(survey.lead.name.as_str(), backup)]),
        Task::fixed("take-over", changes),
    ];
    Ok(in_stages(stages.map(|task| vec![task])))
}
