//! etcd's members, asked through its JSON gateway. That needs neither the API nor another program than kubectl.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use serde_json::Value;

use super::probe::{Observation, Probe};
use super::survey::Machine;
use crate::diagnostic::{Diagnostic, Result};
use crate::document::{items, strings};
use crate::shell::Script;
use crate::text::{https_url, joined};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: String,
    /// Empty until the member has started.
    pub name: String,
    pub addresses: Vec<IpAddr>,
    pub is_learner: bool,
}

#[derive(Debug, Default)]
pub struct Etcd {
    pub members: Vec<Member>,
    /// The ids of the members that answer and have a leader.
    pub healthy: BTreeSet<String>,
    pub leader: Option<String>,
}

/// Defines `etcd_api PATH JSON`, which asks the member at `address`. It drops the spaces that etcd strews at random.
pub fn gateway(address: IpAddr) -> Script {
    let define = r#"etcd_api() {
        answer=$(printf %s "$2" | NO_PROXY='*' timeout 10 kubectl --kubeconfig /dev/null --cache-dir /dev/null --server "$etcd" \
            --certificate-authority /etc/kubernetes/pki/etcd/ca.crt \
            --client-certificate /etc/kubernetes/pki/etcd/healthcheck-client.crt \
            --client-key /etc/kubernetes/pki/etcd/healthcheck-client.key create --raw "/v3/$1" -f -) || return
        printf %s "$answer" | tr -d ' '
    }"#;
    Script::new(define).with("etcd", https_url(address, 2379))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

impl Etcd {
    pub fn probe(machine: Machine) -> Probe {
        let ask = |path| gateway(machine.address()).then(Script::new("etcd_api").args([path, "{}"]));
        Probe::default()
            .command("members", ask("cluster/member/list"))
            .command("status", ask("maintenance/status"))
    }

    /// Adds what one member said. The list of a healthy one wins.
    pub fn learn(&mut self, seen: &Observation) {
        let answer = |name| serde_json::from_str::<Value>(&seen.printed(name)).unwrap_or_default();
        let (status, list) = (answer("status"), answer("members"));
        let leader = status["leader"].as_str().filter(|id| *id != "0");
        let member = |member: &Value| Member {
            id: text(&member["ID"]),
            name: text(&member["name"]),
            addresses: strings(&member["peerURLs"])
                .filter_map(|url| Some(url.split_once("://")?.1.parse::<SocketAddr>().ok()?.ip()))
                .collect(),
            is_learner: member["isLearner"] == true,
        };
        if list["members"].is_array()
            && (self.members.is_empty() || leader.is_some() && self.leader.is_none())
        {
            self.members = items(&list["members"]).map(member).collect();
        }
        if let Some(leader) = leader {
            self.leader = Some(leader.into());
            self.healthy.insert(text(&status["header"]["member_id"]));
        }
    }

    /// The one member whose peer address is exactly this.
    pub fn member_at(&self, address: IpAddr) -> Result<Option<&Member>> {
        match self.members.iter().filter(|member| member.addresses.contains(&address)).collect::<Vec<_>>()[..]
        {
            [] => Ok(None),
            [member] => Ok(Some(member)),
            ref several => {
                let ids = joined(several.iter().map(|member| &member.id), ", ");
                Err(Diagnostic::new(format!("several members of etcd have the address {address}: {ids}"))
                    .hint("remove the stale one with `etcdctl member remove`"))
            }
        }
    }

    fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.is_learner)
    }

    fn healthy_but(&self, member: &Member) -> usize {
        self.voters().filter(|other| *other != member && self.healthy.contains(&other.id)).count()
    }

    /// Whether a quorum is left while the member is down. A lone one is excepted, and one that is down costs nothing.
    pub fn can_spare(&self, member: &Member) -> bool {
        let voters = self.voters().count();
        voters == 1 || !self.healthy.contains(&member.id) || self.healthy_but(member) > voters / 2
    }

    /// Whether there is a quorum to remove the member, and one after it.
    pub fn can_remove(&self, member: &Member) -> bool {
        let left = self.voters().filter(|other| *other != member).count();
        self.voters().filter(|one| self.healthy.contains(&one.id)).count() > self.voters().count() / 2
            && self.healthy_but(member) > left / 2
    }

    pub fn describe(&self) -> String {
        let unhealthy =
            joined(self.voters().filter(|one| !self.healthy.contains(&one.id)).map(|one| &one.name), ", ");
        match self.voters().count() {
            0 => "no member of etcd answers".into(),
            count if unhealthy.is_empty() => format!("etcd has {count} members"),
            count => format!("etcd has {count} members, and these are not healthy: {unhealthy}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each member's id is the last part of its address.
    fn etcd(members: &[u8], healthy: &[u8]) -> Etcd {
        let member = |last| serde_json::json!({"ID": format!("{last}"), "peerURLs": [format!("https://192.0.2.{last}:2380")]});
        let list = serde_json::json!({"members": members.iter().map(member).collect::<Vec<_>>()}).to_string();
        let mut etcd = Etcd::default();
        etcd.learn(&Observation::default().with_output("members", &list));
        etcd.healthy = healthy.iter().map(u8::to_string).collect();
        etcd
    }

    #[test]
    fn a_member_is_matched_by_its_whole_address() {
        let at = |members: &[u8]| {
            etcd(members, &[]).member_at([192, 0, 2, 2].into()).map(|found| found.map(|one| one.id.clone()))
        };

        assert_eq!(at(&[21, 2, 22]), Ok(Some("2".into())));
        assert_eq!(at(&[21, 22]), Ok(None));
        assert!(at(&[2, 2]).is_err());
    }

    #[test]
    fn with_one_of_three_down_only_that_one_may_stop_or_leave() {
        let etcd = etcd(&[1, 2, 3], &[1, 2]);

        let may: Vec<_> =
            etcd.members.iter().map(|member| (etcd.can_spare(member), etcd.can_remove(member))).collect();

        assert_eq!(may, [(false, false), (false, false), (true, true)]);
    }

    #[test]
    fn without_a_quorum_nobody_can_be_removed() {
        let etcd = etcd(&[1, 2], &[1]);

        assert!(!etcd.can_remove(&etcd.members[1]));
    }
}
