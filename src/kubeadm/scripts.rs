//! The shell libraries that several tasks share.

use std::time::Duration;

use super::config::JoinSecrets;
use crate::diagnostic::Result;
use crate::facts::etcd::LISTENS;
use crate::facts::{Machine, Survey, paths};
use crate::resource::change::Progress;
use crate::resource::{Action, Step};
use crate::shell::Script;

pub fn processes() -> Script {
    Script::new(LISTENS).then(sh!("processes"))
}

pub fn dismantling_functions() -> Script {
    processes().then(sh!("dismantle"))
}

/// Defines `dismantle` for this host, and waits for any that an earlier run left at work.
pub fn before_dismantling(machine: Machine) -> Result<Script> {
    let data_dir = super::etcd::storage::current_data_dir(machine)?.unwrap_or_default();
    Ok(dismantling_functions()
        .then("await_earlier_run")
        .with("etcd_data", data_dir)
        .with("kubelet_data", machine.facts.data_dirs.kubelet()))
}

pub fn clear_failed_attempt(machine: Machine) -> Result<Step> {
    let dismantle =
        Script::new(r#"dismantle "$(mktemp -u "$state/failed-attempt-$(date -u +%Y%m%dT%H%M%SZ).XXX")""#);
    let script = before_dismantling(machine)?.then(dismantle).with("spares_etcd_service", true);
    Ok(Step::long("clearing away the failed attempt", Duration::from_secs(600), script))
}

/// A step that has `start_job` and `await_job`. kubeadm's own waits add up to less than its deadline.
pub fn job(verb: &str, call: Script) -> Step {
    // The result of an init or join says what state the host is in, so an upgrade must not replace it.
    let folder = if verb.starts_with("upgrade") { paths::UPGRADE_JOB } else { paths::JOB };
    let script = sh!("job").then(call).with("job", folder);
    Step::long(format!("running kubeadm {verb}"), Duration::from_secs(30 * 60), script)
        .showing(Progress::Phases(sh!("job_phases").with("job", folder), phase_of_job))
}

/// kubeadm's last phase and, while it upgrades the static pods, which of them.
fn phase_of_job(printed: &str) -> Option<String> {
    let (mut phase, mut pod) = (None, None);
    // The lines of `apiclient` and of a bare `upgrade` belong to the phase around them.
    for (name, rest) in printed.lines().filter_map(|line| line.strip_prefix('[')?.split_once(']')) {
        pod = rest.split('"').nth(1).or(pod.filter(|_| ["upgrade/staticpods", "apiclient"].contains(&name)));
        phase = Some(name).filter(|name| !["apiclient", "upgrade"].contains(name)).or(phase);
    }
    let phase = phase?.trim_start_matches("upgrade/");
    Some(pod.map_or(phase.into(), |pod| format!("restarting {pod}")))
}

/// Runs kubeadm with `config` on its input, and with no proxy of the login's to copy into manifests.
pub fn kubeadm_with(config: &str, arguments: &[&str]) -> Script {
    let run = r#"printf %s "$config" | env -i PATH="$PATH" kubeadm"#;
    Script::new(run).args(arguments).args(["--config", "/dev/stdin"]).with("config", config)
}

/// What the script mounts, no other process sees.
pub fn in_private_mounts(script: Script) -> Script {
    Script::new(r#"printf '%s\n' "$prelude" 'set -e' "$script" | unshare --mount sh"#).with("script", script)
}

/// Has kubeadm issue a kubeconfig in place of the one at `path`.
///
/// kubeadm writes only what is absent, and the kubelet creates an absent one empty when it starts the pod.
pub fn issue_kubeconfig(
    machine: Machine,
    cluster: &serde_json::Value,
    name: &str,
    path: &str,
) -> Result<Script> {
    const DRAFTS: &str = "/etc/kubernetes/.kprov-kubeconfig";
    let text = super::config::with_cluster(machine, cluster)?;
    let script = Script::new(r#"rm -rf "$drafts"; mkdir -m 700 "$drafts""#)
        .then(kubeadm_with(&text, &["init", "phase", "kubeconfig", name, "--kubeconfig-dir", DRAFTS]))
        .then(r#"mv -fT "$drafts/${path##*/}" "$path"; rm -r "$drafts""#);
    Ok(script.with("drafts", DRAFTS).with("path", path))
}

/// Has `kubeadm init phase certs NAME` issue a certificate, if it is absent.
pub fn issue(machine: Machine, mut cluster: serde_json::Value, name: &str) -> Result<Script> {
    // kubeadm takes a `ca.crt` with no key for an external CA, and wants a control plane's files beside it.
    const ETCD_ALONE: &str = "/run/kprov-etcd-pki";
    let mut script = Script::default();
    if machine.host.is_worker() {
        cluster["certificatesDir"] = ETCD_ALONE.into();
        let link =
            r#"mkdir -p "$folder" /etc/kubernetes/pki/etcd; ln -sfn /etc/kubernetes/pki/etcd "$folder/etcd""#;
        script = Script::new(link).with("folder", ETCD_ALONE);
    }
    let text = super::config::with_cluster(machine, &cluster)?;
    Ok(script.then(kubeadm_with(&text, &["init", "phase", "certs", name])))
}

/// `until` is a time as `date` reads it. The script needs `kube`.
pub fn create_token(secrets: &JoinSecrets, whom: &str, until: &str) -> Script {
    sh!("create_token")
        .with("id", &secrets.token_id)
        .with("secret", &secrets.token_secret)
        .with("whom", whom)
        .with("until", until)
}

/// Defines `pack_api_files` and `unpack_api_files`.
pub fn api_files() -> Script {
    crate::facts::named_files().then(sh!("api_files"))
}

/// From the lead, as far as this host lacks them.
pub fn copy_api_files(survey: &Survey) -> Action {
    let consume = Script::new(r#"printf %s "$relayed" | base64 -d | unpack_api_files"#);
    Action::Relay {
        from: survey.lead.name.clone(),
        produce: api_files().then("pack_api_files"),
        consume: api_files().then(consume),
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::process::{Command, Stdio};

    use super::*;

    /// Of a process with these arguments that takes no notice of SIGTERM.
    fn is_ended(arguments: &[&str]) -> bool {
        let mut server = Command::new("sh");
        server.args(["-c", "trap '' TERM; read _", "kube-apiserver"]).args(arguments);
        let mut server = server.stdin(Stdio::piped()).spawn().unwrap();
        let end = processes().then(Script::new("end_closed_api_server").arg(server.id()));
        assert!(Command::new("sh").arg("-ec").arg(end.to_string()).status().unwrap().success());
        // `wait` closes its input, at which one that still runs exits by itself.
        server.wait().unwrap().code().is_none()
    }

    #[test]
    fn a_replaced_api_server_is_ended_once_its_port_is_closed_unless_it_drains_its_watches() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let open = format!("--secure-port={}", listener.local_addr().unwrap().port());

        assert!(!is_ended(&[&open]));
        assert!(is_ended(&["--secure-port=1"]));
        assert!(!is_ended(&["--secure-port=1", "--shutdown-watch-termination-grace-period=20s"]));
    }

    #[test]
    fn a_jobs_phase_is_the_last_in_its_log_and_names_the_pod_that_is_being_upgraded() {
        let log = [
            ("W0103 a warning [in brackets]", None),
            ("[preflight] Running pre-flight checks", Some("preflight")),
            ("[upgrade/staticpods] Preparing for \"etcd\" upgrade", Some("restarting etcd")),
            ("[upgrade/staticpods] Renewing etcd-server certificate", Some("restarting etcd")),
            ("[apiclient] Found 1 Pods for label selector component=etcd", Some("restarting etcd")),
            (
                "[upgrade/staticpods] Preparing for \"kube-apiserver\" upgrade",
                Some("restarting kube-apiserver"),
            ),
            ("[upgrade/kubelet-config] Using token \"a-secret\"", Some("kubelet-config")),
        ];
        let (job, mut text) = (tempfile::tempdir().unwrap(), String::new());
        let script = sh!("job_phases").with("job", job.path().display()).to_string();

        for (line, phase) in log {
            text += &format!("{line}\n");
            std::fs::write(job.path().join("log"), &text).unwrap();
            let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;

            assert_eq!(phase_of_job(&String::from_utf8_lossy(&printed)).as_deref(), phase, "{line}");
        }
    }
}
