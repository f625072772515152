//! The way from the running Kubernetes to the inventory's: the minors in between, and whether every node can follow.

use std::ops::Range;

use super::version;
use crate::diagnostic::{Diagnostic, Findings};
use crate::facts::node::Node;
use crate::facts::{Machine, Survey};
use crate::inventory::{Version, versions};
use crate::text::joined;

/// The minors at which the cluster must stop first. That is its own too, if an upgrade to it has not reached every node.
pub fn minors(survey: &Survey) -> Range<u32> {
    let target = survey.inventory.cluster.minor();
    let Some(cluster) = version::of_cluster(survey).filter(|cluster| cluster.minor < target) else {
        return 0..0;
    };
    let lags = |machine: Machine| {
        let has_old_kubeadm = version::of_kubeadm(machine).is_some_and(|last| last.minor < cluster.minor);
        let must_go =
            version::of_node(machine).is_some_and(|own| !version::may_stay(own.minor, cluster.minor));
        !machine.host.is_dedicated_etcd() && (has_old_kubeadm || must_go)
    };
    cluster.minor + u32::from(!survey.machines().any(lags))..target
}

/// The release of a minor on the way: the cluster's own, the one in `via`, the newest at hand, or kprov's default.
pub fn release(survey: &Survey, minor: u32) -> Version {
    const RELEASES: &str = "dl.k8s.io/release/";
    let (sources, fits) = (&survey.lead.sources, |version: &Version| version.minor == minor);
    let bundled = survey.bundle.iter().flat_map(|bundle| bundle.index.files.keys());
    let bundled = bundled.filter_map(|name| Version::find_in(name.strip_prefix(RELEASES)?));
    let folder = sources
        .folder
        .iter()
        .flat_map(|folder| std::fs::read_dir(folder.0.join(RELEASES)))
        .flatten()
        .flatten();
    let in_folder = folder.filter_map(|entry| Version::parse(entry.file_name().to_str()?));
    let pinned = sources.files.keys().filter(|file| file.program() == "kubeadm").map(|file| file.version);
    (version::of_cluster(survey).filter(fits))
        .or(survey.inventory.cluster.rollout.via.iter().copied().find(fits))
        .or(bundled.filter(fits).max())
        .or(pinned.filter(fits).max())
        .or_else(|| in_folder.filter(fits).max())
        .unwrap_or(versions::of("kubernetes").default_for(minor))
}

/// The nodes that would end up too old for the control plane, or for the next kubeadm that runs on them.
fn stranded<'a>(survey: &'a Survey, cluster: u32) -> impl Iterator<Item = &'a str> {
    let target = survey.inventory.cluster.minor();
    let is_stranded = move |node: &Node| {
        let (host, own) =
            (survey.inventory.hosts.get(node.name()), node.version().map_or(target, |own| own.minor));
        match host.map(|host| survey.machine(host).filter(Machine::is_selected)) {
            Some(Some(machine)) => version::of_kubeadm(machine).is_some_and(|last| last.minor + 1 < cluster),
            Some(None) => cluster < target && own + 1 < target,
            None => cluster < target && own + version::allowed_lag(target) < target,
        }
    };
    survey.view.iter().flat_map(|view| view.nodes()).filter(is_stranded).map(Node::name)
}

