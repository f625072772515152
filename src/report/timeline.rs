//! Where a run's time went: its critical path for `--timings`, and all of it for `--trace`.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{clean, duration, masked_json};
use crate::engine::Event;

/// Less than this share of the run is not worth a row.
const SMALLEST_SHARE: f64 = 0.005;

struct Span {
    host: String,
    what: String,
    began: Duration,
    ended: Duration,
}

pub struct Timeline {
    start: Instant,
    /// In the order of their ends.
    spans: Vec<Span>,
    phases: Vec<(String, Duration)>,
}

thread_local! {
    static RECORDED: RefCell<Option<Timeline>> = const { RefCell::new(None) };
}

pub fn begin() {
    RECORDED.set(Some(Timeline { start: Instant::now(), spans: Vec::new(), phases: Vec::new() }));
}

pub(super) fn record(event: &Event) {
    RECORDED.with_borrow_mut(|timeline| {
        let Some(Timeline { start, spans, phases }) = timeline else { return };
        match *event {
            Event::Phase { name } => phases.push((name.into(), start.elapsed())),
            Event::Took { host, what, began } => spans.push(Span {
                host: host.into(),
                what: what.into(),
                began: began.saturating_duration_since(*start),
                ended: start.elapsed(),
            }),
            _ => {}
        }
    });
}

pub fn end() -> Option<Timeline> {
    RECORDED.take()
}

impl Timeline {
    /// Work begins as soon as it may, so what it waited for is what ended last before it began.
    fn critical_path(&self) -> Vec<&Span> {
        let (mut path, mut earlier) = (Vec::new(), &self.spans[..]);
        while let Some((last, rest)) = earlier.split_last() {
            path.push(last);
            earlier = &rest[..rest.partition_point(|span| span.ended <= last.began)];
        }
        path.reverse();
        path
    }

    pub fn text(&self) -> String {
        let total = self.start.elapsed().as_secs_f64();
        let seconds = |span: &Span| span.ended.saturating_sub(span.began).as_secs_f64();
        let mut path = self.critical_path();
        path.retain(|span| seconds(span) >= total * SMALLEST_SHARE);
        let width = path.iter().map(|span| span.host.len()).max().unwrap_or_default();
        let row = |span: &&Span| {
            let Span { host, what, began, .. } = span;
            format!("{:8.2}s {:8.2}s  {host:width$}  {what}\n", began.as_secs_f64(), seconds(span))
        };
        let rest = (total - path.iter().map(|span| seconds(span)).sum::<f64>()).max(0.0);
        clean(&format!(
            "Critical path of {}:\n       at      took\n{}{rest:18.2}s  in shorter steps and between steps\n",
            duration(total),
            path.iter().map(row).collect::<String>()
        ))
    }

    /// In the Trace Event Format, with a process for each host. Slices of one thread may not overlap.
    pub fn trace(&self) -> Value {
        let slice = |process: usize, thread: usize, name: &str, began: Duration, ended: Duration| {
            let [began, ended] = [began, ended].map(|moment| moment.as_micros() as u64);
            json!({"ph": "X", "pid": process + 1, "tid": thread + 1, "name": name, "ts": began, "dur": ended.saturating_sub(began)})
        };
        let ends = self.phases.iter().skip(1).map(|(_, began)| *began).chain([self.start.elapsed()]);
        let phases = self.phases.iter().zip(ends);
        let mut events: Vec<Value> =
            phases.map(|((name, began), ended)| slice(0, 0, name, *began, ended)).collect();

        // When each of a host's threads is free again. No host has a name with a space.
        let mut hosts: IndexMap<&str, Vec<Duration>> = [("the run", Vec::new())].into();
        let mut threads: IndexMap<(usize, usize), ()> = [((0, 0), ())].into();
        for Span { host, what, began, ended } in &self.spans {
            let entry = hosts.entry(host);
            let (process, lanes) = (entry.index(), entry.or_default());
            let lane = lanes.iter().position(|free| free <= began).unwrap_or(lanes.len());
            lanes.resize(lanes.len().max(lane + 1), Duration::ZERO);
            lanes[lane] = *ended;
            // Perfetto wants a thread's number to be unique in the whole trace.
            events.push(slice(process, threads.insert_full((process, lane), ()).0, what, *began, *ended));
        }
        events.extend(hosts.keys().enumerate().map(|(process, name)| {
            json!({"ph": "M", "pid": process + 1, "name": "process_name", "args": {"name": name}})
        }));
        masked_json(&json!({"traceEvents": events}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_critical_path_follows_what_each_step_waited_for_across_hosts() {
        let span = |(host, what, began, ended): (&str, &str, u64, u64)| Span {
            host: host.into(),
            what: what.into(),
            began: Duration::from_secs(began),
            ended: Duration::from_secs(ended),
        };
        let spans = [
            ("cp1", "prepare", 0, 3),
            ("w1", "prepare", 0, 8),
            ("cp1", "init", 3, 10),
            ("cp1", "routes", 10, 11),
            ("w1", "join", 10, 14),
        ];
        let timeline = Timeline { start: Instant::now(), spans: spans.map(span).into(), phases: Vec::new() };

        let path: Vec<_> = timeline.critical_path().iter().map(|span| (&*span.host, &*span.what)).collect();

        assert_eq!(path, [("cp1", "prepare"), ("cp1", "init"), ("w1", "join")]);
    }
}
