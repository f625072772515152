//! `remove`: drain, leave etcd, delete the Node, wipe the host, and then let the others forget it.

use std::cell::RefCell;
use std::rc::Rc;

use indexmap::IndexSet;

use super::apply::{self, Apply, Selection};
use super::guards::{self, Rules};
use super::{Approval, ErrorKind, Operation, Pipeline, Report, Result, bad_input};
use crate::diagnostic::{self, Diagnostic};
use crate::engine::fleet::Fleet;
use crate::engine::{self, Outcome, Scope, Surveyed};
use crate::facts::survey::{Losses, Survey};
use crate::facts::unfinished;
use crate::inventory::Inventory;
use crate::inventory::network::Plugin;
use crate::inventory::select::select;
use crate::inventory::values::Name;
use crate::kubeadm;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::lifecycle::remove::Leaver;
use crate::lifecycle::reset::{self, EtcdData};
use crate::plan::review::{Entry, Shown};
use crate::playbook::{Task, in_stages};
use crate::resource::change::{Change, Step};
use crate::shell::Script;

/// The tasks whose result depends on who is in the cluster.
const MEMBERSHIP_TAGS: [&str; 4] = ["endpoint", "firewall", "routes", "kube-proxy"];

pub struct Request<'a> {
    pub hosts: &'a [String],
    pub accepts_unlisted: bool,
    pub losses: Losses,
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
    let remove =
        Remove { inventory, scope: scope(inventory, request, &limited), never_joined: RefCell::default() };
    let report = pipeline.run(&remove).await?;

    // Adding a host is an edit too, so the others hear nothing of those that are only listed.
    let never_joined = remove.never_joined.take();
    inventory.forget(&never_joined);
    let scope = Scope { rejoining: Some(&[]), bundle, ..scope(inventory, request, &limited) };
    let selection = Selection { tags: MEMBERSHIP_TAGS.map(String::from).into(), ..Selection::default() };
    Ok(pipeline.then(report, &UpdateOthers(Apply::new(inventory, scope, selection)?)).await)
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
        ..Scope::default()
    }
}

struct Remove<'a> {
    inventory: &'a Inventory,
    scope: Scope<'a>,
    never_joined: RefCell<Vec<String>>,
}

impl Operation for Remove<'_> {
    fn inventory(&self) -> &Inventory {
        self.inventory
    }

    fn scope(&self) -> Scope<'_> {
        self.scope.clone()
    }

    fn rules(&self) -> Rules {
        Rules::default()
    }

    fn approval(&self) -> Approval<'_> {
        Approval::Always
    }

    /// A leaver may be dead, and the others are missed only when they are to be updated.
    fn needs(&self, _: &str) -> bool {
        false
    }

    async fn tasks(
        &self,
        pipeline: &Pipeline<'_>,
        fleet: &Fleet<'_>,
        surveyed: &Surveyed<'_>,
    ) -> Result<Vec<Task>> {
        let (survey, leaving) = (&surveyed.survey, self.scope.leaving);
        guards::require_cluster(surveyed)?;
        if survey.view.is_none() {
            let error = Diagnostic::new("the API does not answer on any control plane that would stay");
            return Err(error
                .hint("if etcd has lost its quorum, see `kprov etcd restore --from-member`")
                .into());
        }
        // The hosts that stay are updated from the inventory, so it must be this cluster's.
        pipeline
            .guard(ErrorKind::BadInput, |findings| kubeadm::check_immutable(survey, leaving, findings))?;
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
        let mut stages = Vec::new();
        for leaver in leavers {
            leaver.check_quorum(&mut etcd)?;
            let machine = survey.inventory.hosts.get(&leaver.name).and_then(|host| survey.machine(host));
            stages.extend(Rc::new(leaver).stages(survey));
            stages.extend(reset::stages(survey, machine.map(|machine| (machine, EtcdData::DeletedHere)))?);
        }
        Ok(in_stages(stages))
    }

    fn verifies(&self, _: &Survey, _: &Outcome) -> bool {
        false
    }

    async fn sequel(&self, _: &Pipeline<'_>, _: &Fleet<'_>, survey: &Survey<'_>) -> Result<Vec<Entry>> {
        let (inventory, leaving) = (self.inventory, self.scope.leaving);
        let staying = survey
            .selected_machines()
            .filter(|machine| machine.is_live() && !leaving.contains(&machine.host.name));
        let loses_plane =
            leaving.iter().any(|name| survey.node(name).is_some_and(|node| node.is_control_plane()));
        let restarts_proxy = loses_plane
            && inventory.cluster.endpoint.is_none()
            && KubeadmAddOn::KubeProxy.is_wanted(inventory);
        let change = Shown {
            task: "endpoint".into(),
            summary: format!(
                "take {} out of the routes, the firewall and the ways to the API",
                leaving.join(", ")
            ),
            awaiting: Some("the removal".into()),
            warnings: Vec::from_iter(
                (loses_plane && inventory.network.plugin == Plugin::KubeOvn).then(|| OVN_MEMBER.into()),
            ),
            restarts: Vec::from_iter(restarts_proxy.then(|| "DaemonSet/kube-proxy".into())),
            ..Shown::default()
        };
        Ok(vec![Entry { hosts: staying.map(|machine| machine.name().into()).collect(), change }])
    }
}

