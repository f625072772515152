//! The one set of checks behind `doctor`, `status` and `verify`. They only read, and need neither the API nor etcd.

mod api;
mod backups;
mod check;
mod cluster;
pub mod commands;
mod credentials;
mod disks;
mod etcd;
pub mod expectations;
mod finding;
mod host;
mod logs;
mod objects;
mod policies;
mod services;
mod static_pods;
mod system;
mod units;
pub mod workloads;

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};

pub use self::backups::StoredBackup;
pub use self::check::{Check, Verdict};
pub use self::finding::{Finding, LOCK, Part, Severity, beside_a_run};
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::Fleet;
use crate::engine::event::timed;
use crate::facts::etcd::Etcd;
use crate::facts::{HostState, Machine, Observation, Probe, Survey};
use crate::kubeadm::etcd::repair;
use crate::{engine, playbook};

#[derive(Debug, Default)]
pub struct HostMeasures {
    /// The units and static pods that should run and do not.
    pub stopped: Vec<String>,
    pub restarts: Vec<(String, usize)>,
    pub runtime_answers: bool,
    pub disks: Vec<disks::Disk>,
}

#[derive(Default)]
pub struct Examination {
    pub checks: Vec<Check>,
    /// Causes only, each with its symptoms.
    pub findings: Vec<Finding>,
    pub hosts: BTreeMap<String, HostMeasures>,
    pub etcd: Etcd,
    pub newest_backup: Option<StoredBackup>,
    /// What `Examiner::more` saw on each host.
    pub seen: BTreeMap<String, Observation>,
}

pub struct Examiner<'a> {
    pub fleet: &'a Fleet<'a>,
    pub survey: &'a Survey<'a>,
    pub machines: Vec<Machine<'a>>,
    pub unreachable: &'a [Diagnostic],
    /// What the caller knows to be wrong. It may explain what the checks find.
    pub known: Vec<Finding>,
    /// A probe of the caller's, which travels in the same round trip.
    pub more: fn(Machine) -> Result<Probe>,
}

impl Examination {
    /// A check, which fails if any of its findings is an error.
    fn add(&mut self, name: &'static str, machine: Option<Machine>, detail: &str, findings: Vec<Finding>) {
        let errors = findings.iter().filter(|finding| finding.severity == Severity::Error);
        let mut check = Check::of(name, errors.map(|finding| finding.problem.clone()).collect(), detail);
        if let Some(warning) = findings.first().filter(|_| !check.has_failed()) {
            check.detail = format!("but {}", warning.problem);
        }
        check.host = machine.map(|machine| machine.name().into());
        self.note(name, findings.into_iter().map(|finding| machine.into_iter().fold(finding, Finding::on)));
        self.checks.push(check);
    }

    /// A failed check of the whole cluster that only an edit of the inventory, or `apply`, can mend.
    fn add_of_settings(&mut self, name: &'static str, finding: Finding) {
        self.checks.push(Check::of(name, vec![finding.problem.clone()], "").of_settings());
        self.note(name, [finding]);
    }

    /// Findings that `verify` has no line for.
    fn note(&mut self, check: &'static str, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings.into_iter().map(|finding| finding.of_check(check)));
    }

    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Error)
    }

    /// Whether checks have failed, and each only of something that may yet come up by itself.
    pub fn may_recover(&self) -> bool {
        let mut failed = self.checks.iter().filter(|check| check.has_failed()).peekable();
        let may_pass = |cause: &Finding| cause.may_follow && cause.part >= Part::Runtime;
        failed.peek().is_some() && failed.all(|check| self.cause_of(check).is_some_and(may_pass))
    }

    /// The finding behind a failed check.
    fn cause_of(&self, check: &Check) -> Option<&Finding> {
        let is_meant = |name: &str, host: &Option<String>| name == check.name && *host == check.host;
        self.errors().find(|finding| {
            is_meant(finding.check, &finding.host)
                || finding.symptoms.iter().any(|one| is_meant(one.check, &one.host))
        })
    }

    fn explain_checks(&mut self) {
        let explain = |check: &Check| {
            let finding = self.cause_of(check).filter(|_| check.has_failed())?;
            let cause = match finding.check == check.name && finding.host == check.host {
                true => Some(finding.evidence.join("; ")).filter(|evidence| !evidence.is_empty()),
                false => Some(
                    finding.host.iter().fold(finding.problem.clone(), |text, host| format!("{host}: {text}")),
                ),
            };
            Some((cause, finding.hint()))
        };
        let explanations: Vec<_> = self.checks.iter().map(explain).collect();
        for (check, explanation) in self.checks.iter_mut().zip(explanations) {
            (check.cause, check.hint) = explanation.unwrap_or_default();
        }
    }
}

impl<'a> Examiner<'a> {
    /// Of the selected hosts, and of those that hold the cluster.
    pub fn new(fleet: &'a Fleet<'a>, survey: &'a Survey<'a>, unreachable: &'a [Diagnostic]) -> Self {
        let is_meant = |machine: &Machine| machine.is_selected() || machine.host.holds_cluster_state();
        let machines = survey.machines().filter(is_meant).collect();
        Self { fleet, survey, machines, unreachable, known: Vec::new(), more: |_| Ok(Probe::default()) }
    }

