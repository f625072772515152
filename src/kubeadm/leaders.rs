//! Whether a controller manager and a scheduler are at work, as their leases show.

use crate::facts::static_pod::StaticPod;
use crate::facts::{Machine, Survey};
use crate::inventory::Target;
use crate::kubeadm::static_pod;
use crate::resource::Step;
use crate::shell::Script;

/// The components that work only while they hold a lease of their own name.
pub fn elected<'a>(survey: &'a Survey) -> impl Iterator<Item = Target> + 'a {
    [Target::KubeControllerManager, Target::KubeScheduler].into_iter().filter(|pod| {
        let elects = |plane: Machine| {
            static_pod::is_expected(plane, *pod)
                && StaticPod::on_host(*pod, &plane.facts.seen).flag("leader-elect") != Some("false")
        };
        survey.control_plane_machines().all(elects)
    })
}

pub const WAITING: &str = "waiting for the controller manager and the scheduler to lead";

/// After a restart they answer their health checks at once, but do nothing until the old lease has run out.
/// The script needs `kube`.
pub fn are_at_work(survey: &Survey) -> Script {
    sh!("leaders").over(elected(survey).map(|pod| pod.name()))
}

pub fn await_work(survey: &Survey) -> Step {
    let timeout = survey.inventory.cluster.rollout.timeout();
    Step::wait(WAITING, timeout, survey.kubectl().then(are_at_work(survey))).on(&survey.lead.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each look at the lease gets the next of `times`: when it was acquired and renewed, in seconds from now.
    fn leads(times: [(i32, i32); 2]) -> bool {
        let stand_ins = r#"fail() { exit 1; }
            now=$(date +%s)
            at() { date -u -d "@$((now + $1))" +%FT%T.000000Z; }
            sleep() { times=$later; }
            kube() { echo "apiserver-one  $(at 0)"; echo "kube-scheduler $(at "${times% *}") $(at "${times#* }")"; }"#;
        let [first, later] = times.map(|(acquired, renewed)| format!("{acquired} {renewed}"));
        let script = Script::new(stand_ins).with("times", first).with("later", later);
        let script = script.then(sh!("leaders").over(["kube-scheduler"]));
        std::process::Command::new("sh").arg("-ec").arg(script.to_string()).status().unwrap().success()
    }

    #[test]
    fn a_lease_counts_only_if_it_is_being_renewed_and_its_holder_has_had_time_to_start() {
        assert!(leads([(-600, 0); 2]));
        assert!(!leads([(-600, -12); 2]), "its holder has gone");
        assert!(!leads([(-2, 0); 2]), "its holder has just taken over");
        assert!(leads([(-600, -30), (-600, -28)]), "its holder's clock is behind");
    }
}
