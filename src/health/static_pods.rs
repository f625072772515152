//! The control plane's static pods: their manifests, processes, probes and restarts.

use std::sync::LazyLock;

use regex::Regex;

use super::finding::{Finding, Part};
use super::{commands, logs};
use crate::document;
use crate::facts::{Machine, Observation, Probe, paths};
use crate::inventory::Target;
use crate::kubeadm::static_pod;
use crate::shell::{Script, quote_if_needed};
use crate::text::{age, counted, joined};

const RUNS: &str = "container logs";
const FLAPPING_RESTARTS: usize = 5;
const RECENT_SECONDS: i64 = 15 * 60;

static FAILED_PART: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\[-\](\S+) failed").ok());

/// One life of a pod's container.
struct Run {
    restarts: usize,
    began: i64,
    last_wrote: i64,
}

pub struct WatchedPod<'a> {
    pub machine: Machine<'a>,
    pub pod: Target,
}

pub fn expected(machine: Machine) -> impl Iterator<Item = WatchedPod> {
    let pods = Target::PODS.into_iter().filter(move |pod| static_pod::is_expected(machine, *pod));
    pods.map(move |pod| WatchedPod { machine, pod })
}

pub fn probe(machine: Machine) -> Probe {
    // etcd is asked through its own API.
    let asked = expected(machine).filter(|one| one.pod != Target::Etcd && one.is_running());
    asked.fold(Probe::default().command(RUNS, sh!("container_logs")), |probe, one| {
        let ask = match one.pod {
            // Unlike the kubelet's probe, this checks the certificate that clients get.
            Target::KubeApiserver => Script::new("kube get --request-timeout 10s --raw /readyz"),
            pod => static_pod::answers(&static_pod::manifest_in(pod, &machine.facts.seen)),
        };
        probe.command(one.check_name(), machine.kubectl().then(ask).with("seconds", 15))
    })
}

/// The API server's own checks that fail, from its answer to /readyz.
pub fn failing_parts(seen: &Observation) -> Vec<String> {
    let said =
        seen.outputs.get("api").map(|output| String::from_utf8_lossy(&output.stderr)).unwrap_or_default();
    FAILED_PART.iter().flat_map(|part| part.captures_iter(&said)).map(|found| found[1].to_owned()).collect()
}

