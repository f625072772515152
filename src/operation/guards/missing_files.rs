//! Nothing is restarted into a file that is known to be missing or damaged.

use crate::diagnostic::{Diagnostic, Findings};
use crate::facts::pki::Defect;
use crate::facts::{Machine, Survey, paths};
use crate::kubeadm::config;
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::pki::{self, BadFile};
use crate::preflight::refusal;
use crate::resource::{Change, Restart};

/// A warning for each, since a process that runs has read its files already.
pub fn warnings(survey: &Survey) -> Vec<Diagnostic> {
    let of = |machine| {
        let describe = move |file: BadFile| refusal(machine, file.to_string(), file.hint(machine));
        pki::bad_files(machine).into_iter().map(describe)
    };
    survey.machines().flat_map(of).collect()
}

/// A control plane that joins gets the files that kubeadm does not make from the lead, which must have them.
pub fn check_joins(survey: &Survey, findings: &mut Findings) {
    let is_joining = |plane: &Machine| plane.is_selected() && !plane.facts.is_node();
    let (Some(lead), Some(new)) =
        (survey.machine(survey.lead), survey.control_plane_machines().find(is_joining))
    else {
        return;
    };
    let wanted = config::cluster(survey.inventory, Stage::Off).map(|cluster| cluster.document.to_string());
    let is_wanted = |path: &str| {
        let name = path.rsplit('/').next().unwrap_or(path);
        wanted.as_ref().is_ok_and(|wanted| wanted.contains(&format!("/{name}\"")))
    };
    for file in pki::bad_files(lead) {
        if file.credential().is_none() && file.remedy(lead).is_none() && is_wanted(&file.path) {
            let message = format!("{file}, so {} cannot get it to join as a control plane", new.name());
            findings.error(refusal(lead, message, file.hint(lead)));
        }
    }
}

/// `changes` are those of a plan, in its order.
pub fn check_restarts(changes: &[(Machine, &Change)], findings: &mut Findings) {
    for (index, (machine, change)) in changes.iter().enumerate() {
        let is_restarted = |user: &&String| {
            change.restarts.contains(&Restart::named(user))
                || change.restarts.contains(&Restart::Host)
                    && ![pki::KUBECTL, pki::KUBEADM].contains(&user.as_str())
        };
        // With two keys and no way to tell the right one, a restart makes nothing worse.
        let is_fatal = |file: &&BadFile| file.defect != Defect::UnlikePeers;
        let bad = if change.restarts.is_empty() { Vec::new() } else { pki::bad_files(*machine) };
        let needed = bad
            .iter()
            .filter(is_fatal)
            .flat_map(|file| file.users.iter().filter(is_restarted).map(move |user| (file, user)));
        for (file, user) in needed {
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
            let manifest = written(&format!("{}{user}.yaml", paths::MANIFESTS));
            let is_dropped =
                manifest.is_some_and(|new| !String::from_utf8_lossy(&new.bytes).contains(&file.path));
            if !is_made && !is_dropped {
                let message = format!("{file}, so {user} would not come back from a restart");
                findings.error(refusal(*machine, message, file.hint(*machine)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;
    use crate::facts::probe::Observation;

    const FILE: &str = "/etc/kubernetes/pki/apiserver-etcd-client.crt";

    fn judged(edit: impl FnOnce(&mut Change), restart: Restart) -> String {
        let mut cluster = Fixture::of(&["cp1"]);
        cluster.put("cp1", paths::API_SERVER_MANIFEST, FILE);
        let pki = &mut cluster.facts.get_mut("cp1").unwrap().pki;
        pki.defects.insert(FILE.into(), Defect::Missing);
        pki.shared_keys.insert("etcd/ca", vec![1]);
        let mut change = Change { restarts: vec![restart], ..Change::default() };
        edit(&mut change);
        cluster.judged_by(|survey, findings| {
            check_restarts(&[(survey.machines().next().unwrap(), &change)], findings)
        })
    }

    #[test]
    fn a_restart_or_reboot_of_what_lacks_a_file_is_refused() {
        for restart in [Restart::ApiServer, Restart::Host] {
            assert!(judged(|_| {}, restart).contains("kprov apply"));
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
