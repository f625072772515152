//! Replacing one of the control plane's pods, and telling that the new process is healthy.

use std::time::Duration;

use serde_json::Value;

use crate::crypto;
pub use crate::facts::static_pod::{StaticPod, manifest_in, manifest_path};
use crate::facts::{Machine, Observation, paths};
use crate::inventory::Target;
use crate::kubeadm::phases::{self, Subcommand};
use crate::resource::{Change, Restart, Step};
use crate::shell::Script;

/// Whether the host should run the pod. Skipping its phase leaves that to somebody else.
pub fn is_expected(machine: Machine, pod: Target) -> bool {
    let phase = match pod {
        Target::Etcd => "etcd/local".to_owned(),
        pod => format!("control-plane/{}", pod.name().trim_start_matches("kube-")),
    };
    let covers = |skipped: &String| *skipped == phase || phase.starts_with(&format!("{skipped}/"));
    machine.inventory.runs_pod(machine.host, pod)
        && !phases::skipped(machine.inventory, Subcommand::Init).iter().any(covers)
}

/// Why the kubelet can make no pod of the manifest.
pub fn manifest_fault(pod: Target, seen: &Observation) -> Option<String> {
    let path = manifest_path(pod);
    match !StaticPod::on_host(pod, seen).image.is_empty() {
        true => None,
        false if seen.has(&path) => Some(format!("{path} is not a valid pod manifest")),
        false => Some(format!("{path} is missing")),
    }
}

pub fn with_helpers(pod: Target, call: Script) -> Script {
    let helpers = crate::kubeadm::scripts::processes().then(sh!("static_pod"));
    helpers.then(call).with("pod", pod.name()).with("note", paths::pending(&pod.name()))
}

pub fn log(pod: Target) -> (String, Script) {
    (format!("log of {}", pod.name()), with_helpers(pod, Script::new("show_log 15")))
}

/// The logs of those pods of the control plane that do not stay up. If all do, the API server's.
pub fn logs_of_failing() -> impl Iterator<Item = (String, Script)> {
    [Target::KubeApiserver, Target::KubeControllerManager, Target::KubeScheduler]
        .into_iter()
        .map(|pod| (log(pod).0, with_helpers(pod, Script::new("! is_to_blame || show_log 15"))))
}

/// Must come before the manifest changes.
pub fn note_old_process(pod: Target) -> Script {
    with_helpers(pod, Script::new("note_old_process"))
}

/// Asks what the kubelet's own probe asks. The script needs `kube`.
pub fn answers(manifest: &Value) -> Script {
    let pod = StaticPod::of(manifest);
    let Some((server, path)) = pod.health_url() else { return Script::new("true") };
    // etcd's own hosts have no admin.conf, and its probe needs none.
    Script::new("kube --insecure-skip-tls-verify --request-timeout 5s")
        .args(server.starts_with("http:").then_some("--kubeconfig=/dev/null"))
        .args(["--server", &server, "get", "--raw", path])
}

/// The arguments that tell a process of the new manifest from one of the old.
fn added_arguments(old: &Value, new: &Value) -> Vec<String> {
    let before = StaticPod::of(old).command;
    // The kubelet expands `$(NAME)`, so such an argument cannot be looked for.
    let is_added = |word: &String| !old.is_null() && !word.contains('$') && !before.contains(word);
    StaticPod::of(new).command.into_iter().skip(1).filter(is_added).collect()
}

/// Writes the manifest, given as text and parsed, and waits for its process. The undo brings the old one back.
pub fn replace(
    machine: Machine,
    pod: Target,
    (text, new): (&str, &Value),
    change: &mut Change,
    seen: &Observation,
) {
    let path = manifest_path(pod);
    let old = crate::document::from_yaml(&seen.text(&path), &path).unwrap_or_default();
    change.restarts.push(Restart::of_pod(pod));
    change.evidence.push(log(pod));
    change.then(note_old_process(pod));
    change.write(seen, &path, text, 0o600);
    change.then(await_new_process(machine, pod, &old, new));
    change.before_undo.push(note_rejected_process(pod, new));
    change.recovery.get_or_insert_default().push(await_old_manifest(machine, pod, &old, new));
}

pub fn await_new_process(machine: Machine, pod: Target, old: &Value, new: &Value) -> Step {
    let check = with_helpers(pod, Script::new("is_new_process").args(added_arguments(old, new)));
    let check = machine.kubectl().then(check).then(answers(new)).then("note_replaced");
    let check = check.with("manifest_sum", crypto::sha256(new.to_string()));
    Step::wait(format!("waiting for {} to be healthy", pod.name()), machine.timeout(), check)
}

/// Must come before the old manifest is back, or a quick kubelet's restored process is taken for the rejected one.
pub fn note_rejected_process(pod: Target, new: &Value) -> Step {
    with_helpers(pod, Script::new("note_rejected_process"))
        .with("manifest_sum", crypto::sha256(new.to_string()))
        .into()
}

pub fn await_old_manifest(machine: Machine, pod: Target, old: &Value, new: &Value) -> Step {
    let is_restored = with_helpers(pod, Script::new("is_restored").args(added_arguments(old, new)));
    let check = machine.kubectl().then(is_restored).then(answers(old));
    let doing = format!("waiting for {} to come back as it was", pod.name());
    // A short limit on the change must not cut its undo short.
    let timeout = machine.timeout().max(Duration::from_secs(240));
    Step::wait(doing, timeout, check.then(r#"rm -f "$note""#))
}

/// For a pod whose manifest a run that was cut off has left in place.
pub fn await_interrupted(machine: Machine, pod: Target, manifest: &Value) -> Step {
    let check = machine.kubectl().then(with_helpers(pod, Script::new("count_starts; is_restored")));
    let check = check.then(answers(manifest)).then(r#"rm -f "$note""#);
    Step::wait(format!("waiting for {} to be healthy", pod.name()), machine.timeout(), check)
}
