//! `remove`: drain, leave etcd, delete the Node, wipe the host, and then let the others forget it.

mod leaver;
mod update_others;

use std::cell::RefCell;
use std::rc::Rc;

use indexmap::IndexSet;

use self::leaver::Leaver;
use self::update_others::UpdateOthers;
use super::apply;
use super::guards;
use super::reset::wipe::{self, EtcdData};
use super::{ErrorKind, FollowUp, Operation, Pipeline, Report, Result, Start, bad_input};
use crate::diagnostic::{self, Diagnostic};
use crate::engine::{self, Outcome, Scope};
use crate::facts::Survey;
use crate::facts::survey::Losses;
use crate::health::commands;
use crate::inventory::Inventory;
use crate::inventory::select::select;
use crate::inventory::values::Name;
use crate::kubeadm;
use crate::plan::review::Purpose;
use crate::playbook::{Task, in_stages};

pub struct Request<'a> {
    pub hosts: &'a [String],
    pub accepts_unlisted: bool,
    pub losses: Losses,
    pub skips_drain: bool,
    /// Of the hosts that stay, those that are updated.
    pub limit: &'a [String],
}

fn check_names(inventory: &Inventory, request: &Request) -> diagnostic::Result<()> {
    for name in request.hosts.iter().filter(|name| !inventory.hosts.contains_key(*name)) {
        if Name::try_from(name.clone()).is_err() || !request.accepts_unlisted {
            let error = inventory.host(name).err().unwrap_or_default();
            let hint = error.hint.iter().map(|hint| format!("{hint} ")).collect::<String>();
            return Err(error.hint(format!("{hint}(for a node that is no longer listed, add --unlisted)")));
        }
    }
    if inventory.control_planes().all(|host| request.hosts.contains(&host.name)) {
        return Err(
            Diagnostic::new("that would leave no control plane").hint("`kprov reset --all` ends a cluster")
        );
    }
    Ok(())
}

pub async fn run(
    pipeline: &Pipeline<'_>,
    inventory: &mut Inventory,
    request: &Request<'_>,
) -> Result<Report> {
    check_names(inventory, request).map_err(bad_input)?;
    let bundle = apply::open_bundle(inventory, None)?;
    let limited: Vec<String> =
        select(inventory, request.limit).map_err(bad_input)?.iter().map(|host| host.name.clone()).collect();
    let remove = Remove {
        scope: scope(inventory, request, &limited),
        skips_drain: request.skips_drain,
        never_joined: RefCell::default(),
    };
    let report = pipeline.run(&remove).await?;

    // Adding a host is an edit too, so the others hear nothing of those that are only listed.
    let never_joined = remove.never_joined.take();
    inventory.forget(&never_joined);
    let scope = Scope { rejoining: Some(&[]), bundle, ..scope(inventory, request, &limited) };
    Ok(pipeline.then(report, &UpdateOthers::new(scope)?).await)
}

fn scope<'a>(inventory: &'a Inventory, request: &Request<'a>, limited: &[String]) -> Scope<'a> {
    let hosts = inventory.hosts.values();
    Scope {
        selected: hosts
            .filter(|host| {
                host.holds_cluster_state()
                    || request.hosts.contains(&host.name)
                    || limited.contains(&host.name)
            })
            .collect(),
        does_without_control_planes: true,
        rejoining: Some(request.hosts),
        leaving: request.hosts,
        losses: request.losses,
        ..Scope::of(inventory)
    }
}

struct Remove<'a> {
    scope: Scope<'a>,
    skips_drain: bool,
    never_joined: RefCell<Vec<String>>,
}

impl Operation for Remove<'_> {
    fn purpose(&self, _: &Survey) -> Option<Purpose> {
        Some(format!("Remove: {}, from the cluster.", self.scope.leaving.join(", ")).into())
    }

    fn scope(&self) -> Scope<'_> {
        self.scope.clone()
    }

    /// A leaver may be dead, and the others are missed only when they are to be updated.
    fn needs(&self, _: &str) -> bool {
        false
    }

    async fn tasks(&self, Start { pipeline, fleet, surveyed }: Start<'_>) -> Result<Vec<Task>> {
        let (survey, leaving) = (&surveyed.survey, self.scope.leaving);
        guards::require_cluster(surveyed)?;
        if survey.view.is_none() {
            let error = Diagnostic::new("the API does not answer on any control plane that would stay");
            let doctor = commands::kprov(survey.inventory, "doctor");
            let hint =
                format!("it can stall for a minute after a control plane dies; if it lasts, run `{doctor}`");
            return Err(error.hint(hint).into());
        }
        // The hosts that stay are updated from the inventory, so it must be this cluster's.
        pipeline.guard(ErrorKind::BadInput, |findings| {
            kubeadm::check_immutable(survey, leaving, findings);
            kubeadm::address::check_none_moves(survey, leaving, findings);
        })?;
        guards::endpoint::check_stays(fleet, survey, &Vec::from_iter(leaving.iter().map(String::as_str)))
            .await?;
        let is_only_listed = |name: &String| !leaving.contains(name) && survey.node(name).is_none();
        let blank = survey
            .machines()
            .filter(|machine| !machine.facts.is_node())
            .map(|machine| machine.host.name.clone());
        self.never_joined.replace(blank.filter(is_only_listed).collect());

        let mut etcd = engine::etcd::look(fleet, survey).await;
        let leavers =
            IndexSet::<&String>::from_iter(leaving).into_iter().map(|name| Leaver::find(survey, &etcd, name));
        let mut leavers = leavers.collect::<diagnostic::Result<Vec<_>>>()?;
        // The dead go first, which gives etcd its margin back.
        leavers.sort_by_key(|leaver| leaver.member.as_ref().is_none_or(|member| etcd.is_healthy(member)));
        let (mut stages, count) = (Vec::new(), leavers.len());
        for (mut leaver, place) in leavers.into_iter().zip(1..) {
            (leaver.skips_drain, leaver.is_followed) = (self.skips_drain, place < count);
            leaver.check_quorum(&mut etcd)?;
            let machine = survey.inventory.hosts.get(&leaver.name).and_then(|host| survey.machine(host));
            stages.extend(Rc::new(leaver).stages(survey));
            stages.extend(wipe::stages(survey, machine.map(|machine| (machine, EtcdData::DeletedHere)))?);
        }
        Ok(in_stages(stages))
    }

    fn verifies(&self, _: &Survey, _: &Outcome) -> bool {
        false
    }

    async fn follow_up_plan(&self, start: Start<'_>) -> Result<FollowUp> {
        Ok(update_others::preview(&start.surveyed.survey, self.scope.leaving).into())
    }
}