const OVN_MEMBER: &str = "kube-ovn's two databases go on counting the control plane as a member: take it out with `kubectl ko nb kick ID` and `kubectl ko sb kick ID`, and then apply";

struct UpdateOthers<'a>(Apply<'a>);

impl Operation for UpdateOthers<'_> {
    fn inventory(&self) -> &Inventory {
        self.0.inventory()
    }

    fn scope(&self) -> Scope<'_> {
        self.0.scope()
    }

    fn rules(&self) -> Rules {
        // The removal has warned of an unfinished upgrade already.
        Rules { finishes_upgrade: true, ..Rules::default() }
    }

    fn approval(&self) -> Approval<'_> {
        Approval::GivenEarlier
    }

    async fn tasks(
        &self,
        pipeline: &Pipeline<'_>,
        _: &Fleet<'_>,
        surveyed: &Surveyed<'_>,
    ) -> Result<Vec<Task>> {
        let (survey, leaving) = (&surveyed.survey, self.scope().leaving);
        if survey.view.is_none() {
            return Err(Diagnostic::new("the API does not answer")
                .hint("run again once `kprov status` shows that it does")
                .into());
        }
        let mut tasks = self.0.load_tasks(pipeline, survey).await?;
        let live = Rc::new(
            survey
                .machines()
                .filter(|machine| machine.is_live())
                .map(|machine| machine.name().into())
                .collect(),
        );
        tasks.iter_mut().for_each(|task| task.only = Some(Rc::clone(&live)));

        let forget =
            Step::from(Script::new("rm -f").args(leaving.iter().map(|name| unfinished::removal_path(name))));
        let steps = survey.state_holders().map(|holder| forget.clone().on(holder.name())).collect();
        let change = Change { steps, is_routine: true, ..Change::new("record that the removal is finished") };
        let mut finish = Task::fixed("finish", [(survey.lead.name.as_str(), change)]);
        finish.barrier = tasks.last().map(|last| last.name.clone());
        tasks.push(finish);
        Ok(tasks)
    }
}

#[cfg(test)]
mod tests {
    use super::guards::fixture::Fixture;
    use super::*;
    use crate::facts::etcd::tests::etcd;
    use crate::facts::etcd::{Answer, Etcd};

    fn member_id(cluster: &Fixture, etcd: &Etcd, name: &str) -> diagnostic::Result<Option<String>> {
        Ok(Leaver::find(&cluster.survey(&[]), etcd, name)?.member.map(|member| member.id))
    }

    #[test]
    fn a_member_at_the_leavers_old_address_is_spared_if_another_host_runs_it() {
        let mut cluster = Fixture::of(&["cp1", "cp2", "cp4"]);
        cluster.nodes.push(("cp3".into(), 3));
        let mut etcd = etcd(&[1, 2, 3], &[1, 2]);
        etcd.members[2].name = "cp4".into();
        assert_eq!(member_id(&cluster, &etcd, "cp3"), Ok(None));

        etcd.answers.insert("cp4".into(), Answer::Healthy("3".into()));
        assert_eq!(member_id(&cluster, &etcd, "cp3"), Ok(None));
    }

    #[test]
    fn the_leavers_own_member_goes_though_a_blank_host_has_its_address() {
        let mut cluster = Fixture::of(&["cp1", "cp2", "cp4"]);
        cluster.reinstall("cp4");
        cluster.nodes[2].0 = "cp3".into();

        assert_eq!(member_id(&cluster, &etcd(&[1, 2, 3], &[1, 2]), "cp3"), Ok(Some("3".into())));
    }

    #[test]
    fn a_member_whose_peer_url_is_a_host_name_is_found_by_its_own_answer_or_not_guessed() {
        let cluster = Fixture::of(&["cp1", "cp2", "cp3"]);
        let mut etcd = etcd(&[1, 2, 3], &[1, 2, 3]);
        (etcd.members[2].name, etcd.members[2].peer_urls) =
            ("third".into(), vec!["https://third.example:2380".into()]);
        assert_eq!(member_id(&cluster, &etcd, "cp3"), Ok(Some("3".into())));

        etcd.answers.remove("cp3");
        assert!(member_id(&cluster, &etcd, "cp3").unwrap_err().message.contains("cannot tell"));
    }

    #[test]
    fn while_etcd_cannot_be_asked_only_a_worker_can_leave() {
        let cluster = Fixture::of(&["cp1", "cp2", "w1"]);

        assert!(member_id(&cluster, &Etcd::default(), "cp2").is_err());
        assert_eq!(member_id(&cluster, &Etcd::default(), "w1"), Ok(None));
    }
}
