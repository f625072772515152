//! etcd's members, asked through its JSON gateway. That needs neither the API nor another program than kubectl.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use serde::Deserialize;

use super::probe::{Observation, Probe};
use crate::diagnostic::{Diagnostic, Result};
use crate::shell::{Output, Script};
use crate::text::{https_url, joined};

/// The status of etcd_status.sh on a host where nothing listens on etcd's port.
const NOT_LISTENING: i32 = 111;
/// Defines `listens PORT`.
pub const LISTENS: &str = include_str!("sh/listens.sh");

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Member {
    #[serde(rename = "ID")]
    pub id: String,
    /// Empty until the member has started.
    #[serde(default)]
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(default, rename = "isLearner")]
    pub is_learner: bool,
}

#[derive(Deserialize)]
pub struct MemberList {
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Status {
    header: Header,
    leader: Option<String>,
    #[serde(default, rename = "dbSize", deserialize_with = "from_digits")]
    pub bytes: u64,
    #[serde(default, rename = "dbSizeInUse", deserialize_with = "from_digits")]
    pub used_bytes: u64,
    /// With the alarms of all members, as `memberID:1alarm:NOSPACE`.
    #[serde(default)]
    errors: Vec<String>,
    /// As this member lists them.
    #[serde(skip)]
    members: Vec<Member>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Header {
    member_id: String,
    #[serde(default)]
    cluster_id: String,
    #[serde(default, deserialize_with = "from_digits")]
    revision: u64,
}

impl Status {
    pub fn revision(&self) -> u64 {
        self.header.revision
    }

    /// The ids of the members that have raised an alarm of this kind.
    pub fn alarms(&self, kind: &str) -> impl Iterator<Item = &str> {
        let alarms =
            self.errors.iter().filter_map(|error| error.strip_prefix("memberID:")?.split_once("alarm:"));
        alarms.filter(move |(_, raised)| *raised == kind).map(|(id, _)| id)
    }
}

/// The answer to a transaction that counts a range of keys if its comparisons fail.
#[derive(Deserialize)]
pub struct Comparison {
    #[serde(default)]
    pub succeeded: bool,
    #[serde(default)]
    pub responses: Vec<Response>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    ResponseRange {
        #[serde(default, deserialize_with = "from_digits")]
        count: u64,
    },
}

/// The gateway writes 64-bit numbers as text.
fn from_digits<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

/// A member's folder and log.
#[derive(Clone, Debug, Default)]
pub struct Data {
    pub exists: bool,
    /// It has a database, but no cluster of kubeadm's in it.
    pub is_empty: bool,
    pub log: String,
}

/// What asking the member on one host showed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// With the member's id.
    Healthy(String),
    NoLeader(String),
    /// It leads or follows in another cluster than the other members do.
    InOtherCluster,
    /// Nothing listens.
    Down,
    /// The question failed for this reason, so the member may be well.
    Unknown(String),
}

#[derive(Clone, Debug, Default)]
pub struct Etcd {
    /// Empty when nobody could be asked.
    pub members: Vec<Member>,
    /// By the host's name.
    pub answers: BTreeMap<String, Answer>,
    pub statuses: BTreeMap<String, Status>,
    /// Only of the hosts on which `data_probe` has run.
    pub data: BTreeMap<String, Data>,
    pub leader: Option<String>,
}

/// Defines `etcd_api PATH JSON` and `etcd_field`, which ask the member at `address`. They drop the spaces that etcd strews at random.
pub fn gateway(address: IpAddr) -> Script {
    sh!("etcd_api").with("etcd", https_url(address, 2379))
}

impl Member {
    /// Those of its peer URLs that are not host names.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.peer_urls
            .iter()
            .filter_map(|url| Some(url.split_once("://")?.1.parse::<SocketAddr>().ok()?.ip()))
    }

    pub fn has_address(&self) -> bool {
        self.addresses().next().is_some()
    }

    /// Its address, or else its peer URLs.
    pub fn place(&self) -> String {
        self.addresses().next().map_or_else(|| self.peer_urls.join(", "), |address| address.to_string())
    }

    pub fn is_at(&self, address: IpAddr) -> bool {
        self.addresses().any(|own| own == address)
    }
}

impl Etcd {
    pub fn probe(address: IpAddr) -> Probe {
        Probe::default()
            .command("members", gateway(address).then("etcd_api cluster/member/list {}"))
            .command("status", gateway(address).then(LISTENS).then(sh!("etcd_status")))
    }

    /// `log` prints the end of the member's log.
    pub fn data_probe(folder: &str, log: Script) -> Probe {
        Probe::default().command("data", sh!("etcd_data").with("folder", folder)).command("etcd's log", log)
    }

