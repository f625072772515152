//! etcd's members, asked through its JSON gateway. That needs neither the API nor another program than kubectl.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use serde::Deserialize;

use super::probe::{Observation, Probe};
use crate::diagnostic::{Diagnostic, Result};
use crate::shell::Script;
use crate::text::{https_url, joined};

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

#[derive(Deserialize)]
struct Status {
    header: Header,
    leader: Option<String>,
}

#[derive(Deserialize)]
struct Header {
    member_id: String,
}

/// What asking the member on one host showed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// With the member's id.
    Healthy(String),
    NoLeader(String),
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

impl Member {
    /// Those of its peer URLs that are not host names.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.peer_urls
            .iter()
            .filter_map(|url| Some(url.split_once("://")?.1.parse::<SocketAddr>().ok()?.ip()))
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
        let ask = |path| gateway(address).then(Script::new("etcd_api").args([path, "{}"]));
        Probe::default()
            .command("members", ask("cluster/member/list"))
            .command("status", ask("maintenance/status"))
    }

    /// Adds what the member on one host said. The list of the first healthy one wins.
    pub fn learn(&mut self, host: &str, seen: Result<Observation>) {
        let seen = match seen {
            Ok(seen) => seen,
            Err(error) => {
                return drop(self.answers.insert(host.into(), Answer::Unknown(error.in_one_line())));
            }
        };
        let status = serde_json::from_str::<Status>(&seen.printed("status"));
        let leader = status.as_ref().ok().and_then(|status| status.leader.clone()).filter(|id| id != "0");
        if let Ok(MemberList { members }) = serde_json::from_str(&seen.printed("members"))
            && (self.members.is_empty() || leader.is_some() && self.leader.is_none())
        {
            self.members = members;
        }
        let complaint = seen.outputs.get("status").map(|output| String::from_utf8_lossy(&output.stderr));
        let complaint = complaint.as_deref().and_then(|text| text.lines().last()).unwrap_or("no answer");
        let answer = match status {
            Ok(status) if leader.is_some() => Answer::Healthy(status.header.member_id),
            Ok(status) => Answer::NoLeader(status.header.member_id),
            Err(_) if complaint.contains("was refused") || complaint.contains("connection refused") => {
                Answer::Down
            }
            Err(_) => Answer::Unknown(complaint.into()),
        };
        self.answers.insert(host.into(), answer);
        self.leader = self.leader.take().or(leader);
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

    /// Whether there is a quorum to remove the member, and one after it.
    pub fn can_remove(&self, member: &Member) -> bool {
        let left = self.voters().filter(|other| *other != member).count();
        self.healthy_voters_but(None) > self.voters().count() / 2
            && self.healthy_voters_but(Some(&member.id)) > left / 2
    }

    /// Fails unless the quorum holds while the host's member is down. A lone member is the exception.
    pub fn check_can_stop(&self, host: &str) -> Result<()> {
        if matches!(self.answers.get(host), Some(Answer::Down | Answer::NoLeader(_))) {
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
        }
    }

    fn failing_with(complaint: &str) -> Result<Observation> {
        let output = Output { status: 1, stderr: complaint.into(), ..Output::default() };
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

        etcd.learn("cp1", failing_with("remote error: tls: expired certificate"));
        assert!(etcd.check_can_stop("cp1").is_err());
        etcd.learn("cp1", failing_with("The connection to the server 192.0.2.1:2379 was refused"));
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
    fn without_a_quorum_nobody_can_be_removed() {
        let etcd = etcd(&[1, 2], &[1]);

        assert!(!etcd.can_remove(&etcd.members[1]));
    }
}
