//! A saved plan is compared by its words, so those of an older kprov are brought up to date.

use super::review::Review;

/// How a summary or an `awaiting` used to begin, and how it begins now.
const REWORDED: [(&str, &str); 6] = [
    ("mend the add-on ", "repair the add-on "),
    ("begin its turn;", "begin its maintenance;"),
    ("give pods a bridge in the node's range", "give pods a bridge in the node's pod CIDR"),
    ("the node to be given a pod range", "the node to be given a pod CIDR"),
    ("every node to be given a pod range", "every node to be given a pod CIDR"),
    ("the new nodes to be given pod ranges", "the new nodes to be given pod CIDRs"),
];

pub fn update(mut saved: Review) -> Review {
    let changes = saved.changes.iter_mut().map(|entry| &mut entry.change);
    for text in changes.flat_map(|change| change.awaiting.iter_mut().chain([&mut change.summary])) {
        if let Some((old, new)) = REWORDED.iter().find(|(old, _)| text.starts_with(old)) {
            text.replace_range(..old.len(), new);
        }
    }
    saved
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn saved_with(repair: &str, awaiting: &str) -> Review {
        let change = |task: &str, summary: &str, awaiting: Option<&str>| {
            json!({"hosts": ["cp1"], "task": task, "summary": summary, "awaiting": awaiting,
                   "restarts": [], "drains": false, "diffs": [], "warnings": []})
        };
        let changes = [change("demo", repair, None), change("routes", "route", Some(awaiting))];
        serde_json::from_value(json!({"format": 1, "cluster": "test", "changes": changes})).unwrap()
    }

    #[test]
    fn a_plan_that_was_saved_in_older_words_still_holds() {
        let saved = saved_with("mend the add-on demo", "the new nodes to be given pod ranges");
        let now = |repair| saved_with(repair, "the new nodes to be given pod CIDRs");

        assert_eq!(now("repair the add-on demo").confirm_is(&saved), Ok(()));
        assert!(now("repair the add-on other").confirm_is(&saved).is_err());
    }
}
