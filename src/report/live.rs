//! Live rows on a terminal: one for the run, and one for each host as far as the screen has room.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use console::{Term, style, truncate_str};
use indexmap::IndexMap;
use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressState, ProgressStyle};

use super::{clean, clock, rollout};
use crate::engine::Event;
use crate::text::{counted, joined};

const MAX_ROWS: usize = 20;
/// What a row's counts, time and spaces take.
const FIXED_COLUMNS: usize = 15;
const UPLOAD_REDRAW: Duration = Duration::from_millis(100);

struct Running {
    summary: String,
    /// What it is doing just now.
    doing: Option<String>,
    until: Option<SystemTime>,
    began: Instant,
}

#[derive(Default)]
struct Host {
    planned: u64,
    done: u64,
    has_failed: bool,
    running: IndexMap<String, Running>,
}

impl Host {
    fn foremost(&self) -> Option<&Running> {
        let is_upload =
            |task: &&Running| task.doing.as_ref().is_some_and(|doing| doing.starts_with("upload"));
        self.running.values().find(is_upload).or(self.running.values().next())
    }

    /// Where `room` is short the summary goes first, and the deadline stays.
    fn activity(&self, room: usize) -> String {
        let Some(Running { summary, doing, until, .. }) = self.foremost() else {
            let state = match () {
                () if self.has_failed => style("failed").red(),
                () if self.done >= self.planned => style("done").green(),
                () => style("waiting for its turn").dim(),
            };
            return state.for_stderr().to_string();
        };
        let mut end: String = until.iter().map(|until| format!(", until {:.5}", clock(*until))).collect();
        end.extend((self.running.len() > 1).then(|| format!(" (+{})", self.running.len() - 1)));
        let room = room.saturating_sub(end.len());
        let whole = joined([summary].into_iter().chain(doing).filter(|part| !part.is_empty()), ": ");
        let short =
            doing.as_deref().filter(|_| whole.len() > room).map(|doing| doing.trim_start_matches("running "));
        truncate_str(&clean(short.unwrap_or(&whole)), room, "…").into_owned() + &end
    }
}

/// When a row's task began. The row reads it whenever it is drawn, so that the time runs between events.
type Stopwatch = Arc<Mutex<Option<Instant>>>;

fn new_row(screen: &MultiProgress, bar_width: usize) -> (ProgressBar, Stopwatch) {
    let stopwatch = Stopwatch::default();
    let read = stopwatch.clone();
    let took = move |_: &ProgressState, text: &mut dyn std::fmt::Write| {
        let seconds = read.lock().ok().and_then(|began| *began).map(|began| began.elapsed().as_secs());
        let _ = match seconds {
            Some(seconds @ 60..) => write!(text, "{}m{:02}s", seconds / 60, seconds % 60),
            Some(seconds) => write!(text, "{seconds}s"),
            None => Ok(()),
        };
    };
    let bar = format!("{{bar:{bar_width}.cyan/black.bright}}");
    let style = styled(&format!("{{prefix:.bold}} {bar} {{pos:>2}}/{{len:2}} {{took:>6.dim}} {{wide_msg}}"));
    let row = screen.add(ProgressBar::new(0).with_style(style.with_key("took", took)));
    row.enable_steady_tick(Duration::from_secs(1));
    (row, stopwatch)
}

pub struct LiveRows {
    screen: MultiProgress,
    headline: Option<ProgressBar>,
    rows: Vec<(ProgressBar, Stopwatch)>,
    hosts: IndexMap<String, Host>,
    phase: String,
    /// How far the rollout under way has got.
    rollout: Option<String>,
    drawn: Instant,
}

fn styled(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template)
        .unwrap_or_else(|_| ProgressStyle::default_bar())
        .progress_chars("━╸─")
}

impl LiveRows {
    pub fn new(screen: MultiProgress) -> Self {
        Self {
            screen,
            headline: None,
            rows: Vec::new(),
            hosts: IndexMap::new(),
            phase: String::new(),
            rollout: None,
            drawn: Instant::now(),
        }
    }

    fn host(&mut self, name: &str) -> &mut Host {
        self.hosts.entry(name.into()).or_default()
    }

    fn set_doing(&mut self, host: &str, task: &str, doing: String, until: Option<SystemTime>) {
        let unnamed = || Running { summary: String::new(), doing: None, until: None, began: Instant::now() };
        let running = self.host(host).running.entry(task.into()).or_insert_with(unnamed);
        (running.doing, running.until) = (Some(doing), until);
    }

    fn end_task(&mut self, host: &str, task: &str) -> &mut Host {
        let host = self.host(host);
        host.running.shift_remove(task);
        host
    }

