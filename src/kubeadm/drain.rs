//! Emptying a node of pods, without losing what nothing would bring back.

use k8s_openapi::api::core::v1::Pod;

use super::{budgets, leaders};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::survey::Losses;
use crate::facts::workload::{controller, pods_in};
use crate::facts::{Observation, Probe, Survey};
use crate::resource::{Change, Step};
use crate::shell::Script;

const PODS: &str = "pods";

/// The node's pods, and the budgets that may hold them.
pub fn probe(node: &str) -> Probe {
    let url = format!("/api/v1/pods?fieldSelector=spec.nodeName={node}");
    let list = Script::new("kube get --request-timeout 20s --raw").arg(url);
    Probe { on_lead: vec![(PODS, list)], ..Probe::default() }.and(budgets::probe())
}

/// A drain leaves static pods and those of DaemonSets, and loses nothing with one that has ended.
fn evicted(seen: &Observation) -> Result<Vec<Pod>> {
    let mut pods = pods_in(&seen.printed_or(PODS, "cannot list the node's pods")?)?;
    pods.retain(|pod| {
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        !matches!(phase, Some("Succeeded" | "Failed"))
            && !matches!(controller(pod), Some("DaemonSet" | "Node"))
    });
    Ok(pods)
}

impl Losses {
    fn check(self, pods: &[Pod]) -> Result<()> {
        let (mut unmanaged, mut local) = (String::new(), String::new());
        for pod in pods {
            let [namespace, name] =
                [&pod.metadata.namespace, &pod.metadata.name].map(|text| text.as_deref().unwrap_or_default());
            if controller(pod).is_none() && !self.delete_unmanaged_pods {
                unmanaged += &format!("{namespace}/{name}\n");
            }
            let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
            if volumes.any(|volume| volume.empty_dir.is_some()) && !self.delete_local_data {
                local += &format!("{namespace}/{name}\n");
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

/// `seen` has `probe`.
pub fn drain(survey: &Survey, node: &str, seen: &Observation, change: &mut Change) -> Result<()> {
    evict(survey, node, survey.kubectl(), seen, change)
}

/// For a node that leaves the cluster, and so need not be waited for if it dies.
pub fn drain_leaver(survey: &Survey, node: &str, seen: &Observation, change: &mut Change) -> Result<()> {
    let watch = release_pods(node).then(sh!("drain_leaver"));
    evict(survey, node, survey.kubectl().then(watch), seen, change)
}

/// Defines `release_pods`, which deletes the node's pods without waiting for its kubelet. It needs `kube`.
pub fn release_pods(node: &str) -> Script {
    sh!("release_pods").with("node", node)
}

/// Evicts, so disruption budgets hold. At its time limit kubectl names the pod that is in the way.
/// With no controller at work, an evicted pod would stay in its Services and get no successor. `setup` defines `kube`.
fn evict(survey: &Survey, node: &str, setup: Script, seen: &Observation, change: &mut Change) -> Result<()> {
    let pods = evicted(seen)?;
    survey.losses.check(&pods)?;
    change.then(leaders::await_work(survey));
    budgets::await_open(survey, node, &pods, seen, change)?;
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
    change.then(evict.on(&survey.lead.name));
    Ok(())
}

pub fn uncordon(survey: &Survey, node: &str) -> Step {
    Step::on_lead(survey, Script::new("kube uncordon").arg(node))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_is_no_list_of_pods_is_not_taken_for_an_empty_node() {
        let read = |answer| evicted(&Observation::default().with_output(PODS, answer));

        for answer in ["", "{}", r#"{"kind": "Status", "code": 500}"#] {
            assert!(read(answer).is_err(), "{answer}");
        }
        assert_eq!(read(r#"{"items": []}"#), Ok(Vec::new()));
    }
}
