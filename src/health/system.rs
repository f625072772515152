//! A host's clock, and what Kubernetes needs of its kernel.

use super::commands;
use super::finding::{Finding, Part, Severity};
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe, Survey};
use crate::inventory::host::{self, Check};
use crate::playbook::{Declared, Task};
use crate::preflight::MAX_CLOCK_SKEW_SECONDS;
use crate::resource::Resource;
use crate::resource::kernel::{Modules, Sysctls};
use crate::resource::swap::Swap;
use crate::text::{age, joined};

/// kubeadm dates its certificates back by this much, so beyond it a new one is refused.
const FATAL_SKEW_SECONDS: u64 = 300;

pub struct Kernel<'a> {
    machine: Machine<'a>,
    modules: Modules<'a>,
    sysctls: Sysctls,
    /// The keys that every node needs, as opposed to the inventory's own.
    required: Vec<&'a String>,
}

impl<'a> Kernel<'a> {
    /// `preparation` says what every host gets.
    pub fn new(machine: Machine<'a>, preparation: &'a [Task]) -> Self {
        let (modules, sysctls) = (Modules::new(machine, &[]), Sysctls::default());
        let mut kernel = Self { machine, modules, sysctls, required: Vec::new() };
        for task in preparation {
            match &task.resource {
                Some(Declared::Modules { names }) => kernel.modules = Modules::new(machine, names),
                Some(Declared::Sysctls { values }) => {
                    (kernel.sysctls, kernel.required) =
                        (Sysctls::new(machine, values), values.keys().collect());
                }
                _ => {}
            }
        }
        kernel
    }

    pub fn probe(&self) -> Probe {
        Swap(self.machine).probe().and(self.modules.probe()).and(self.sysctls.probe())
    }

    pub fn findings(&self, seen: &Observation) -> Result<Vec<Finding>> {
        let (mut findings, swaps, modules) = (Vec::new(), Swap::in_use(seen)?, Modules::not_loaded(seen)?);
        if self.machine.host.swap == host::Swap::Off && !swaps.is_empty() {
            let finding =
                Finding::error(Part::Kernel, "swap is on, and the kubelet refuses to start with it");
            let devices = swaps.lines().filter_map(|line| line.split_whitespace().next());
            findings.push(
                finding.evidence([format!("in use: {}", joined(devices, ", "))]).breaks([Part::Kubelet]),
            );
        }
        let mut differences = self.sysctls.differences(seen)?;
        if !modules.is_empty() {
            let problem = format!("kernel modules are not loaded: {}", joined(modules.lines(), ", "));
            findings.push(Finding::error(Part::Kernel, problem).breaks([Part::Runtime]));
            // Such a key comes with its module.
            differences.retain(|(.., now)| now.is_some());
        }
        for (key, wanted, now) in differences {
            let problem = format!("the sysctl {key} is {}, not {wanted}", now.as_deref().unwrap_or("absent"));
            let is_required =
                self.required.iter().any(|required| *required == key) || key.ends_with("forwarding");
            let new = if is_required { Finding::error } else { Finding::warning };
            findings.push(new(Part::Kernel, problem));
        }
        Ok(findings
            .into_iter()
            .map(|finding| finding.command(commands::apply(self.machine.inventory)))
            .collect())
    }
}

/// The offset from this workstation's clock that most hosts share. The workstation settles a tie.
pub fn common_clock_offset(survey: &Survey) -> i64 {
    let mut offsets: Vec<i64> = survey.machines().map(|machine| machine.facts.clock_offset).collect();
    offsets.extend(offsets.len().is_multiple_of(2).then_some(0));
    offsets.sort_unstable();
    offsets.get(offsets.len() / 2).copied().unwrap_or_default()
}

fn skew(offset: i64) -> String {
    format!("{} {}", age(offset.saturating_abs()), if offset > 0 { "ahead of" } else { "behind" })
}

pub fn clock_findings(machine: Machine, common_offset: i64) -> Vec<Finding> {
    let own = machine.facts.clock_offset;
    let offset = own.saturating_sub(common_offset);
    let finding = if offset.unsigned_abs() > MAX_CLOCK_SKEW_SECONDS {
        let finding = Finding::error(Part::Clock, format!("the clock is {} the other hosts'", skew(offset)));
        if offset.unsigned_abs() > FATAL_SKEW_SECONDS {
            finding
        } else {
            Finding::warning(Part::Clock, finding.problem)
        }
    } else if own.unsigned_abs() > FATAL_SKEW_SECONDS {
        // The workstation may be the one that is wrong, and the hosts work well together.
        Finding::warning(Part::Clock, format!("the clock is {} this workstation's", skew(own)))
    } else {
        return Vec::new();
    };
    let is_trusted =
        finding.severity == Severity::Error && common_offset.unsigned_abs() <= MAX_CLOCK_SKEW_SECONDS;
    let set =
        format!(r#"{} date -s "@$(date +%s)""#, commands::exec_as_root(machine.inventory, machine.name()));
    let advice = "see that the host's NTP daemon runs and reaches a server; time.sync = true installs one";
    let finding = finding.advice(advice).command(is_trusted.then_some(set));
    Vec::from_iter((!machine.host.preflight.ignore.contains(&Check::Clock)).then_some(finding))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;

    #[test]
    fn the_clock_that_is_blamed_is_the_odd_one_even_if_it_is_the_first_control_planes() {
        for (offsets, errors) in
            [(&[900, 0][..], "cp1"), (&[900, 900, 0], "w2"), (&[900, 900], ""), (&[900], "")]
        {
            let names = &["cp1", "w1", "w2"][..offsets.len()];
            let mut cluster = Fixture::of(names);
            cluster.facts.values_mut().zip(offsets).for_each(|(facts, offset)| facts.clock_offset = *offset);
            let survey = cluster.survey(&[]);

            let is_blamed = |machine: &Machine| {
                let found = clock_findings(*machine, common_clock_offset(&survey));
                found.iter().any(|one| one.severity == Severity::Error)
            };

            assert_eq!(joined(survey.machines().filter(is_blamed).map(|one| one.name()), " "), errors);
        }
    }
}