impl WatchedPod<'_> {
    pub fn check_name(&self) -> &'static str {
        match self.pod {
            Target::KubeApiserver => "api",
            Target::KubeControllerManager => "controller-manager",
            Target::KubeScheduler => "scheduler",
            _ => "etcd",
        }
    }

    fn part(&self) -> Part {
        match self.pod {
            Target::Etcd => Part::Etcd,
            Target::KubeApiserver => Part::ApiServer,
            _ => Part::Controllers,
        }
    }

    pub fn is_running(&self) -> bool {
        self.machine.facts.is_running(&self.pod.name())
    }

    /// The newest first.
    fn runs(&self, seen: &Observation) -> Vec<Run> {
        let parse = |line: &str| {
            let [began, last_wrote, path] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { return None };
            let (folder, file) = path.strip_suffix(".log")?.rsplit_once('/')?;
            folder.strip_suffix(&self.pod.name())?.strip_suffix('/')?;
            Some(Run {
                restarts: file.parse().ok()?,
                began: began.parse().ok()?,
                last_wrote: last_wrote.parse().ok()?,
            })
        };
        let mut runs: Vec<Run> = seen.printed(RUNS).unwrap_or_default().lines().filter_map(parse).collect();
        runs.sort_by_key(|run| std::cmp::Reverse((run.last_wrote, run.restarts)));
        runs
    }

    pub fn restarts(&self, seen: &Observation) -> usize {
        self.runs(seen).first().map_or(0, |run| run.restarts)
    }

    /// Adds the restart count, and the line of the log that explains it.
    pub fn with_log(&self, finding: Finding, seen: &Observation) -> Finding {
        let restarts = Some(self.restarts(seen)).filter(|count| *count > 0);
        let log = static_pod::with_helpers(self.pod, Script::new("show_log 200"));
        finding
            .evidence(restarts.map(|count| format!("its container has had {}", counted(count, "restart"))))
            .follow_up(self.machine.name(), log, logs::quote)
    }

    /// The kubelet reads every file in the folder that is not hidden, and runs any one of two that name the same pod.
    fn copies(&self) -> impl Iterator<Item = Finding> {
        let (seen, own) = (&self.machine.facts.seen, static_pod::manifest_path(self.pod));
        let is_copy = move |path: &&str| {
            let is_read = *path != own && !path.trim_start_matches(paths::MANIFESTS).contains('/');
            is_read
                && document::from_yaml(&seen.text(path), "")
                    .is_ok_and(|pod| pod["metadata"]["name"] == self.pod.name())
        };
        seen.files_below(paths::MANIFESTS).filter(is_copy).map(|path| {
            let problem = format!(
                "{path} is a second manifest of {}, which the kubelet may run instead",
                self.pod.name()
            );
            let move_out = format!("mv --backup=numbered {} /etc/kubernetes/", quote_if_needed(path));
            let command =
                commands::on_host(self.machine, &format!("{move_out} && systemctl restart kubelet"));
            Finding::error(Part::Manifest, problem)
                .breaks([self.part()])
                .command(commands::then_apply(self.machine.inventory, command))
        })
    }

    /// It is well now, but has died after running for a while, with no reboot or run of kprov to explain that.
    fn flapping(&self, seen: &Observation) -> Option<Finding> {
        let (runs, facts) = (self.runs(seen), self.machine.facts);
        let [now, before, ..] = &runs[..] else { return None };
        let ago = facts.time.saturating_sub(before.last_wrote);
        let lived = before.last_wrote.saturating_sub(before.began);
        let is_flapping = now.restarts >= FLAPPING_RESTARTS
            && ago < RECENT_SECONDS.min(facts.uptime)
            && (60..=24 * 3600).contains(&lived)
            && facts.last_locked().is_none_or(|time| before.last_wrote.saturating_sub(time) > 3600);
        let problem = format!("{} keeps restarting, last {} ago", self.pod.name(), age(ago));
        let finding = Finding::warning(self.part(), problem)
            .advice("a lost leader election means a slow etcd disk or a starved host; else see the log");
        is_flapping.then(|| self.with_log(finding, seen))
    }

    pub fn findings(&self, seen: &Observation) -> Vec<Finding> {
        let (name, apply) = (self.pod.name(), commands::apply(self.machine.inventory));
        let failing =
            |problem: String| self.with_log(Finding::error(self.part(), problem).may_follow(), seen);
        let answer = seen.outputs.get(self.check_name()).filter(|output| !output.succeeded());
        let own = if let Some(fault) = static_pod::manifest_fault(self.pod, &self.machine.facts.seen) {
            let finding = Finding::error(self.part(), format!("{name} is not running: {fault}"));
            Some(finding.command(apply))
        } else if !self.is_running() {
            let advice =
                "`apply` puts back a manifest that was edited; if the log names something else, fix that";
            Some(failing(format!("{name} is not running")).advice(advice).command(apply))
        } else if let Some(answer) = answer {
            let parts = if self.pod == Target::KubeApiserver { failing_parts(seen) } else { Vec::new() };
            let finding = match parts.is_empty() {
                true => failing(format!("{name} runs, but does not answer"))
                    .evidence(String::from_utf8_lossy(&answer.stderr).lines().last()),
                false => {
                    failing(format!("{name} is not ready, as these checks fail: {}", joined(parts, ", ")))
                }
            };
            Some(
                finding
                    .advice("`apply` puts back a manifest that was edited; else see the log")
                    .command(apply),
            )
        } else {
            self.flapping(seen)
        };
        self.copies().chain(own).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;

    #[test]
    fn a_pod_that_is_up_is_reported_only_if_it_has_died_often_lately_and_unprovoked() {
        let flaps = |count: usize, began: i64, ended: i64, uptime: i64| {
            let mut cluster = Fixture::of(&["cp1"]);
            let facts = cluster.facts.get_mut("cp1").unwrap();
            (facts.time, facts.uptime) = (10_000, uptime);
            let folder = "/var/log/pods/kube-system_kube-scheduler-cp1_1/kube-scheduler";
            let runs =
                format!("{began} {ended} {folder}/{}.log\n{ended} 9999 {folder}/{count}.log", count - 1);
            let survey = cluster.survey(&[]);
            let pod = WatchedPod { machine: survey.machines().next().unwrap(), pod: Target::KubeScheduler };
            pod.flapping(&Observation::default().with_output(RUNS, &runs)).is_some()
        };

        assert!(flaps(12, 9_000, 9_900, 5_000));
        assert!(!flaps(2, 9_000, 9_900, 5_000));
        assert!(!flaps(12, 1_000, 2_000, 9_500));
        assert!(!flaps(12, 9_899, 9_900, 5_000));
        assert!(!flaps(12, 9_000, 9_900, 50));
    }
}
