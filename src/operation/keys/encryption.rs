//! A new key for Secrets. The old ones stay, to read with, since older snapshots of etcd need them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::rounds::{Edit, Rotation, Urgency, records};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::etcd::{Comparison, Response, gateway};
use crate::facts::static_pod::StaticPod;
use crate::facts::{Machine, Observation, Probe, Survey, paths};
use crate::inventory::Target;
use crate::kubeadm::encryption::{Encryption, Stage, key_names_in};
use crate::kubeadm::pki::key_rotation::{Key, Round};
use crate::kubeadm::tasks::rewrite_secrets;
use crate::operation::common_tasks::check;
use crate::playbook::Task;
use crate::resource::Change;
use crate::shell::Script;

const COMPARISON: &str = "comparison of Secrets";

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

/// What is encrypted with the key sorts between these two, since `;` is the character after `:`.
fn bounds(key: &str) -> [(&'static str, String); 2] {
    [("GREATER", ':'), ("LESS", ';')].map(|(side, last)| (side, format!("k8s:enc:secretbox:v1:{key}{last}")))
}

/// A comparison also fails if there is no Secret at all.
fn all_have_key(seen: &Observation, key: &str) -> Result<()> {
    let answer: Comparison = seen.parsed(COMPARISON)?;
    match answer.succeeded || matches!(answer.responses[..], [Response::ResponseRange { count: 0 }]) {
        true => Ok(()),
        false => Err(Diagnostic::new(format!("not all of the Secrets in etcd have the key {key}"))),
    }
}

/// Asks etcd itself, since the API shows a Secret the same under any key. etcd compares them, so none leaves it.
fn check_in_etcd(lead: Machine, member: Machine, key: String) -> Task {
    let api_server = StaticPod::on_host(Target::KubeApiserver, &lead.facts.seen);
    let folder =
        format!("/{}/secrets", api_server.flag("etcd-prefix").unwrap_or("registry").trim_matches('/'));
    // `0` is the character after `/`.
    let [start, end] = ["/", "0"].map(|last| BASE64_STANDARD.encode(format!("{folder}{last}")));
    let compare = bounds(&key).map(|(side, bound)| {
        json!({"key": start, "range_end": end, "target": "VALUE", "result": side, "value": BASE64_STANDARD.encode(bound)})
    });
    let count = json!({"request_range": {"key": start, "range_end": end, "count_only": true}});
    let ask = Script::new("etcd_api kv/txn").arg(json!({"compare": compare, "failure": [count]}));
    let probe =
        Probe::default().command(COMPARISON, gateway(member.address()).then(ask).with("seconds", 150));
    check("check-secrets", member, probe, move |seen| all_have_key(seen, &key))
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
    let check = survey.etcd_machines().next().map(|member| check_in_etcd(lead, member, name));
    if check.is_none() {
        rewrite.warnings.push("etcd is external, so kprov does not check what it then holds".into());
    }
    rotation.tasks.push(Task::fixed("rewrite-secrets", [(lead.name(), rewrite)]));
    rotation.tasks.extend(check);
    Ok(rotation.finish(lead, urgency))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Answers as etcd does, which leaves `false` and `0` out.
    fn passes(stored_with: &[&str]) -> bool {
        let [(_, low), (_, high)] = bounds("kprov10");
        let mut values = stored_with.iter().map(|key| format!("k8s:enc:secretbox:v1:{key}:\n\0x"));
        let answer = match stored_with.len() {
            0 => json!({"responses": [{"response_range": {"header": {}}}]}),
            _ if values.all(|value| low < value && value < high) => json!({"succeeded": true}),
            count => json!({"responses": [{"response_range": {"count": count.to_string()}}]}),
        };
        all_have_key(&Observation::default().with_output(COMPARISON, &answer.to_string()), "kprov10").is_ok()
    }

    #[test]
    fn one_secret_in_etcd_with_an_older_key_fails_the_check() {
        assert!(passes(&["kprov10", "kprov10"]) && passes(&[]));
        assert!(!passes(&["kprov10", "kprov1"]));
        assert!(!passes(&["kprov100"]) && !passes(&["kprov9"]));
    }
}
