//! What `doctor` prints: each cause with its evidence and its fix, with equal ones folded across hosts.

use console::style;
use indexmap::IndexMap;

use super::{clean, host_list};
use crate::health::{Examination, Finding, Severity, Verdict};
use crate::text::{age, counted};

fn on_hosts(hosts: &[&str], problem: &str) -> String {
    if hosts.is_empty() { problem.into() } else { format!("{}: {problem}", host_list(hosts)) }
}

fn entry(alike: &[&Finding]) -> Option<String> {
    let first = alike.first()?;
    let label = match first.severity {
        Severity::Error => style("error:").red().bold(),
        Severity::Warning => style("warning:").yellow().bold(),
    };
    let hosts: Vec<&str> = alike.iter().filter_map(|finding| finding.host.as_deref()).collect();
    let mut symptoms: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for symptom in alike.iter().flat_map(|finding| &finding.symptoms) {
        symptoms.entry(&symptom.problem).or_default().extend(symptom.host.as_deref());
    }
    let sections = [
        ("evidence", first.evidence.clone()),
        ("leads to", symptoms.iter().map(|(problem, hosts)| on_hosts(hosts, problem)).collect()),
        ("fix", Vec::from_iter(first.advice.clone())),
        ("run", Vec::from_iter(first.command.clone())),
    ];
    let mut text = format!("{label} {}\n", clean(&on_hosts(&hosts, &first.problem)));
    for (title, lines) in sections {
        for (index, line) in lines.iter().enumerate() {
            let title = if index == 0 { format!("{title}:") } else { String::new() };
            text += &format!("  {} {}\n", style(format!("{title:>9}")).cyan(), clean(line));
        }
    }
    Some(text + "\n")
}

/// Such as "2 errors and 1 warning".
pub fn count(findings: &[Finding]) -> String {
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let parts = [(errors, "error"), (findings.len() - errors, "warning")].into_iter();
    parts
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| counted(count, noun))
        .collect::<Vec<_>>()
        .join(" and ")
}

fn etcd_line(exam: &Examination) -> Option<String> {
    let etcd = &exam.etcd;
    let leader = etcd.members.iter().find(|member| Some(&member.id) == etcd.leader.as_ref())?;
    let bytes = etcd.statuses.values().map(|status| status.bytes).max()?;
    let backup = exam.newest_backup.as_ref().map_or("The hosts keep no backup.".into(), |backup| {
        format!("The newest backup on the hosts is {} old.", age(backup.age))
    });
    Some(clean(&format!(
        "etcd has {} and can lose {}; {} leads, and the database has {}. {backup}\n",
        counted(etcd.voters().count(), "member"),
        etcd.margin(),
        leader.name,
        crate::text::size(bytes),
    )))
}

pub fn text(cluster: &str, exam: &Examination) -> String {
    let mut folded: IndexMap<_, Vec<&Finding>> = IndexMap::new();
    for finding in &exam.findings {
        let key = (&finding.problem, &finding.evidence, &finding.advice, &finding.command);
        folded.entry(key).or_default().push(finding);
    }
    let entries: String = folded.values().filter_map(|alike| entry(alike)).collect();
    let passed = exam.checks.iter().filter(|check| check.result == Verdict::Passed).count();
    let verdict = match exam.findings.is_empty() {
        true => format!(
            "is healthy: {} passed on {}",
            counted(passed, "check"),
            counted(exam.hosts.len(), "host")
        ),
        false => format!("has {}", count(&exam.findings)),
    };
    format!("{entries}{}Cluster {cluster} {verdict}.\n", etcd_line(exam).unwrap_or_default())
}
