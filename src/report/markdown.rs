//! A plan as a comment for a pull or merge request, with each change's diffs folded.

use super::page::{Item, Page, Section};
use super::{clean, headline, plan};
use crate::diagnostic::{Diagnostic, Findings};
use crate::operation::Preview;

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_BYTES: usize = 60_000;

/// Text from a host or a file must make no markup, and mention nobody.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' => " ".into(),
        '&' | '<' | '>' | '*' | '_' | '`' | '[' | ']' | '\\' | '|' | '~' | '$' => {
            format!("&#{};", u32::from(c))
        }
        '@' => "@&#8203;".into(),
        other => other.to_string(),
    };
    clean(text).chars().map(escape).collect()
}

fn fenced(diff: &str) -> String {
    let diff = clean(diff);
    let fence = "`".repeat(diff.split(|c| c != '`').map(str::len).max().unwrap_or_default().max(2) + 1);
    format!("{fence}diff\n{}\n{fence}\n\n", diff.trim_end())
}

fn notice(label: &str, diagnostic: &Diagnostic) -> String {
    let place = diagnostic.location.as_ref().map(ToString::to_string);
    let parts = [place, diagnostic.host.clone(), Some(diagnostic.in_one_line())].into_iter().flatten();
    let hint = diagnostic.hint.iter().map(|hint| format!(" ({hint})")).collect::<String>();
    format!("- **{label}:** {}\n", escaped(&(parts.collect::<Vec<_>>().join(": ") + &hint)))
}

fn notices(found: &Findings, drift: &[Diagnostic], blockers: &[Diagnostic]) -> String {
    let labelled =
        [("Error", &found.errors[..]), ("Blocker", blockers), ("Drift", drift), ("Warning", &found.warnings)];
    let lines: String =
        labelled.iter().flat_map(|(label, all)| all.iter().map(|one| notice(label, one))).collect();
    if lines.is_empty() { lines } else { lines + "\n" }
}

fn change(hosts: &[String], item: &Item, shows_diffs: bool) -> String {
    let mut line = escaped(&(plan::title(hosts, &item.change) + &plan::folded(item)));
    line.extend(plan::remarks(hosts, &item.change).map(|remark| format!("<br>{}", escaped(&remark))));
    if !shows_diffs || item.change.diffs.is_empty() {
        return format!("- {line}\n\n");
    }
    let mut text = format!("<details><summary>{line}</summary>\n\n");
    for diff in &item.change.diffs {
        let note = diff.note.iter().map(|note| format!(" ({note})")).collect::<String>();
        text += &format!("{}\n\n", escaped(&format!("{}{note}", diff.subject)));
        text.extend((!diff.unified.is_empty()).then(|| fenced(&diff.unified)));
    }
    text + "</details>\n\n"
}

fn section(Section { heading, items }: &Section, shows_diffs: bool) -> String {
    let changes = items.iter().map(|(hosts, item)| change(hosts, item, shows_diffs));
    // A rule ends the last wave.
    let rule = heading.iter().map(|_| "---\n\n".into());
    heading.iter().map(|heading| format!("#### {heading}\n\n")).chain(changes).chain(rule).collect()
}

fn cut(text: String) -> String {
    let end = text[..text.floor_char_boundary(MAX_BYTES)].rfind('\n').filter(|_| text.len() > MAX_BYTES);
    end.map_or(text.clone(), |end| format!("{}\n\nThe rest does not fit in a comment.\n", &text[..end]))
}

pub fn of_plan(preview: &Preview, found: &Findings, shows_diffs: bool) -> String {
    let (outline, page) = (headline::lines(&preview.review), Page::of(&preview.review));
    let totals: String = outline
        .iter()
        .map(|line| line.trim())
        .chain(plan::closing(preview).lines())
        .chain((page.has_folds && shows_diffs).then_some(plan::FOLDED))
        .map(|line| format!("{}\n\n", escaped(line)))
        .collect();
    let head = format!(
        "### kprov plan: cluster {}\n\n{totals}{}",
        preview.review.cluster,
        notices(found, &preview.drift, &preview.blockers)
    );
    let changes = |diffs| page.sections.iter().map(|one| section(one, diffs)).collect::<String>();
    match head.clone() + &changes(shows_diffs) {
        whole if whole.len() <= MAX_BYTES => whole,
        _ => cut(format!(
            "{head}The diffs do not fit in a comment; `kprov plan` prints them.\n\n{}",
            changes(false)
        )),
    }
}

pub fn of_failure(found: &Findings) -> String {
    cut(format!("### kprov plan failed\n\n{}", notices(found, &[], &[])))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::review::{Entry, Review, Shown, ShownDiff};

    fn comment(summary: &str, unified: String) -> String {
        let diffs = vec![ShownDiff { subject: "/etc/file".into(), unified, ..ShownDiff::default() }];
        let change = Shown { summary: summary.into(), diffs, ..Shown::default() };
        let changes = vec![Entry { hosts: vec!["w1".into()], change }];
        let review = Review { format: 1, cluster: "test".into(), changes, ..Review::default() };
        of_plan(&Preview { review, ..Preview::default() }, &Findings::default(), true)
    }

    #[test]
    fn a_files_text_cannot_end_its_fence_or_its_fold() {
        let text = comment("</summary> @team", "+````\n".into());

        assert_eq!((text.matches("</summary>").count(), text.matches("`````").count()), (1, 2));
        assert!(!text.contains("@team"));
    }

    #[test]
    fn diffs_that_are_too_long_for_a_comment_are_left_out_and_the_change_is_not() {
        let text = comment("write it", "+line\n".repeat(20_000));

        assert!(text.len() < 1000 && text.contains("w1: write it"), "{text}");
    }
}
