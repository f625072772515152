use std::collections::BTreeSet;

use crate::diagnostic::Findings;
use crate::inventory::Inventory;
use crate::inventory::select::select;

const INVENTORY: &str = r#"
cluster = { name = "test", kubernetes = "1.34.3" }
groups.gpu = {}
hosts.cp1 = { address = "192.0.2.11", roles = ["control-plane", "worker"] }
hosts.w1 = { address = "192.0.2.21", roles = ["worker"], groups = ["gpu"] }
hosts."w10.example" = { address = "192.0.2.22", roles = ["worker"] }
"#;

thread_local! {
    static HOSTS: Option<Inventory> = Inventory::from_text(INVENTORY, "hosts.toml".as_ref(), &mut Findings::default());
}

fn names(limit: &str) -> Option<BTreeSet<String>> {
    HOSTS.with(|inventory| {
        let hosts = select(inventory.as_ref()?, &[limit.into()]).ok()?;
        Some(hosts.iter().map(|host| host.name.clone()).collect())
    })
}

/// No spelling reaches a host that no term names, or one that a term leaves out.
pub fn selects_what_its_terms_select(limit: &[u8]) {
    let Ok(limit) = str::from_utf8(limit) else { return };
    let (negated, plain): (Vec<_>, Vec<_>) = limit.split(',').partition(|term| term.trim().starts_with('!'));
    let union = |terms: Vec<&str>| -> Option<BTreeSet<String>> {
        Some(terms.into_iter().map(names).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
    };
    let negated = negated.iter().map(|term| &term.trim()[1..]).collect::<Vec<_>>();
    // Alone, the rest of `!!a` or `! a` would be read as another term.
    let is_malformed = negated.iter().any(|name| name.starts_with('!') || name.trim() != *name);
    let chosen = union(if plain.is_empty() { vec!["all"] } else { plain });
    let wanted = chosen.zip(union(negated)).map(|(chosen, left_out)| &chosen - &left_out);

    assert!(names("all").is_some());
    assert_eq!(names(limit), wanted.filter(|hosts| !hosts.is_empty() && !is_malformed));
}
