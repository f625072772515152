//! kprov's own parsers, each with what must hold for any input. `tests/fuzz/run` drives them with libFuzzer.
//!
//! This is a module of the library, since the parsers are not public.

mod ansible;
mod probe_output;
mod resolv_conf;
mod selection;
mod ssh;

/// `seeds/NAME/` holds the inputs that the fuzzer starts from.
fn target(name: &str) -> fn(&[u8]) {
    match name {
        "ansible-ini" => ansible::ini,
        "ansible-yaml" => ansible::yaml,
        "host-selection" => selection::selects_what_its_terms_select,
        "known-hosts" => ssh::known_hosts,
        "probe-output" => probe_output::is_read_whole_or_refused,
        "resolv-conf" => resolv_conf::takes_an_edit_and_keeps_the_rest,
        "ssh-options" => ssh::options,
        _ => unreachable!("there is no target {name}"),
    }
}

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    static CHOSEN: std::sync::LazyLock<fn(&[u8])> =
        std::sync::LazyLock::new(|| target(&std::env::var("KPROV_FUZZ_TARGET").unwrap_or_default()));
    CHOSEN(input);
});

#[test]
fn every_parser_holds_to_its_rules_on_its_seeds() {
    let seeds = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fuzz/seeds")).min_depth(2);
    let seeds: Vec<_> = seeds.into_iter().map(|entry| entry.unwrap().into_path()).collect();

    assert!(!seeds.is_empty());
    for seed in seeds {
        println!("{}", seed.display());
        let name = seed.parent().unwrap().file_name().unwrap().to_string_lossy();
        target(&name)(&std::fs::read(&seed).unwrap());
    }
}
