use std::path::Path;

use serde_json::json;

use crate::diagnostic::Findings;
use crate::facts::Observation;
use crate::facts::probe::File;
use crate::history::run::{Ending, FORMAT, Run};
use crate::history::settings::{self, Edit};
use crate::history::store::{FOLDER, History, MAX_RUNS, STAGED};
use crate::inventory::Inventory;

fn run(order: u64, outcome: Ending) -> Run {
    Run { format: FORMAT, id: format!("{order:08x}"), order, outcome, ..Run::default() }
}

fn holding(folder: &str, files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Observation {
    let file = |(id, bytes): (String, Vec<u8>)| {
        (format!("{folder}{id}.json"), File { mode: 0o600, bytes: bytes.into() })
    };
    Observation { files: files.into_iter().map(file).collect(), ..Observation::default() }
}

fn keeping(folder: &str, runs: &[Run]) -> Observation {
    holding(folder, runs.iter().map(|run| (run.id.clone(), run.bytes())))
}

/// The orders of the runs that a host's update writes, and of those that it deletes.
fn update(history: &History, host: &str, new: &Run) -> [Vec<u64>; 2] {
    let script = history.update(host, new).to_string();
    let orders = |text: &str| {
        text.split(FOLDER).skip(1).map(|rest| u64::from_str_radix(&rest[..8], 16).unwrap()).collect()
    };
    let (written, deleted) = script.split_once("rm -f").unwrap();
    [orders(written), orders(deleted)]
}

#[test]
fn each_control_plane_gets_what_it_lacks_and_a_finished_copy_wins() {
    let mut history = History::default();
    history.add("cp1", Ok(keeping(FOLDER, &[run(2, Ending::Unfinished)])));
    history.add("cp2", Ok(keeping(FOLDER, &[run(2, Ending::Failed)])));
    history.add("cp3", Ok(keeping(STAGED, &[run(1, Ending::Succeeded), run(2, Ending::Unfinished)])));
    let new = run(3, Ending::Unfinished);

    assert_eq!(history.runs(), [&run(1, Ending::Succeeded), &run(2, Ending::Failed)]);
    assert_eq!(update(&history, "cp2", &new), [vec![3, 1], vec![]]);
    for host in ["cp1", "cp3", "blank"] {
        assert_eq!(update(&history, host, &new), [vec![3, 1, 2], vec![]]);
    }
}

#[test]
fn the_oldest_runs_go_by_count_and_by_size_but_not_the_last_that_applied() {
    for (count, padding, deleted) in [(MAX_RUNS as u64 + 2, 0, vec![1, 2]), (12, 200_000, vec![1])] {
        let padded = |order| Run {
            applies: order == 0,
            command: "x".repeat(padding),
            ..run(order, Ending::Succeeded)
        };
        let mut history = History::default();
        history.add("cp1", Ok(keeping(FOLDER, &Vec::from_iter((0..count).map(padded)))));

        assert_eq!(update(&history, "cp1", &run(999, Ending::Unfinished)), [vec![999], deleted]);
    }
}

#[test]
fn a_damaged_or_newer_record_is_a_gap_unless_another_copy_is_whole() {
    let files = [("00000001", "{"), ("00000002", "{"), ("00000003", r#"{"format": 2}"#)];
    let mut history = History::default();
    history.add("cp1", Ok(holding(FOLDER, files.map(|(id, text)| (id.into(), text.into())))));
    history.add("cp2", Ok(keeping(FOLDER, &[run(1, Ending::Succeeded)])));

    let gaps = Vec::from_iter(history.gaps().map(|gap| gap.message.clone()));

    assert_eq!(
        gaps,
        [format!("cannot read {FOLDER}00000002.json"), "a newer kprov recorded run 00000003".into()]
    );
    assert_eq!(update(&history, "cp1", &run(4, Ending::Unfinished)), [vec![4, 1], vec![]]);
}

#[test]
fn a_record_that_would_be_too_large_counts_the_edits_that_it_leaves_out() {
    let edit = Edit { key: "k".repeat(1000), before: None, after: Some(json!(1)) };

    let run = Run { edits: vec![edit; 1000], ..run(1, Ending::Unfinished) }.bounded();

    assert_eq!((run.edits.len(), run.edits_left_out), (250, 750));
}

#[test]
fn an_empty_table_is_a_setting_until_it_has_keys() {
    let before = json!({"addons": {"a": {}, "b": {}}, "labels": {"x.io/y": "1"}});
    let after = json!({"addons": {"a": {"wait": false}, "c": {}}, "labels": {"x.io/y": "2"}});

    assert_eq!(
        Vec::from_iter(settings::edits(&before, &after).iter().map(Edit::to_string)),
        [
            "addons.a.wait: not set -> false",
            "addons.b: {} -> not set",
            "addons.c: not set -> {}",
            r#"labels."x.io/y": "1" -> "2""#
        ]
    );
}

#[test]
fn the_settings_hold_no_secret_however_it_is_written() {
    let text = "cluster = { name = 'lab', kubernetes = '1.34.3', encrypt_secrets = true }
        hosts.keycloak = { address = '192.0.2.11', roles = ['control-plane'], ssh.key = 'id', ssh.sudo_password = 'Zq' }
        all.ssh.password.command = ['echo', 'planted-1']
        all.vars = { db_secret_name = 'planted-2', url = 'https://me:planted-3@example.com', pool = 'ntp' }
        [addons.cert-manager]
        secrets.A = 'planted-4'
        values = { secrets.a = ['planted-5'], pinPassword = 424242, env = [{ name = 'API_TOKEN', value = 'planted-6' }] }";
    let inventory =
        Inventory::from_text(text, Path::new("inventory.toml"), &mut Findings::default()).unwrap();

    let kept = settings::of(&inventory);

    for secret in ["planted", "Zq", "424242"] {
        assert!(!kept.to_string().contains(secret), "{kept}");
    }
    let host = &kept["hosts"]["keycloak"];
    assert_eq!(
        [&host["address"], &host["ssh"]["key"], &kept["all"]["vars"]["pool"]],
        ["192.0.2.11", "id", "ntp"]
    );
}
