//! The bootstrap tokens of joins: one for all the workers of a run, and one for each control plane.

use std::rc::Rc;
use std::time::Duration;

use super::config::JoinSecrets;
use super::scripts::create_token;
use crate::diagnostic::Result;
use crate::facts::{ClusterView, Machine, Survey};
use crate::resource::change::{Lease, repeating};
use crate::resource::{Action, Change, Step};
use crate::shell::Script;

pub const LIFE: &str = "+30 minutes";
/// Leaves the last join that starts on a token two thirds of its life.
const RENEW_AFTER: Duration = Duration::from_secs(10 * 60);
pub const WAITING: &str = "waiting for a join token";

pub fn secrets_of(machine: Machine, ca: &str) -> Result<JoinSecrets> {
    let fresh = JoinSecrets::fresh(ca)?;
    if machine.host.is_control_plane() {
        return Ok(fresh);
    }
    let shared = machine.survey.workers_token.get_or_init(|| (fresh.token_id, fresh.token_secret));
    let (token_id, token_secret) = shared.clone();
    Ok(JoinSecrets { token_id, token_secret, ..fresh })
}

/// Succeeds once `cluster-info` has the token's signature. kubeadm would ask only every five seconds.
pub fn is_signed(survey: &Survey, secrets: &JoinSecrets) -> Script {
    let signature = format!("jws-kubeconfig-{}", secrets.token_id);
    let watch = ClusterView::watch("namespaces/kube-public/configmaps", "cluster-info", &signature);
    survey.kubectl().then(watch.group(r#"|| fail "the controller manager has not signed the token""#))
}

/// Deletes the token and `others`. They expire by themselves, so a failure is none. The script needs `kube`.
pub fn delete(secrets: &JoinSecrets, others: &[&str]) -> Script {
    let token = format!("bootstrap-token-{}", secrets.token_id);
    Script::new(r#"kube delete secret --ignore-not-found --wait=false "$@" || true"#)
        .over([token.as_str()].iter().chain(others))
}

/// Makes the cluster accept the workers' token, until the run ends.
pub fn admit_workers(machine: Machine, secrets: &JoinSecrets) -> Step {
    let survey = machine.survey;
    let create = create_token(secrets, "workers", LIFE).or(sh!("extend_token"));
    let (wait, deadline) = repeating(machine.timeout(), is_signed(survey, secrets));
    let lease = Lease {
        doing: WAITING,
        take: survey.kubectl().then(create).then(wait),
        deadline,
        timeout: machine.timeout(),
        renew_after: RENEW_AFTER,
        release: survey.kubectl().then(delete(secrets, &[])),
    };
    Step::from(Action::Lease(Rc::new(lease))).on(&survey.lead.name)
}

/// With a token that has leaked, anybody could get a node's certificate, also of a new CA.
pub fn revoke_all(lead: Machine) -> Change {
    let mut change = Change::new("revoke every bootstrap token");
    let delete = Script::new("kube delete secrets --field-selector type=bootstrap.kubernetes.io/token");
    let delete = delete.then("kube delete secret kubeadm-certs --ignore-not-found");
    change.wait("revoking bootstrap tokens", lead.timeout(), lead.kubectl().then(delete));
    change.warnings.push("user-data from before stops working".into());
    change
}
