//! The parts of a host's upgrade turn that are not ordinary resources: drain, kubeadm, uncordon.

use std::time::Duration;

use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe, paths};
use crate::inventory::Target;
use crate::inventory::network::Plugin;
use crate::kubeadm::config::{self, files};
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::phases::{self, Subcommand};
use crate::kubeadm::pki::rotating;
use crate::kubeadm::{drain, restart, scripts, version};
use crate::resource::{Change, Disruption, Need, Resource, Restart, Step, kube_vip};
use crate::shell::Script;
use crate::text::joined;

/// What the note of a turn holds when kprov, and not somebody else, cordoned the node.
pub const UNCORDON: &str = "uncordon";
/// kubeadm looks for a node's CRI socket in this file, which it writes from 1.34 on, and then in the annotation.
const INSTANCE_CONFIG: &str = "/var/lib/kubelet/instance-config.yaml";
const CRI_SOCKET_ANNOTATION: &str = "kubeadm.alpha.kubernetes.io/cri-socket";

fn ignoring_checks(machine: Machine) -> String {
    // kprov has pulled the images, and checks health by itself.
    let mut ignored = vec!["ImagePull", "CreateJob"];
    ignored.extend((machine.inventory.network.plugin == Plugin::None).then_some("ControlPlaneNodesReady"));
    if !phases::KubeadmAddOn::Coredns.is_wanted(machine.inventory) {
        ignored.extend(["CoreDNSUnsupportedPlugins", "CoreDNSMigration"]);
    }
    format!("--ignore-preflight-errors={}", config::ignored_preflight_errors(machine, &ignored).join(","))
}

/// kubeadm's checks of the cluster, ahead of an upgrade's first drain. Given a version, it asks no server for one.
fn preflight(machine: Machine) -> Option<Step> {
    let wanted = machine.inventory.cluster.kubernetes;
    let is_first =
        machine.is_lead() && version::of_cluster(machine.survey).is_some_and(|running| running < wanted);
    let check = sh!("upgrade_preflight").over([format!("v{wanted}"), ignoring_checks(machine)]);
    is_first
        .then(|| Step::long("running kubeadm's checks", machine.timeout() + Duration::from_secs(60), check))
}

/// Drains the node. The second field is the file that records this on the host until the node is uncordoned.
pub struct Drain<'a>(pub Machine<'a>, pub &'static str);

impl Resource for Drain<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([self.1]).cluster().and(drain::probe(self.0.name()))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, survey) = (self.0, self.0.survey);
        let mut change = Change::new("drain the node");
        let Some((view, node)) =
            seen.cluster.as_ref().and_then(|view| Some((view, view.node(machine.name())?)))
        else {
            return Ok(Need::later(change.summary, "the API to answer"));
        };
        // The pods of an only node would have nowhere to go.
        let drains = view.nodes().count() > 1;
        let is_ours = drains && !node.is_cordoned();
        if !seen.has(self.1) {
            change.steps.extend(preflight(machine).filter(|_| self.1 == paths::TURN));
            change.write(seen, self.1, if is_ours { UNCORDON } else { "" }, 0o600);
            let uncordon = is_ours.then(|| drain::uncordon(survey, machine.name()));
            change.recovery =
                Some(uncordon.into_iter().chain([Script::new("rm -f").arg(self.1).into()]).collect());
        }
        if drains {
            drain::drain(survey, machine.name(), seen, &mut change)?;
            change.disruption = Disruption::Drains;
        } else {
            change.summary = "begin its maintenance; the only node is not drained".into();
        }
        Ok(change.proven())
    }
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
        let skipped = phases::skipped(inventory, command);
        arguments.extend((!skipped.is_empty()).then(|| format!("--skip-phases={}", joined(skipped, ","))));
        arguments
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
        change.then(scripts::job(&verb, run.then("await_job")));
        if machine.host.is_control_plane() {
            let pods = Target::PODS.into_iter().filter(|pod| *pod != Target::Etcd || machine.runs_etcd_pod());
            change.restarts.extend(pods.map(Restart::of_pod));
            if machine.facts.seen.has(kube_vip::MANIFEST) {
                change.then(restart::functions().then("end_pods kube-vip"));
                change.restarts.push(Restart::named("kube-vip"));
            }
            change.evidence.extend(crate::kubeadm::static_pod::logs_of_failing());
        }
        Ok(change.proven())
    }
}

pub struct Uncordon<'a>(pub Machine<'a>);

impl Resource for Uncordon<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([paths::TURN])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, survey) = (self.0, self.0.survey);
        let mut change = Change::new("wait for the node to be healthy, and uncordon it");
        let was_ready = survey
            .view
            .as_ref()
            .and_then(|view| view.node(machine.name()))
            .is_some_and(|node| node.why_not_ready().is_none());
        let ready = if was_ready || machine.inventory.network.plugin != Plugin::None { "True" } else { "" };
        let check = sh!("is_upgraded")
            .with("node", machine.name())
            .with("ready", ready)
            .with("version", machine.inventory.cluster.kubernetes);
        let timeout = machine.timeout();
        change.then(
            Step::wait("waiting for the node to be Ready", timeout, survey.kubectl().then(check))
                .on(&survey.lead.name),
        );
        if machine.host.is_control_plane() {
            change.wait(
                "waiting for the API server",
                timeout,
                machine.kubectl().then("kube get --raw /readyz"),
            );
        }
        if seen.text(paths::TURN) == UNCORDON {
            change.then(drain::uncordon(survey, machine.name()));
        }
        change.then(Script::new("rm -rf").args([paths::TURN, paths::UPGRADE_JOB]));
        change.quote_journal("kubelet");
        Ok(change.proven())
    }
}
