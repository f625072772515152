//! Kills kprov, or cuts its connection, at each remote step. One rerun must end where an undisturbed run does.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use crate::rig::Rig;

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
    var/lib/kubelet var/lib/kprov ! -type d -printf '%m /%p\n' | while read -r mode path; do
    case $path in
    */pki/* | /etc/kubernetes/*.conf | */kprov/kubeadm.yaml | /var/lib/kprov/lock | /var/lib/kprov/cluster-uid | /var/lib/kprov/installed/*) sum=any ;;
    /var/lib/kprov/owned) sum=$(sort -u "$path" | cksum) ;;
    *) sum=$(cksum <"$path") ;;
    esac
    echo "$path=$mode $sum"
done
echo running=$(ps -eo comm | grep -E '^(containerd|etcd|kube-)' | sort) $(systemctl is-active containerd kubelet)
echo scheduler=$(pgrep -a kube-scheduler | grep -o ' --v=[0-9]*')
echo sysctls=$(sysctl -n net.core.somaxconn net.ipv4.ip_forward)
echo containerd is older than its file=$(find /etc/containerd/config.toml -newer /run/containerd/containerd.sock)"#;
const NODES: &str = "get nodes -o jsonpath='{range .items[*]}{.metadata.labels} {.status.capacity.pods} {.spec.unschedulable}{end}'";

type State = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, Hash)]
enum Fault {
    Kill,
    Cut,
}

#[derive(Clone, Copy, Debug, Hash)]
struct Point {
    host: &'static str,
    step: usize,
    fault: Fault,
}

struct Trapped {
    rig: Rig,
    hosts: &'static [&'static str],
    command: &'static str,
}

impl Trapped {
    fn new(hosts: &'static [&'static str], command: &'static str) -> Self {
        let rig = Rig::up(hosts);
        hosts.iter().for_each(|host| drop(rig.on(host, include_str!("../support/trap.sh"))));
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

    fn trap(&self, host: &str, file: &str) -> PathBuf {
        self.rig.path(&format!("{host}/upper/var/lib/trap/{file}"))
    }

    fn reset_traps(&self) {
        self.hosts
            .iter()
            .for_each(|host| drop(self.rig.on(host, "cd /var/lib/trap; rm -f at reached struck; : >steps")));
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
        let nodes = (self.command == WHOLE).then(|| ("nodes".into(), self.rig.kubectl(NODES)));
        self.files().into_iter().chain(nodes).collect()
    }

    /// Where an undisturbed run ends, and every point of it.
    fn apply(&self, settings: &str) -> (State, Vec<Point>) {
        self.reset_traps();
        self.rig.set(settings);
        self.rig.kprov(self.command).exits(0);
        let steps = |host| 1..=fs::read_to_string(self.trap(host, "steps")).unwrap().lines().count();
        let points = self.hosts.iter().copied().flat_map(|host| {
            steps(host)
                .flat_map(move |step| [Fault::Kill, Fault::Cut].map(|fault| Point { host, step, fault }))
        });
        (self.state(), points.collect())
    }

    /// False if this run had fewer steps, which vary a little with what happens to be ready together.
    fn disturb(&self, Point { host, step, fault }: Point) -> bool {
        self.reset_traps();
        fs::write(self.trap(host, "at"), step.to_string()).unwrap();
        let mut running = self.rig.spawn(self.command);
        while !self.trap(host, "reached").exists() {
            if running.try_wait().unwrap().is_some() {
                fs::remove_file(self.trap(host, "at")).unwrap();
                return false;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        match fault {
            Fault::Kill => running.kill().unwrap(),
            Fault::Cut => drop(self.rig.on(host, "pkill -KILL -x sshd-session")),
        }
        fs::write(self.trap(host, "struck"), "").unwrap();
        assert!(!running.wait_with_output().unwrap().status.success(), "the run did not notice");
        true
    }

    fn converges(&self, point: Point, settings: &str, wanted: &State) -> bool {
        let before = self.files();
        self.rig.set(settings);
        let was_reached = self.disturb(point);

        let own: Vec<_> = self
            .hosts
            .iter()
            .map(|host| (host, self.rig.on(host, "cat /var/lib/kprov/owned || true")))
            .collect();
        let is_own = |name: &str| {
            own.iter().any(|(host, paths)| paths.lines().any(|path| name == format!("{host} {path}")))
        };
        for (name, now) in self.files().iter().filter(|(name, _)| is_own(name)) {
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
    assert!(failed.is_empty() && converged > 0, "{failed:?}");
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
    first_run(Trapped::blank, usize::MAX, 4);
}

#[test]
#[ignore = "`tests/run sweep` runs it"]
fn every_step_of_init_and_join() {
    first_run(Trapped::prepared, usize::MAX, 4);
}

#[test]
#[ignore = "`tests/run sweep` runs it"]
fn every_step_of_a_reconfiguration() {
    reconfiguration(usize::MAX, 4);
}
