//! Kills kprov, or cuts its connection, at each remote step. One rerun must end where an undisturbed run does.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use crate::rig::Rig;
use crate::trap::{Fault, Point};

const HOSTS: [&str; 2] = ["cp1", "w1"];
const SEED: u64 = 1;
const WHOLE: &str = "apply --yes";
/// A first run is swept in two halves, so that a point of the first does not pay for a kubeadm init.
const FIRST_HALF: &str = "apply --yes --tags packages,swap,modules,sysctls,host-names,dns,programs,containerd,images,kubelet-service";
const SETTINGS: [&str; 2] = [
    "all = { dns.search = ['one.test'], kernel.sysctls = { 'net.core.somaxconn' = 5000 }, kubelet.max_pods = 91 }
    cluster.scheduler.args.v = 1",
    "all = { dns.search = ['two.test'], kernel.sysctls = { 'net.core.somaxconn' = 6000 }, kubelet.max_pods = 92, containerd.sandbox_image = 'rig.test/pause:3.10' }
    cluster.scheduler.args.v = 2
    hosts.w1.labels.rack = 'b'",
];

/// Each file's mode and checksum, and what runs. Keys, tokens and records of times differ from run to run.
const STATE: &str = r#"cd /; set +e
find etc/kubernetes etc/containerd etc/systemd etc/sysctl.d etc/modules-load.d etc/hosts etc/resolv.conf usr/local/bin opt \
    var/lib/kubelet var/lib/kprov -path etc/kubernetes/tmp -prune -o -path var/lib/kprov/history -prune -o ! -type d -printf '%m /%p\n' | while read -r mode path; do
    case $path in
    */pki/* | /etc/kubernetes/*.conf | */kprov/kubeadm.yaml | */encryption.yaml | /var/lib/kprov/lock | /var/lib/kprov/cluster-uid | /var/lib/kprov/last-restore | /var/lib/kprov/installed/*) sum=any ;;
    /var/lib/kprov/owned) sum=$(sort -u "$path" | cksum) ;;
    *) sum=$(cksum <"$path") ;;
    esac
    echo "$path=$mode $sum"
done
echo running=$(ps -eo comm | grep -E '^(containerd|etcd|kube-)' | sort) $(systemctl is-active containerd kubelet)
echo scheduler=$(pgrep -a kube-scheduler | grep -o ' --v=[0-9]*')
echo sysctls=$(sysctl -n net.core.somaxconn net.ipv4.ip_forward)
echo containerd is older than its file=$(find /etc/containerd/config.toml -newer /run/containerd/containerd.sock)"#;
const NODES: &str = "get nodes -o jsonpath='{range .items[*]}{.metadata.labels} {.status.capacity.pods} {.status.nodeInfo.kubeletVersion} {.spec.unschedulable}{end}'";

type State = BTreeMap<String, String>;

struct Trapped {
    rig: Rig,
    hosts: &'static [&'static str],
    command: &'static str,
}

impl Trapped {
    fn new(hosts: &'static [&'static str], command: &'static str) -> Self {
        let rig = Rig::up(hosts);
        hosts.iter().for_each(|host| rig.install_trap(host));
        Self { rig, hosts, command }
    }

    /// A worker is prepared in the same steps as a control plane.
    fn blank() -> Self {
        Self::new(&HOSTS[..1], FIRST_HALF)
    }

    fn prepared() -> Self {
        let trapped = Self::new(&HOSTS, WHOLE);
        trapped.rig.set(SETTINGS[0]);
        trapped.rig.kprov(FIRST_HALF).exits(0);
        trapped
    }

    fn files(&self) -> State {
        let mut state = State::new();
        for host in self.hosts {
            let printed = self.rig.on(host, STATE);
            let pairs = printed.lines().map(|line| line.split_once('=').unwrap());
            state.extend(pairs.map(|(name, value)| (format!("{host} {name}"), value.into())));
        }
        state
    }

    fn state(&self) -> State {
        let nodes = (self.command != FIRST_HALF).then(|| ("nodes".into(), self.rig.kubectl(NODES)));
        self.files().into_iter().chain(nodes).collect()
    }

    /// Where an undisturbed run ends, and every point of it.
    fn apply(&self, settings: &str) -> (State, Vec<Point>) {
        self.hosts.iter().for_each(|host| self.rig.reset_trap(host));
        self.rig.set(settings);
        self.rig.kprov(self.command).exits(0);
        let steps = |host| 1..=self.rig.steps_on(host);
        let points = self.hosts.iter().copied().flat_map(|host| {
            steps(host)
                .flat_map(move |step| [Fault::Kill, Fault::Cut].map(|fault| Point { host, step, fault }))
        });
        (self.state(), points.collect())
    }

    fn converges(&self, point: Point, settings: &str, wanted: &State) -> bool {
        let before = self.files();
        self.rig.set(settings);
        let (disturbed, was_reached) = self.rig.disturb(self.command, point);
        // A removal and a restore go on without a worker that does not answer, and say so.
        let goes_on = !self.command.starts_with("apply") && point.host == "w1";
        // The last steps only record the outcome.
        let goes_on = goes_on || disturbed.stderr.contains("is not recorded in this host's history");
        assert!(!was_reached || disturbed.status != 0 || goes_on, "the run did not notice");

        let own: Vec<_> = self
            .hosts
            .iter()
            .map(|host| (host, self.rig.on(host, "cat /var/lib/kprov/owned || true")))
            .collect();
        let is_own = |name: &str| {
            own.iter().any(|(host, paths)| paths.lines().any(|path| name == format!("{host} {path}")))
        };
        // A wipe takes kprov's settings out of a file before it deletes it, and a rotation has files of its own.
        let has_third_form = |name: &str| {
            (self.command == REMOVAL.command || self.command.contains("rotate")) && !wanted.contains_key(name)
        };
        for (name, now) in self.files().iter().filter(|(name, _)| is_own(name) && !has_third_form(name)) {
            assert!([before.get(name), wanted.get(name)].contains(&Some(now)), "{name} is half written");
        }

        self.rig.kprov(self.command).exits(0);
        let reached = self.state();
        let differs = |name: &&String| reached.get(*name) != wanted.get(*name);
        let names = reached.keys().chain(wanted.keys()).filter(differs);
        let differences: BTreeMap<_, _> =
            names.map(|name| (name, [reached.get(name), wanted.get(name)])).collect();
        assert!(differences.is_empty(), "reached, and wanted: {differences:#?}");
        was_reached
    }
}

/// Tries points in a seeded order until `count` were reached, with `workers` sets of hosts side by side.
fn sweep<H>(
    mut points: Vec<Point>,
    count: usize,
    workers: usize,
    attempt: impl Fn(&mut Option<H>, Point) -> bool + Sync,
) {
    points.sort_by_key(|point| {
        let mut hasher = DefaultHasher::new();
        (SEED, point).hash(&mut hasher);
        hasher.finish()
    });
    println!("the run has {} points", points.len());
    // A sweep that misses most of its points shows nothing.
    let at_least = count.min(points.len() * 3 / 4);
    let (left, results) = (Mutex::new(points.into_iter()), Mutex::new(Vec::new()));
    let is_tried = |(_, result): &&(Point, Option<bool>)| *result != Some(false);
    let wants_more = || results.lock().unwrap().iter().filter(is_tried).count() < count;
    let next = || left.lock().unwrap().next().filter(|_| wants_more());
    let work = || {
        let mut hosts = None;
        while let Some(point) = next() {
            let result = catch_unwind(AssertUnwindSafe(|| attempt(&mut hosts, point))).ok();
            hosts = hosts.filter(|_| result.is_some());
            println!(
                "{point:?}: {}",
                result.map_or("FAILED", |was_reached| if was_reached { "converged" } else { "not reached" })
            );
            results.lock().unwrap().push((point, result));
        }
    };
    std::thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(work))));

    let results = results.into_inner().unwrap();
    let with = |wanted| {
        results.iter().filter(|(_, result)| *result == wanted).map(|(point, _)| point).collect::<Vec<_>>()
    };
    let (converged, failed) = (with(Some(true)).len(), with(None));
    println!("{converged} of {} points converged", converged + failed.len());
    assert!(failed.is_empty(), "these did not converge: {failed:?}");
    assert!(converged >= at_least.max(1), "too few points were reached");
}

fn first_run(start: fn() -> Trapped, count: usize, workers: usize) {
    let (wanted, points) = start().apply(SETTINGS[0]);

    sweep(points, count, workers, |_: &mut Option<()>, point| start().converges(point, SETTINGS[0], &wanted));
}

/// The hosts go back and forth between the two settings, and are disturbed on each way.
fn reconfiguration(count: usize, workers: usize) {
    let reconfigured = || {
        let trapped = Trapped::prepared();
        trapped.apply(SETTINGS[0]);
        let reached = trapped.apply(SETTINGS[1]);
        (trapped, reached)
    };
    let (undisturbed, (there, points)) = reconfigured();
    let wanted = [undisturbed.apply(SETTINGS[0]).0, there];
    let spare = Mutex::new(Some((undisturbed, 0)));

    sweep(points, count, workers, |hosts, point| {
        let spare = || spare.lock().unwrap().take();
        let (hosts, side) = hosts.get_or_insert_with(|| spare().unwrap_or_else(|| (reconfigured().0, 1)));
        *side = 1 - *side;
        hosts.converges(point, SETTINGS[*side], &wanted[*side])
    });
}

/// A command on a cluster that runs. `rewind` makes the hosts ready for it again, or fails to so that new ones are built.
struct DayTwo {
    command: &'static str,
    built_with: &'static str,
    rewind: fn(&Rig) -> bool,
}

const UPGRADE: DayTwo =
    DayTwo { command: WHOLE, built_with: "cluster.kubernetes = '1.33.4'", rewind: |_| false };
const REMOVAL: DayTwo = DayTwo {
    command: "remove w1 --yes",
    built_with: "",
    rewind: |rig| rig.kprov("apply --yes --rejoin w1").status == 0,
};
const RESTORE: DayTwo = DayTwo { command: "etcd restore backup.tar --yes", built_with: "", rewind: |_| true };
const RENEWAL: DayTwo = DayTwo { command: "certs renew --yes", built_with: "", rewind: |_| true };

const ROTATION: DayTwo =
    DayTwo { command: "certs rotate-ca --to distrust --yes", built_with: "", rewind: |_| true };

const SIGNING_KEY: DayTwo =
    DayTwo { command: "keys rotate service-account --now --yes", built_with: "", rewind: |_| true };
const ENCRYPTION_KEY: DayTwo = DayTwo {
    command: "keys rotate encryption --yes",
    built_with: "cluster.encrypt_secrets = true",
    rewind: |_| true,
};

fn day_two(scenario: &DayTwo, count: usize, workers: usize) {
    let built = || {
        let trapped = Trapped::new(&HOSTS, scenario.command);
        trapped.rig.set(scenario.built_with);
        trapped.rig.kprov("apply").exits(0);
        trapped.rig.mark();
        trapped.rig.kprov("etcd backup --out backup.tar").exits(0);
        trapped
    };
    let undisturbed = built();
    // Only `apply` is there to change a setting.
    let settings = if scenario.command == WHOLE { "" } else { scenario.built_with };
    let (wanted, points) = undisturbed.apply(settings);
    let spare = Mutex::new(Some(undisturbed));

    sweep(points, count, workers, |hosts: &mut Option<Trapped>, point| {
        let used = hosts.take().or_else(|| spare.lock().unwrap().take());
        let hosts = hosts.insert(used.filter(|used| (scenario.rewind)(&used.rig)).unwrap_or_else(built));
        let was_reached = hosts.converges(point, settings, &wanted);
        hosts.rig.assert_marked();
        was_reached
    });
}

/// `$KPROV_SWEEP_POINTS` makes a sweep a sample.
fn all() -> usize {
    std::env::var("KPROV_SWEEP_POINTS").map_or(usize::MAX, |count| count.parse().unwrap())
}

#[test]
fn a_preparation_that_is_cut_off_at_a_sample_of_its_steps_is_finished_by_one_rerun() {
    first_run(Trapped::blank, 4, 1);
}

#[test]
fn an_init_or_join_that_is_cut_off_at_a_sample_of_its_steps_is_finished_by_one_rerun() {
    first_run(Trapped::prepared, 1, 1);
}

#[test]
fn a_reconfiguration_that_is_cut_off_at_a_sample_of_its_steps_loses_no_restart() {
    reconfiguration(2, 1);
}

#[test]
#[ignore = "`tests/run sweep` runs it"]
fn every_step_of_a_preparation() {
    first_run(Trapped::blank, all(), 4);
}

#[test]
#[ignore = "`tests/run sweep` runs it"]
fn every_step_of_init_and_join() {
    first_run(Trapped::prepared, all(), 4);
}

#[test]
#[ignore = "`tests/run sweep` runs it"]
fn every_step_of_a_reconfiguration() {
    reconfiguration(all(), 4);
}

#[test]
#[ignore = "`tests/run sweep` runs it"]
fn every_step_of_an_upgrade() {
    day_two(&UPGRADE, all(), 3);
}

#[test]
#[ignore = "`tests/run sweep` runs it"]
fn every_step_of_a_removal() {
    day_two(&REMOVAL, all(), 3);
}

#[test]
#[ignore = "`tests/run sweep` runs it"]
fn every_step_of_a_restore() {
    day_two(&RESTORE, all(), 3);
}

#[test]
#[ignore = "`tests/run sweep` runs it"]
fn every_step_of_a_renewal() {
    day_two(&RENEWAL, all(), 3);
}

#[test]
#[ignore = "`tests/run sweep` runs it"]
fn every_step_of_a_rotation_of_cas() {
    day_two(&ROTATION, all(), 2);
}

#[test]
#[ignore = "`tests/run sweep` runs it"]
fn every_step_of_a_rotation_of_the_service_account_key() {
    day_two(&SIGNING_KEY, all(), 1);
}

#[test]
#[ignore = "`tests/run sweep` runs it"]
fn every_step_of_a_rotation_of_the_encryption_key() {
    day_two(&ENCRYPTION_KEY, all(), 1);
}
