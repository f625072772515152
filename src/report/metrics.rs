//! `doctor`'s result in Prometheus' text format, for node_exporter's textfile collector.

use std::collections::BTreeMap;
use std::time::SystemTime;

use indexmap::IndexMap;

use crate::facts::Survey;
use crate::health::{Examination, Severity};
use crate::kubeadm::etcd::storage;
use crate::text::{joined, unix_time};

/// Every metric is a gauge, as each run starts afresh.
pub struct Metrics<'a> {
    cluster: &'a str,
    /// By name and help, and then by labels.
    families: IndexMap<(&'static str, &'static str), BTreeMap<String, i128>>,
}

fn pair((name, value): &(&str, &str)) -> String {
    format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

impl<'a> Metrics<'a> {
    /// What is known even of a run that could not look at the cluster.
    pub fn new(cluster: &'a str, has_looked: bool, is_healthy: bool) -> Self {
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let mut metrics = Self { cluster, families: IndexMap::new() };
        metrics.add(("up", "Whether doctor could look at the cluster."), &[], has_looked);
        metrics.add(("healthy", "Whether doctor has no finding."), &[], is_healthy);
        metrics.add(("last_run_timestamp_seconds", "When doctor ran."), &[], now);
        metrics
    }

    /// Values of the same labels add up.
    fn add(&mut self, family: (&'static str, &'static str), labels: &[(&str, &str)], value: impl Into<i128>) {
        let labels = joined([("cluster", self.cluster)].iter().chain(labels).map(pair), ",");
        *self.families.entry(family).or_default().entry(labels).or_default() += value.into();
    }

    pub fn of(survey: &'a Survey, exam: &Examination) -> Self {
        let mut metrics = Self::new(&survey.inventory.cluster.name, true, exam.findings.is_empty());
        metrics.add(("api_up", "Whether the API answers on any control plane."), &[], survey.view.is_some());
        for (severity, name) in [(Severity::Error, "error"), (Severity::Warning, "warning")] {
            let findings = ("findings", "How many causes doctor has found.");
            metrics.add(findings, &[("severity", name)], 0);
            for finding in exam.findings.iter().filter(|finding| finding.severity == severity) {
                let labels = [
                    ("severity", name),
                    ("check", finding.check),
                    ("host", finding.host.as_deref().unwrap_or("")),
                ];
                metrics.add(findings, &[("severity", name)], 1);
                metrics.add(("finding", "The causes that one check has found on one host."), &labels, 1);
            }
        }
        metrics.add_hosts(survey, exam);
        metrics.add_etcd(survey, exam);
        metrics
    }

    fn add_hosts(&mut self, survey: &Survey, exam: &Examination) {
        const HOST_UP: (&str, &str) = ("host_up", "Whether the host answers on SSH.");
        let silent = exam.findings.iter().filter(|finding| finding.check == "ssh");
        silent
            .filter_map(|finding| finding.host.as_deref())
            .for_each(|host| self.add(HOST_UP, &[("host", host)], 0));
        for machine in survey.machines() {
            let host = ("host", machine.name());
            self.add(HOST_UP, &[host], 1);
            for certificate in &machine.facts.certificates {
                let family = ("certificate_expiry_timestamp_seconds", "When the certificate expires.");
                let expiry = unix_time(&certificate.expires).unwrap_or_default();
                self.add(family, &[host, ("certificate", certificate.name())], expiry);
            }
            let Some(measures) = exam.hosts.get(machine.name()) else { continue };
            for (component, restarts) in &measures.restarts {
                let labels = [host, ("component", component)];
                let is_running = !measures.stopped.contains(component);
                self.add(("component_up", "Whether the unit or static pod runs."), &labels, is_running);
                let restarts = u64::try_from(*restarts).unwrap_or(u64::MAX);
                self.add(
                    ("component_restarts", "The restart count of the unit or static pod."),
                    &labels,
                    restarts,
                );
            }
            for disk in &measures.disks {
                let labels = [host, ("mountpoint", &disk.mount)];
                self.add(
                    ("disk_size_bytes", "The size of a disk that Kubernetes writes to."),
                    &labels,
                    disk.bytes,
                );
                self.add(("disk_free_bytes", "The free space on that disk."), &labels, disk.free_bytes);
            }
        }
    }

    fn add_etcd(&mut self, survey: &Survey, exam: &Examination) {
        let etcd = &exam.etcd;
        for machine in survey.etcd_machines() {
            let host = [("host", machine.name())];
            let is_healthy =
                etcd.member_running_on(machine.name()).is_some_and(|member| etcd.is_healthy(member));
            self.add(
                ("etcd_member_healthy", "Whether the host's member of etcd has a leader."),
                &host,
                is_healthy,
            );
            if let Some(status) = etcd.statuses.get(machine.name()) {
                self.add(("etcd_database_bytes", "The size of the member's database."), &host, status.bytes);
                self.add(
                    ("etcd_quota_bytes", "The size at which it refuses writes."),
                    &host,
                    storage::quota(machine),
                );
            }
        }
        if etcd.leader.is_some() {
            let margin = u64::try_from(etcd.margin()).unwrap_or_default();
            self.add(("etcd_quorum_margin", "How many more members etcd can lose."), &[], margin);
        }
        if let Some(backup) = &exam.newest_backup {
            self.add(("backup_age_seconds", "The age of the newest backup on the hosts."), &[], backup.age);
        }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for ((name, help), samples) in &self.families {
            text += &format!("# HELP kprov_{name} {help}\n# TYPE kprov_{name} gauge\n");
            text.extend(samples.iter().map(|(labels, value)| format!("kprov_{name}{{{labels}}} {value}\n")));
        }
        text
    }
}

/// Several inventories' texts as one, in which each metric is described once. Two clusters may have the same name,
/// so each sample also names its inventory.
pub fn merged<'a>(texts: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let (mut families, unread) = (IndexMap::<&str, String>::new(), Metrics::new("", false, false).text());
    let texts: Vec<_> =
        texts.map(|(inventory, text)| (inventory, if text.is_empty() { &*unread } else { text })).collect();
    for (inventory, text) in texts {
        let (label, mut help) = (format!("{{{},", pair(&("inventory", inventory))), "");
        for line in text.split_inclusive('\n') {
            help = if line.starts_with("# HELP") { line } else { help };
            let family = families.entry(help).or_default();
            match line.starts_with('#') {
                true => family.extend((!family.contains(line)).then_some(line)),
                false => *family += &line.replacen('{', &label, 1),
            }
        }
    }
    families.into_values().collect()
}
