//! One thing that is wrong, and which findings follow from which.

use serde::Serialize;

use crate::diagnostic::Diagnostic;
use crate::facts::Machine;
use crate::shell::Script;

/// The check that finds a run at work.
pub const LOCK: &str = "lock";

/// What a finding is about. A part can break only those that come after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Inventory,
    Operation,
    Host,
    Disk,
    Clock,
    Kernel,
    Credentials,
    Runtime,
    Kubelet,
    Manifest,
    EtcdData,
    Etcd,
    Quorum,
    ApiServer,
    Balancer,
    Api,
    Identity,
    Controllers,
    Endpoint,
    Node,
    Routes,
    Workloads,
    /// A Service as a node reaches it, which nearly any other fault can break.
    Services,
    Upkeep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// Something does not work, or will not after its next restart.
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Symptom {
    pub check: &'static str,
    pub host: Option<String>,
    pub problem: String,
}

/// Evidence that is worth fetching only for a cause.
#[derive(Clone, Debug)]
pub struct FollowUp {
    pub host: String,
    pub script: Script,
    pub read: fn(&mut Finding, &str),
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub severity: Severity,
    pub host: Option<String>,
    pub problem: String,
    pub evidence: Vec<String>,
    /// What to do, or to know before the command.
    pub advice: Option<String>,
    /// For the operator's shell.
    pub command: Option<String>,
    pub symptoms: Vec<Symptom>,
    #[serde(skip)]
    pub part: Part,
    /// Whether another finding may be its cause. Such a one may also pass by itself.
    #[serde(skip)]
    pub may_follow: bool,
    #[serde(skip)]
    breaks_here: Vec<Part>,
    #[serde(skip)]
    breaks_anywhere: Vec<Part>,
    #[serde(skip)]
    pub follow_up: Option<FollowUp>,
}

impl Part {
    /// What its failure usually takes down on its own host, and on any.
    fn usually_breaks(self) -> (&'static [Part], &'static [Part]) {
        use Part::*;
        const ALL_THAT_RUNS: &[Part] =
            &[Credentials, Runtime, Kubelet, Etcd, ApiServer, Identity, Controllers, Endpoint, Node, Routes];
        match self {
            Inventory | Host | Clock => (ALL_THAT_RUNS, &[Quorum, Api, Workloads]),
            Runtime | Kubelet => (ALL_THAT_RUNS, &[Workloads]),
            EtcdData => (&[Etcd, ApiServer, Identity], &[Quorum, Api, Identity]),
            Etcd => (&[ApiServer], &[Quorum]),
            Quorum => (&[], &[ApiServer, Api]),
            ApiServer => (&[Identity, Controllers, Endpoint, Node], &[Api]),
            Balancer => (&[], &[Endpoint]),
            Api => (&[], &[Identity, Controllers, Endpoint]),
            Controllers => (&[], &[Workloads, Upkeep]),
            Endpoint => (&[Node], &[]),
            Node | Routes | Kernel => (&[], &[Workloads]),
            Operation | Disk | Credentials | Manifest | Identity | Workloads | Services | Upkeep => {
                (&[], &[])
            }
        }
    }
}

impl Finding {
    pub fn error(part: Part, problem: impl Into<String>) -> Self {
        let (here, anywhere) = part.usually_breaks();
        let finding = Self { severity: Severity::Error, ..Self::warning(part, problem) };
        finding.breaks(here.iter().copied()).breaks_anywhere(anywhere.iter().copied())
    }

    /// An error in the words of a guard or of a failed probe.
    pub fn from_error(part: Part, error: &Diagnostic) -> Self {
        Self::error(part, error.in_one_line()).evidence(error.quoted().lines().last()).with_remedy_of(error)
    }

    pub fn from_warning(part: Part, warning: &Diagnostic) -> Self {
        Self::warning(part, warning.in_one_line()).with_remedy_of(warning)
    }

    fn with_remedy_of(self, source: &Diagnostic) -> Self {
        let advice = source.hint.clone().filter(|_| source.command.is_none());
        Self { host: source.host.clone(), command: source.command.clone(), advice, ..self }
    }

