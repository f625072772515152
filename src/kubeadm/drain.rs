//! Emptying a node of pods, without losing what nothing would bring back.

use k8s_openapi::api::core::v1::Pod;

use super::leaders;
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::Survey;
use crate::facts::survey::Losses;
use crate::facts::workload::pods_in;
use crate::resource::Step;
use crate::shell::Script;

/// Prints the node's pods. The script needs `kube`.
pub fn list_pods(node: &str) -> Script {
    Script::new("kube get --request-timeout 20s --raw")
        .arg(format!("/api/v1/pods?fieldSelector=spec.nodeName={node}"))
}

impl Losses {
    pub fn check(self, pod_list: &str) -> Result<()> {
        let has_ended = |pod: &Pod| {
            matches!(
                pod.status.as_ref().and_then(|status| status.phase.as_deref()),
                Some("Succeeded" | "Failed")
            )
        };
        let (mut unmanaged, mut local) = (String::new(), String::new());
        for Pod { metadata, spec, .. } in pods_in(pod_list)?.into_iter().filter(|pod| !has_ended(pod)) {
            let owner =
                metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
            // A drain leaves static pods and those of DaemonSets.
            if owner.is_some_and(|owner| owner.kind == "DaemonSet" || owner.kind == "Node") {
                continue;
            }
            let name =
                format!("{}/{}\n", metadata.namespace.unwrap_or_default(), metadata.name.unwrap_or_default());
            if owner.is_none() && !self.delete_unmanaged_pods {
                unmanaged += &name;
            }
            let has_local_data = spec
                .is_none_or(|spec| spec.volumes.iter().flatten().any(|volume| volume.empty_dir.is_some()));
            if has_local_data && !self.delete_local_data {
                local += &name;
            }
        }
        let flags = [(&unmanaged, "--delete-unmanaged-pods"), (&local, "--delete-local-data")];
        let needed: Vec<&str> =
            flags.iter().filter(|(pods, _)| !pods.is_empty()).map(|(_, flag)| *flag).collect();
        if needed.is_empty() {
            return Ok(());
        }
        Err(Diagnostic::new("draining the node would lose pods or their data")
            .quoting("no controller would make these again", &unmanaged)
            .quoting("these have emptyDir data", &local)
            .hint(format!("move them, or run again with {}", needed.join(" "))))
    }
}

pub fn drain(survey: &Survey, node: &str) -> [Step; 2] {
    evict(survey, node, survey.kubectl())
}

/// For a node that leaves the cluster, and so need not be waited for if it dies.
pub fn drain_leaver(survey: &Survey, node: &str) -> [Step; 2] {
    let watch = release_pods(node).then(sh!("drain_leaver"));
    evict(survey, node, survey.kubectl().then(watch))
}

/// Defines `release_pods`, which deletes the node's pods without waiting for its kubelet. It needs `kube`.
pub fn release_pods(node: &str) -> Script {
    sh!("release_pods").with("node", node)
}

/// Evicts, so disruption budgets hold. At its time limit kubectl names the pod that is in the way.
/// With no controller at work, an evicted pod would stay in its Services and get no successor. `setup` defines `kube`.
fn evict(survey: &Survey, node: &str, setup: Script) -> [Step; 2] {
    let timeout = survey.inventory.cluster.rollout.timeout();
    let flags = [
        (survey.losses.delete_unmanaged_pods, "--force"),
        (survey.losses.delete_local_data, "--delete-emptydir-data"),
    ];
    let script = Script::new("kube drain --ignore-daemonsets")
        .arg(format!("--timeout={}s", timeout.as_secs()))
        .args(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag))
        .arg(node);
    let deadline = timeout + std::time::Duration::from_secs(60);
    let evict = Step::long(format!("draining {node}"), deadline, setup.then(script));
    [leaders::await_work(survey), evict.on(&survey.lead.name)]
}

pub fn uncordon(survey: &Survey, node: &str) -> Step {
    Step::on_lead(survey, Script::new("kube uncordon").arg(node))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_is_no_list_of_pods_is_not_taken_for_an_empty_node() {
        for answer in ["", "{}", r#"{"kind": "Status", "code": 500}"#] {
            assert!(Losses::default().check(answer).is_err(), "{answer}");
        }
        assert_eq!(Losses::default().check(r#"{"items": []}"#), Ok(()));
    }
}
