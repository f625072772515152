//! The head of an upgrade's plan, and what `upgrade-check` prints: versions, route and waves.

use super::{diagnostics, host_list};
use crate::diagnostic::Findings;
use crate::inventory::{Version, versions};
use crate::plan::review::{Review, Upgrade, Waypoint};
use crate::text::{counted, joined};

fn support(version: Version) -> Option<String> {
    let day = versions::of("kubernetes").end_of_life(version.minor)?;
    let is_over = *day < *jiff::Timestamp::now().to_string();
    Some(format!(
        "1.{} {} its end of life on {day}",
        version.minor,
        if is_over { "reached" } else { "reaches" }
    ))
}

fn stop(Waypoint { kubernetes, workers, add_ons }: &Waypoint) -> String {
    let workers = match &workers[..] {
        [] => "the workers keep their kubelets and pods".into(),
        some => format!("then {}, which cannot stay further behind", host_list(some)),
    };
    let add_ons: String =
        add_ons.iter().map(|(name, version)| format!("; {name} goes to {version}")).collect();
    format!("{kubernetes}: the control planes; {workers}{add_ons}")
}

pub fn versions(Upgrade { from, to, route }: &Upgrade) -> Vec<String> {
    let minors = if from.minor == to.minor { &[*to][..] } else { &[*from, *to] };
    let mut lines = vec![format!("Upgrade: Kubernetes {from} to {to}.")];
    let dates = joined(minors.iter().copied().filter_map(support), "; ");
    lines.extend((!dates.is_empty()).then(|| format!("Support: {dates}.")));
    if !route.is_empty() {
        lines.push("Route, with a backup and verification at each stop:".into());
        let stops = route.iter().map(stop).chain([format!("{to}: every node")]);
        lines.extend(stops.zip(1..).map(|(stop, number)| format!("  {number}. {stop}")));
    }
    lines
}

/// It has no lines unless hosts take turns.
pub fn waves(review: &Review) -> Vec<String> {
    let waves = review.waves.iter().zip(1..).map(|(wave, number)| format!("  {number}. {}", wave.join(", ")));
    (!review.waves.is_empty()).then(|| "Waves:".into()).into_iter().chain(waves).collect()
}

pub fn of_check(cluster: &str, upgrade: &Upgrade, Findings { errors, warnings }: &Findings) -> String {
    let blockers = errors.iter().map(|one| diagnostics::in_result("blocker", one));
    let found: String =
        blockers.chain(warnings.iter().map(|one| diagnostics::in_result("warning", one))).collect();
    let verdict = match errors.len() {
        0 if upgrade.route.is_empty() => format!("can go to {}", upgrade.to),
        0 => format!("can go to {}, with `apply --multi-minor`", upgrade.to),
        count => format!("has {} on the way to {}", counted(count, "blocker"), upgrade.to),
    };
    format!("{}\n\n{found}Cluster {cluster} {verdict}.\n", versions(upgrade).join("\n"))
}
