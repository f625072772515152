//! All that a change puts on a host, secrets included, as one digest. A saved plan is held to it.

use super::change::Origin;
use super::{Action, Change};
use crate::facts::paths;
use crate::{crypto, secret};

/// Without what each run draws afresh: a join's secrets, and a new encryption key.
pub fn digest(change: &Change) -> String {
    let of_action = |action: &Action| match action {
        Action::Write(edit) if edit.path == paths::ENCRYPTION || edit.path.starts_with(paths::STATE) => None,
        Action::Write(edit) => {
            let content = edit.after.as_ref().map(|file| match edit.path == paths::KUBEADM_CONFIG {
                true => crypto::sha256(secret::mask_join_secrets(&String::from_utf8_lossy(&file.bytes))),
                false => crypto::sha256(&file.bytes),
            });
            Some(format!("{} {content:?}", edit.path))
        }
        // kprov's own scripts follow from the files and the diffs.
        Action::Run(script) | Action::Long { script, .. } if change.from_user_playbook => {
            Some(script.to_string())
        }
        Action::Fetch { origin: Origin::Bundle(Ok(blob)), .. } => Some(blob.sha256.clone()),
        Action::Fetch { origin, .. } => origin.pinned_checksum().map(String::from),
        Action::Feed { payload, .. } => payload.sha256.clone(),
        _ => None,
    };
    let parts: Vec<String> = change.steps.iter().filter_map(|step| of_action(&step.action)).collect();
    crypto::sha256(format!("{parts:?}"))
}
