//! Looking at etcd, taking a member out, and the guard before a member stops.

use std::net::IpAddr;
use std::time::Duration;

use futures_util::future::join_all;

use super::fleet::Fleet;
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::etcd::{Etcd, gateway};
use crate::facts::survey::{Machine, Survey};
use crate::shell::Script;

/// Asks every host that may hold a member, also those that joined during this run.
pub async fn look(fleet: &Fleet<'_>, survey: &Survey<'_>) -> Etcd {
    let answers =
        join_all(survey.etcd_machines().map(|machine| fleet.observe(machine.name(), Etcd::probe(machine))))
            .await;
    let mut etcd = Etcd::default();
    answers.iter().flatten().for_each(|seen| etcd.learn(seen));
    etcd
}

pub async fn check_can_spare(fleet: &Fleet<'_>, machine: Machine<'_>, restarts: &[String]) -> Result<()> {
    if !machine.holds_etcd() || machine.survey.etcd_machines().count() < 2 {
        return Ok(());
    }
    let etcd = look(fleet, machine.survey).await;
    let all_healthy = etcd.members.iter().all(|member| etcd.healthy.contains(&member.id));
    // Two members cannot lose one, but may restart what is not etcd itself.
    let leaves_etcd_up = all_healthy && restarts.iter().all(|part| part != "etcd");
    if leaves_etcd_up || etcd.member_at(machine.address())?.is_none_or(|member| etcd.can_spare(member)) {
        return Ok(());
    }
    let hint = if all_healthy { "add a third member first" } else { "mend or remove those first" };
    Err(Diagnostic::new("etcd could not keep its quorum without this host")
        .caused_by(etcd.describe())
        .hint(hint))
}

/// Removes the member at `address`, and says whether there was one.
pub async fn drop_member(fleet: &Fleet<'_>, survey: &Survey<'_>, address: IpAddr) -> Result<bool> {
    let etcd = look(fleet, survey).await;
    let refusal = |message: String| Diagnostic::new(message).caused_by(etcd.describe());
    let Some(member) = etcd.member_at(address)? else {
        return if etcd.leader.is_some() { Ok(false) } else { Err(refusal("etcd has no leader".into())) };
    };
    let is_healthy = |machine: &Machine| {
        etcd.member_at(machine.address())
            .ok()
            .flatten()
            .is_some_and(|other| other != member && etcd.healthy.contains(&other.id))
    };
    let Some(survivor) = survey.etcd_machines().find(is_healthy).filter(|_| etcd.can_remove(member)) else {
        return Err(refusal(format!("etcd has no quorum with which to remove its member at {address}"))
            .hint("bring a member back, or see `kprov etcd restore --from-member`"));
    };
    // etcd refuses for some seconds after any change of members, and may apply one that it fails to confirm.
    let remove = r#"check() {
        etcd_api cluster/member/remove "{\"ID\": \"$id\"}" || { left=$(etcd_api cluster/member/list {}); case $left in *"\"$id\""*) false ;; esac; }
    }
    retry check 60"#;
    let script = gateway(survivor.address()).then(Script::new(remove).with("id", &member.id));
    let output = fleet.session(survivor.name())?.run_long(&script, Duration::from_secs(120)).await?;
    output.or_fail(format!("cannot remove etcd's member at {address}")).map(|_| true)
}
