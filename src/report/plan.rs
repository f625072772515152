//! A plan, in words and diffs.

use console::{Style, Term};
use indexmap::IndexSet;

use super::page::{Item, Page, Section};
use super::{clean, headline, host_list, wrapped};
use crate::operation::Preview;
use crate::plan::review::{Review, Shown};
use crate::resource::eviction::Concern;
use crate::text::{counted, joined};

/// Above the question of a plan that is longer, the headline is out of sight.
const SCREEN_LINES: usize = 20;
pub const FOLDED: &str = "New files and objects are folded; --verbose shows them.";

/// Colours and line breaks follow the stream that the text is for.
struct Printer {
    plain: Style,
    terminal: Term,
    shows_diffs: bool,
}

/// The plan that goes with a question, on stderr.
pub fn text(review: &Review, plain: &Style) -> String {
    let printer = Printer { plain: plain.clone(), terminal: Term::stderr(), shows_diffs: true };
    let text = printer.plan(review);
    let is_long = text.lines().count() > SCREEN_LINES;
    text + &totals(review) + &printer.prose(if is_long { headline::effects(review) } else { Vec::new() })
}

/// The workloads that need a second look, a line each, and then those that simply move.
fn impact(change: &Shown) -> impl Iterator<Item = String> {
    let name = |one: &Concern| match one.pods {
        1 => one.workload.clone(),
        pods => format!("{} ({pods} pods)", one.workload),
    };
    let (plain, flagged): (Vec<&Concern>, Vec<_>) =
        change.impact.iter().partition(|one| one.flags.is_empty());
    let moving = (!plain.is_empty()).then(|| format!("moves: {}", joined(plain.into_iter().map(name), ", ")));
    flagged.into_iter().map(move |one| format!("! {}: {}", name(one), one.flags.join("; "))).chain(moving)
}

/// Without diffs, each change is one line.
pub fn of_preview(preview: &Preview, shows_diffs: bool) -> String {
    let printer = Printer { plain: Style::new(), terminal: Term::stdout(), shows_diffs };
    let found = [("drift", &preview.drift), ("blocker", &preview.blockers)];
    let found =
        found.iter().flat_map(|(kind, all)| all.iter().map(|one| super::diagnostics::in_result(kind, one)));
    printer.plan(&preview.review) + &found.collect::<String>() + &closing(preview)
}

/// It says that the cluster matches only if all of it was seen to.
pub fn closing(preview: &Preview) -> String {
    let (cluster, mut text) = (&preview.review.cluster, totals(&preview.review));
    if !preview.drift.is_empty() {
        let ways = counted(preview.drift.len(), "way");
        text += &format!("Cluster {cluster} differs from the inventory in {ways} that apply cannot fix.\n");
    }
    if !preview.blockers.is_empty() {
        text += &format!("A run would refuse, for {}.\n", counted(preview.blockers.len(), "blocker"));
    }
    if !preview.missed_hosts.is_empty() {
        text += &format!(
            "The plan is incomplete: {} could not be looked at.\n",
            host_list(&preview.missed_hosts)
        );
    }
    if let Some(tasks) = &preview.unknown_tasks {
        text += &format!(
            "The plan is incomplete: the API does not answer, so nothing is known of {}.\n",
            tasks.join(", ")
        );
    }
    if let Some(meaning) = preview.if_empty.as_ref().filter(|_| text.is_empty()) {
        return format!("No changes: {meaning}.\n");
    }
    match (text.is_empty(), preview.is_partial) {
        (true, false) => format!("No changes: cluster {cluster} matches the inventory.\n"),
        (true, true) => {
            format!("No changes: what was selected of cluster {cluster} matches the inventory.\n")
        }
        (false, _) => text,
    }
}

fn totals(review: &Review) -> String {
    if review.changes.is_empty() {
        return String::new();
    }
    let hosts: IndexSet<&String> = review.changes.iter().flat_map(|entry| &entry.hosts).collect();
    let changes = review.changes.iter().map(|entry| entry.hosts.len()).sum();
    let restarted =
        match review.changes.iter().map(|entry| entry.hosts.len() * entry.change.restarts.len()).sum() {
            0 => String::new(),
            count => format!(", {}", counted(count, "restart")),
        };
    format!("Plan: {} on {}{restarted}.\n", counted(changes, "change"), counted(hosts.len(), "host"))
}

