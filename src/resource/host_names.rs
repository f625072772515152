//! The names that a node must resolve without DNS: its own, and the default API endpoint.

use super::change::Change;
use super::{Need, Resource, with_block};
use crate::diagnostic::Result;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Site;

const HOSTS: &str = "/etc/hosts";

pub struct HostNames<'a>(pub Site<'a>);

impl Resource for HostNames<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([HOSTS])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let site = self.0;
        let cluster = &site.inventory.cluster;
        let mut lines: Vec<String> =
            site.addresses().iter().map(|address| format!("{address} {}", site.name())).collect();
        let theirs = with_block(seen.bytes(HOSTS), &[]);
        if !String::from_utf8_lossy(&theirs).split_whitespace().any(|word| word == "localhost") {
            lines.insert(0, "127.0.0.1 localhost".into());
        }
        let own_lines = lines.clone();
        if cluster.endpoint.is_none() {
            // Clients try these in turn. A control plane comes last in its own file, because while
            // it joins, its API server takes connections before it can answer them.
            let (own, others): (Vec<Site>, _) =
                site.survey.control_plane_sites().partition(|other| other.name() == site.name());
            lines.extend(
                others
                    .iter()
                    .chain(&own)
                    .map(|plane| format!("{} {}", plane.address(), cluster.endpoint().host)),
            );
        }
        let mut change = Change::new("resolve the node's name and the API endpoint locally");
        change.amend(seen, HOSTS, with_block(seen.bytes(HOSTS), &lines));
        change.is_routine = own_lines.iter().all(|line| seen.text(HOSTS).lines().any(|old| old == line));
        Ok(change.into())
    }
}