    pub fn warning(part: Part, problem: impl Into<String>) -> Self {
        Self {
            check: "",
            severity: Severity::Warning,
            host: None,
            problem: problem.into(),
            evidence: Vec::new(),
            advice: None,
            command: None,
            symptoms: Vec::new(),
            part,
            may_follow: false,
            breaks_here: Vec::new(),
            breaks_anywhere: Vec::new(),
            follow_up: None,
        }
    }

    pub fn on(self, machine: Machine) -> Self {
        Self { host: Some(machine.name().into()), ..self }
    }

    pub fn of_check(self, check: &'static str) -> Self {
        Self { check, ..self }
    }

    pub fn evidence(mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.add_evidence(lines);
        self
    }

    pub fn add_evidence(&mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        const WIDTH: usize = 400;
        // Masked before it is cut, since half a secret would no longer be recognised.
        let safe =
            |line: &str| crate::secret::foreign::mask(line.trim()).chars().take(WIDTH).collect::<String>();
        self.evidence
            .extend(lines.into_iter().map(|line| safe(line.as_ref())).filter(|line| !line.is_empty()));
    }

    pub fn advice(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    pub fn command(self, command: impl Into<Option<String>>) -> Self {
        Self { command: command.into(), ..self }
    }

    pub fn may_follow(self) -> Self {
        Self { may_follow: true, ..self }
    }

    pub fn breaks(mut self, parts: impl IntoIterator<Item = Part>) -> Self {
        self.breaks_here.extend(parts);
        self
    }

    pub fn breaks_anywhere(mut self, parts: impl IntoIterator<Item = Part>) -> Self {
        self.breaks_anywhere.extend(parts);
        self
    }

    pub fn breaks_nothing(self) -> Self {
        Self { breaks_here: Vec::new(), breaks_anywhere: Vec::new(), ..self }
    }

    pub fn follow_up(self, host: &str, script: Script, read: fn(&mut Finding, &str)) -> Self {
        Self { follow_up: Some(FollowUp { host: host.into(), script, read }), ..self }
    }

    /// The advice and the command in one sentence.
    pub fn hint(&self) -> Option<String> {
        match (&self.advice, &self.command) {
            (Some(advice), Some(command)) => Some(format!("{advice}; run `{command}`")),
            (None, Some(command)) => Some(format!("run `{command}`")),
            (advice, None) => advice.clone(),
        }
    }

    pub fn to_diagnostic(&self) -> Diagnostic {
        let error = Diagnostic::new(&self.problem).quoting("evidence", &self.evidence.join("\n"));
        let error = self.host.iter().fold(error, |error, host| error.on(host));
        self.hint().into_iter().fold(error, Diagnostic::hint)
    }

    fn explains(&self, other: &Finding) -> bool {
        let is_here = self.host.is_some() && self.host == other.host;
        self.part < other.part
            && (is_here && self.breaks_here.contains(&other.part)
                || self.breaks_anywhere.contains(&other.part)
                || other.part == Part::Services && self.severity == Severity::Error)
    }

    pub fn as_symptom(&self) -> Symptom {
        Symptom { check: self.check, host: self.host.clone(), problem: self.problem.clone() }
    }
}

/// The findings that no other explains, each with those that follow from it. Errors come first, and then the deepest.
pub fn causes(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| finding.part);
    let mut roots: Vec<usize> = Vec::with_capacity(findings.len());
    for (index, finding) in findings.iter().enumerate() {
        let earlier = || findings[..index].iter().enumerate().filter(|(_, other)| other.explains(finding));
        // What is wrong on its own host is the likelier cause.
        let cause = earlier().find(|(_, other)| other.host == finding.host).or_else(|| earlier().next());
        roots.push(cause.filter(|_| finding.may_follow).map_or(index, |(cause, _)| roots[cause]));
    }
    for (index, root) in roots.iter().copied().enumerate().filter(|(index, root)| index != root) {
        let (symptom, severity) = (findings[index].as_symptom(), findings[index].severity);
        findings[root].symptoms.push(symptom);
        findings[root].severity = findings[root].severity.min(severity);
    }
    let is_root = |(index, _): &(usize, Finding)| roots[*index] == *index;
    let mut causes: Vec<Finding> =
        findings.into_iter().enumerate().filter(is_root).map(|(_, one)| one).collect();
    causes.sort_by_key(|cause| (cause.severity, cause.part > Part::Operation && cause.symptoms.is_empty()));
    causes
}