    /// Adds what the member on one host said.
    pub fn learn(&mut self, host: &str, seen: Result<Observation>) {
        let seen = match seen {
            Ok(seen) => seen,
            Err(error) => {
                return drop(self.answers.insert(host.into(), Answer::Unknown(error.in_one_line())));
            }
        };
        if let Ok(found @ ("none" | "empty" | "cluster")) = seen.printed("data").as_deref() {
            let log = seen.output("etcd's log").map(|log| log.text().trim().into()).unwrap_or_default();
            self.data.insert(host.into(), Data { exists: found != "none", is_empty: found == "empty", log });
        }
        let members = seen.parsed("members").map(|list: MemberList| list.members);
        let members = members.unwrap_or_default();
        let Ok(mut status) = seen.parsed::<Status>("status") else {
            let Output { status, stderr, .. } = seen.output("status").unwrap_or_default();
            let complaint = String::from_utf8_lossy(&stderr).lines().last().unwrap_or("no answer").into();
            let answer = if status == NOT_LISTENING { Answer::Down } else { Answer::Unknown(complaint) };
            self.answers.insert(host.into(), answer);
            if self.members.is_empty() {
                self.members = members;
            }
            return;
        };
        (status.leader, status.members) = (status.leader.filter(|id| id != "0"), members);
        self.statuses.insert(host.into(), status);
        self.weigh_statuses();
    }

    /// Members that have lost their data may start a cluster of their own. So of those that are not known to be
    /// empty, the one with a leader and the longest list speaks for etcd.
    fn weigh_statuses(&mut self) {
        let is_empty = |host: &str| self.data.get(host).is_some_and(|data| data.is_empty);
        let weight = |(host, status): &(&String, &Status)| {
            (!is_empty(host), status.leader.is_some(), status.members.len())
        };
        let Some((_, main)) = self.statuses.iter().rev().max_by_key(weight) else { return };
        if !main.members.is_empty() {
            self.members = main.members.clone();
        }
        self.leader = main.leader.clone();
        for (host, status) in &self.statuses {
            let is_alone = status.members.len() == 1 && main.members.len() > 1;
            let knows_main = status.members.iter().any(|member| member.id == main.header.member_id);
            let id = status.header.member_id.clone();
            let answer = match status.leader {
                None => Answer::NoLeader(id),
                Some(_) if main.leader.is_none() => Answer::InOtherCluster,
                Some(_) if status.header.cluster_id != main.header.cluster_id || is_alone && !knows_main => {
                    Answer::InOtherCluster
                }
                Some(_) => Answer::Healthy(id),
            };
            self.answers.insert(host.clone(), answer);
        }
    }

    pub fn alarms(&self, kind: &str) -> BTreeSet<&str> {
        self.statuses.values().flat_map(|status| status.alarms(kind)).collect()
    }

    pub fn is_full(&self) -> bool {
        !self.alarms("NOSPACE").is_empty()
    }

    /// Fails unless some member has listed the others.
    pub fn require_members(&self) -> Result<()> {
        if !self.members.is_empty() {
            return Ok(());
        }
        let line = |(host, answer): (&String, &Answer)| match answer {
            Answer::Unknown(reason) => format!("{host}: {reason}\n"),
            Answer::Down => format!("{host}: etcd is not running\n"),
            _ => format!("{host}: etcd does not list its members\n"),
        };
        Err(Diagnostic::new("cannot tell who the members of etcd are")
            .quoting("answers", &self.answers.iter().map(line).collect::<String>())
            .hint("kprov asks etcd's gRPC gateway with pki/etcd/healthcheck-client.crt; `kprov certs renew` reissues that, and enable-grpc-gateway must not be false"))
    }

    pub fn is_healthy(&self, member: &Member) -> bool {
        self.answers.values().any(|answer| matches!(answer, Answer::Healthy(id) if *id == member.id))
    }

    pub fn all_are_healthy(&self) -> bool {
        !self.members.is_empty() && self.members.iter().all(|member| self.is_healthy(member))
    }

