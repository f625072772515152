//! A restore, removal, rotation or upgrade that has begun and not ended. Other commands name the one that finishes it.

use std::collections::BTreeSet;

use super::Rules;
use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::facts::unfinished::{RestoreRecord, RestoreSource, UNRECORDED_RESTORE};
use crate::facts::{Machine, Survey};
use crate::kubeadm::version;
use crate::shell::quote_if_needed;

/// A host that was removed while it was off still has the records of that time.
fn witnesses<'a>(survey: &'a Survey) -> impl Iterator<Item = Machine<'a>> {
    let is_removed =
        |name: &str| survey.view.iter().flat_map(|view| view.removed_hosts()).any(|host| host == name);
    survey.state_holders().filter(move |machine| !is_removed(machine.name()))
}

/// The latest, should hosts that were off at times have records of several.
pub fn restore(survey: &Survey) -> Result<Option<RestoreRecord>> {
    let records = witnesses(survey)
        .map(|machine| machine.facts.unfinished_restore().map_err(|error| error.on(machine.name())));
    Ok(records.collect::<Result<Vec<_>>>()?.into_iter().flatten().max_by(|a, b| a.id.cmp(&b.id)))
}

/// What follows `kprov etcd restore INVENTORY`.
pub fn restore_arguments(source: &RestoreSource) -> String {
    match source {
        RestoreSource::Backup { path, .. } => quote_if_needed(path),
        RestoreSource::Member(name) => format!("--from-member {name}"),
    }
}

pub fn check(survey: &Survey, rules: Rules, leaving: &[String], findings: &mut Findings) {
    let file = quote_if_needed(survey.inventory.file());
    let is_unrecorded = witnesses(survey).any(|machine| machine.facts.seen.has(UNRECORDED_RESTORE));
    let arguments = match restore(survey) {
        _ if rules.allows_unfinished_restore => None,
        Ok(record) => {
            record.map(|record| restore_arguments(&record.source)).or(is_unrecorded.then(|| "BACKUP".into()))
        }
        Err(error) => return findings.error(error),
    };
    if let Some(arguments) = arguments {
        let error = Diagnostic::new("a restore has begun and is not finished");
        return findings.error(error.finished_by(format!("kprov etcd restore {file} {arguments}")));
    }

    let being_removed: BTreeSet<&str> =
        witnesses(survey).flat_map(|machine| machine.facts.hosts_being_removed()).collect();
    for name in being_removed.into_iter().filter(|name| !leaving.iter().any(|other| other == name)) {
        let flag = if survey.inventory.hosts.contains_key(name) { "" } else { " --unlisted" };
        let found = Diagnostic::new(format!("the removal of {name} has begun and is not finished"))
            .finished_by(format!("kprov remove {file} {name}{flag}"));
        let wants_it_back =
            !rules.allows_unfinished_restore && survey.rejoining.iter().any(|other| other == name);
        if wants_it_back { findings.error(found) } else { findings.warn(found) }
    }

    match survey.rotation() {
        _ if rules.rotates_cas || rules.tears_down || rules.allows_unfinished_restore => {}
        Ok(None) => {}
        Ok(Some(rotation)) => findings.warn(
            Diagnostic::new(format!("a rotation of CAs is at the stage `{}`", rotation.stage(survey)))
                .finished_by(format!("kprov certs rotate-ca {file} --to distrust")),
        ),
        Err(error) => findings.error(error),
    }

    let is_behind = |cluster| {
        let listed = survey.nodes().filter(|node| survey.inventory.hosts.contains_key(node.name()));
        listed.filter_map(|node| node.version()).any(|own| own < cluster)
    };
    let is_upgrading = survey.machines().any(|machine| machine.is_mid_upgrade() || machine.is_settling())
        || version::of_cluster(survey).is_some_and(is_behind);
    if is_upgrading && !rules.finishes_upgrade && !rules.tears_down {
        findings.warn(
            Diagnostic::new("an upgrade has begun and is not finished")
                .finished_by(format!("kprov apply {file}")),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;
    use crate::facts::{paths, unfinished};

    fn judged(cluster: &Fixture, rules: Rules) -> String {
        cluster.judged_by(|survey, findings| check(survey, rules, &[], findings))
    }

    #[test]
    fn the_record_of_a_restore_on_any_control_plane_stops_all_but_a_restore() {
        let mut cluster = Fixture::of(&["cp1", "cp2"]);
        cluster.reinstall("cp1");
        cluster.reinstall("cp2");
        let record = r#"{"format": 1, "id": "1", "source": {"backup": {"path": "my backup.tar", "etcd_sha256": ""}},
            "kubernetes": "1.34.3", "lead": "cp1", "etcd_host": "cp1", "left_out": [], "allows_other_ca": false}"#;
        cluster.put("cp2", unfinished::RESTORE, record);

        let said = judged(&cluster, Rules::default());

        assert!(
            said.starts_with("error") && said.contains("kprov etcd restore inventory.toml 'my backup.tar'"),
            "{said}"
        );
        assert_eq!(judged(&cluster, Rules { allows_unfinished_restore: true, ..Rules::default() }), "");
    }

    #[test]
    fn a_record_that_cannot_be_read_is_not_taken_for_none() {
        let mut cluster = Fixture::of(&["cp1"]);

        for text in ["", r#"{"format": 2}"#] {
            cluster.put("cp1", unfinished::RESTORE, text);
            assert!(judged(&cluster, Rules::default()).starts_with("error"));
        }
    }

    #[test]
    fn an_unfinished_removal_and_upgrade_are_named_with_their_commands() {
        let mut cluster = Fixture::of(&["cp1", "w1"]);
        cluster.put("cp1", &unfinished::removal_path("w9"), "{}");
        cluster.put("w1", paths::TURN, "");

        let said = judged(&cluster, Rules::default());

        assert!(
            said.contains("kprov remove inventory.toml w9 --unlisted")
                && said.contains("kprov apply inventory.toml"),
            "{said}"
        );
    }
}
