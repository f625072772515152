//! The open connections, and looking at hosts and the cluster through them.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use indexmap::IndexSet;
use tokio::sync::Mutex;

use super::event::{Event, Observer};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::identity::ClusterIdentity;
use crate::facts::probe::parse_files;
use crate::facts::{ClusterView, Machine, Observation, Placement, Probe, Survey, paths};
use crate::shell::{Output, Script};
use crate::transport::{Connector, Process, SHORT, Session};

#[derive(Default)]
pub struct Locks {
    pub holder: String,
    pub held: BTreeMap<String, Process>,
}

pub struct Fleet<'a> {
    pub connector: Rc<Connector>,
    pub sessions: BTreeMap<&'a str, Session<'a>>,
    /// How many hosts are worked on at once.
    pub parallel: usize,
    pub tell: Observer<'a>,
    pub(super) locks: Mutex<Locks>,
    /// The workers that the run goes on without, each with the reason.
    given_up: RefCell<BTreeMap<String, Diagnostic>>,
    /// What a playbook has collected, by its name in the archive. It is not masked yet.
    pub collected: RefCell<BTreeMap<String, String>>,
    /// The cluster that the run began on, if its API answered.
    pub identity: OnceCell<ClusterIdentity>,
    /// The latest look at the cluster, and when it began.
    view: Mutex<Option<(Instant, Result<Rc<ClusterView>>)>>,
    /// Likewise for its pods.
    placement: Mutex<Option<(Instant, Result<Rc<Placement>>)>>,
}

/// Each file task asks for a record that few of them have, and naming them all would double the request.
/// A lone probe runs beside other tasks, which may be writing to that folder, so it names its own.
fn paths_to_read(probes: &[Probe]) -> BTreeSet<&str> {
    let paths = probes.iter().flat_map(|probe| &probe.paths).map(String::as_str);
    let is_folded = |path: &str| probes.len() > 1 && path.starts_with(paths::FILE_RECORD);
    paths.map(|path| if is_folded(path) { paths::RECORDS } else { path }).collect()
}

/// Runs the probes in one round trip, but for the slow ones. What several of them ask for is looked at once.
pub async fn observe_on(session: &Session<'_>, probes: &[Probe]) -> Result<Vec<Observation>> {
    let paths = paths_to_read(probes);
    let show = (!paths.is_empty()).then(|| Script::new("show_files").args(paths));
    let stats: BTreeSet<&String> = probes.iter().flat_map(|probe| &probe.stats).collect();
    let stat = (!stats.is_empty()).then(|| sh!("stat").over(stats));
    let commands = probes.iter().flat_map(|probe| &probe.commands).map(|(_, script)| script);
    let scripts: IndexSet<&Script> = show.iter().chain(&stat).chain(commands).collect();
    let slow = probes.iter().filter(|probe| probe.is_slow && probes.len() > 1);
    let slow: HashSet<&Script> = slow.flat_map(|probe| &probe.commands).map(|(_, script)| script).collect();
    let run = async |script: &&Script| match slow.contains(script) {
        true => session.run_long(script, SHORT).await,
        false => session.run((*script).clone()).await,
    };
    let outputs = try_join_all(scripts.iter().map(run)).await?;
    let output_of =
        |script: &Script| scripts.get_index_of(script).and_then(|index| outputs.get(index)).cloned();
    let read = |shown: Output| parse_files(&shown.or_fail_quietly("cannot read the host's files")?.stdout);
    let files = match (read(show.as_ref().and_then(output_of).unwrap_or_default()), &show) {
        // kubeadm or the kubelet may have been writing one of them.
        (Err(_), Some(show)) => read(session.run(show.clone()).await?)?,
        (files, _) => files?,
    };
    let stats = stat.as_ref().and_then(output_of).unwrap_or_default().text();
    let stats: BTreeMap<&str, &str> = stats.split('\0').filter_map(|line| line.rsplit_once('\n')).collect();
    let observation = |probe: &Probe| Observation {
        files: files
            .iter()
            .filter(|(path, _)| probe.covers(path))
            .map(|(path, file)| (path.clone(), file.clone()))
            .collect(),
        stats: probe
            .stats
            .iter()
            .filter_map(|path| Some((path.clone(), (*stats.get(&**path)?).into())))
            .collect(),
        outputs: probe
            .commands
            .iter()
            .filter_map(|(name, script)| Some((*name, output_of(script)?)))
            .collect(),
        is_of_host: true,
        ..Observation::default()
    };
    Ok(probes.iter().map(observation).collect())
}

