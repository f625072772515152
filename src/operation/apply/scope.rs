//! What an `apply` will leave undone, and a `--limit` that it cannot work with.

use crate::diagnostic::{Diagnostic, Findings};
use crate::facts::{Survey, paths};
use crate::inventory::network::Plugin;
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
