//! Certificates, keys and kubeconfigs that are missing, damaged, foreign or out of date.

use super::backups::StoredBackup;
use super::commands;
use super::finding::{Finding, Part};
use crate::facts::certificates::{Certificate, WARNING_DAYS};
use crate::facts::pki::{Defect, Kind};
use crate::facts::{Machine, paths};
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::pki::key_rotation::Key;
use crate::kubeadm::pki::{self, BadFile};
use crate::shell::quote_if_needed;
use crate::text::{age, joined};

fn parts_that_read(machine: Machine, path: &str) -> Vec<Part> {
    let parts = |user: &String| match user.as_str() {
        "etcd" => vec![Part::Etcd],
        "kube-apiserver" => vec![Part::ApiServer],
        "kube-controller-manager" | "kube-scheduler" => vec![Part::Controllers],
        pki::KUBELET => vec![Part::Kubelet, Part::Endpoint, Part::Node],
        pki::KUBECTL if path.contains("etcd") => vec![Part::Etcd],
        pki::KUBECTL => vec![Part::ApiServer, Part::Identity, Part::Controllers],
        _ => Vec::new(),
    };
    let missing = machine.facts.missing_files.iter().filter(|missing| missing.path == path);
    let users = pki::users(machine, path).into_iter().chain(missing.map(|missing| missing.component.clone()));
    users.flat_map(|user| parts(&user)).collect()
}

/// For a key of which no host has a copy any more.
fn from_backup(machine: Machine, file: &BadFile, backup: &StoredBackup) -> Option<String> {
    let is_shared = matches!(file.credential()?.kind, Kind::Ca | Kind::ServiceAccountKey);
    let is_lost = matches!(file.defect, Defect::Missing | Defect::Damaged);
    let name = file.path.strip_prefix("/etc/kubernetes/").filter(|_| is_shared && is_lost)?;
    if backup.is_encrypted() {
        let fetch = commands::kprov(machine.inventory, "etcd backup");
        return Some(format!(
            "{fetch} --limit {} --fetch {} --out keys.tar.age && age -d -i KEY_FILE keys.tar.age | tar -x {name}",
            machine.name(),
            quote_if_needed(&backup.path)
        ));
    }
    let extract = format!(
        "tar -x --keep-directory-symlink -C /etc/kubernetes -f {} {name}",
        quote_if_needed(&backup.path)
    );
    Some(commands::then_apply(machine.inventory, commands::on_host(machine, &extract)))
}

fn of_file(machine: Machine, file: &BadFile, backup: Option<&StoredBackup>) -> Finding {
    let needed_by = file.users.iter().map(|user| match user.as_str() {
        pki::KUBECTL => "kprov",
        pki::KUBEADM => "the renewal of certificates",
        other => other,
    });
    let parts = parts_that_read(machine, &file.path);
    let finding = Finding::error(Part::Credentials, file.to_string())
        .evidence([format!("needed by {}", joined(needed_by, ", "))])
        // Without its own client files kprov cannot ask, and a peer's certificate is the whole quorum's concern.
        .breaks_anywhere(parts.contains(&Part::Etcd).then_some(Part::Quorum))
        .breaks(parts);
    if file.remedy(machine).is_some() {
        return finding.command(commands::apply(machine.inventory));
    }
    match backup.and_then(|backup| Some((backup, from_backup(machine, file, backup)?))) {
        Some((backup, command)) if backup.is_encrypted() => finding.advice(format!(
            "the host has an encrypted backup that is {} old; get the file with `{command}`, and copy it to the host{}",
            age(backup.age),
            backup.caution()
        )),
        Some((backup, command)) => {
            finding.advice(format!("the host has a backup that is {} old{}", age(backup.age), backup.caution())).command(command)
        }
        None if file.path == paths::ENCRYPTION => finding.advice("copy encryption.yaml from a backup"),
        None => finding.advice(file.hint(machine)),
    }
}

fn of_expiry(machine: Machine, is_ca: bool, has_expired: bool) -> Option<Finding> {
    let is_meant = |one: &&Certificate| {
        one.days_left < WARNING_DAYS && one.is_ca == is_ca && one.has_expired() == has_expired
    };
    let ending: Vec<&Certificate> = machine.facts.certificates.iter().filter(is_meant).collect();
    let first = ending.iter().map(|one| &one.expires).min()?;
    let (what, names) =
        (if is_ca { "CAs" } else { "certificates" }, joined(ending.iter().map(|one| one.name()), ", "));
    let parts = ending.iter().flat_map(|one| parts_that_read(machine, &one.path));
    let parts: Vec<Part> = parts.collect();
    let finding = match has_expired {
        true if !parts.is_empty() => {
            Finding::error(Part::Credentials, format!("{what} expired on {first}: {names}"))
                .may_follow()
                .breaks(parts)
        }
        true => Finding::warning(Part::Credentials, format!("{what} expired on {first}: {names}")),
        false => Finding::warning(Part::Credentials, format!("{what} expire on {first}: {names}")),
    };
    Some(match is_ca {
        true if has_expired => {
            finding.advice("kprov rotates a CA only before it expires; see the Kubernetes manual")
        }
        true => finding.command(commands::kprov(machine.inventory, "certs rotate-ca")),
        false => finding.command(commands::kprov(machine.inventory, "certs renew")),
    })
}

/// They are told once, of the first control plane that has a record.
pub fn rotations(machine: Machine) -> Vec<Finding> {
    let is_first = |key: &Key| {
        let mut planes = machine.survey.control_plane_machines();
        planes
            .find(|plane| plane.facts.seen.has(&key.record_path()))
            .is_some_and(|first| first.name() == machine.name())
    };
    // Once encryption is off, there is nothing to finish.
    let keys = [Key::ServiceAccount]
        .into_iter()
        .chain(Stage::goal(machine.survey).encrypts().then_some(Key::Encryption));
    let finding = |key: Key| {
        let command = format!("{} {}", commands::kprov(machine.inventory, "keys rotate"), key.name());
        let problem =
            format!("the rotation of the {} key is not finished, so the old key still counts", key.name());
        Finding::warning(Part::Operation, problem).command(command)
    };
    // As after the restore of a backup from the middle of a rotation.
    let is_stray = machine.is_lead()
        && machine.facts.has.several_sa_keys
        && !Key::ServiceAccount.is_rotating(machine.survey);
    let stray = is_stray.then(|| {
        let command =
            format!("{} {}", commands::kprov(machine.inventory, "keys rotate"), Key::ServiceAccount.name());
        Finding::warning(
            Part::Upkeep,
            "the API server trusts several service account keys, and no rotation will retire any",
        )
        .command(command)
    });
    keys.filter(is_first).map(finding).chain(stray).collect()
}

/// `backup` is the newest on this host.
pub fn findings(machine: Machine, backup: Option<&StoredBackup>) -> Vec<Finding> {
    let kinds = [(true, true), (true, false), (false, true), (false, false)].into_iter();
    let expiry = kinds.filter_map(|(is_ca, has_expired)| of_expiry(machine, is_ca, has_expired));
    // `apply` refuses to work with expired certificates, and a renewal also repairs the others.
    expiry.chain(pki::bad_files(machine).iter().map(|file| of_file(machine, file, backup))).collect()
}
