//! `kubeadm upgrade`, and its checks ahead of it.

use std::time::Duration;

use super::add_on::AddOnState;
use super::stored;
use crate::diagnostic::Result;
use crate::facts::workload::Workload;
use crate::facts::{Machine, Observation, Probe, paths};
use crate::inventory::network::Plugin;
use crate::inventory::{Target, Version};
use crate::kubeadm::config::{self, files};
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::phases::{self, KubeadmAddOn, Subcommand};
use crate::kubeadm::pki::rotating;
use crate::kubeadm::{corefile, restart, scripts, version};
use crate::resource::{Change, Need, Resource, Restart, Step, Unconditional, kube_vip};
use crate::shell::Script;
use crate::text::joined;

/// kubeadm looks for a node's CRI socket in this file, which it writes from 1.34 on, and then in the annotation.
const INSTANCE_CONFIG: &str = "/var/lib/kubelet/instance-config.yaml";
const CRI_SOCKET_ANNOTATION: &str = "kubeadm.alpha.kubernetes.io/cri-socket";
const DNS_PHASE: &str = "addon/coredns";

fn ignoring_checks(machine: Machine) -> String {
    // kprov has pulled the images, and checks health by itself.
    let mut ignored = vec!["ImagePull", "CreateJob"];
    ignored.extend((machine.inventory.network.plugin == Plugin::None).then_some("ControlPlaneNodesReady"));
    // These two compare the running CoreDNS with kubeadm's own, whichever tag it will be given.
    let stored =
        machine.survey.view.as_ref().and_then(|view| view.stored(stored::CLUSTER.0, stored::CLUSTER.1).ok());
    let is_pinned = stored.is_some_and(|config| config["dns"]["imageTag"].is_string());
    let is_unusual = corefile::Settings::of(&machine.inventory.cluster.coredns).is_beyond_kubeadm();
    if is_pinned || is_unusual || !KubeadmAddOn::Coredns.is_wanted(machine.inventory) {
        ignored.extend(["CoreDNSUnsupportedPlugins", "CoreDNSMigration"]);
    }
    format!("--ignore-preflight-errors={}", config::ignored_preflight_errors(machine, &ignored).join(","))
}

/// kubeadm's checks of the cluster, ahead of an upgrade's first drain. Given a version, it asks no server for one.
pub fn preflight(lead: Machine) -> Option<Unconditional> {
    let wanted = lead.inventory.cluster.kubernetes;
    let is_first =
        version::of_cluster(lead.survey).is_some_and(|running| running < wanted) && !lead.is_mid_upgrade();
    let mut change = Change::new("run kubeadm's checks of the cluster");
    let check = sh!("upgrade_preflight").over([format!("v{wanted}"), ignoring_checks(lead)]);
    change.long("running kubeadm's checks", lead.timeout() + Duration::from_secs(60), check);
    (is_first && lead.facts.is_node()).then_some(Unconditional(change))
}

pub struct KubeadmUpgrade<'a>(pub Machine<'a>);

impl KubeadmUpgrade<'_> {
    fn arguments(&self) -> Vec<String> {
        let (machine, inventory) = (self.0, self.0.inventory);
        let (command, mut arguments) = match machine.is_lead() {
            true => (
                Subcommand::UpgradeApply,
                vec!["apply".into(), format!("v{}", inventory.cluster.kubernetes), "--yes".into()],
            ),
            false => (Subcommand::UpgradeNode, vec!["node".to_owned()]),
        };
        arguments.push(format!("--patches={}", paths::PATCHES));
        arguments.push(ignoring_checks(machine));
        // kubeadm's renewal would drop the cross certificate, and the rotation has just renewed them all.
        arguments.extend(rotating::cross_certificate(machine).map(|_| "--certificate-renewal=false".into()));
        let mut skipped = phases::skipped(inventory, command);
        skipped.extend(self.defers_dns().then(|| DNS_PHASE.into()));
        arguments.extend((!skipped.is_empty()).then(|| format!("--skip-phases={}", joined(skipped, ","))));
        arguments
    }

    /// kubeadm would roll CoreDNS and kube-proxy out at once, and a node with no kube-proxy goes on asking the DNS pods
    /// that have gone. Before 1.32 it has no phase to hold one of them back.
    fn defers_dns(&self) -> bool {
        let inventory = self.0.inventory;
        self.0.host.is_control_plane()
            && KubeadmAddOn::ALL.into_iter().all(|add_on| add_on.is_wanted(inventory))
            && phases::known(Subcommand::UpgradeNode, inventory.cluster.minor()).contains(DNS_PHASE)
    }

    /// kubeadm only begins these rollouts. The kubelet's restart may take the API away, and a drain moves endpoints:
    /// neither may find a node between two kube-proxies.
    fn roll_out_add_ons(&self, change: &mut Change) {
        let machine = self.0;
        let at_rest = |add_on: KubeadmAddOn| {
            // One that was broken before stops no upgrade. In a rerun, it may be this upgrade that broke it.
            let is_awaited = machine.survey.view.as_ref().is_none_or(|view| {
                let live = view.object(add_on.kind(), add_on.name());
                live.is_some_and(|live| machine.is_mid_upgrade() || Workload::of(live).is_rolled_out())
            });
            (is_awaited && add_on.is_wanted(machine.inventory))
                .then(|| AddOnState { machine, add_on }.at_rest())
        };
        change.steps.extend(at_rest(KubeadmAddOn::KubeProxy));
        if self.defers_dns() {
            let phase =
                Script::new(r#"env -i PATH="$PATH" kubeadm upgrade node phase addon coredns --patches"#);
            change.wait("running kubeadm's upgrade of CoreDNS", machine.timeout(), phase.arg(paths::PATCHES));
        }
        change.steps.extend(at_rest(KubeadmAddOn::Coredns));
    }

    /// kubeadm 1.34.0 and 1.34.1 take a worker's host name for the name of its Node, and fail if it is another.
    fn mistakes_name(&self) -> bool {
        let (machine, kubeadm) = (self.0, self.0.inventory.cluster.kubernetes);
        (Version::new(1, 34, 0)..Version::new(1, 34, 2)).contains(&kubeadm)
            && machine.host.is_worker()
            && !machine.facts.hostname.eq_ignore_ascii_case(machine.name())
    }

    /// A Node that its kubelet registered again, or that a restore brought back, may lack the annotation.
    fn annotate_socket(&self, seen: &Observation) -> Option<Step> {
        let machine = self.0;
        let node = machine.survey.view.as_ref()?.node(machine.name())?;
        let is_lost = node.annotation(CRI_SOCKET_ANNOTATION).is_none() && !seen.has(INSTANCE_CONFIG);
        let annotation = format!("{CRI_SOCKET_ANNOTATION}={}", machine.host.runtime.socket());
        let annotate = Script::new("kube annotate --overwrite node").arg(machine.name()).arg(annotation);
        is_lost.then(|| Step::on_lead(machine.survey, annotate))
    }
}

