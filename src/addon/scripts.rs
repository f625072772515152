//! The probes and steps that manifests and releases share.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::drift::Seen;
use super::object::{self, DEFINITION, Id};
use crate::diagnostic::{Context, Result};
use crate::facts::probe::parse_files;
use crate::facts::{Machine, Observation, Probe};
use crate::resource::change::{Progress, repeating};
use crate::resource::images::LONGEST_PULL;
use crate::resource::{Change, Step};
use crate::shell::Script;

const PROBE: &str = "add-on";

/// Writes the objects to the file `objects`.
pub fn put<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Script {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)});
    let packed = crate::text::gzip(&list.to_string());
    Script::new(r#"printf %s "$packed" | base64 -d | gzip -d >objects"#)
        .with("packed", BASE64_STANDARD.encode(packed))
}

#[derive(Clone, Copy)]
pub struct Workspace<'a> {
    pub machine: Machine<'a>,
    pub namespace: &'a str,
}

impl Workspace<'_> {
    fn script(self, work: Script) -> Script {
        sh!("workspace")
            .then(work)
            .with("server", self.machine.api_server())
            .with("namespace", self.namespace)
    }

    /// `work` leaves its findings in the folder `seen`.
    pub fn probe(self, work: Script) -> Probe {
        let script = Script::new("[ -e /etc/kubernetes/admin.conf ] || exit 0")
            .then(self.script(work.then("cd seen; show_files ./")));
        Probe { is_slow: true, ..Probe::default() }.cluster().command(PROBE, script)
    }

    pub fn step(self, doing: String, work: Script) -> Step {
        Step::long(doing, self.machine.timeout() * 3 + Duration::from_secs(60), self.script(work))
    }

    /// A step that goes on for as long as an image is being pulled.
    pub fn pulling_step(self, doing: &str, work: Script) -> Step {
        Step::long(doing, self.machine.timeout() * 3 + LONGEST_PULL, self.script(work))
    }

    /// Definitions first, and their objects once they are established.
    pub fn apply(self, objects: &[Value], manager: &str, change: &mut Change) {
        let mut sorted: Vec<&Value> = objects.iter().collect();
        sorted.sort_by_cached_key(|object| Id::of(object).stage());
        let is_first = |object: &Value| Id::of(object).stage() == 0;
        for batch in sorted.chunk_by(|a, b| is_first(a) == is_first(b)) {
            let apply = Script::new("retry apply_patiently").arg(self.machine.timeout().as_secs());
            let mut script = put(batch.iter().copied()).then(apply).with("manager", manager);
            let definitions = batch.iter().map(|object| Id::of(object)).filter(|id| id.kind == DEFINITION);
            let definitions: Vec<String> = definitions.map(|id| id.to_string()).collect();
            if !definitions.is_empty() {
                // kubectl fails on a definition that has no conditions yet.
                let wait =
                    Script::new("kubectl wait --for condition=Established --timeout 10s").args(definitions);
                script = script.then(repeating(Duration::from_secs(60), wait).0);
            }
            change.then(self.step("applying objects".into(), script));
        }
    }

    pub fn await_ready(self, objects: &[Id], change: &mut Change) {
        let check = |id: &Id| {
            let is_one_off =
                matches!((id.api_version.as_str(), id.kind.as_str()), ("v1", "Pod") | ("batch/v1", "Job"));
            let call = if is_one_off { "settled" } else { id.runs_pods().then_some("rolled_out")? };
            Some(Script::new(call).arg(&id.namespace).arg(id))
        };
        let checks = objects.iter().filter_map(check).fold(Script::default(), Script::then);
        if checks != Script::default() {
            let wait = Script::function("check", checks)
                .then(Script::new("await_pods check").arg(self.machine.timeout().as_secs()));
            change.then(
                self.pulling_step("waiting for its pods", wait)
                    .showing(Progress::Waits(self.machine.timeout())),
            );
        }
    }

    pub fn await_rollout(self, workload: &Id, timeout: Duration) -> Step {
        let (wait, deadline) =
            repeating(timeout, Script::new("rolled_out").arg(&workload.namespace).arg(workload));
        Step::long(format!("waiting for {workload}"), deadline, self.script(wait))
            .showing(Progress::Waits(timeout))
    }

    /// In the reverse of the order in which they were applied, so that an operator outlives its objects.
    pub fn delete(self, objects: &[Id], change: &mut Change) {
        change.deletions.extend(objects.iter().map(Id::to_string));
        let mut sorted = objects.to_vec();
        sorted.sort_by_key(|id| std::cmp::Reverse(id.stage()));
        for batch in sorted.chunk_by(|a, b| a.stage() == b.stage()) {
            let stubs: Vec<Value> = batch.iter().map(Id::stub).collect();
            let delete = Script::new("kubectl delete --ignore-not-found -f objects")
                .arg(format!("--timeout={}s", self.machine.timeout().as_secs()));
            change.then(self.step("deleting objects".into(), put(&stubs).then(delete)));
        }
    }

    pub fn quote_events(self, change: &mut Change) {
        let events = "kube get events --all-namespaces --field-selector type=Warning --sort-by lastTimestamp | tail -n 8";
        change.evidence.push(("recent warnings".into(), self.machine.kubectl().then(Script::new(events))));
    }
}

/// Whether there is a cluster to compare with, whose API does not answer.
pub fn awaits_api(seen: &Observation) -> bool {
    seen.cluster.is_none() && seen.outputs.get(PROBE).is_some_and(|output| !output.succeeded())
}

/// The files that a probe left.
pub struct Inspection(Observation);

impl Inspection {
    pub fn of(seen: &Observation) -> Result<Self> {
        let output = seen.output(PROBE)?;
        let files = parse_files(&output.or_fail_quietly("cannot look at the add-on")?.stdout)?;
        Ok(Self(Observation { files, ..Observation::default() }))
    }

    pub fn text(&self, name: &str) -> Option<String> {
        let path = format!("./{name}");
        self.0.has(&path).then(|| self.0.text(&path))
    }

    pub fn json(&self, name: &str) -> Result<Value> {
        serde_json::from_str(&self.text(name).filter(|text| !text.is_empty()).unwrap_or("null".into()))
            .context("cannot read what the cluster answered")
    }

    pub fn objects(&self, name: &str) -> Result<Vec<Value>> {
        self.json(name).map(object::flatten)
    }

    pub fn compared(&self) -> Result<Seen> {
        Ok(Seen { live: self.objects("live")?, applied: self.objects("applied")? })
    }
}
