//! What tells one cluster, and one state of its data, from another.

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::Deserialize;

use super::probe::{Observation, Probe};
use super::survey::Machine;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::shell::Script;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterIdentity {
    /// Of the namespace kube-system.
    pub uid: String,
    /// etcd's revision, which only ever grows.
    pub revision: u64,
}

const NAMESPACE: &str = "kube-system";
const UNREADABLE: &str = "cannot read the cluster's identity";
const REVISION: &str = "revision";

fn ask(machine: Machine, path: &str) -> Script {
    machine.kubectl().then(Script::new("kube get --request-timeout 10s --raw").arg(path))
}

fn answer<T: serde::de::DeserializeOwned>(seen: &Observation, name: &str) -> Result<T> {
    serde_json::from_str(&seen.printed_or(name, UNREADABLE)?).context(UNREADABLE)
}

/// The API server reads a single object from etcd. A list may come from its cache, which outlives etcd's data.
pub fn uid_probe(machine: Machine) -> Probe {
    Probe::default().command(NAMESPACE, ask(machine, "/api/v1/namespaces/kube-system"))
}

pub fn uid_in(seen: &Observation) -> Result<String> {
    answer::<Namespace>(seen, NAMESPACE)?
        .metadata
        .uid
        .ok_or_else(|| Diagnostic::new("kube-system has no UID"))
}

impl ClusterIdentity {
    pub fn probe(machine: Machine) -> Probe {
        uid_probe(machine).command(REVISION, ask(machine, "/api/v1/namespaces?limit=1"))
    }

    pub fn parse(seen: &Observation) -> Result<Self> {
        #[derive(Deserialize)]
        struct List {
            metadata: ListMeta,
        }
        let uid = uid_in(seen)?;
        let revision = answer::<List>(seen, REVISION)?.metadata.resource_version.unwrap_or_default();
        Ok(Self { uid, revision: revision.parse().context("cannot read etcd's revision")? })
    }

    pub fn check_continues(&self, earlier: &Self) -> Result<()> {
        if self.uid != earlier.uid {
            return Err(Diagnostic::new("the API now shows another cluster than when the run began")
                .caused_by(format!("kube-system had the UID {}, and has {}", earlier.uid, self.uid)));
        }
        if self.revision < earlier.revision {
            return Err(Diagnostic::new("the API now shows older data than when the run began").caused_by(
                format!("etcd was at revision {}, and is at {}", earlier.revision, self.revision),
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_cluster_with_the_same_or_newer_data_continues_a_run() {
        let at = |uid: &str, revision| ClusterIdentity { uid: uid.into(), revision };

        let continues = [at("a", 9), at("a", 10), at("a", 11), at("b", 11)]
            .map(|now| now.check_continues(&at("a", 10)).is_ok());

        assert_eq!(continues, [false, true, true, false]);
    }

    #[test]
    fn an_answer_without_a_uid_is_no_identity() {
        assert!(uid_in(&Observation::default().with_output(NAMESPACE, "{}")).is_err());
    }
}
