//! The programs that an adopted host lacks, as kubespray's workers lack kubectl. They come from a host that has them.

use super::{LiveCluster, LiveHost};
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe};
use crate::resource::release::{Program, Release};
use crate::resource::{Action, Change, Need, Resource};
use crate::shell::Script;

const FILES: &str = "program files";
/// A relay holds its bytes in memory, on both hosts and on the operator's machine.
const PIECE_BYTES: u64 = 4 << 20;

/// Empty for a program that has more files than these, such as a unit.
fn file_names(program: Program) -> &'static [&'static str] {
    match program {
        Program::Kubeadm => &["kubeadm"],
        Program::Kubectl => &["kubectl"],
        Program::Crictl => &["crictl"],
        // The one that marks the program as installed comes last.
        Program::Etcd => &["etcdctl", "etcdutl", "etcd"],
        _ => &[],
    }
}

pub fn probe() -> Probe {
    let list =
        r#"for name do ! path=$(command -v "$name") || echo "$name $(stat -L -c %s "$path") $path"; done"#;
    Probe::default().command(FILES, Script::new(list).over(Program::ALL.into_iter().flat_map(file_names)))
}

/// Those that `apply` would install.
pub fn missing(machine: Machine<'_>) -> impl Iterator<Item = Program> {
    Program::ALL.into_iter().filter(move |program| {
        Release::new(machine, *program).is_some() && !machine.facts.installed.contains_key(program.name())
    })
}

fn copy(name: &str, folder: &str, from: &LiveHost, change: &mut Change) -> Result<()> {
    let listed = from.seen.printed(FILES)?;
    let found = listed.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.split_once(' '));
    let Some((size, source)) = found else { return Ok(()) };
    let draft = format!("{folder}/.{name}.kprov-staged");
    let relay = |produce: Script, consume: Script| Action::Relay {
        from: from.name.clone(),
        produce: produce.with("source", source),
        consume: consume.with("draft", &draft),
    };
    change.then(Script::new("mkdir -p").arg(folder).then("rm -f").arg(&draft));
    for piece in 0..size.parse().unwrap_or(0_u64).div_ceil(PIECE_BYTES) {
        let read = Script::new(r#"dd if="$source" bs="$bytes" skip="$piece" count=1 status=none | gzip -1"#);
        let append = Script::new(r#"printf %s "$relayed" | base64 -d | gzip -d >>"$draft""#);
        change.then(relay(read.with("bytes", PIECE_BYTES).with("piece", piece), append));
    }
    let install = sh!("install_copy").with("path", format!("{folder}/{name}"));
    change.then(relay(Script::new(r#"sha256sum <"$source""#), install));
    Ok(())
}

/// Only what no other host of this architecture has is downloaded.
pub fn change(machine: Machine, live: &LiveCluster) -> Result<Change> {
    let (mut change, mut summaries) = (Change::default(), Vec::new());
    for program in missing(machine) {
        let (name, version) = (program.name(), program.version(machine));
        let has_it = |host: &&LiveHost| {
            host.facts.architecture() == machine.facts.architecture()
                && host.facts.installed.get(name).is_some_and(|installed| installed.version == version)
        };
        if let Some(from) = live.hosts.iter().find(has_it).filter(|_| !file_names(program).is_empty()) {
            summaries.push(format!("copy {name} {version} from {}", from.name));
            file_names(program)
                .iter()
                .try_for_each(|file| copy(file, machine.host.bin_dir(), from, &mut change))?;
        } else if let Some(release) = Release::new(machine, program)
            && let Need::Change(install) = release.need(&Observation::default())?
        {
            summaries.push(format!("download {name} {version}, which no other host can give"));
            change.steps.extend(install.steps);
        }
    }
    Ok(Change { summary: summaries.join(", and "), ..change })
}
