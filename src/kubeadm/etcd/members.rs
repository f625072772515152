//! Making a member of an etcd that kubeadm does not manage, be it a pod or a service.

use std::time::Duration;

use crate::diagnostic::Result;
use crate::facts::etcd::gateway;
use crate::facts::survey::Site;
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
pub fn issue(site: Site, certificates: &[&str], change: &mut Change) -> Result<()> {
    if let Some(first) = site.survey.first_etcd().filter(|first| first.name() != site.name()) {
        let produce = Script::new("tar -c -C /etc/kubernetes pki/etcd/ca.crt pki/etcd/ca.key");
        let consume = Script::new(
            r#"mkdir -p /etc/kubernetes; printf %s "$relayed" | base64 -d | tar -x -C /etc/kubernetes"#,
        );
        change.then(Action::Relay { from: first.name().into(), produce, consume });
    }
    issue_here(site, certificates, change)
}

pub fn issue_here(site: Site, certificates: &[&str], change: &mut Change) -> Result<()> {
    let text = config::with_local_etcd(site, &[])?;
    certificates.iter().for_each(|name| change.then(kubeadm_with(&text, &["init", "phase", "certs", name])));
    Ok(())
}

fn ask(site: Site, first: Site, code: &'static str) -> Script {
    gateway(first.address()).then(Script::new(code)).with("peer", https_url(site.address(), 2380))
}

/// A learner has no vote, so a member that never starts cannot cost the quorum. `then` gets `$members`.
pub fn add_learner(site: Site, first: Site, then: Script) -> Step {
    let script = ask(site, first, ADD_LEARNER).with("name", site.name()).then(then);
    Step::long("adding the member", Duration::from_secs(120), script)
}

pub fn promote(site: Site, first: Site) -> Step {
    Step::wait("waiting for the member to catch up", site.patience(), ask(site, first, PROMOTE))
}

pub fn has_leader(site: Site) -> Script {
    gateway(site.address()).then(Script::new(
        r#"etcd_api maintenance/status {} | grep -q '"leader":"[1-9]' || fail "etcd has no leader""#,
    ))
}
