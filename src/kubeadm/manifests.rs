//! The static pods' manifests as the host's own kubeadm would write them. It writes into a private mount, so a plan
//! shows the very files that will run, and the host is not touched.

use crate::diagnostic::Result;
use crate::document;
use crate::facts::probe::parse_files;
use crate::facts::{Machine, Observation, paths};
use crate::kubeadm::config::{self, files};
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::scripts::{self, kubeadm_with};
use crate::shell::{Output, Script};

pub const GENERATED: &str = "generated manifests";
const NOT_FOUND: i32 = 127;

/// Reads what `generate` printed.
pub fn generated(output: Output) -> Result<Observation> {
    let output = output.or_fail("kubeadm refuses the control plane's settings");
    let output = output.map_err(|error| error.hint("correct the argument or patch that it names"))?;
    Ok(Observation { files: parse_files(&output.stdout)?, ..Observation::default() })
}

/// `None` until kubeadm is installed.
pub fn generated_in(seen: &Observation) -> Result<Option<Observation>> {
    seen.outputs
        .get(GENERATED)
        .filter(|output| output.status != NOT_FOUND)
        .cloned()
        .map(generated)
        .transpose()
}

pub fn generate(machine: Machine, stage: Stage) -> Result<Script> {
    let private = "mount -n -t tmpfs tmpfs /etc/kubernetes; mount -n -t tmpfs tmpfs /var/lib; mkdir -p";
    let mut script = Script::new(private).arg(paths::PATCHES);
    for (path, content) in files::patches(machine, Some(stage))? {
        script = script.then(
            Script::new(r#"printf %s "$content" >"$path""#).with("path", path).with("content", content),
        );
    }
    let mut init = config::init(machine)?.document;
    init["patches"] = serde_json::json!({"directory": paths::PATCHES});
    let clusters = [
        config::cluster(machine.inventory, stage)?.document,
        config::cluster_with_local_etcd(machine.inventory, &[])?,
    ];
    for (phase, cluster) in [["control-plane", "all"], ["etcd", "local"]].into_iter().zip(&clusters) {
        let text = document::to_yaml_stream([&init, cluster])?;
        let run = kubeadm_with(&text, &["init", "phase", phase[0], phase[1]]);
        script = script.then(run.group(">&2"));
    }
    let script = script.then(Script::new("show_files").arg(paths::MANIFESTS));
    Ok(scripts::in_private_mounts(script))
}
