//! Runs tests/lab/workload.yaml on the lab's workers, and tells what it has lost, and when.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

use crate::lab::Lab;
use crate::support::eventually;

const MANIFEST: &str = include_str!("../lab/workload.yaml");
const APPS: [&str; 6] = ["agent", "cache", "client", "db", "report", "web"];
const TARGETS: [(&str, Loss); 2] = [("service", Loss::ServiceCalls), ("api", Loss::ApiCalls)];
/// No call takes this long, even one whose name lookup times out, so the client was not running.
const SILENCE_SECONDS: u64 = 45;
const STARTED: &str = "the client started";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// The Service's name was not resolved.
    NameLookups,
    ServiceCalls,
    ApiCalls,
    /// A container of this app was restarted or replaced. For `cache` that is its data, and for `report` its progress.
    Pods(&'static str),
}

/// Calls from one node that failed one after the other. Times are seconds since the workload was started.
pub struct Outage {
    pub node: u8,
    pub loss: Loss,
    pub from: u64,
    pub until: u64,
    pub calls: usize,
    pub error: String,
}

pub struct Losses {
    pub calls: usize,
    pub outages: Vec<Outage>,
    pub restarted: Vec<&'static str>,
}

struct Call {
    began: u64,
    error: Option<String>,
}

pub struct Workload {
    workers: Vec<u8>,
    began: u64,
    containers: BTreeMap<&'static str, BTreeSet<String>>,
    rows: usize,
}

impl Workload {
    /// Takes over the workload if it runs already. The volume is on the first of the workers.
    pub fn start(lab: &Lab, workers: &[u8]) -> Self {
        let holder = format!("192.0.2.{}", 10 + workers[0]);
        let nodes = lab.kubectl("get nodes -o wide");
        let name = nodes.lines().find(|line| line.contains(&holder)).unwrap().split(' ').next().unwrap();
        lab.on(workers[0], "mkdir -p /srv/shop-db");
        lab.kubectl(&format!("label --overwrite node {name} shop.example.com/volume=db"));
        lab.kubectl(&format!("apply -f - <<'END'\n{MANIFEST}\nEND"));

        let mut workload = Self { workers: workers.into(), began: 0, containers: BTreeMap::new(), rows: 0 };
        workload.containers = workload.await_recovery();
        // The second that is under way may still have a call from the start.
        (workload.began, workload.rows) = (workload.now() + 1, workload.rows());
        workload
    }

    /// What was lost since the start. Fails unless the workload recovers by itself, with every row that it has written.
    pub fn losses(&self) -> Losses {
        let containers = self.await_recovery();
        let rows = self.rows();
        assert!(rows >= self.rows, "the volume had {} rows, and has {rows}", self.rows);
        eventually("the StatefulSet writes again", || self.rows() > rows);

        let restarted = APPS.into_iter().filter(|app| containers[app] != self.containers[app]).collect();
        let mut losses = Losses { calls: 0, outages: Vec::new(), restarted };
        for (node, (target, loss)) in
            self.workers.iter().flat_map(|node| TARGETS.map(|target| (*node, target)))
        {
            let calls = calls(node, target, self.began);
            losses.calls += calls.len();
            losses.outages.extend(self.outages(node, loss, &calls));
        }
        losses.outages.sort_by_key(|outage| outage.from);
        println!("{losses}");
        losses
    }

    fn outages(&self, node: u8, loss: Loss, calls: &[Call]) -> Vec<Outage> {
        let outage = |loss, from: u64, until: u64, calls, error: &str| Outage {
            node,
            loss,
            from: from - self.began,
            until: until - self.began,
            calls,
            error: error.into(),
        };
        let mut outages = Vec::new();
        for run in calls.chunk_by(|one, next| one.error.is_some() == next.error.is_some()) {
            // While its own node goes down or comes up, a client says nothing about the cluster.
            let is_own = run.iter().any(|call| call.error.as_deref() == Some(STARTED));
            let loss_of = |call: &Call| match call.error.as_ref()? {
                _ if is_own => Some(Loss::Pods("client")),
                error if error.contains("bad address") => Some(Loss::NameLookups),
                _ => Some(loss),
            };
            outages.extend(run.chunk_by(|one, next| loss_of(one) == loss_of(next)).filter_map(|same| {
                let (first, last) = (same.first()?, same.last()?);
                Some(outage(loss_of(first)?, first.began, last.began, same.len(), first.error.as_ref()?))
            }));
        }
        let times: Vec<u64> = [self.began].into_iter().chain(calls.iter().map(|call| call.began)).collect();
        let silent = times.windows(2).filter(|pair| pair[1] > pair[0] + SILENCE_SECONDS);
        outages
            .extend(silent.map(|pair| outage(Loss::Pods("client"), pair[0], pair[1], 0, "no call was made")));
        outages
    }

