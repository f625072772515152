//! A plan's changes as people read them, in text or Markdown: in the order of the run, and without the bulk.

use std::cell::Cell;
use std::ops::RangeInclusive;

use indexmap::IndexMap;

use crate::plan::review::{Bulk, Entry, Place, Review, Shown, ShownDiff};
use crate::text::{counted, joined};

/// More waves of the same steps than this are shown as one.
const MAX_ALIKE_WAVES: usize = 4;

// A command runs on one thread.
thread_local!(static IS_VERBOSE: Cell<bool> = const { Cell::new(false) });

/// From now on, plans show every diff exactly.
pub fn set_verbose(is_verbose: bool) {
    IS_VERBOSE.set(is_verbose);
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Item {
    pub change: Shown,
    /// What a new host's change holds and does not show, such as "2 new files".
    pub folded: Vec<String>,
}

pub struct Section {
    /// For steps that hosts take in their turns.
    pub heading: Option<String>,
    pub items: Vec<(Vec<String>, Item)>,
}

pub struct Page {
    pub sections: Vec<Section>,
    /// Whether `--verbose` would show more of a new file or object.
    pub has_folds: bool,
}

fn readable(diff: &ShownDiff) -> ShownDiff {
    let mut diff = diff.clone();
    let lines = diff.unified.lines().filter(|line| line.starts_with('+')).count();
    let remark = match diff.reading.0.for_people.take() {
        _ if diff.reading.0.bulk == Some(Bulk::Program) => {
            Some(format!("kprov's own, {}", counted(lines, "line")))
        }
        Some(unified) if !unified.is_empty() || diff.unified.is_empty() => {
            diff.unified = unified;
            None
        }
        Some(_) => Some("written differently, with the same meaning".into()),
        None => None,
    };
    if let Some(remark) = remark {
        diff.note = Some(joined(diff.note.iter().chain([&remark]), ", "));
        diff.unified.clear();
    }
    diff
}

/// On a node a new file is the edit under review. On a new host it is one of many, and only what was there matters.
fn item(change: &Shown, is_set_up: bool) -> Item {
    let mut item = Item { change: change.clone(), folded: Vec::new() };
    if IS_VERBOSE.get() {
        return item;
    }
    let (bulk, rest): (Vec<_>, Vec<_>) =
        change.diffs.iter().partition(|diff| is_set_up && diff.reading.0.bulk.is_some());
    item.change.diffs = rest.into_iter().map(readable).collect();
    if !is_set_up {
        return item;
    }
    let of = |kind| bulk.iter().filter(move |diff| diff.reading.0.bulk == Some(kind));
    let files = of(Bulk::Program).chain(of(Bulk::Settings)).count();
    let counts = [(files, "new file"), (of(Bulk::Object).count(), "new object")].into_iter();
    item.folded.extend(counts.filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun)));
    item.folded.extend(of(Bulk::Block).map(|diff| format!("a block in {}", diff.subject)));
    item.folded.extend(item.change.awaiting.take().map(|_| "known after apply".into()));
    for diff in &mut item.change.diffs {
        diff.unified =
            diff.unified.split_inclusive('\n').filter(|line| line.starts_with(['+', '-'])).collect();
    }
    item
}

/// One host's part of an entry.
#[derive(Clone, Copy)]
struct Step<'a> {
    host: &'a str,
    change: &'a Shown,
    place: Place,
}

fn steps(review: &Review) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    for Entry { hosts, change } in &review.changes {
        // What a later operation of the command will do has no place in this one's graph.
        let last = std::iter::repeat(Place { order: (usize::MAX, 0, 0), wave: None, is_set_up: false });
        let places = change.notes.0.places.iter().copied().chain(last);
        steps.extend(hosts.iter().zip(places).map(|(host, place)| Step { host, change, place }));
    }
    if !review.waves.is_empty() {
        steps.sort_by_key(|step| step.place.order);
    }
    steps
}

/// The steps of one wave, of several that are alike, or of none.
struct Stretch<'a> {
    waves: Option<RangeInclusive<usize>>,
    steps: Vec<Step<'a>>,
}

fn stretches<'a>(steps: &[Step<'a>]) -> Vec<Stretch<'a>> {
    let outline = |steps: &[Step<'a>]| {
        let summaries = steps.iter().map(|step| (step.place.wave.is_some(), &step.change.summary));
        indexmap::IndexSet::<_>::from_iter(summaries)
    };
    let join = |waves: &[&[Step<'a>]]| {
        let mut steps = waves.concat();
        let ends = steps.first().zip(steps.last());
        let range = ends.and_then(|(first, last)| Some(first.place.wave?..=last.place.wave?));
        if waves.len() > 1 {
            steps.sort_by_key(|step| step.place.order.2);
        }
        Stretch { waves: range, steps }
    };
    let waves = Vec::from_iter(steps.chunk_by(|a, b| a.place.wave == b.place.wave));
    let alike = waves.chunk_by(|a, b| !IS_VERBOSE.get() && outline(a) == outline(b));
    let joined =
        alike.flat_map(|alike| alike.chunks(if alike.len() > MAX_ALIKE_WAVES { alike.len() } else { 1 }));
    joined.map(join).collect()
}