pub fn title(hosts: &[String], change: &Shown) -> String {
    format!("{}: {}", if hosts.len() > 40 { host_list(hosts) } else { hosts.join(", ") }, change.summary)
}

/// Such as " (2 new files)".
pub fn folded(item: &Item) -> String {
    if item.folded.is_empty() { String::new() } else { format!(" ({})", item.folded.join(", ")) }
}

fn restarts(hosts: &[String], change: &Shown) -> Option<String> {
    let how = if change.notes.0.rolls && hosts.len() > 1 { " (rolling)" } else { "" };
    (!change.restarts.is_empty()).then(|| format!("{}{how}", change.restarts.join(", ")))
}

/// What a reader must know of a change even without its diffs.
pub fn remarks(hosts: &[String], change: &Shown) -> impl Iterator<Item = String> {
    let reasons = change.reasons.iter().map(|reason| format!("reason: {reason}"));
    reasons
        .chain(impact(change))
        .chain(restarts(hosts, change).map(|restarts| format!("restarts: {restarts}")))
        .chain(change.warnings.iter().map(|warning| format!("warning: {warning}")))
}

impl Printer {
    fn line(&self, line: &str) -> String {
        wrapped(line, 4, &self.terminal)
    }

    fn prose(&self, lines: Vec<String>) -> String {
        lines.iter().map(|line| self.line(&clean(line))).collect()
    }

    /// All but the totals.
    fn plan(&self, review: &Review) -> String {
        let page = Page::of(review);
        let head = Some(self.prose(headline::lines(review))).filter(|head| !head.is_empty());
        let blocks = head.into_iter().chain(page.sections.iter().map(|section| self.section(section)));
        let hint = (page.has_folds && self.shows_diffs).then(|| self.line(FOLDED));
        blocks.map(|block| block + "\n").chain(hint).collect()
    }

    fn section(&self, Section { heading, items }: &Section) -> String {
        let style = self.plain.clone().bold().cyan();
        let heading =
            heading.iter().map(|heading| self.line(&style.apply_to(format!("{heading}:")).to_string()));
        let entry = |(hosts, item): &(Vec<String>, Item)| match self.shows_diffs {
            true => self.entry(hosts, item),
            false => {
                let remarks: String =
                    remarks(hosts, &item.change).map(|remark| format!("; {remark}")).collect();
                clean(&format!("{} [{}]{remarks}\n", title(hosts, &item.change), item.change.task))
            }
        };
        heading.chain(items.iter().map(entry)).collect()
    }

    fn entry(&self, hosts: &[String], item: &Item) -> String {
        let (plain, change) = (&self.plain, &item.change);
        let mut text = self.line(&format!(
            "{} {}",
            plain.clone().bold().apply_to(clean(&title(hosts, change))),
            plain.clone().dim().apply_to(clean(&format!("[{}]{}", change.task, folded(item))))
        ));
        let reasons = change.reasons.iter().map(|reason| format!("reason: {reason}"));
        let awaiting =
            change.awaiting.iter().map(|awaiting| format!("known after apply: it waits for {awaiting}"));
        text += &self
            .prose(reasons.chain(awaiting).chain(impact(change)).map(|line| format!("  {line}")).collect());
        for diff in &change.diffs {
            let note = diff.note.iter().map(|note| format!(" ({note})")).collect::<String>();
            text +=
                &self.line(&format!("  {}{note}", plain.clone().underlined().apply_to(clean(&diff.subject))));
            text += &diff_text(&diff.unified, plain);
        }
        let caution = |label, said: &str| {
            self.line(&format!("  {} {}", plain.clone().yellow().apply_to(label), clean(said)))
        };
        text.extend(restarts(hosts, change).map(|restarts| caution("restarts:", &restarts)));
        text.extend(change.warnings.iter().map(|warning| caution("warning:", warning)));
        text
    }
}

pub fn diff_text(unified: &str, plain: &Style) -> String {
    let line = |line: &str| {
        let style = match line.chars().next() {
            Some('+') => plain.clone().green(),
            Some('-') => plain.clone().red(),
            Some('@') => plain.clone().dim(),
            _ => plain.clone(),
        };
        format!("    {}\n", style.apply_to(line))
    };
    clean(unified).lines().map(line).collect()
}