    /// Waits until every pod is Ready and every client gets answers. Returns the containers of each app.
    fn await_recovery(&self) -> BTreeMap<&'static str, BTreeSet<String>> {
        let replicas = |app| match app {
            "web" => 2,
            "agent" | "client" => self.workers.len(),
            _ => 1,
        };
        let since = self.now().max(self.began);
        let is_answered =
            |node, target| calls(node, target, since).last().is_some_and(|call| call.error.is_none());
        eventually("each client gets answers", || {
            self.workers.iter().all(|node| TARGETS.iter().all(|(target, _)| is_answered(*node, target)))
        });
        eventually("the workload's pods are Ready", || {
            ready_containers().iter().all(|(app, containers)| containers.len() == replicas(app))
        });
        ready_containers()
    }

    fn now(&self) -> u64 {
        Lab.on(self.workers[0], "date +%s").parse().unwrap()
    }

    fn rows(&self) -> usize {
        let rows = Lab.on(self.workers[0], "cat /srv/shop-db/rows");
        assert!(
            rows.lines().zip(1..).all(|(row, number)| row.parse() == Ok(number)),
            "a row is lost:\n{rows}"
        );
        rows.lines().count()
    }
}

fn calls(node: u8, target: &str, since: u64) -> Vec<Call> {
    let log = Lab.on(node, "[ ! -e /var/log/shop/calls ] || cat /var/log/shop/calls");
    let call = |line: &str| {
        let (began, rest) = line.split_once(' ')?;
        let said = rest.strip_prefix(target)?.trim();
        Some(Call { began: began.parse().ok()?, error: (said != "ok").then(|| said.into()) })
    };
    log.lines().filter_map(call).filter(|call| call.began >= since).collect()
}

fn ready_containers() -> BTreeMap<&'static str, BTreeSet<String>> {
    let pods: Value = serde_json::from_str(&Lab.kubectl("get --raw /api/v1/namespaces/shop/pods")).unwrap();
    let of_app = |app: &str| {
        let pods = pods["items"].as_array().unwrap().iter();
        pods.filter(|pod| {
            pod["metadata"]["labels"]["app"] == app && pod["metadata"]["deletionTimestamp"].is_null()
        })
        .map(|pod| &pod["status"]["containerStatuses"][0])
        .filter(|container| container["ready"] == true)
        .map(|container| container["containerID"].to_string())
        .collect()
    };
    APPS.into_iter().map(|app| (app, of_app(app))).collect()
}

impl Losses {
    pub fn kinds(&self) -> BTreeSet<Loss> {
        let restarted = self.restarted.iter().map(|app| Loss::Pods(app));
        self.outages.iter().map(|outage| outage.loss).chain(restarted).collect()
    }

    /// For how many seconds one client got no answer from the API, at the worst.
    pub fn api_downtime(&self) -> u64 {
        let mut by_node = BTreeMap::new();
        for outage in self.outages.iter().filter(|outage| outage.loss == Loss::ApiCalls) {
            *by_node.entry(outage.node).or_default() += outage.until - outage.from + 1;
        }
        by_node.into_values().max().unwrap_or_default()
    }

    #[track_caller]
    pub fn are_within(&self, allowed: &[Loss]) {
        let more: Vec<Loss> = self.kinds().into_iter().filter(|loss| !allowed.contains(loss)).collect();
        assert!(more.is_empty(), "the workload may not lose {more:?}\n{self}");
    }
}

impl fmt::Display for Losses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "The workload made {} calls. Restarted: {:?}", self.calls, self.restarted)?;
        for Outage { node, loss, from, until, calls, error } in &self.outages {
            writeln!(f, "  {from}s to {until}s, node {node}: {calls} {loss:?}: {error}")?;
        }
        Ok(())
    }
}
