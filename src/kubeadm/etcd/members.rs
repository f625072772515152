//! Making a member of an etcd that kubeadm does not manage, be it a pod or a service.

use std::time::Duration;

use crate::diagnostic::Result;
use crate::facts::etcd::gateway;
use crate::facts::survey::Machine;
use crate::kubeadm::config;
use crate::kubeadm::scripts::kubeadm_with;
use crate::resource::change::{Action, Change, Step};
use crate::shell::Script;
use crate::text::https_url;

/// As kubeadm's phases name them.
pub const CERTIFICATES: [&str; 4] = ["etcd-ca", "etcd-server", "etcd-peer", "etcd-healthcheck-client"];

const ADD_LEARNER: &str = r#"check() { etcd_api cluster/member/add "{\"peerURLs\": [\"$peer\"], \"isLearner\": true}"; }
retry check 60
members=$(etcd_api cluster/member/list {} | grep -o '"name":"[^"]*","peerURLs":\["[^"]*"' | cut -d '"' -f 4,8 | tr '"\n' '=,')$name=$peer"#;

const PROMOTE: &str = r#"member=$(etcd_api cluster/member/list {} | tr '{' '\n' | grep -F "\"$peer\"")
case $member in *'"isLearner":true'*) etcd_api cluster/member/promote "{\"ID\": \"$(echo "$member" | cut -d '"' -f 4)\"}" ;; esac"#;

/// Copies etcd's CA from its first host, and issues `certificates` with it.
pub fn issue(machine: Machine, certificates: &[&str], change: &mut Change) -> Result<()> {
    if let Some(first) = machine.survey.first_etcd().filter(|first| first.name() != machine.name()) {
        let produce = Script::new("tar -c -C /etc/kubernetes pki/etcd/ca.crt pki/etcd/ca.key");
        let consume = Script::new(
            r#"mkdir -p /etc/kubernetes; printf %s "$relayed" | base64 -d | tar -x -C /etc/kubernetes"#,
        );
        change.then(Action::Relay { from: first.name().into(), produce, consume });
    }
    issue_here(machine, certificates, change)
}

pub fn issue_here(machine: Machine, certificates: &[&str], change: &mut Change) -> Result<()> {
    let text = config::with_local_etcd(machine, &[])?;
    certificates.iter().for_each(|name| change.then(kubeadm_with(&text, &["init", "phase", "certs", name])));
    Ok(())
}

fn ask(machine: Machine, first: Machine, code: &'static str) -> Script {
    gateway(first.address()).then(Script::new(code)).with("peer", https_url(machine.address(), 2380))
}

/// A learner has no vote, so a member that never starts cannot cost the quorum. `then` gets `$members`.
pub fn add_learner(machine: Machine, first: Machine, then: Script) -> Step {
    let script = ask(machine, first, ADD_LEARNER).with("name", machine.name()).then(then);
    Step::long("adding the member", Duration::from_secs(120), script)
}

pub fn promote(machine: Machine, first: Machine) -> Step {
    Step::wait("waiting for the member to catch up", machine.timeout(), ask(machine, first, PROMOTE))
}

pub fn has_leader(machine: Machine) -> Script {
    gateway(machine.address()).then(Script::new(
        r#"etcd_api maintenance/status {} | grep -q '"leader":"[1-9]' || fail "etcd has no leader""#,
    ))
}