impl<'a> Fleet<'a> {
    pub fn new(connector: Rc<Connector>, parallel: usize, tell: Observer<'a>) -> Self {
        Self {
            connector,
            parallel,
            tell,
            sessions: BTreeMap::new(),
            locks: Mutex::default(),
            given_up: RefCell::default(),
            collected: RefCell::default(),
            identity: OnceCell::new(),
            view: Mutex::default(),
            placement: Mutex::default(),
        }
    }

    pub fn session(&self, host: &str) -> Result<&Session<'a>> {
        self.sessions.get(host).ok_or_else(|| Diagnostic::new("the host is not connected").on(host))
    }

    /// Goes on without a worker. The run cannot do without any other host, so that one's error comes back.
    pub(super) fn give_up(&self, machine: Machine, error: Diagnostic) -> Result<()> {
        if machine.host.holds_cluster_state() {
            return Err(error);
        }
        (self.tell)(Event::Failed { error: &error });
        self.given_up.borrow_mut().insert(machine.name().into(), error);
        Ok(())
    }

    pub(super) fn has_given_up(&self, machine: Machine) -> bool {
        self.given_up.borrow().contains_key(machine.name())
    }

    /// Why hosts were given up. They have been told already.
    pub fn given_up(&self) -> Vec<Diagnostic> {
        self.given_up.borrow().values().cloned().collect()
    }

    pub async fn observe(&self, host: &str, probe: Probe) -> Result<Observation> {
        Ok(observe_on(self.session(host)?, &[probe]).await?.pop().unwrap_or_default())
    }

    /// Where pods have run at some moment after `since`. Those who ask together share one listing.
    pub async fn placement(&self, survey: &Survey<'_>, since: Instant) -> Result<Rc<Placement>> {
        let mut latest = self.placement.lock().await;
        if let Some((_, placement)) = latest.as_ref().filter(|(began, _)| *began >= since) {
            return placement.clone();
        }
        let began = Instant::now();
        let look = async {
            let lead = self.session(&survey.lead.name)?;
            let [nodes, pods, budgets, volumes] =
                Placement::scripts(&survey.kubectl()).map(|list| lead.run(list));
            Placement::parse(tokio::try_join!(nodes, pods, budgets, volumes)?.into()).map(Rc::new)
        };
        latest.insert((began, Box::pin(look).await.map_err(|error| error.on(&survey.lead.name)))).1.clone()
    }

    /// As `placement`, where the last few seconds do not matter. The steps of one drain then share a listing.
    pub async fn recent_placement(&self, survey: &Survey<'_>) -> Result<Rc<Placement>> {
        let now = Instant::now();
        self.placement(survey, now.checked_sub(Duration::from_secs(3)).unwrap_or(now)).await
    }

    /// After a drain, no earlier listing is recent.
    pub(super) async fn forget_placement(&self) {
        self.placement.lock().await.take();
    }

    /// What the last look showed, if the API answered it.
    pub async fn latest_view(&self) -> Option<Rc<ClusterView>> {
        self.view.lock().await.as_ref()?.1.clone().ok()
    }

    /// The cluster as it has been at some moment after `since`. Those who ask together share one request.
    pub async fn view(&self, survey: &Survey<'_>, since: Instant) -> Result<Rc<ClusterView>> {
        let absent = || Diagnostic::new("the host is not connected").on(&survey.lead.name);
        self.view_from(survey.machine(survey.lead).ok_or_else(absent)?, since).await
    }

    pub async fn view_from(&self, lead: Machine<'_>, since: Instant) -> Result<Rc<ClusterView>> {
        let mut latest = self.view.lock().await;
        if let Some((_, view)) = latest.as_ref().filter(|(began, _)| *began >= since) {
            return view.clone();
        }
        let began = Instant::now();
        let look = async {
            let list = ClusterView::list(lead.kubectl(), lead.inventory.hosts.len());
            let seen = self.observe(lead.name(), Probe::paths([paths::CA]).command("objects", list)).await?;
            let listed = seen
                .printed_or("objects", "the API does not answer")
                .map_err(|error| error.on(lead.name()))?;
            ClusterView::parse(listed.as_bytes(), seen.text(paths::CA)).map(Rc::new)
        };
        latest.insert((began, look.await)).1.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_file_tasks_read_their_records_as_one_folder_and_a_lone_one_reads_only_its_own() {
        let probe =
            |name: &str| Probe::paths([format!("/etc/{name}"), format!("{}{name}", paths::FILE_RECORD)]);
        let probes = [probe("a"), probe("b")];

        assert_eq!(paths_to_read(&probes), ["/etc/a", "/etc/b", paths::RECORDS].into());
        assert_eq!(paths_to_read(&probes[..1]), ["/etc/a", "/var/lib/kprov/applied/file-a"].into());
    }
}