/// Without `crosses_minors`, an upgrade that needs a stop on the way is refused.
pub fn check_skew(survey: &Survey, crosses_minors: bool, findings: &mut Findings) {
    let target = survey.inventory.cluster.kubernetes;
    let Some(cluster) = version::of_cluster(survey).filter(|_| survey.has_cluster()) else { return };
    let nodes = survey.view.iter().flat_map(|view| view.nodes()).filter_map(|node| node.version());
    let running: Vec<Version> = nodes.chain([cluster]).collect();
    let (oldest, newest) =
        running.iter().fold((cluster, cluster), |(low, high), one| (low.min(*one), high.max(*one)));
    let left_out = survey
        .control_plane_machines()
        .filter(|machine| version::is_behind(*machine) && !machine.is_selected());
    let left_out = joined(left_out.map(|machine| machine.name()), ", ");
    let is_old =
        |name: &&String| survey.node(name).and_then(|node| node.version()).is_some_and(|own| own < target);
    let unlisted = joined(survey.absent_control_planes().iter().map(|(name, _)| name).filter(is_old), ", ");
    let (stops, stranded) = (minors(survey), joined(stranded(survey, cluster.minor), ", "));
    let error = if target < newest {
        Diagnostic::new(format!("the cluster runs {newest}, and cannot be downgraded to {target}"))
            .hint("put the version back, or restore a backup of the older one with `kprov etcd restore`")
    } else if !stranded.is_empty() {
        Diagnostic::new(format!("{stranded} would fall too many minors behind {target}"))
            .hint("kubeadm must run on a node at each minor: upgrade with no --limit and every host up, and replace or remove the nodes that it cannot reach or has passed over")
    } else if !stops.is_empty() && !crosses_minors {
        let steps = joined(stops.map(|minor| format!("1.{minor}")), ", then ");
        Diagnostic::new(format!("Kubernetes goes up one minor at a time, and {oldest} is still running"))
            .hint(format!("add --multi-minor, or apply the newest {steps} on every host first"))
    } else if !left_out.is_empty() {
        Diagnostic::new(format!("control planes are upgraded first, and --limit leaves out {left_out}"))
            .hint("add `control-plane` to --limit")
    } else if !unlisted.is_empty() {
        Diagnostic::new(format!("control planes are upgraded first, and the inventory lacks {unlisted}"))
            .hint("list them; one that is gone for good is taken out with `kprov remove --unlisted`")
    } else {
        return;
    };
    findings.error(error.at(survey.inventory.locate(&["cluster", "kubernetes"])));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;
    use crate::facts::paths;

    const HOSTS: [&str; 2] = ["cp1", "w1"];

    /// The inventory has 1.34.3.
    fn cluster(control_plane: &str, worker: &str, last_kubeadm: &str) -> Fixture {
        let mut cluster = Fixture::with(&HOSTS, "cluster.rollout.via = ['1.32.3']");
        cluster.running(control_plane, &[control_plane, worker]);
        cluster.put("w1", paths::KUBEADM_RECORD, last_kubeadm);
        cluster
    }

    fn refusal(cluster: &Fixture, selected: &[&str], crosses_minors: bool) -> String {
        let mut findings = Findings::default();
        check_skew(&cluster.survey(selected), crosses_minors, &mut findings);
        joined(findings.errors.iter().map(|error| &error.message), "")
    }

    #[test]
    fn the_route_has_each_minor_in_between_and_first_finishes_one_that_was_cut_off() {
        for (control_plane, worker, last_kubeadm, stops) in [
            ("1.33.4", "1.33.4", "", ""),
            ("1.31.4", "1.31.4", "", "1.32.3 1.33.13"),
            ("1.32.2", "1.31.4", "", "1.32.2 1.33.13"),
            ("1.32.2", "1.31.4", "1.32.2", "1.33.13"),
            ("1.33.4", "1.31.4", "1.33.4", ""),
            ("1.33.4", "1.30.3", "1.33.4", "1.33.4"),
            ("1.34.3", "1.31.4", "1.33.4", ""),
        ] {
            let cluster = cluster(control_plane, worker, last_kubeadm);
            let survey = cluster.survey(&HOSTS);

            assert_eq!(joined(minors(&survey).map(|minor| release(&survey, minor)), " "), stops);
            assert_eq!(refusal(&cluster, &HOSTS, true), "");
            assert_eq!(refusal(&cluster, &HOSTS, false).is_empty(), stops.is_empty());
        }
    }

    #[test]
    fn a_worker_that_would_miss_a_minor_of_kubeadms_stops_the_upgrade() {
        assert!(refusal(&cluster("1.31.4", "1.31.4", ""), &["cp1"], true).starts_with("w1 would fall"));
        assert!(refusal(&cluster("1.34.3", "1.31.4", ""), &HOSTS, true).starts_with("w1 would fall"));
        assert_eq!(refusal(&cluster("1.33.4", "1.33.4", ""), &["cp1"], false), "");
    }

    #[test]
    fn a_kubelet_stays_for_three_minors_and_before_kubeadm_1_29_for_one() {
        let jumps = |mut kubelet, stops: Range<u32>| {
            Vec::from_iter(stops.filter(|stop| {
                !version::may_stay(kubelet, *stop) && {
                    kubelet = *stop;
                    true
                }
            }))
        };

        assert_eq!(jumps(31, 32..34), [0; 0]);
        assert_eq!(jumps(29, 30..37), [32, 35]);
        assert_eq!(jumps(24, 25..34), [25, 26, 27, 30, 33]);
    }
}
