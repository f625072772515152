//! The results of verification, with equal ones folded across hosts.

use console::{Term, style};
use indexmap::IndexMap;

use super::{clean, host_list, wrapped};
use crate::health::{Check, Verdict};

pub fn text(checks: &[Check]) -> String {
    let mut folded: IndexMap<&str, IndexMap<_, Vec<&Check>>> = IndexMap::new();
    for check in checks {
        folded
            .entry(check.name)
            .or_default()
            .entry((check.result as u8, &check.detail, &check.cause, &check.hint))
            .or_default()
            .push(check);
    }
    let width = checks.iter().map(|check| check.name.len()).max().unwrap_or_default();
    let line = |alike: &Vec<&Check>| {
        let check = alike.first()?;
        let verdict = match check.result {
            Verdict::Passed => style("ok     ").green(),
            Verdict::Failed => style("FAILED ").red().bold(),
            Verdict::Skipped => style("skipped").yellow(),
        };
        let hosts: Vec<&String> = alike.iter().filter_map(|check| check.host.as_ref()).collect();
        let hosts = if hosts.is_empty() { String::new() } else { format!("{}: ", host_list(&hosts)) };
        let text = format!("{verdict} {:width$}  {hosts}{}", check.name, clean(&check.detail));
        let mut text = wrapped(&text, width + 10, &Term::stdout());
        for (label, line) in [("cause:", &check.cause), ("hint:", &check.hint)] {
            text.extend(line.iter().map(|line| format!("        {label:>width$}  {}\n", clean(line))));
        }
        Some(text)
    };
    folded.values().flat_map(IndexMap::values).filter_map(line).collect()
}