    /// The one member whose peer address is exactly this.
    pub fn member_at(&self, address: IpAddr) -> Result<Option<&Member>> {
        match self.members.iter().filter(|member| member.is_at(address)).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [member] => Ok(Some(member)),
            ref several => {
                let ids = joined(several.iter().map(|member| &member.id), ", ");
                Err(Diagnostic::new(format!("several members of etcd have the address {address}: {ids}"))
                    .hint("remove the stale one with `etcdctl member remove`"))
            }
        }
    }

    /// The member that has answered on this host. That holds whatever it is called, and whatever its peer URL is.
    pub fn member_running_on(&self, host: &str) -> Option<&Member> {
        let (Answer::Healthy(id) | Answer::NoLeader(id)) = self.answers.get(host)? else { return None };
        self.members.iter().find(|member| member.id == *id)
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.is_learner)
    }

    /// How many voters are known to be healthy, other than the member with this id.
    pub fn healthy_voters_but(&self, id: Option<&str>) -> usize {
        self.voters().filter(|other| Some(other.id.as_str()) != id && self.is_healthy(other)).count()
    }

    /// How many more members it can lose and keep its quorum.
    pub fn margin(&self) -> usize {
        self.healthy_voters_but(None).saturating_sub(self.voters().count() / 2 + 1)
    }

    /// Whether there is a quorum to remove the member, and one after it.
    pub fn can_remove(&self, member: &Member) -> bool {
        let left = self.voters().filter(|other| *other != member).count();
        self.healthy_voters_but(None) > self.voters().count() / 2
            && self.healthy_voters_but(Some(&member.id)) > left / 2
    }

    /// Fails unless the quorum holds while the host's member is down. A lone member is the exception.
    pub fn check_can_stop(&self, host: &str) -> Result<()> {
        if matches!(self.answers.get(host), Some(Answer::Down | Answer::InOtherCluster | Answer::NoLeader(_)))
        {
            return Ok(());
        }
        self.require_members()?;
        let (voters, own) =
            (self.voters().count(), self.member_running_on(host).map(|member| member.id.as_str()));
        if voters == 1 || self.healthy_voters_but(own) > voters / 2 {
            return Ok(());
        }
        let hint =
            if self.all_are_healthy() { "add a third member first" } else { "fix or remove those first" };
        Err(Diagnostic::new("etcd could not keep its quorum without this host")
            .caused_by(self.describe())
            .hint(hint))
    }

    pub fn describe(&self) -> String {
        let unhealthy = joined(self.voters().filter(|one| !self.is_healthy(one)).map(|one| &one.name), ", ");
        match self.voters().count() {
            0 => "no member of etcd answers".into(),
            count if unhealthy.is_empty() => format!("etcd has {count} members"),
            count => format!("etcd has {count} members, and these are not healthy: {unhealthy}"),
        }
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;
    use crate::shell::Output;

    /// Member N is called cpN, has the id N and is at 192.0.2.N. Only the healthy ones were asked.
    pub fn etcd(members: &[u8], healthy: &[u8]) -> Etcd {
        let member = |last| Member {
            id: format!("{last}"),
            name: format!("cp{last}"),
            peer_urls: vec![format!("https://192.0.2.{last}:2380")],
            is_learner: false,
        };
        Etcd {
            members: members.iter().map(member).collect(),
            answers: healthy
                .iter()
                .map(|last| (format!("cp{last}"), Answer::Healthy(last.to_string())))
                .collect(),
            leader: healthy.first().map(u8::to_string),
            ..Etcd::default()
        }
    }

    fn failing_with(status: i32) -> Result<Observation> {
        let output = Output { status, ..Output::default() };
        Ok(Observation { outputs: [("status", output)].into(), ..Observation::default() })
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

        let may = |member: &Member| (etcd.check_can_stop(&member.name).is_ok(), etcd.can_remove(member));

        assert_eq!(
            etcd.members.iter().map(may).collect::<Vec<_>>(),
            [(false, false), (false, false), (true, true)]
        );
    }

    #[test]
    fn a_member_that_cannot_be_asked_is_not_taken_for_one_that_is_down() {
        let mut etcd = etcd(&[1, 2, 3], &[2]);

        etcd.learn("cp1", failing_with(1));
        assert!(etcd.check_can_stop("cp1").is_err());
        etcd.learn("cp1", failing_with(NOT_LISTENING));
        assert_eq!(etcd.check_can_stop("cp1"), Ok(()));
    }

    #[test]
    fn an_answer_without_members_is_no_empty_list() {
        let mut etcd = Etcd::default();

        etcd.learn(
            "cp1",
            Ok(Observation::default().with_output("members", "{}").with_output("status", "{}")),
        );

        assert!(etcd.check_can_stop("cp1").unwrap_err().message.contains("cannot tell"));
    }

    #[test]
    fn a_member_that_has_started_a_cluster_of_its_own_does_not_speak_for_the_others() {
        let answer = |own: u8, leader: u8, all: &[u8]| {
            let members = all.iter().map(|id| json!({"ID": id.to_string(), "peerURLs": []}));
            let status = json!({"header": {"member_id": own.to_string()}, "leader": leader.to_string()});
            let list = json!({"members": members.collect::<Vec<_>>()}).to_string();
            Ok(Observation::default()
                .with_output("members", &list)
                .with_output("status", &status.to_string()))
        };
        let mut etcd = Etcd::default();

        etcd.learn("cp1", answer(1, 1, &[1]));
        etcd.learn("cp2", answer(2, 3, &[1, 2, 3]));

        assert_eq!((etcd.members.len(), etcd.leader.as_deref()), (3, Some("3")));
        assert_eq!(etcd.answers["cp1"], Answer::InOtherCluster);

        etcd.learn("cp1", answer(1, 0, &[1, 2, 3]));
        for (host, own) in [("cp2", 2), ("cp3", 3)] {
            etcd.learn(host, answer(own, 3, &[2, 3]).map(|seen| seen.with_output("data", "empty")));
        }

        assert_eq!((etcd.members.len(), etcd.leader.as_deref()), (3, None));
    }

    #[test]
    fn without_a_quorum_nobody_can_be_removed() {
        let etcd = etcd(&[1, 2], &[1]);

        assert!(!etcd.can_remove(&etcd.members[1]));
    }
}
