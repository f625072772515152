//! What an `apply` will leave undone, and a `--limit` that it cannot work with.

use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::facts::{Survey, paths};
use crate::inventory::network::Plugin;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::kubeadm::version;
use crate::resource::firewall;
use crate::text::joined;

pub fn check(survey: &Survey, findings: &mut Findings) {
    let inventory = survey.inventory;
    let removed = survey.view.iter().flat_map(|view| view.removed_hosts());
    for machine in removed
        .filter_map(|name| survey.machine(inventory.hosts.get(name)?))
        .filter(|machine| machine.facts.is_node())
    {
        let error =
            Diagnostic::new("the host was removed while it did not answer, and still has its old state");
        findings.error(
            error
                .on(machine.name())
                .hint(format!("wipe it first, with `kprov reset --limit {}`", machine.name())),
        );
    }
    for machine in survey.selected_machines().filter(|machine| machine.facts.seen.has(paths::PLAYBOOK_TURN)) {
        let warning =
            Diagnostic::new("a playbook was cut off while this host was drained").on(machine.name());
        findings.warn(warning.hint("run that playbook again, which uncordons the node"));
    }
    if !survey.has_cluster() && !survey.selected.contains(survey.lead.name.as_str()) {
        let error = Diagnostic::new(format!(
            "there is no cluster yet, and --limit leaves out {}, which would create it",
            survey.lead.name
        ));
        findings.error(error.hint("add it to --limit"));
        return;
    }
    let members = survey.view.iter().flat_map(|view| view.nodes()).map(|node| node.name());
    let left_out: Vec<&str> = members.filter(|name| !survey.selected.contains(name)).collect();
    if survey.is_growing && !left_out.is_empty() && survey.machines().any(firewall::is_managed) {
        let warning = Diagnostic::new(format!(
            "the firewalls of {} may shut the new nodes out",
            joined(&left_out, ", ")
        ));
        findings.warn(warning.hint("run `kprov apply` on every host afterwards"));
    }
    if survey.is_growing && inventory.network.plugin == Plugin::Bridge && !left_out.is_empty() {
        let warning =
            Diagnostic::new(format!("{} will have no route to the new nodes' pods", joined(left_out, ", ")));
        findings.warn(warning.hint("run `kprov apply` on every host afterwards"));
    }
}

/// kubeadm rolls kube-proxy out to every node with the last control plane, also to those that `--limit` leaves out.
pub fn check_canary(survey: &Survey) -> Result<()> {
    let (inventory, planes) = (survey.inventory, || survey.control_plane_machines());
    let rolls_out = KubeadmAddOn::KubeProxy.is_wanted(inventory)
        && planes().any(version::is_behind)
        && planes().all(|plane| plane.is_selected() || !version::is_behind(plane));
    let cannot_pull = |name: &str| {
        let host = inventory.hosts.get(name).filter(|_| rolls_out && !survey.selected.contains(name));
        host.is_some_and(|host| survey.bundle.is_some() || !host.images.archives.is_empty())
    };
    let image = format!("/kube-proxy:v{}", inventory.cluster.kubernetes);
    let nodes = survey.view.iter().flat_map(|view| view.nodes());
    let lacking =
        nodes.filter(|node| cannot_pull(node.name()) && !node.is_silent() && !node.has_image(&image));
    let lacking = joined(lacking.map(|node| node.name()), ", ");
    if lacking.is_empty() {
        return Ok(());
    }
    let hint = format!(
        "import it first, with `kprov apply {} --tags images`; a kubelet lists it within a minute",
        inventory.file()
    );
    Err(Diagnostic::new(format!(
        "kube-proxy is upgraded on every node, and its new image is not on {lacking}"
    ))
    .hint(hint))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::facts::Installed;
    use crate::facts::fixture::Fixture;
    use crate::inventory::Version;

    /// The refusal of an upgrade of `selected`, where w2 lists `image`.
    fn refusal(settings: &str, selected: &[&str], image: &str) -> Option<String> {
        let mut cluster = Fixture::with(&["cp1", "cp2", "w1", "w2"], settings);
        let old = Installed { version: Version::new(1, 33, 4), foreign_path: None };
        cluster
            .facts
            .values_mut()
            .for_each(|facts| drop(facts.installed.insert("kubelet".into(), old.clone())));
        let status =
            json!({"images": [{"names": [image]}], "conditions": [{"type": "Ready", "status": "True"}]});
        cluster.objects.push(json!({"kind": "Node", "metadata": {"name": "w2"}, "status": status}));
        check_canary(&cluster.survey(selected)).err().map(|error| error.message.clone())
    }

    #[test]
    fn a_canary_is_refused_while_a_node_that_it_leaves_out_could_not_get_kube_proxys_image() {
        let (offline, canary) = ("all.images.archives = ['Cargo.toml']", ["cp1", "cp2", "w1"]);
        let [old, new] = ["1.33.4", "1.34.3"].map(|version| format!("example.com/kube-proxy:v{version}"));

        assert!(refusal(offline, &canary, &old).unwrap().ends_with("is not on w2"));
        assert_eq!(refusal(offline, &canary, &new), None);
        assert_eq!(refusal("", &canary, &old), None);
        assert_eq!(refusal(offline, &["cp1"], &old), None);
        assert_eq!(refusal(offline, &["cp1", "cp2", "w1", "w2"], &old), None);
    }
}
