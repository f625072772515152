//! A RuntimeClass for each extra containerd runtime, without which no pod can ask for it.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Cause, Change, Diff, Need, Resource};
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe};
use crate::shell::Script;
use crate::text::joined;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub struct RuntimeClasses<'a>(pub Machine<'a>);

impl Resource for RuntimeClasses<'_> {
    fn probe(&self) -> Probe {
        Probe::default().cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let hosts = self.0.inventory.hosts.values();
        let wanted: BTreeSet<&str> =
            hosts.flat_map(|host| host.containerd.runtimes.keys()).map(|name| &**name).collect();
        let summary = "define the extra runtimes' RuntimeClasses";
        let Some(view) = &seen.cluster else {
            return Ok(if wanted.is_empty() { Need::Nothing } else { Need::later(summary, "the API") });
        };
        let owned =
            view.all("RuntimeClass").filter(|class| class["metadata"]["labels"][MANAGED_BY] == "kprov");
        let stale: Vec<&str> = owned
            .filter_map(|class| class["handler"].as_str())
            .filter(|name| !wanted.contains(name))
            .collect();
        let missing: Vec<&str> =
            wanted.into_iter().filter(|name| view.object("RuntimeClass", name).is_none()).collect();

        let mut change = Change::new(summary);
        for name in &missing {
            let metadata = json!({"name": name, "labels": {MANAGED_BY: "kprov"}});
            let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": metadata, "handler": name});
            change.then(
                self.0
                    .kubectl()
                    .then(Script::new(r#"printf %s "$class" | kube create -f -"#).with("class", class)),
            );
        }
        if !stale.is_empty() {
            change.then(self.0.kubectl().then(Script::new("kube delete runtimeclass --").args(&stale)));
            change.deletions.extend(stale.iter().map(|name| format!("RuntimeClass/{name}")));
        }
        let lines = |names: &[&str]| joined(names.iter().map(|name| format!("{name}\n")), "");
        change.diffs.push(Diff {
            subject: "RuntimeClasses".into(),
            before: lines(&stale),
            after: lines(&missing),
        });
        change.cause = Cause::routine_if(stale.is_empty());
        Ok(change.proven())
    }
}
