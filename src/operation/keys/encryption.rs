//! A new key for Secrets. The old ones stay, to read with, since older snapshots of etcd need them.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::rounds::{Edit, Rotation, Urgency, records};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::etcd::gateway;
use crate::facts::static_pod::StaticPod;
use crate::facts::{Machine, Survey, paths};
use crate::inventory::Target;
use crate::kubeadm::encryption::{Encryption, Stage, key_names_in};
use crate::kubeadm::pki::key_rotation::{Key, Round};
use crate::kubeadm::tasks::rewrite_secrets;
use crate::playbook::Task;
use crate::resource::{Change, Step};

const ALL_HAVE_KEY: &str = include_str!("sh/all_have_key.sh");

fn check_is_on(survey: &Survey, encryption: &Encryption) -> Result<()> {
    let (problem, hint) = if survey.inventory.cluster.api_server.kms.is_some() {
        ("the key for Secrets is the KMS's", "rotate it there")
    } else if encryption.is_changing {
        ("cluster.encrypt_secrets is not as the cluster has it", "run `kprov apply` first")
    } else if encryption.goal != Stage::On {
        (
            "Secrets are not encrypted with a key of kprov's",
            "set cluster.encrypt_secrets = true, and run `kprov apply`",
        )
    } else if survey.control_plane_machines().any(|plane| !plane.facts.seen.has(paths::ENCRYPTION)) {
        ("a control plane has lost its encryption key", "run `kprov apply` first")
    } else {
        return Ok(());
    };
    Err(Diagnostic::new(problem).hint(hint))
}

/// Reads etcd itself, since the API shows a Secret the same under any key.
fn check_in_etcd(lead: Machine, member: Machine, key: &str) -> Step {
    let api_server = StaticPod::on_host(Target::KubeApiserver, &lead.facts.seen);
    let folder =
        format!("/{}/secrets", api_server.flag("etcd-prefix").unwrap_or("registry").trim_matches('/'));
    // `0` is the character after `/`.
    let [start, end] = ["/", "0"].map(|last| BASE64_STANDARD.encode(format!("{folder}{last}")));
    let check = gateway(member.address()).then(ALL_HAVE_KEY);
    let check = check.with("range", serde_json::json!({"key": start, "range_end": end})).with("key", key);
    Step::long("checking the Secrets in etcd", Duration::from_secs(660), check.with("seconds", 600))
        .on(member.name())
}

pub fn tasks(lead: Machine, urgency: Urgency) -> Result<Vec<Task>> {
    let survey = lead.survey;
    let mut encryption = Encryption::new(survey)?;
    check_is_on(survey, &encryption)?;
    let newest = encryption.newest_key();
    let is_begun = records(Key::Encryption, survey)?.iter().any(|progress| progress.key == newest);
    let name = if is_begun && urgency != Urgency::Leaked { newest } else { encryption.add_key()? };
    let planes = survey.control_plane_machines().map(|plane| (plane, plane.facts.seen.clone())).collect();
    let mut rotation = Rotation::new(Key::Encryption, name.clone(), planes)?;

    let accept = Edit {
        round: Round::Accept,
        summary: &format!("have the API server read Secrets with the new key {name} too"),
        path: paths::ENCRYPTION,
        content: &encryption.file(Stage::On)?,
        suffices: &|file| key_names_in(file).contains(&name),
        readers: &[Target::KubeApiserver],
        check: None,
        warnings: Vec::new(),
    };
    rotation.add_round("accept-new-key", &accept);
    encryption.write_with(&name);
    let write = Edit {
        round: Round::Use,
        summary: &format!("have the API server encrypt Secrets with {name}"),
        content: &encryption.file(Stage::On)?,
        suffices: &|file| key_names_in(file).first() == Some(&name),
        ..accept
    };
    rotation.add_round("use-new-key", &write);

    let mut rewrite = Change::new(format!("write every Secret again, encrypted with {name}"));
    rewrite.then(rewrite_secrets::step(lead));
    match survey.etcd_machines().next() {
        Some(member) => rewrite.then(check_in_etcd(lead, member, &name)),
        None => rewrite.warnings.push("etcd is external, so kprov does not check what it then holds".into()),
    }
    rotation.tasks.push(Task::fixed("rewrite-secrets", [(lead.name(), rewrite)]));
    Ok(rotation.finish(lead, urgency))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shell::Script;

    fn passes(stored_with: &[&str]) -> bool {
        let entry = |key: &&str| {
            let value = BASE64_STANDARD.encode(format!("k8s:enc:secretbox:v1:{key}:{}", "\n\0x".repeat(20)));
            serde_json::json!({"key": "a2V5", "value": value})
        };
        let answer = serde_json::json!({"kvs": Vec::from_iter(stored_with.iter().map(entry))});
        let stand_ins = Script::new(r#"fail() { exit 1; }; etcd_api() { printf %s "$answer"; }"#);
        let script = stand_ins.then(ALL_HAVE_KEY).with("answer", answer).with("key", "kprov10");
        std::process::Command::new("sh").arg("-ec").arg(script.to_string()).status().unwrap().success()
    }

    #[test]
    fn one_secret_in_etcd_with_an_older_key_fails_the_check() {
        assert!(passes(&["kprov10", "kprov10"]) && passes(&[]));
        assert!(!passes(&["kprov10", "kprov1"]));
    }
}
