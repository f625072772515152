//! `status`: one table.

use serde::Serialize;
use serde_json::json;

use super::console::Console;
use super::remote::Remote;
use super::shared::{CommandResult, Status, load};
use crate::engine::Surveyed;
use crate::facts::certificates::Certificate;
use crate::facts::etcd::{Etcd, Member};
use crate::inventory::host::{Host, Role};
use crate::inventory::values::Version;
use crate::kubeadm::version;
use crate::operation::status::{self, ClusterStatus};
use crate::report::{self, table};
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
    etcd: Option<&'static str>,
    nearest_expiry: Option<&'a Certificate>,
}

/// An adopted member has a name of its own.
fn is_at(host: &Host, member: &Member) -> bool {
    host.address.is_some_and(|address| member.is_at(address.0))
}

fn row<'a>(surveyed: &'a Surveyed, etcd: &Etcd, name: &'a str, host: Option<&'a Host>) -> Row<'a> {
    let survey = &surveyed.survey;
    let (machine, node) =
        (host.and_then(|host| survey.machine(host)), survey.view.as_ref().and_then(|view| view.node(name)));
    let state = match node {
        _ if surveyed.removed.contains(&name) => "removed",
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
            () if etcd.leader.as_ref() == Some(&member.id) => "leader",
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
        etcd: member.or(machine.filter(|machine| machine.holds_etcd() && is_member).map(|_| "down")),
        nearest_expiry: machine
            .and_then(|machine| machine.facts.certificates.iter().min_by_key(|one| &one.expires)),
    }
}

pub async fn run(remote: &Remote) -> CommandResult {
    let (inventory, _) = load(&remote.local.inventory)?;
    let (console, scope) = (Console::for_reading(remote), remote.whoever_answers(&inventory)?);
    let pipeline = console.pipeline();
    let ClusterStatus { surveyed, etcd, warnings } = status::read(&pipeline, &inventory, &scope).await?;
    let survey = &surveyed.survey;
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
    let listed = scope.selected.iter().map(|host| row(&surveyed, &etcd, &host.name, Some(host)));
    let rows: Vec<Row> =
        listed.chain(strangers.iter().map(|name| row(&surveyed, &etcd, name, None))).collect();
    if remote.local.wants_json() {
        report::json_document(
            &json!({"cluster": inventory.cluster.name, "api_answers": survey.view.is_some(), "hosts": rows, "warnings": warnings}),
        );
    } else {
        let api = if survey.view.is_some() { "answers" } else { "does not answer" };
        let header = ["HOST", "ROLES", "SSH", "VERSION", "STATE", "ETCD", "NEAREST EXPIRY"];
        report::to_stdout(&format!(
            "{}\nCluster {}: the API {api}.\n",
            table::text(header, rows.iter().map(cells)),
            inventory.cluster.name
        ));
    }
    Ok(if survey.facts.is_empty() { Status::Failed } else { Status::Done })
}

fn cells(row: &Row) -> [String; 7] {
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
        row.state.into(),
        or_dash(row.etcd.map(String::from)),
        or_dash(
            row.nearest_expiry.map(|one| format!("{} ({})", table::time_left(one.days_left), one.name())),
        ),
    ]
}
