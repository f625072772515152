//! `status`: one table.

use serde::Serialize;
use serde_json::json;

use super::console::Console;
use super::remote::Remote;
use super::shared::{CommandResult, Status, load};
use crate::engine::Surveyed;
use crate::facts::HostState;
use crate::facts::certificates::Certificate;
use crate::facts::etcd::Member;
use crate::facts::paths;
use crate::health::{Examination, commands};
use crate::inventory::host::Role;
use crate::inventory::{Host, Version};
use crate::kubeadm::version;
use crate::operation::status;
use crate::report::{self, clean, findings, table};
use crate::text::joined;

#[derive(Serialize)]
struct Row<'a> {
    host: &'a str,
    roles: &'a [Role],
    /// Of a node that joined by itself.
    group: Option<&'a str>,
    reachable: bool,
    version: Option<Version>,
    state: &'static str,
    cordoned: bool,
    /// The units and static pods that should run and do not.
    stopped: &'a [String],
    etcd: Option<&'static str>,
    nearest_expiry: Option<&'a Certificate>,
}

/// An adopted member has a name of its own.
fn is_at(host: &Host, member: &Member) -> bool {
    host.address.is_some_and(|address| member.is_at(address.0))
}

fn row<'a>(surveyed: &'a Surveyed, exam: &'a Examination, name: &'a str, host: Option<&'a Host>) -> Row<'a> {
    let (survey, etcd) = (&surveyed.survey, &exam.etcd);
    let (machine, node) =
        (host.and_then(|host| survey.machine(host)), survey.view.as_ref().and_then(|view| view.node(name)));
    let state = match node {
        _ if surveyed.removed.contains(&name) => "removed",
        // Its kubelet may have registered, and be Ready, before the join failed.
        _ if machine.is_some_and(|machine| machine.facts.state == HostState::Failed) => "not joined",
        Some(node) if node.why_not_ready().is_some() => "NotReady",
        Some(node) if node.is_cordoned() => "cordoned",
        Some(_) => "Ready",
        None if machine.is_some_and(|machine| !machine.facts.is_node()) => "not joined",
        None if host.is_some_and(Host::is_dedicated_etcd) => "no node",
        None if survey.view.is_some() => "not in the cluster",
        None => "unknown",
    };
    let is_member = machine.is_none_or(|machine| machine.facts.is_node());
    let member = etcd
        .members
        .iter()
        .find(|member| member.name == name || host.is_some_and(|host| is_at(host, member)))
        .map(|member| match () {
            () if etcd.leader.as_ref() == Some(&member.id)
                && (etcd.is_healthy(member) || machine.is_none()) =>
            {
                "leader"
            }
            () if member.is_learner => "learner",
            () if etcd.is_healthy(member) => "follower",
            () if machine.is_some() && is_member && etcd.leader.is_none() => "no quorum",
            () => "down",
        });
    Row {
        host: name,
        roles: host.map_or(&[], |host| &host.roles),
        group: node.and_then(|node| node.group()),
        reachable: machine.is_some(),
        version: node.and_then(|node| node.version()).or(machine.and_then(version::of_node)),
        state,
        cordoned: node.is_some_and(|node| node.is_cordoned()),
        stopped: exam.hosts.get(name).map_or(&[], |host| &host.stopped),
        etcd: member.or(machine.filter(|machine| machine.holds_etcd() && is_member).map(|_| "down")),
        nearest_expiry: machine
            .and_then(|machine| machine.facts.certificates.iter().min_by_key(|one| &one.expires)),
    }
}

pub async fn run(remote: &Remote, exit_code: bool) -> CommandResult {
    let (inventory, _) = load(&remote.local.inventory)?;
    let (console, scope) = (Console::for_reading(remote), remote.whoever_answers(&inventory)?);
    let pipeline = console.pipeline();
    let (surveyed, exam) = status::read(&pipeline, &scope).await?;
    let (survey, etcd) = (&surveyed.survey, &exam.etcd);
    console.progress.finish();

    let nodes = survey.view.iter().flat_map(|view| view.nodes()).map(|node| node.name());
    let strangers = nodes.chain(
        etcd.members
            .iter()
            .filter(|member| !inventory.etcd_members().any(|host| is_at(host, member)))
            .map(|member| member.name.as_str()),
    );
    let strangers: indexmap::IndexSet<&str> =
        strangers.filter(|name| remote.limit.is_empty() && !inventory.hosts.contains_key(*name)).collect();
    let listed = scope.selected.iter().map(|host| row(&surveyed, &exam, &host.name, Some(host)));
    let rows: Vec<Row> =
        listed.chain(strangers.iter().map(|name| row(&surveyed, &exam, name, None))).collect();
    let locked = survey.machines().find(|machine| machine.facts.is_locked);
    let running = locked.map(|machine| machine.facts.seen.text(paths::LOCK).trim().to_owned());
    let (cluster, is_healthy) = (&inventory.cluster.name, exam.findings.is_empty());
    if remote.local.wants_json() {
        let result = json!({
            "cluster": cluster, "api_answers": survey.view.is_some(), "hosts": rows,
            "running_operation": running, "findings": exam.findings,
        });
        report::json_result(result, is_healthy);
    } else {
        let api = if survey.view.is_some() { "answers" } else { "does not answer" };
        let header = ["HOST", "ROLES", "SSH", "VERSION", "STATE", "ETCD", "NEAREST EXPIRY", "STOPPED"];
        let mut text =
            format!("{}\nCluster {cluster}: the API {api}.\n", table::text(header, rows.iter().map(cells)));
        text.extend(running.map(|holder| clean(&format!("An operation is running: {holder}.\n"))));
        let (found, doctor) = (findings::count(&exam.findings), commands::kprov(&inventory, "doctor"));
        text.extend((!is_healthy).then(|| clean(&format!("`{doctor}` explains {found}.\n"))));
        report::to_stdout(&text);
    }
    Ok(match () {
        () if survey.facts.is_empty() => Status::Failed,
        () if exit_code && !is_healthy => Status::ReadTheReport,
        () => Status::Done,
    })
}

fn cells(row: &Row) -> [String; 8] {
    let or_dash = |text: Option<String>| text.unwrap_or("-".into());
    [
        row.host.into(),
        if row.roles.is_empty() {
            row.group.map_or("not listed".into(), |group| format!("group {group}"))
        } else {
            joined(row.roles.iter().map(|role| role.name()), ",")
        },
        if row.reachable { "yes" } else { "no" }.into(),
        or_dash(row.version.map(String::from)),
        if row.cordoned && row.state != "cordoned" {
            format!("{},cordoned", row.state)
        } else {
            row.state.into()
        },
        or_dash(row.etcd.map(String::from)),
        or_dash(
            row.nearest_expiry.map(|one| format!("{} ({})", table::time_left(one.days_left), one.name())),
        ),
        or_dash((!row.stopped.is_empty()).then(|| row.stopped.join(","))),
    ]
}
