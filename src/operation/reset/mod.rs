//! `reset`: wiping hosts. The last copy of a cluster's data and keys goes only with `--all`.

pub mod checks;
pub mod wipe;
#[cfg(test)]
mod wipe_tests;

use self::checks::{check_goes_on_without, check_lists_every_member};
use self::wipe::EtcdData;
use super::guards::{Rules, belonging, endpoint};
use super::{Operation, Result, Start};
use crate::diagnostic::{self, Diagnostic};
use crate::engine::{self, Outcome, Scope};
use crate::facts::etcd::Etcd;
use crate::facts::{Machine, Survey, paths};
use crate::plan::review::Purpose;
use crate::playbook::{Task, in_stages};

pub struct Reset<'a> {
    pub scope: Scope<'a>,
    pub is_of_all: bool,
    pub allows_other_ca: bool,
}

impl Reset<'_> {
    fn fate_of_data(&self, machine: Machine, etcd: &Etcd) -> diagnostic::Result<EtcdData> {
        let planes =
            machine.survey.control_plane_machines().filter(|plane| plane.facts.belongs_to_a_cluster());
        let reference = planes.min_by_key(Machine::is_selected);
        let is_other = |plane: &Machine| {
            let [ca, etcd_ca] = [paths::CA, paths::ETCD_CA].map(|path| plane.facts.seen.text(path));
            belonging::has_other_ca(machine, &ca, &etcd_ca)
        };
        match reference.filter(is_other) {
            Some(_) if self.allows_other_ca => Ok(EtcdData::SetAside),
            Some(plane) => Err(Diagnostic::new(format!(
                "the host has another CA than {}, so it is of another cluster",
                plane.name()
            ))
            .hint("check its address; if that cluster is gone, add --allow-other-ca")),
            None if self.is_of_all => Ok(EtcdData::DeletedEverywhere),
            None => check_goes_on_without(machine, etcd).map(|()| EtcdData::DeletedHere),
        }
    }
}

impl Operation for Reset<'_> {
    fn purpose(&self, _: &Survey) -> Option<Purpose> {
        let (what, outage) = match self.is_of_all {
            true => ("every host", "the cluster, for good"),
            false => ("the selected hosts", "every pod on those hosts, with no drain"),
        };
        Some(Purpose {
            what: format!("Reset: Kubernetes is wiped from {what}."),
            outage: Some(outage.into()),
        })
    }

    fn scope(&self) -> Scope<'_> {
        self.scope.clone()
    }

    fn rules(&self) -> Rules {
        Rules { tears_down: true, allows_unfinished_restore: self.is_of_all, ..Rules::default() }
    }

    fn needs(&self, host: &str) -> bool {
        self.scope.selected.iter().any(|selected| selected.name == host)
    }

    async fn tasks(&self, Start { fleet, surveyed, .. }: Start<'_>) -> Result<Vec<Task>> {
        let survey = &surveyed.survey;
        let members =
            |is_selected| survey.etcd_machines().filter(move |one| one.is_selected() == is_selected);
        // The list must be that of the members which stay: one that was removed while it was off still lists itself.
        let mut etcd = engine::etcd::look_among(fleet, members(self.is_of_all)).await;
        if self.is_of_all {
            check_lists_every_member(survey, &etcd)?;
        } else {
            etcd.answers.extend(engine::etcd::look_among(fleet, members(true)).await.answers);
        }
        let fates = survey.selected_machines().map(|machine| {
            self.fate_of_data(machine, &etcd)
                .map(|fate| (machine, fate))
                .map_err(|error| error.on(machine.name()))
        });
        let fates = fates.collect::<diagnostic::Result<Vec<_>>>()?;
        let leaving =
            fates.iter().filter(|(_, fate)| *fate == EtcdData::DeletedHere).map(|(machine, _)| *machine);
        let planes: Vec<Machine> =
            leaving.filter(|one| one.host.is_control_plane() && one.facts.is_node()).collect();
        endpoint::check_stays(fleet, survey, &Vec::from_iter(planes.iter().map(Machine::name))).await?;
        for plane in planes {
            let verdict =
                engine::gate::check_stand_in(fleet, plane, |peer| !survey.selected.contains(peer)).await;
            verdict.map_err(|error| error.on(plane.name()))?;
        }
        Ok(in_stages(wipe::stages(survey, fates)?))
    }

    fn verifies(&self, survey: &Survey, _: &Outcome) -> bool {
        !self.is_of_all && survey.view.is_some()
    }
}