    pub fn show(&mut self, event: &Event) {
        match *event {
            Event::Phase { name } => {
                (self.phase, self.rollout) = (name.into(), None);
                self.hosts.values_mut().for_each(|host| host.running.clear());
            }
            Event::Planned { host, tasks } => self.host(host).planned += tasks as u64,
            Event::Started { host, task, summary } => {
                let running =
                    Running { summary: summary.into(), doing: None, until: None, began: Instant::now() };
                self.host(host).running.insert(task.into(), running);
            }
            Event::Waiting { host, task, doing, phase, until } => self.set_doing(
                host,
                task,
                joined([doing].into_iter().chain(phase), ": "),
                until.map(|limit| limit.ends),
            ),
            Event::Rollout { task, done, total, seconds_left } => {
                self.rollout = (done < total).then(|| clean(&rollout(task, done, total, seconds_left)))
            }
            Event::Upload { sent, total, .. } if sent < total && self.drawn.elapsed() < UPLOAD_REDRAW => {
                return;
            }
            Event::Upload { host, task, sent, total } => {
                self.set_doing(
                    host,
                    task,
                    format!("upload {} of {}", HumanBytes(sent), HumanBytes(total)),
                    None,
                );
            }
            Event::Changed { host, task, .. } | Event::Unchanged { host, task } => {
                self.end_task(host, task).done += 1
            }
            Event::Failed { error } => match (&error.host, &error.task) {
                (Some(host), Some(task)) => self.end_task(host, task).has_failed = true,
                _ => return,
            },
            Event::Step { .. } | Event::Warning { .. } | Event::Took { .. } => return,
        }
        self.draw();
    }

    fn draw(&mut self) {
        self.drawn = Instant::now();
        let headline = self.headline.get_or_insert_with(|| {
            let bar = self
                .screen
                .add(ProgressBar::no_length().with_style(styled("{spinner:.cyan} {elapsed:>3} {wide_msg}")));
            bar.enable_steady_tick(Duration::from_millis(120));
            bar
        });
        let (lines, columns) = Term::stderr().size();
        let room = usize::from(lines).saturating_sub(4).clamp(1, MAX_ROWS);
        let mut shown: Vec<(&String, &Host)> = self.hosts.iter().collect();
        if shown.len() > room {
            shown.sort_by_key(|(_, host)| {
                (!host.has_failed, host.running.is_empty(), host.done >= host.planned)
            });
            shown.truncate(room);
        }
        let count = |is: fn(&Host) -> bool| self.hosts.values().filter(|host| is(host)).count();
        let (done, failed) =
            (count(|host| host.done >= host.planned && !host.has_failed), count(|host| host.has_failed));
        let mut text = style(&self.phase).for_stderr().bold().to_string();
        if self.phase == "change" {
            match &self.rollout {
                Some(rollout) => text = style(rollout).for_stderr().bold().to_string(),
                None => text += &format!(": {done} of {} done", counted(self.hosts.len(), "host")),
            }
            text.extend((failed > 0).then(|| format!(", {failed} failed")));
            text.extend(
                (self.hosts.len() > room).then(|| format!(", {} not shown", self.hosts.len() - room)),
            );
        }
        headline.set_message(text);

        let width = shown.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
        let bar_width = if columns < 100 { 5 } else { 14 };
        while self.rows.len() < shown.len() {
            self.rows.push(new_row(&self.screen, bar_width));
        }
        let room = usize::from(columns).saturating_sub(width + bar_width + FIXED_COLUMNS);
        for ((row, stopwatch), (name, host)) in self.rows.iter().zip(shown) {
            *stopwatch.lock().unwrap_or_else(PoisonError::into_inner) =
                host.foremost().map(|task| task.began);
            row.set_prefix(format!("{name:width$}"));
            row.set_length(host.planned.max(host.done));
            row.set_position(host.done);
            row.set_message(host.activity(room));
        }
    }

    pub fn clear(&mut self) {
        for bar in self.rows.drain(..).map(|(row, _)| row).chain(self.headline.take()) {
            bar.finish_and_clear();
            self.screen.remove(&bar);
        }
    }
}

impl Drop for LiveRows {
    fn drop(&mut self) {
        self.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_row_loses_its_summary_and_then_its_end_but_never_its_deadline() {
        let (now, mut host) = (SystemTime::now(), Host::default());
        let doing = Some("waiting for etcd".into());
        let running =
            Running { summary: "configure it".into(), doing, until: Some(now), began: Instant::now() };
        host.running.insert("task".into(), running);
        let until = format!(", until {:.5}", clock(now));

        let rows = [60, 30, 21].map(|room| host.activity(room).strip_suffix(&until).unwrap().to_owned());

        assert_eq!(rows, ["configure it: waiting for etcd", "waiting for etcd", "waiting…"]);
    }
}
