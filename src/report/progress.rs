//! The engine's events as they happen: live rows on a terminal, plain lines in a pipe, or JSON.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use indicatif::{MultiProgress, ProgressDrawTarget};

use super::live::LiveRows;
use super::notices::{self, Level};
use super::{clean, clock, duration, json_line, log, password, rollout, timeline, to_stderr};
use crate::diagnostic::Diagnostic;
use crate::engine::{Event, Limit};
use crate::text::joined;
use crate::transport::AskSecret;

pub struct Progress {
    screen: MultiProgress,
    live: Option<RefCell<LiveRows>>,
    emits_json: bool,
    phases: RefCell<Vec<(String, Instant)>>,
    /// A wait is told again and again, and printed once.
    waits_printed: RefCell<HashSet<String>>,
}

/// Puts a question to the operator. With no terminal there is nobody to ask.
pub type Ask = Arc<dyn Fn(String) -> bool + Send + Sync>;

fn has_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

fn yes_or_no(question: &str) -> bool {
    to_stderr(&format!("{} [y/N] ", clean(question)));
    let answer = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

fn limit(Limit { length, ends }: Limit) -> String {
    let length = humantime::format_duration(Duration::from_secs(length.as_secs_f64().round() as u64));
    format!(", for up to {length} (until {})", clock(ends))
}

impl Progress {
    pub fn new(emits_json: bool) -> Self {
        let screen = MultiProgress::new();
        if super::capture::is_on() {
            screen.set_draw_target(indicatif::ProgressDrawTarget::hidden());
        }
        let live = (!screen.is_hidden() && !emits_json).then(|| RefCell::new(LiveRows::new(screen.clone())));
        Self { screen, live, emits_json, phases: RefCell::default(), waits_printed: RefCell::default() }
    }

    pub fn asker(&self) -> Option<Ask> {
        let screen = self.screen.clone();
        let ask = move |question: String| {
            let _turn = super::capture::turn_to_ask();
            screen.suspend(|| yes_or_no(&question))
        };
        has_terminal().then(|| Arc::new(ask) as Ask)
    }

    /// Like `asker`, but the screen stays free for other hosts' lines. Holding it would stop the run's heartbeats.
    pub async fn ask_meanwhile(&self, question: &str) -> bool {
        let _ = self.screen.clear();
        self.screen.set_draw_target(ProgressDrawTarget::hidden());
        let answer = tokio::task::spawn_blocking({
            let question = question.to_owned();
            move || yes_or_no(&question)
        });
        let is_yes = answer.await.unwrap_or(false);
        self.screen.set_draw_target(ProgressDrawTarget::stderr());
        is_yes
    }

    pub fn secret_asker(&self) -> Option<AskSecret> {
        let screen = self.screen.clone();
        let ask = move |question: String| screen.suspend(|| password::ask(&question).ok());
        has_terminal().then(|| Arc::new(ask) as AskSecret)
    }

    pub fn print(&self, text: &str) {
        self.screen.suspend(|| to_stderr(text));
    }

    pub fn phase(&self, name: &str) {
        self.tell(Event::Phase { name });
    }

    pub fn warn(&self, warning: &Diagnostic) {
        self.tell(Event::Warning { warning });
    }

    pub fn tell(&self, event: Event) {
        timeline::record(&event);
        if matches!(event, Event::Took { .. }) {
            return;
        }
        let is_partial_upload = matches!(event, Event::Upload { sent, total, .. } if sent < total);
        if !is_partial_upload {
            log::write(&event);
        }
        if self.emits_json && !is_partial_upload {
            json_line(&event);
        }
        match event {
            Event::Phase { name } => {
                self.print(&notices::repeats());
                self.phases.borrow_mut().push((name.into(), Instant::now()));
            }
            Event::Step { doing } if !self.emits_json => {
                self.waits_printed.take();
                self.print(&clean(&format!("==> {doing}\n")));
            }
            Event::Failed { error } => self.print(&notices::add(Level::Error, error)),
            Event::Warning { warning } => self.print(&notices::add(Level::Warning, warning)),
            _ => {}
        }
        match &self.live {
            Some(live) => live.borrow_mut().show(&event),
            None if self.emits_json => {}
            None => self.print_plainly(&event),
        }
    }

    fn print_plainly(&self, event: &Event) {
        let line = match event {
            Event::Changed { host, summary, seconds, .. } => {
                format!("{host}: done: {summary} ({})\n", duration(*seconds))
            }
            Event::Rollout { task, done, total, seconds_left } if *done > 0 => {
                format!("{}\n", rollout(*task, *done, *total, *seconds_left))
            }
            Event::Waiting { host, doing, phase, until, .. } => {
                let line = joined([*host, *doing].iter().chain(phase), ": ");
                if !self.waits_printed.borrow_mut().insert(line.clone()) {
                    return;
                }
                line + &until.map(limit).unwrap_or_default() + "\n"
            }
            _ => return,
        };
        to_stderr(&clean(&line));
    }

    /// Clears the screen of live rows, and returns each phase's seconds.
    pub fn finish(&self) -> IndexMap<String, f64> {
        self.live.iter().for_each(|live| live.borrow_mut().clear());
        self.print(&notices::repeats());
        let phases = self.phases.borrow();
        let ends = phases.iter().skip(1).map(|(_, began)| *began).chain([Instant::now()]);
        let mut timings = IndexMap::new();
        for ((name, began), end) in phases.iter().zip(ends) {
            *timings.entry(name.clone()).or_default() += (end - *began).as_millis() as f64 / 1000.0;
        }
        timings
    }
}