    pub async fn examine(self) -> Result<Examination> {
        let (fleet, survey, preparation) = (self.fleet, self.survey, playbook::preparation()?);
        let (nodes, others): (Vec<Machine>, Vec<Machine>) =
            self.machines.iter().partition(|machine| machine.facts.is_node());
        let services = services::Services::expected(survey, &nodes);
        let look = async |machine: Machine<'a>| {
            let probe = async {
                let probe = host::probe(machine, &preparation)
                    .and(services.probe(machine))
                    .and((self.more)(machine)?);
                fleet.observe(machine.name(), probe).await
            };
            (machine, timed(fleet.tell, machine.name(), "examine the host", probe).await)
        };
        let looks =
            stream::iter(nodes.iter().copied()).map(look).buffered(fleet.parallel).collect::<Vec<_>>();
        let (looks, etcd) = tokio::join!(looks, engine::etcd::look_closely(fleet, survey));

        let stored =
            looks.iter().filter_map(|(machine, seen)| backups::newest(*machine, seen.as_ref().ok()?));
        let newest_backup = stored.min_by_key(|backup| backup.age);
        let context = host::Context {
            preparation: &preparation,
            etcd: &etcd,
            clock_offset: system::common_clock_offset(survey),
            newest_backup: newest_backup.as_ref(),
        };
        let mut exam = Examination { findings: self.known.clone(), ..Examination::default() };
        exam.note("ssh", self.unreachable.iter().map(|error| self.unreachable_host(error, &context)));
        others
            .into_iter()
            .for_each(|machine| exam.add("node", Some(machine), "", vec![not_joined(machine, &context)]));
        for (machine, seen) in looks {
            match seen {
                Ok(seen) => {
                    host::examine(machine, &seen, &context, &mut exam);
                    services.examine(machine, &seen, &mut exam);
                    exam.seen.insert(machine.name().into(), seen);
                }
                Err(error) => {
                    exam.add("host", Some(machine), "", vec![Finding::from_error(Part::Host, &error)])
                }
            }
        }
        if survey.has_cluster() {
            cluster::examine_etcd(survey, &etcd, &mut exam);
            cluster::examine_api(fleet, survey, &nodes, &mut exam).await;
            exam.note("backups", backups::absent(survey, &exam.seen));
        }
        let causes = stream::iter(finding::causes(exam.findings)).map(|cause| follow_up(fleet, cause));
        exam.findings = causes.buffered(fleet.parallel).collect().await;
        exam.explain_checks();
        Ok(Examination { etcd, newest_backup, ..exam })
    }

    fn unreachable_host(&self, error: &Diagnostic, context: &host::Context) -> Finding {
        let (survey, name) = (self.survey, error.host.clone().unwrap_or_default());
        let mut finding =
            Finding::error(Part::Host, "the host does not answer on SSH").evidence([error.in_one_line()]);
        finding.host = error.host.clone();
        let holds_etcd = survey.inventory.etcd_members().any(|host| host.name == name);
        let is_reporting = survey.node(&name).is_some_and(|node| node.why_not_ready().is_none());
        let if_gone = if holds_etcd && context.etcd.leader.is_none() {
            let (advice, command) = etcd::recovery(survey, context.etcd, context.newest_backup);
            command.iter().fold(advice, |advice, command| format!("{advice} with `{command}`"))
        } else {
            format!("take it out with `{} {name}`", commands::kprov(survey.inventory, "remove"))
        };
        // Both ways out are final, so neither is offered as the command.
        match error.hint.as_ref().filter(|_| is_reporting) {
            Some(hint) => finding
                .evidence(["its Node is Ready"])
                .advice(format!("{hint}; if it is gone for good, {if_gone}")),
            None => finding.advice(format!("bring it back; if it is gone for good, {if_gone}")),
        }
    }
}

/// For a member whose data is lost or unusable.
pub fn etcd_damage(members: &Etcd, machine: Machine) -> Option<Finding> {
    etcd::damage(members, machine, None).map(|finding| finding.on(machine))
}

fn not_joined(machine: Machine, context: &host::Context) -> Finding {
    let is_listed = repair::listed(context.etcd, machine).is_some();
    let was_node = is_listed || machine.survey.node(machine.name()).is_some();
    let problem = match machine.facts.state {
        HostState::Blank if was_node => "the host has lost Kubernetes' files, as after a reinstall",
        HostState::Blank => "it is not in the cluster",
        HostState::Bootstrapping => "kubeadm is still at work on the host",
        _ => "an init or join has failed here",
    };
    let finding = Finding::error(Part::Host, problem).may_follow();
    let survivors = repair::with_data(context.etcd, machine.survey.etcd_machines()).len();
    if is_listed && context.etcd.leader.is_none() && survivors <= context.etcd.voters().count() / 2 {
        let (advice, command) = etcd::recovery(machine.survey, context.etcd, context.newest_backup);
        return finding.advice(advice).command(command);
    }
    finding.command(commands::apply(machine.inventory))
}

async fn follow_up(fleet: &Fleet<'_>, mut cause: Finding) -> Finding {
    if let Some(follow_up) = cause.follow_up.take()
        && let Ok(session) = fleet.session(&follow_up.host)
        && let Ok(output) = session.run(follow_up.script).await
    {
        (follow_up.read)(&mut cause, &output.text());
    }
    cause
}
