//! The objects that name the endpoint: kube-proxy's kubeconfig, and `cluster-info`, which joining nodes read.

use serde_json::json;

use super::{endpoint_url, node_url};
use crate::diagnostic::Result;
use crate::facts::endpoint::{EndpointMove, MOVE_RECORD};
use crate::facts::kubeconfig;
use crate::facts::view::RECORDS;
use crate::facts::{ClusterView, Machine, Observation, Probe};
use crate::kubeadm::phases::KubeadmAddOn;
use crate::kubeadm::tasks::add_on::{self, AddOnState};
use crate::kubeadm::tasks::stored;
use crate::resource::{Change, Diff, Need, Resource, Restart};
use crate::shell::Script;

const CLUSTER_INFO: &str = "cluster-info";
/// On kube-proxy's pods. Setting it restarts them, and shows a later run that this was done.
const SERVER_ANNOTATION: &str = "kprov/api-server";

pub struct Clients<'a>(pub Machine<'a>);

impl Clients<'_> {
    fn move_proxy(&self, view: &ClusterView, change: &mut Change) {
        let (lead, server) = (self.0, node_url(self.0));
        let proxy = AddOnState { machine: lead, add_on: KubeadmAddOn::KubeProxy };
        let workload = view.object(proxy.add_on.kind(), proxy.add_on.name());
        let Some(workload) = workload.filter(|_| add_on::proxy_kubeconfig(view).is_some()) else { return };
        let annotate = |value: &str| {
            let patch =
                json!({"spec": {"template": {"metadata": {"annotations": {SERVER_ANNOTATION: value}}}}});
            lead.kubectl().then(Script::new("kube patch").args([&proxy.workload(), "-p"]).arg(patch))
        };
        add_on::point_proxy_at(&server, lead, view, change);
        if workload["spec"]["template"]["metadata"]["annotations"][SERVER_ANNOTATION] != *server {
            change.then(annotate(&server));
            change.restarts.push(Restart::Workload(proxy.workload()));
        }
        // Also after a run that was cut off, since the old way must outlast the last old pod.
        change.then(proxy.rolled_out(false));
    }
}

impl Resource for Clients<'_> {
    fn probe(&self) -> Probe {
        Probe::default().command(CLUSTER_INFO, self.0.kubectl().then(stored::cluster_info())).cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut change = Change::new("point kube-proxy and cluster-info at the new endpoint");
        let Some(view) = &seen.cluster else { return Ok(Need::once_api_answers(change.summary)) };
        self.move_proxy(view, &mut change);
        let read = seen.output(CLUSTER_INFO)?.or_fail("cannot read cluster-info")?;
        let before = String::from_utf8_lossy(&read.stdout).into_owned();
        let after = kubeconfig::with_value(&before, "server", &endpoint_url(self.0));
        if after != before {
            change.then(self.0.kubectl().then(stored::set_cluster_info(&after)));
            change.diffs.push(Diff { subject: "the ConfigMap cluster-info".into(), before, after });
        }
        Ok(change.proven())
    }
}

pub struct Finish<'a>(pub Machine<'a>, pub &'a EndpointMove);

impl Finish<'_> {
    /// Of kube-system's objects, those of others that have the old endpoint's host in them, as a pod network's may.
    fn other_clients(&self, view: &ClusterView) -> Vec<String> {
        let is_part_of_name = |letter: char| letter.is_ascii_alphanumeric() || ".-".contains(letter);
        let names_old = |text: String| {
            text.split(|letter| !is_part_of_name(letter)).any(|word| word == self.1.old_host())
        };
        let objects = ["ConfigMap", "DaemonSet", "Deployment"].into_iter().flat_map(|kind| view.all(kind));
        let clients = objects.filter(|object| {
            let is_own = [RECORDS, "kubeadm-config", "kube-proxy"]
                .iter()
                .any(|own| object["metadata"]["name"] == *own);
            !is_own && names_old(json!([object["data"], object["spec"]]).to_string())
        });
        let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        clients
            .map(|object| format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"])))
            .collect()
    }
}

impl Resource for Finish<'_> {
    fn probe(&self) -> Probe {
        Probe::default().cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let Self(lead, moving) = *self;
        let mut change = Change::new(format!("record that no node uses {} any more", moving.from));
        let Some(view) = &seen.cluster else { return Ok(Need::once_api_answers(change.summary)) };
        change.then(lead.kubectl().then(stored::patch_record(MOVE_RECORD, None)));
        if moving.old_host() != lead.inventory.cluster.endpoint().host {
            change.warnings.push("kubeconfigs and user-data from before still name the old endpoint".into());
            let others = self.other_clients(view).join(", ");
            change
                .warnings
                .extend((!others.is_empty()).then(|| format!("so may these, in kube-system: {others}")));
        }
        Ok(change.proven())
    }
}
