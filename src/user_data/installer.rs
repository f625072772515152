//! The steps that prepare a host, written out as a script that needs no engine.

use crate::diagnostic::{Diagnostic, Result};
use crate::engine::{receive_at_boot, write_script};
use crate::facts::{Machine, paths};
use crate::plan::graph::Graph;
use crate::resource::Action;
use crate::resource::change::{FileEdit, Origin};
use crate::shell::Script;
use crate::transport::prelude;

/// The playbooks' task that ends preparation.
const LAST_TASK: &str = "prepared";

/// Only the booted node knows which file has its real name servers.
const JOIN: &str = include_str!("sh/join.sh");

/// Text stays text where it can, since base64 compresses badly.
fn write(edit: &FileEdit) -> Script {
    let as_text = edit.after.as_ref().and_then(|file| Some((file.mode, str::from_utf8(&file.bytes).ok()?)));
    match as_text.filter(|(_, text)| !text.contains('\0')) {
        Some((mode, text)) => Script::new(r#"put_file "$path" "$mode" "$(printf %s "$text" | base64)""#)
            .with("text", text)
            .with("mode", format!("{mode:o}"))
            .with("path", &edit.path),
        None => write_script(edit),
    }
}

fn step(action: &Action) -> Result<Script> {
    Ok(match action {
        Action::Write(edit) => write(edit),
        Action::Run(script) | Action::Long { script, .. } => script.clone(),
        Action::Fetch { origin: Origin::Web { url, checksum, proxy }, to } => {
            proxy.clone().then(receive_at_boot(url, checksum, to))
        }
        // Nobody is logged in who could be locked out.
        Action::FreshLogin => Script::new(":"),
        _ => return Err(Diagnostic::new("a booting node cannot do this by itself")),
    })
}

pub fn script(machine: Machine, graph: &Graph) -> Result<String> {
    let begin = sh!("begin")
        .with("architecture", machine.architecture().name())
        .with("format", paths::STATE_FORMAT)
        .with("cluster", &machine.inventory.cluster.name);
    let mut script = prelude(machine.host).then(begin);
    for node in graph.nodes.iter().take_while(|node| node.task.name != LAST_TASK) {
        let Some((_, resource)) = node.work().filter(|_| node.task.at_boot != Some(false)) else { continue };
        let during = |error: Diagnostic| error.during(&node.task.name);
        let Some(change) = resource.at_boot().map_err(during)?.change().cloned() else { continue };
        script = script.then(Script::new("echo kprov:").arg(&change.summary));
        for one in &change.steps {
            script = script.then(step(&one.action).map_err(during)?.subshell());
        }
    }
    let join = Script::new(JOIN).with("patches", paths::PATCHES).with("config", paths::KUBEADM_CONFIG);
    Ok(format!("{}\n", script.then(join)))
}
