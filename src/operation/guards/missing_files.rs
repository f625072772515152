//! Nothing is restarted into a file that is known to be missing.

use crate::diagnostic::{Diagnostic, Findings};
use crate::facts::survey::{Machine, Survey};
use crate::facts::{MissingFile, paths};
use crate::lifecycle::renew;
use crate::preflight::refusal;
use crate::resource::change::{Change, Restart};

fn missing_on<'a>(machine: Machine<'a>) -> impl Iterator<Item = &'a MissingFile> {
    let is_used = move |file: &&MissingFile| file.component != "kubelet" || !machine.host.is_dedicated_etcd();
    machine.facts.missing_files.iter().filter(move |_| machine.facts.is_node()).filter(is_used)
}

fn describe(machine: Machine, file: &MissingFile, consequence: &str) -> Diagnostic {
    let inventory = machine.inventory.file();
    let hint = if renew::phase_that_issues(&file.path).is_some() || file.component == "kubelet" {
        format!("`kprov certs renew {inventory}` issues it again")
    } else if file.path.starts_with("/etc/kubernetes/kprov/") && file.path != paths::ENCRYPTION {
        format!("`kprov apply {inventory}` writes it again")
    } else {
        "copy it from another control plane, or from a backup".into()
    };
    refusal(machine, format!("{} is missing or empty, so {} {consequence}", file.path, file.component), hint)
}

/// A warning for each, since a process that runs has read its files already.
pub fn warnings(survey: &Survey) -> Vec<Diagnostic> {
    let of = |machine| missing_on(machine).map(move |file| describe(machine, file, "cannot start"));
    survey.machines().flat_map(of).collect()
}

/// `changes` are those of a plan, in its order.
pub fn check_restarts(changes: &[(Machine, &Change)], findings: &mut Findings) {
    for (index, (machine, change)) in changes.iter().enumerate() {
        let is_restarted = |file: &&MissingFile| {
            change.restarts.contains(&Restart::named(&file.component))
                || change.restarts.contains(&Restart::Host) && file.component != "kubectl"
        };
        for file in missing_on(*machine).filter(is_restarted) {
            let so_far = || {
                changes[..=index]
                    .iter()
                    .filter(|(other, _)| other.name() == machine.name())
                    .map(|(_, change)| *change)
            };
            let written = |path: &str| {
                so_far()
                    .flat_map(Change::edits)
                    .rfind(|edit| edit.path == path)
                    .and_then(|edit| edit.after.clone())
            };
            let is_made =
                written(&file.path).is_some() || so_far().any(|change| change.creates.contains(&file.path));
            let manifest = written(&format!("{}{}.yaml", paths::MANIFESTS, file.component));
            let is_dropped =
                manifest.is_some_and(|new| !String::from_utf8_lossy(&new.bytes).contains(&file.path));
            if !is_made && !is_dropped {
                findings.error(describe(*machine, file, "would not come back from a restart"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Fixture;
    use super::*;
    use crate::facts::probe::Observation;

    const FILE: &str = "/etc/kubernetes/pki/apiserver-etcd-client.crt";

    fn judged(edit: impl FnOnce(&mut Change), restart: Restart) -> String {
        let mut cluster = Fixture::of(&["cp1"]);
        let missing = MissingFile { component: "kube-apiserver".into(), path: FILE.into() };
        cluster.facts.get_mut("cp1").unwrap().missing_files.insert(missing);
        let mut change = Change { restarts: vec![restart], ..Change::default() };
        edit(&mut change);
        cluster.judged_by(|survey, findings| {
            check_restarts(&[(survey.machines().next().unwrap(), &change)], findings)
        })
    }

    #[test]
    fn a_restart_or_reboot_of_what_lacks_a_file_is_refused() {
        for restart in [Restart::ApiServer, Restart::Host] {
            assert!(judged(|_| {}, restart).contains("kprov certs renew"));
        }
        assert_eq!(judged(|_| {}, Restart::Scheduler), "");
    }

    #[test]
    fn a_change_that_makes_the_file_or_stops_naming_it_may_restart() {
        let drop_it = |change: &mut Change| {
            change.write(&Observation::default(), paths::API_SERVER_MANIFEST, "{}", 0o600);
        };

        assert_eq!(judged(|change| change.creates.push(FILE.into()), Restart::ApiServer), "");
        assert_eq!(judged(drop_it, Restart::ApiServer), "");
    }
}
