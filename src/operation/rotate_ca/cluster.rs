//! The objects that publish the CAs, and the record of when a stage was reached.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::goal::{Goal, TRUSTED_KEY};
use crate::diagnostic::{Context, Result};
use crate::facts::key_pair::certificates_in;
use crate::facts::kubeconfig;
use crate::facts::pki::{CLUSTER_CA, FRONT_PROXY_CA};
use crate::facts::rotation::{Rotation, Stage};
use crate::facts::{ClusterView, Machine, Observation, Probe, Survey};
use crate::kubeadm::tasks::stored;
use crate::resource::{Change, Need, Resource};
use crate::shell::Script;

const RECORD: &str = "ca-rotation";
const CLUSTER_INFO: &str = "cluster-info";
const NOW: &str = "now";
/// Whom aggregated API servers admit. API servers add their CAs to it, and never take one out.
const EXTENSIONS: &str = "extension-apiserver-authentication";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    id: String,
    /// The last that was carried to its end.
    pub stage: Stage,
    /// By the lead's clock. A pod that has started since then trusts both CAs.
    pub trusted_since: i64,
}

impl Progress {
    /// `None` also while the API is down.
    pub fn of_survey(rotation: &Rotation, survey: &Survey) -> Result<Option<Self>> {
        survey.view.as_ref().map_or(Ok(None), |view| Self::of(rotation, view))
    }

    fn of(rotation: &Rotation, view: &ClusterView) -> Result<Option<Self>> {
        let recorded = serde_json::from_value::<Option<Self>>(stored::record(view, RECORD)?);
        Ok(recorded.context("cannot read the record of the rotation")?.filter(|one| one.id == rotation.id))
    }
}

pub struct Publish<'a>(pub Machine<'a>, pub Rc<Goal>);

impl Publish<'_> {
    fn update_cluster_info(&self, seen: &Observation, change: &mut Change) -> Result<()> {
        let present = seen.output(CLUSTER_INFO)?.or_fail("cannot read cluster-info")?.text();
        if !self.1.is_trusted_by(&present) {
            let trusting = kubeconfig::with_value(&present, TRUSTED_KEY, &self.1.trusted());
            change.then(self.0.kubectl().then(stored::set_cluster_info(&trusting)));
        }
        Ok(())
    }

    fn drop_other_cas(&self, view: &ClusterView, change: &mut Change) {
        let Self(lead, goal) = self;
        for (key, name) in [("client-ca-file", CLUSTER_CA), ("requestheader-client-ca-file", FRONT_PROXY_CA)]
        {
            let present = view.entry(EXTENSIONS, key);
            let Some((ca, present)) = goal.rotation.cas.get(name).zip(present) else { continue };
            let (dropped, kept): (Vec<String>, Vec<String>) = certificates_in(present.as_bytes())
                .into_iter()
                .partition(|one| *one == ca.pairs(goal.stage).1.certificate);
            let patch = Script::new("kube patch configmap")
                .args([EXTENSIONS, "-p"])
                .arg(json!({"data": {key: kept.concat()}}));
            change.steps.extend((!dropped.is_empty()).then(|| lead.kubectl().then(patch).into()));
        }
    }
}

impl Resource for Publish<'_> {
    fn probe(&self) -> Probe {
        let cluster_info = self.0.kubectl().then(stored::cluster_info());
        Probe::default().command(CLUSTER_INFO, cluster_info).command(NOW, Script::new("date +%s")).cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let Self(lead, goal) = self;
        let mut change = Change::new("publish the CAs in the cluster");
        let Some(view) = &seen.cluster else { return Ok(Need::once_api_answers(change.summary)) };
        self.update_cluster_info(seen, &mut change)?;
        let earlier = Progress::of(&goal.rotation, view)?;
        if !goal.stage.trusts_both() {
            self.drop_other_cas(view, &mut change);
            if let Some(ca) = goal.cluster_ca().filter(|_| earlier.is_some()) {
                let dropped = ca.pairs(goal.stage).1.certificate.replace('\n', "");
                let check = lead.kubectl().then(sh!("leaves_pods").with("ca", dropped));
                change.wait("waiting for pods' CA bundles", lead.timeout(), check);
            }
            change
                .steps
                .extend(earlier.map(|_| lead.kubectl().then(stored::patch_record(RECORD, None)).into()));
            return Ok(change.into());
        }
        if let Some(ca) = goal.cluster_ca().filter(|_| earlier.is_none()) {
            let check = sh!("reaches_pods").with("ca", ca.new.certificate.replace('\n', ""));
            change.wait("waiting for the CAs to reach pods", lead.timeout(), lead.kubectl().then(check));
        }
        let now = seen.printed(NOW)?.parse().context("cannot read the host's clock")?;
        let trusted_since = earlier.map_or(now, |earlier| earlier.trusted_since);
        let progress = Progress { id: goal.rotation.id.clone(), stage: goal.stage, trusted_since };
        stored::keep_records(*lead, view, &[(RECORD, json!(progress))], &mut change)?;
        Ok(change.into())
    }
}