/// A run at work has not finished, and restarts things. Causes of those kinds become symptoms of its lock, with no fix.
pub fn beside_a_run(causes: Vec<Finding>) -> Vec<Finding> {
    let (mut locks, others): (Vec<_>, Vec<_>) = causes.into_iter().partition(|cause| cause.check == LOCK);
    let Some(mut lock) = locks.pop() else { return others };
    let is_passing =
        |one: &Finding| one.part == Part::Operation || one.may_follow && one.severity == Severity::Error;
    let (passing, mut lasting): (Vec<_>, Vec<_>) = others.into_iter().partition(is_passing);
    for finding in passing {
        lock.symptoms.push(finding.as_symptom());
        lock.symptoms.extend(finding.symptoms);
    }
    lasting.insert(lasting.partition_point(|finding| finding.severity == Severity::Error), lock);
    lasting
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(host: &str, part: Part) -> Finding {
        Finding { host: Some(host.into()), ..Finding::error(part, format!("{part:?}")) }
    }

    fn shape(findings: Vec<Finding>) -> Vec<(String, usize)> {
        let line =
            |cause: Finding| (format!("{} {}", cause.host.unwrap(), cause.problem), cause.symptoms.len());
        causes(findings).into_iter().map(line).collect()
    }

    #[test]
    fn a_full_disk_that_stopped_etcd_which_stopped_the_api_is_one_finding() {
        let findings = vec![
            on("w1", Part::Endpoint).may_follow(),
            Finding::error(Part::Api, "Api").may_follow(),
            on("cp1", Part::ApiServer).may_follow(),
            on("cp1", Part::Etcd).may_follow(),
            on("cp1", Part::Disk).breaks([Part::Etcd]),
        ];

        assert_eq!(shape(findings), [("cp1 Disk".into(), 4)]);
    }

    #[test]
    fn beside_a_run_its_unfinished_work_and_its_restarts_are_no_faults_and_a_full_disk_still_is() {
        let found = vec![
            on("cp1", Part::ApiServer).may_follow().command(String::from("kprov apply inventory.toml")),
            on("w1", Part::Disk),
            Finding::warning(Part::Operation, "held").of_check(LOCK),
            Finding::warning(Part::Operation, "an upgrade has begun").command(String::from("kprov apply")),
            Finding::warning(Part::Upkeep, "no backup"),
        ];

        let left = beside_a_run(causes(found));

        let shape =
            left.iter().map(|one| (&*one.problem, one.severity, one.symptoms.len(), one.command.is_some()));
        assert_eq!(
            Vec::from_iter(shape),
            [
                ("Disk", Severity::Error, 0, false),
                ("held", Severity::Warning, 2, false),
                ("no backup", Severity::Warning, 0, false)
            ]
        );
    }

    #[test]
    fn a_fault_explains_neither_another_hosts_nor_one_that_is_a_cause_by_its_nature() {
        let findings =
            vec![on("w1", Part::Runtime), on("w2", Part::Kubelet).may_follow(), on("w1", Part::Kubelet)];

        assert_eq!(shape(findings).len(), 3);
    }

    #[test]
    fn a_cause_that_has_broken_something_comes_before_one_that_has_not_yet() {
        let findings =
            vec![on("cp1", Part::Credentials), on("w1", Part::Kubelet), on("w1", Part::Node).may_follow()];

        assert_eq!(shape(findings), [("w1 Kubelet".into(), 1), ("cp1 Credentials".into(), 0)]);
    }
}
