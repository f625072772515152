//! Live rows on a terminal: one for the run, and one for each host as far as the screen has room.

use std::time::{Duration, Instant};

use console::{Term, style};
use indexmap::IndexMap;
use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressStyle};

use super::clean;
use crate::engine::Event;
use crate::text::counted;

const MAX_ROWS: usize = 20;
const UPLOAD_REDRAW: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Host {
    planned: u64,
    done: u64,
    has_failed: bool,
    /// Each task at work: its summary, and what it is doing just now.
    running: IndexMap<String, (String, String)>,
}

impl Host {
    fn activity(&self) -> String {
        let uploading = self.running.values().find(|(_, doing)| doing.starts_with("upload"));
        match uploading.or(self.running.values().next()) {
            Some((summary, doing)) => {
                let more = if self.running.len() > 1 {
                    format!(" (+{})", self.running.len() - 1)
                } else {
                    String::new()
                };
                let parts: Vec<&str> = [summary, doing]
                    .into_iter()
                    .map(String::as_str)
                    .filter(|part| !part.is_empty())
                    .collect();
                clean(&(parts.join(": ") + &more))
            }
            None if self.has_failed => style("failed").for_stderr().red().to_string(),
            None if self.done >= self.planned => style("done").for_stderr().green().to_string(),
            None => style("waiting for its turn").for_stderr().dim().to_string(),
        }
    }
}

pub struct LiveRows {
    screen: MultiProgress,
    headline: Option<ProgressBar>,
    rows: Vec<ProgressBar>,
    hosts: IndexMap<String, Host>,
    phase: String,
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
            drawn: Instant::now(),
        }
    }

    fn host(&mut self, name: &str) -> &mut Host {
        self.hosts.entry(name.into()).or_default()
    }

    fn set_doing(&mut self, host: &str, task: &str, doing: String) {
        self.host(host).running.entry(task.into()).or_default().1 = doing;
    }

    fn end_task(&mut self, host: &str, task: &str) -> &mut Host {
        let host = self.host(host);
        host.running.shift_remove(task);
        host
    }

    pub fn show(&mut self, event: &Event) {
        match *event {
            Event::Phase { name } => {
                self.phase = name.into();
                self.hosts.values_mut().for_each(|host| host.running.clear());
            }
            Event::Planned { host, tasks } => self.host(host).planned += tasks as u64,
            Event::Started { host, task, summary } => {
                drop(self.host(host).running.insert(task.into(), (summary.into(), String::new())))
            }
            Event::Waiting { host, task, doing } => self.set_doing(host, task, doing.into()),
            Event::Upload { sent, total, .. } if sent < total && self.drawn.elapsed() < UPLOAD_REDRAW => {
                return;
            }
            Event::Upload { host, task, sent, total } => {
                self.set_doing(host, task, format!("upload {} of {}", HumanBytes(sent), HumanBytes(total)));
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
        let room = usize::from(Term::stderr().size().0).saturating_sub(4).clamp(1, MAX_ROWS);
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
            text += &format!(": {done} of {} done", counted(self.hosts.len(), "host"));
            text.extend((failed > 0).then(|| format!(", {failed} failed")));
            text.extend(
                (self.hosts.len() > room).then(|| format!(", {} not shown", self.hosts.len() - room)),
            );
        }
        headline.set_message(text);

        let width = shown.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
        while self.rows.len() < shown.len() {
            let style = styled("  {prefix:.bold} {bar:14.cyan/black.bright} {pos:>2}/{len:2} {wide_msg}");
            self.rows.push(self.screen.add(ProgressBar::new(0).with_style(style)));
        }
        for (row, (name, host)) in self.rows.iter().zip(shown) {
            row.set_prefix(format!("{name:width$}"));
            row.set_length(host.planned.max(host.done));
            row.set_position(host.done);
            row.set_message(host.activity());
        }
    }

    pub fn clear(&mut self) {
        for bar in self.rows.drain(..).chain(self.headline.take()) {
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