impl Resource for KubeadmUpgrade<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([paths::PATCHES, INSTANCE_CONFIG])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let machine = self.0;
        let arguments = self.arguments();
        let verb = format!("upgrade {}", arguments[0]);
        let mut change =
            Change::new(format!("go to {} with kubeadm {verb}", machine.inventory.cluster.kubernetes));
        files::write_for_kubelet(machine, &mut change, seen)?;
        // kubeadm goes by the stored arguments, so the files that they name must stay for now.
        files::write_patches(machine, Stage::of(machine), &mut change, seen)?;
        change.then(Script::new("mkdir -p").arg(paths::PATCHES));
        change.steps.extend(self.annotate_socket(seen));
        if machine.host.is_control_plane() {
            change.then(Step::on_lead(machine.survey, sh!("delete_orphaned_api_pods")));
        }
        let run = Script::new("systemctl -q is-active kprov-kubeadm || start_job upgrade").args(arguments);
        let run = if self.mistakes_name() { run.with("host_name", machine.name()) } else { run };
        let run = match machine.host.is_control_plane() {
            true => scripts::processes().then(run).then("end_replaced_api_server"),
            false => run,
        };
        change.then(scripts::job(&verb, run.then("await_job")));
        if version::stays_behind(machine) {
            change.summary += ", and keep its kubelet";
            change.then(Step::put_record(
                paths::KUBEADM_RECORD,
                &machine.inventory.cluster.kubernetes.to_string(),
            ));
            change.then(Script::new("rm -rf").arg(paths::UPGRADE_JOB));
        }
        if machine.is_lead() {
            let wanted = KubeadmAddOn::ALL.into_iter().filter(|add_on| add_on.is_wanted(machine.inventory));
            let names = joined(wanted.map(KubeadmAddOn::name), " and ");
            change.warnings.extend(
                (!names.is_empty())
                    .then(|| format!("with the last control plane, kubeadm upgrades {names} on every node")),
            );
        }
        if machine.host.is_control_plane() {
            let pods = Target::PODS.into_iter().filter(|pod| *pod != Target::Etcd || machine.runs_etcd_pod());
            change.restarts.extend(pods.map(Restart::of_pod));
            if machine.facts.seen.has(kube_vip::MANIFEST) {
                change.then(restart::functions().then("end_pods kube-vip"));
                change.restarts.push(Restart::named("kube-vip"));
            }
            self.roll_out_add_ons(&mut change);
            change.evidence.extend(crate::kubeadm::static_pod::logs_of_failing());
        }
        Ok(change.proven())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;

    #[test]
    fn a_corefile_that_kprov_took_beyond_kubeadms_migration_blocks_no_upgrade() {
        let is_ignored = |settings: &str| {
            let cluster = Fixture::with(&["cp1"], &format!("cluster.coredns = {{ {settings} }}"));
            ignoring_checks(cluster.survey(&[]).machines().next().unwrap())
                .contains("CoreDNSUnsupportedPlugins")
        };

        let all =
            ["", "plugins = ['whoami']", "hosts.'a.test' = ['fd00::10']", "hosts.'a.test' = ['192.0.2.1']"];
        assert_eq!(all.map(is_ignored), [false, true, true, false]);
    }
}
