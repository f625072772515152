use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::lists::{Edits, Kind, Lists};
use super::{network_manager, resolv_conf};
use crate::facts::Observation;
use crate::resource::Change;

fn search(domains: &[impl AsRef<str>]) -> Lists {
    domains.iter().map(|domain| (Kind::Search, domain)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 256, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn adding_domains_to_any_file_loses_nothing_and_settles_at_once(
        file in r"((search|domain) [a-d]( [a-d])?( # note)?\r?\n|nameserver 192\.0\.2\.[1-4]\n|options ndots:2\n|# é\n|\n){0,6}",
        added in prop::collection::vec("[a-f]", 0..4),
    ) {
        let asked = Edits { add: search(&added), remove: Lists::default() };
        let before = resolv_conf::parse(file.as_bytes());

        let (merged, made) = asked.merge(&before, &Edits::default());
        let edited = resolv_conf::edit(file.as_bytes(), &merged);

        let after = resolv_conf::parse(&edited);
        for kind in Kind::ALL {
            let wanted = before.plus(&asked.add);
            prop_assert_eq!(after.of(kind), wanted.of(kind));
        }
        prop_assert_eq!(&resolv_conf::edit(&edited, &asked.merge(&after, &made).0), &edited);
        let undone = Edits::default().merge(&after, &made).0;
        prop_assert_eq!(undone.of(Kind::Search), before.of(Kind::Search));
    }
}

#[test]
fn an_empty_search_line_does_not_hide_the_one_before() {
    let file = b"search a\nsearch \n";

    let edited = resolv_conf::edit(file, &resolv_conf::parse(file).plus(&search(&["b"])));

    assert_eq!(edited, b"search a b\nsearch \n");
}

#[test]
fn a_domain_goes_into_network_managers_profile_and_the_leases_own_stays() {
    let profile = "connection.uuid:u\nipv4.dns-search:\nDHCP4.OPTION[3]:domain_name = corp.example.com";
    let seen = Observation::default().with_output("NetworkManager profile", profile);
    let asked = Edits { add: search(&["lab.example.org"]), remove: Lists::default() };
    let mut change = Change::default();

    network_manager::merge(&asked, &Edits::default(), "eth0", &mut change, &seen).unwrap();

    assert!(change.diffs[0].after.starts_with("ipv4.dns-search: corp.example.com,lab.example.org\n"));
    assert_eq!(change.edits().count(), 0);
}
