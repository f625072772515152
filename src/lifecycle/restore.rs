//! The first half of a restore. It takes the control planes apart and leaves a seed on one: etcd's data
//! and the cluster's keys. An ordinary `apply` then grows the cluster from that seed.

use std::path::Path;
use std::time::Duration;

use super::archive::Backup;
use super::{Job, Procedure};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::survey::{Machine, Survey};
use crate::facts::{Membership, paths};
use crate::inventory::values::Version;
use crate::kubeadm::{scripts, version};
use crate::resource::change::{Action, Change, Step};
use crate::resource::payload::Stretch;
use crate::shell::Script;
use crate::text::timestamp;

const DEADLINE: Duration = Duration::from_secs(3600);
/// A seed counts only under its real name, which it gets once the host is taken apart.
const DRAFT: &str = "/var/lib/kprov/seed.new";

const UNPACK: &str = r#"umask 077; rm -rf "$draft"; mkdir "$draft"; cd "$draft"; tar -x --no-same-owner
grep -qF "$(sha256sum etcd.db | cut -d ' ' -f 1)" backup.json"#;
const KEEP_KEYS: &str = r#"umask 077; rm -rf "$draft"; mkdir "$draft"; cd "$draft"; touch from-member
echo {} >backup.json; cp -rL /etc/kubernetes/pki .
[ ! -e "$key" ] || cp "$key" .
pack_api_files >api-files.tar"#;
const KEEP_DATA: &str = r#"cp "$aside/member/snap/db" "$draft/etcd.db""#;
const PLANT: &str = r#"rm -rf "$seed"; [ ! -d "$draft" ] || mv "$draft" "$seed""#;

pub enum Source<'a> {
    Archive(&'a Path, &'a Backup),
    Member(Machine<'a>),
}

impl Source<'_> {
    fn ca(&self, lead: Machine) -> String {
        match self {
            Self::Archive(_, backup) => backup.ca.clone(),
            Self::Member(_) => lead.facts.seen.text(paths::CA),
        }
    }

    fn sow<'a>(&self, machine: Machine<'a>) -> Job<'a> {
        let mut change = Change::new("upload the backup");
        match self {
            Self::Archive(path, _) => change.then(Action::Feed {
                payload: Stretch::whole(path).into(),
                script: Script::new(UNPACK).with("draft", DRAFT),
            }),
            Self::Member(survivor) => {
                change.summary = "keep the cluster's keys".into();
                change.then(
                    scripts::api_files()
                        .then(Script::new(KEEP_KEYS))
                        .with("draft", DRAFT)
                        .with("key", paths::ENCRYPTION),
                );
                if survivor.name() == machine.name() {
                    change.then(Script::new(
                        r#"[ -s /var/lib/etcd/member/snap/db ] || fail "this host has no data of etcd's""#,
                    ));
                }
            }
        }
        Job { machine, task: "seed", change }
    }
}

/// `kubernetes` is the version that the cluster comes back at.
pub fn procedure<'a>(
    survey: &'a Survey<'a>,
    source: &Source<'a>,
    kubernetes: Version,
) -> Result<Procedure<'a>> {
    let (etcd_host, lead) = match source {
        Source::Member(machine) if machine.host.is_control_plane() => (Some(*machine), Some(*machine)),
        Source::Member(machine) => (Some(*machine), survey.machine(survey.lead)),
        Source::Archive(..) => (survey.etcd_machines().next(), survey.control_plane_machines().next()),
    };
    let (Some(etcd_host), Some(lead)) = (etcd_host, lead) else {
        return Err(
            Diagnostic::new("no host is there to restore to").hint("list a control plane that answers")
        );
    };
    let seeded: Vec<Machine> = survey
        .machines()
        .filter(|machine| [etcd_host.name(), lead.name()].contains(&machine.name()))
        .collect();
    let now = timestamp();
    let aside = format!("{}/replaced-{now}", paths::BACKUPS);
    let ca = source.ca(lead);

    let take_apart = |machine: Machine<'a>| {
        let is_seeded = seeded.iter().any(|other| other.name() == machine.name());
        let fits = machine.facts.seen.text(paths::CA).trim() == ca.trim()
            && version::of_node(machine) <= Some(kubernetes);
        let mut change = Change::new(format!("take Kubernetes off the host, and keep its data in {aside}"));
        if machine.facts.membership == Membership::Blank && !is_seeded && !machine.holds_etcd() {
            return None;
        } else if !machine.host.holds_cluster_state() && machine.facts.is_node() && fits {
            change.summary = "have the kubelet restart, since it knows of a newer state".into();
            change.owe_restart("kubelet");
        } else {
            let mut script = if is_seeded { Script::default() } else { Script::new(r#"rm -rf "$draft""#) }
                .then(scripts::dismantle(Some(&aside)));
            if matches!(source, Source::Member(survivor) if survivor.name() == machine.name()) {
                script = script.then(Script::new(KEEP_DATA));
            }
            let script = script
                .then(Script::new(PLANT))
                .with("aside", &aside)
                .with("draft", DRAFT)
                .with("seed", paths::SEED);
            change.then(Step::long("taking Kubernetes off the host", DEADLINE, script));
        }
        Some(Job { machine, task: "take-apart", change })
    };
    Ok(vec![
        seeded.iter().map(|machine| source.sow(*machine)).collect(),
        survey.machines().filter_map(take_apart).collect(),
    ])
}