impl Page {
    pub fn of(review: &Review) -> Self {
        let total = review.waves.len();
        let section = |Stretch { waves, steps }: Stretch| {
            let heading = waves.map(|waves| match (waves.start() + 1, waves.end() + 1) {
                (first, last) if first == last => format!("Wave {first} of {total}"),
                (first, last) => format!(
                    "Waves {first} to {last} of {total}, each through all these steps before the next"
                ),
            });
            let mut items = Vec::new();
            for task in steps.chunk_by(|a, b| a.change.task == b.change.task) {
                let mut alike: IndexMap<Item, Vec<String>> = IndexMap::new();
                for Step { host, change, place } in task {
                    alike.entry(item(change, place.is_set_up)).or_default().push((*host).into());
                }
                items.extend(alike.into_iter().map(|(item, hosts)| (hosts, item)));
            }
            Section { heading, items }
        };
        let steps = steps(review);
        let is_folded = |step: &Step| {
            let mut bulk = step.change.diffs.iter().filter_map(|diff| diff.reading.0.bulk);
            bulk.any(|bulk| bulk == Bulk::Program || step.place.is_set_up)
        };
        Self {
            has_folds: !IS_VERBOSE.get() && steps.iter().any(is_folded),
            sections: stretches(&steps).into_iter().map(section).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A task that has this index in the graph, on the workers w1 and up. In a turn, each is a wave by itself.
    fn entry(task: &str, index: usize, workers: usize, is_in_turn: bool) -> Entry {
        let mut change = Shown { task: task.into(), summary: task.into(), ..Shown::default() };
        let place = |wave| Place {
            order: if is_in_turn { (1, wave, index) } else { (index, 0, index) },
            wave: is_in_turn.then_some(wave),
            is_set_up: false,
        };
        change.notes.0.places = (0..workers).map(place).collect();
        Entry { hosts: (1..=workers).map(|number| format!("w{number}")).collect(), change }
    }

    fn rollout(workers: usize) -> Vec<String> {
        let tasks = [("fetch", false), ("drain", true), ("uncordon", true), ("store", false)];
        let changes = tasks.iter().zip(0..).map(|((task, turn), index)| entry(task, index, workers, *turn));
        let review =
            Review { changes: changes.collect(), waves: vec![Vec::new(); workers], ..Review::default() };
        let line = |section: &Section| {
            let items =
                section.items.iter().map(|(hosts, item)| format!("{} {}", hosts.concat(), item.change.task));
            joined(section.heading.iter().cloned().chain(items), "; ")
        };
        Page::of(&review).sections.iter().map(line).collect()
    }

    #[test]
    fn a_host_has_its_whole_turn_before_the_next_wave_and_many_alike_waves_are_shown_once() {
        let few = [
            "w1w2 fetch",
            "Wave 1 of 2; w1 drain; w1 uncordon",
            "Wave 2 of 2; w2 drain; w2 uncordon",
            "w1w2 store",
        ];
        assert_eq!(rollout(2), few);

        let many = rollout(5);
        assert!(
            many[1].starts_with("Waves 1 to 5 of 5")
                && many[1].ends_with("w1w2w3w4w5 drain; w1w2w3w4w5 uncordon")
        );

        set_verbose(true);
        assert_eq!([many.len(), rollout(5).len()], [3, 7]);
    }

    #[test]
    fn a_nodes_new_settings_are_shown_and_its_new_scripts_only_with_verbose() {
        let file = |name, bulk| {
            let mut diff = ShownDiff::of(name, "", "text\n", None);
            diff.reading.0.bulk = bulk;
            diff
        };
        let diffs = vec![
            file("script", Some(Bulk::Program)),
            file("patch", Some(Bulk::Settings)),
            file("yours", None),
        ];
        let change = Shown { diffs, ..Shown::default() };
        let shown = |is_set_up| {
            let diffs = item(&change, is_set_up).change.diffs.into_iter();
            joined(diffs.filter(|diff| diff.unified.contains("+text")).map(|diff| diff.subject), " ")
        };

        assert_eq!([shown(false), shown(true)], ["patch yours", "yours"]);
        assert_eq!(item(&change, true).folded, ["2 new files"]);

        set_verbose(true);
        assert_eq!([shown(false), shown(true)], ["script patch yours"; 2]);
    }

    #[test]
    fn a_file_that_is_only_written_differently_is_named_and_its_saved_diff_is_whole() {
        let diff = ShownDiff::of("a.yaml", "a: b\n", "a: 'b'\n", crate::plan::diff::Syntax::of("a.yaml"));

        let saved: ShownDiff = serde_json::from_value(serde_json::json!(diff)).unwrap();

        assert!(readable(&diff).unified.is_empty() && readable(&diff).note.unwrap().contains("same meaning"));
        assert!(saved == diff && saved.unified.contains("+a: 'b'"));
    }
}
