//! `remove`: drain, leave etcd, delete the node, wipe the host, and let the others forget it.

use super::acting::{Actor, Wording};
use super::arguments::Remove;
use super::planning::Request;
use super::{CommandResult, apply, bad_input, load, reach, reset};
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::event::Event;
use crate::engine::fleet::Fleet;
use crate::engine::{self, Scope};
use crate::facts::survey::Survey;
use crate::inventory::Inventory;
use crate::inventory::values::Name;
use crate::kubeadm::drain;
use crate::lifecycle::Procedure;
use crate::lifecycle::remove::Leaver;

/// The tasks whose result depends on who is in the cluster.
const MEMBERSHIP_TAGS: [&str; 4] = ["endpoint", "firewall", "routes", "kube-proxy"];

fn check_names(inventory: &Inventory, arguments: &Remove) -> Result<()> {
    for name in arguments.hosts.iter().filter(|name| !inventory.hosts.contains_key(*name)) {
        if Name::try_from(name.clone()).is_err() || !arguments.unlisted {
            let error = inventory.host(name).err().unwrap_or_default();
            let hint = error.hint.iter().map(|hint| format!("{hint} ")).collect::<String>();
            return Err(error.hint(format!("{hint}(for a node that is no longer listed, add --unlisted)")));
        }
    }
    if inventory.control_planes().all(|host| arguments.hosts.contains(&host.name)) {
        return Err(
            Diagnostic::new("that would leave no control plane").hint("`kprov reset --all` ends a cluster")
        );
    }
    Ok(())
}

pub async fn run(arguments: &Remove) -> CommandResult {
    let remote = &arguments.remote;
    let (inventory, _) = load(&remote.local.inventory)?;
    check_names(&inventory, arguments).map_err(bad_input)?;
    let others = reach::whoever_answers(remote, &inventory)?;
    let actor = Actor::new(remote.local.wants_json());
    let tell = |event: Event| actor.progress.tell(event);
    let selected = arguments.hosts.iter().filter_map(|name| inventory.hosts.get(name)).collect();
    let scope =
        Scope { selected, does_without_control_planes: true, leaving: &arguments.hosts, ..Scope::default() };
    let (fleet, mut surveyed) = reach::survey(remote, &inventory, &scope, &actor.progress, &tell).await?;
    surveyed.survey.losses = arguments.losses;
    let survey = &surveyed.survey;
    reach::require_cluster(&surveyed, &actor.progress)?;

    let mut outcome = actor
        .perform(&fleet, survey, &procedure(&fleet, survey, &arguments.hosts).await?, arguments.yes)
        .await?;
    if actor.has_succeeded(&outcome) {
        let tags = MEMBERSHIP_TAGS.map(String::from);
        let scope = Scope { leaving: &arguments.hosts, ..others };
        let request = Request { tags: &tags, ..Request::plain(&inventory, remote, scope) };
        outcome.add(apply::converge(&actor, &request, true, None).await?.0);
    }
    let names = arguments.hosts.join(" ");
    let wording = Wording {
        done: &format!("no longer has {names}"),
        next: "status FILE",
        retry: &format!("remove FILE {names}"),
    };
    Ok(actor.conclude(&inventory, &outcome, &[], &wording))
}

async fn procedure<'a>(
    fleet: &Fleet<'_>,
    survey: &'a Survey<'a>,
    names: &'a [String],
) -> Result<Procedure<'a>> {
    let Some(lead) = survey.machine(survey.lead).filter(|_| survey.view.is_some()) else {
        return Err(Diagnostic::new("the API does not answer on any control plane that would stay")
            .hint("if etcd has lost its quorum, see `kprov etcd restore --from-member`"));
    };
    let mut etcd = engine::etcd::look(fleet, survey).await;
    let mut leavers = indexmap::IndexSet::<&String>::from_iter(names)
        .into_iter()
        .map(|name| Leaver::find(survey, &etcd, name))
        .collect::<Result<Vec<_>>>()?;
    // The dead go first, which gives etcd its margin back.
    leavers.sort_by_key(|leaver| leaver.machine.is_some());
    let mut procedure = Procedure::new();
    for leaver in &leavers {
        let member = leaver.check_quorum(&mut etcd)?;
        if leaver.can_be_drained() {
            let pods =
                fleet.session(lead.name())?.run(lead.kubectl().then(drain::list_pods(leaver.name))).await?;
            survey
                .losses
                .check(&pods.or_fail("cannot list the node's pods")?.text())
                .map_err(|error| error.on(leaver.name))?;
        }
        procedure.extend(leaver.procedure(lead, member));
        procedure.push(reset::wipes(fleet, leaver.machine).await?);
    }
    Ok(procedure)
}
