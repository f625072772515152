//! Mistakes in add-ons that show without a cluster or a download.

use super::AddOn;
use crate::diagnostic::{Diagnostic, Findings, Result};

pub fn check(add_ons: Vec<AddOn>, findings: &mut Findings) {
    for mut add_on in add_ons {
        if let Err(error) = add_on.local_content().and_then(|content| add_on.fill(content, false)) {
            findings.error(add_on.blame(error));
        }
    }
}

/// Each after those that it depends on, and otherwise as they were listed.
pub fn in_order(mut waiting: Vec<AddOn>) -> Result<Vec<AddOn>> {
    let names: Vec<String> = waiting.iter().map(|add_on| add_on.name.clone()).collect();
    for (index, add_on) in waiting.iter().enumerate() {
        if names[..index].contains(&add_on.name) {
            let error =
                Diagnostic::new(format!("two add-ons are named {}, one of them by kprov", add_on.name));
            return Err(add_on.blame(error.hint("rename yours")));
        }
        if let Some(unknown) =
            add_on.settings.depends_on.iter().find(|name| !names.iter().any(|one| *one == ***name))
        {
            let error = Diagnostic::new(format!("it depends on `{unknown}`, which is no add-on"));
            return Err(add_on.blame(error.suggest(unknown, names.iter().map(String::as_str))));
        }
    }
    let mut sorted = Vec::new();
    while !waiting.is_empty() {
        let awaited = |add_on: &AddOn| {
            waiting
                .iter()
                .position(|other| add_on.settings.depends_on.iter().any(|name| **name == *other.name))
        };
        if let Some(free) = waiting.iter().position(|add_on| awaited(add_on).is_none()) {
            sorted.push(waiting.remove(free));
            continue;
        }
        // Each waits for another, so following them comes round.
        let mut path = indexmap::IndexSet::new();
        let mut next = 0;
        while path.insert(next) {
            next = awaited(&waiting[next]).unwrap_or(next);
        }
        let cycle = path.iter().skip_while(|index| **index != next).chain([&next]);
        let cycle = crate::text::joined(cycle.map(|index| &waiting[*index].name), " -> ");
        let error = Diagnostic::new(format!("the add-ons depend on each other: {cycle}"));
        return Err(waiting[next].blame(error.hint("take one out of a `depends_on`")));
    }
    Ok(sorted)
}
