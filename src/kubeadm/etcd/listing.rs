//! Which member of etcd is which host's.

use std::net::IpAddr;

use crate::diagnostic::{Diagnostic, Result};
use crate::facts::Survey;
use crate::facts::etcd::{Etcd, Member};

/// Whether a listed host other than `leaver` runs this member.
fn is_another_hosts(survey: &Survey, etcd: &Etcd, member: &Member, leaver: &str) -> bool {
    survey.inventory.etcd_members().filter(|host| host.name != leaver).any(|host| {
        let machine = survey.machine(host);
        let address = machine.map(|machine| machine.address()).or(host.address.map(|address| address.0));
        match etcd.member_running_on(&host.name) {
            Some(running) => running == member,
            // A blank machine at its address has only taken the leaver's place.
            None if machine.is_some_and(|machine| !machine.facts.is_node()) => member.name == host.name,
            None => member.name == host.name || address.is_some_and(|address| member.is_at(address)),
        }
    })
}

/// The members that no listed host runs.
pub fn unlisted_members<'a>(survey: &Survey, etcd: &'a Etcd) -> Vec<&'a Member> {
    let is_listed = |member: &Member| {
        let mut addresses = survey.inventory.etcd_members().filter_map(|host| host.address);
        is_another_hosts(survey, etcd, member, "") || addresses.any(|address| member.is_at(address.0))
    };
    etcd.members.iter().filter(|member| !is_listed(member)).collect()
}

/// The host's member. It fails unless etcd's answers show which one that is, or that there is none.
pub fn member_of(
    survey: &Survey,
    etcd: &Etcd,
    name: &str,
    address: Option<IpAddr>,
) -> Result<Option<Member>> {
    etcd.require_members()?;
    if let Some(running) = etcd.member_running_on(name) {
        return Ok(Some(running.clone()));
    }
    let free: Vec<&Member> =
        etcd.members.iter().filter(|member| !is_another_hosts(survey, etcd, member, name)).collect();
    let is_another_nodes = |member: &Member| member.name != name && survey.node(&member.name).is_some();
    let at_address =
        |member: &&&Member| address.is_some_and(|address| member.is_at(address)) && !is_another_nodes(member);
    let found = free.iter().find(|member| member.name == name).or_else(|| free.iter().find(at_address));
    let nameless =
        free.iter().find(|member| member.addresses().next().is_none() && !is_another_nodes(member));
    match (found, nameless) {
        (None, Some(other)) => Err(Diagnostic::new(format!(
            "cannot tell whether etcd's member {} at {} is {name}'s",
            other.name,
            other.place()
        ))
        .hint("list its host in the inventory, or take it out with `etcdctl member remove`")),
        _ => Ok(found.map(|member| (*member).clone())),
    }
}
