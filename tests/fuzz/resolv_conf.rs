use crate::resource::dns::lists::{Kind, Lists};
use crate::resource::dns::resolv_conf::{edit, parse};

pub fn takes_an_edit_and_keeps_the_rest(file: &[u8]) {
    let before = parse(file);
    let added = [(Kind::Search, "new.example"), (Kind::Nameserver, "192.0.2.9"), (Kind::Options, "rotate")];
    let firsts: Lists =
        Kind::ALL.into_iter().filter_map(|kind| Some((kind, *before.of(kind).first()?))).collect();
    let (added, fewer) = (Lists::from_iter(added), before.minus(&firsts));

    assert_eq!(edit(file, &before), file);
    for wanted in [before.plus(&added), fewer.plus(&added.minus(&firsts)), fewer] {
        let edited = edit(file, &wanted);
        let after = parse(&edited);
        for kind in Kind::ALL {
            assert_eq!(after.of(kind), wanted.of(kind));
        }
        let mut kept = other_lines(&edited);
        assert!(other_lines(file).all(|line| kept.any(|other| other == line)));
    }
}

fn other_lines(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    let keywords = ["search", "domain", "nameserver", "options"];
    let is_setting = move |line: &[u8]| keywords.iter().any(|keyword| line.starts_with(keyword.as_bytes()));
    file.split(|byte| *byte == b'\n').filter(move |line| !line.is_empty() && !is_setting(line))
}
