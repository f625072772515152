//! The shared history, and two operators with a clone each.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::rig::Rig;
use crate::support::{Ran, eventually, merged, run};

/// Enough of an `apply` to change a host, and no cluster.
const APPLY: &str = "apply --yes --tags sysctls";
const MESSAGE: &str = "it's \"$(touch /run/ran)\" \\c `id`\nsecond line";

fn git(rig: &Rig, words: &str) {
    let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
    run(rig.outside("git").args(identity).args(words.split(' '))).exits(0);
}

/// Each operator's folder has their name.
fn command_of(rig: &Rig, operator: &str, words: &str) -> Command {
    let (name, flags) = words.split_once(' ').unwrap_or((words, ""));
    let mut command = rig.outside(&rig.program);
    command.args([name, &format!("{operator}/inventory.toml")]).args(flags.split_whitespace());
    command.env("USER", operator).env_remove("GITHUB_ACTOR").env_remove("GITLAB_USER_LOGIN");
    command
}

fn by(rig: &Rig, operator: &str, words: &str) -> Ran {
    run(&mut command_of(rig, operator, words))
}

fn write(rig: &Rig, operator: &str, backlog: u32) {
    let text =
        format!("include = ['../inventory.toml']\nall.kernel.sysctls.'net.core.somaxconn' = {backlog}\n");
    fs::create_dir_all(rig.path(operator)).unwrap();
    fs::write(rig.path(operator).join("inventory.toml"), text).unwrap();
}

fn commit(rig: &Rig, operator: &str, backlog: u32) {
    write(rig, operator, backlog);
    git(rig, &format!("-C {operator} add inventory.toml"));
    git(rig, &format!("-C {operator} commit -q -m {backlog}"));
}

fn runs(rig: &Rig) -> Vec<Value> {
    rig.kprov("history --output json").exits(0).json()["runs"].as_array().unwrap().clone()
}

fn column(runs: &[Value], name: &str) -> String {
    runs.iter().map(|run| run[name].to_string().replace('"', "")).collect::<Vec<_>>().join(" ")
}

#[test]
fn two_operators_share_a_history_and_neither_undoes_the_others_run_unawares() {
    let rig = Rig::up(&["cp1"]);
    git(&rig, "init -q -b main ada");
    commit(&rig, "ada", 5001);
    git(&rig, "clone -q ada bob");
    rig.kprov("history").exits(0).says("No run is recorded");
    by(&rig, "ada", APPLY).exits(0);
    commit(&rig, "ada", 5002);
    run(command_of(&rig, "ada", APPLY).args(["--message", MESSAGE])).exits(0);
    let before = rig.tree("cp1");

    // Behind, diverged, and with no Git.
    by(&rig, "bob", APPLY).exits(2).says("would undo run").says("by ada@").says("--allow-older");
    by(&rig, "bob", "plan --tags sysctls").exits(0).says("warning: this checkout would undo run");
    commit(&rig, "bob", 5003);
    by(&rig, "bob", APPLY).exits(2).says("not an ancestor");
    write(&rig, "eve", 5001);
    by(&rig, "eve", "plan --tags sysctls").exits(0).says("this undoes run").says("somaxconn\": 5002 -> 5001");
    by(&rig, "ada", APPLY).exits(0).says("no changes");
    assert_eq!(rig.tree("cp1"), before);

    // On purpose, ahead with a revert, and dirty.
    by(&rig, "bob", &format!("{APPLY} --allow-older")).exits(0);
    git(&rig, "-C ada fetch -q ../bob main");
    git(&rig, "-C ada reset -q --hard FETCH_HEAD");
    commit(&rig, "ada", 5002);
    by(&rig, "ada", APPLY).exits(0).omits("undo");
    git(&rig, "-C bob pull -q");
    git(&rig, "-C ada checkout -q -b topic");
    write(&rig, "ada", 5004);
    by(&rig, "ada", APPLY).exits(0);
    by(&rig, "bob", APPLY).exits(2).says("not committed");

    // Squashed, and then shallow.
    commit(&rig, "ada", 5005);
    by(&rig, "ada", APPLY).exits(0);
    git(&rig, "-C ada checkout -q main");
    git(&rig, "-C ada merge -q --squash topic");
    git(&rig, "-C ada commit -q -m squashed");
    commit(&rig, "ada", 5006);
    git(&rig, "clone -q --no-local --depth 1 ada ci");
    by(&rig, "ci", APPLY).exits(0).omits("undo");

    let all = runs(&rig);
    let names = all.iter().map(|run| run["who"].as_str().unwrap().split('@').next().unwrap());
    assert_eq!(Vec::from_iter(names), ["ada", "ada", "bob", "ada", "ada", "ada", "ci"]);
    assert_eq!(column(&all, "clean"), "true true true true false true true");
    assert_eq!(column(&all, "outcome"), ["succeeded"; 7].join(" "));
    assert_eq!(all[1]["message"], MESSAGE);
    rig.on("cp1", "test ! -e /run/ran");
    let second = all[1]["id"].as_str().unwrap();
    rig.kprov("history").exits(0).says(second).says("-dirty").says("`id` second line");
    rig.kprov(&format!("history {second}")).exits(0).says("somaxconn\": 5001 -> 5002");
    rig.kprov(&format!("history {second} --inventory")).exits(0).says("\"net.core.somaxconn\" = 5002");
    rig.kprov("history nothing").exits(2).says("has no run `nothing`");

    // A record that cannot be read stops the next run, and one that cannot be written does not.
    write(&rig, "ci", 5007);
    rig.on("cp1", "echo damaged >/var/lib/kprov/history/00000000.json");
    by(&rig, "ci", APPLY).exits(1).says("cannot tell whether this would undo");
    rig.kprov("history").exits(1).says(second).says("00000000.json");
    rig.on("cp1", "rm -r /var/lib/kprov/history; touch /var/lib/kprov/history");
    by(&rig, "ci", APPLY).exits(0).says("this run is not recorded");
    assert_eq!(rig.on("cp1", "sysctl -n net.core.somaxconn"), "5007");
}

const SECRETS: &str = "all.registries.'registry.test' = { username = 'me', password = 'planted-inline' }
    all.vars.api_token = 'planted-var'";
const PLAYBOOK: &str = "vars.word = 'none'
    tasks = [{ name = 'wait', hosts = 'cp1', resource = { kind = 'command', run = 'touch /run/began; until [ -e /run/go ]; do sleep 0.1; done' } }]";

fn kill_a_run(rig: &Rig) {
    fs::write(rig.path("book.toml"), PLAYBOOK).unwrap();
    let mut killed = rig.spawn("run book.toml --yes --var word=planted-flag --message CHG-7:planted-inline");
    eventually("the task has begun", || rig.try_on("cp1", "test -e /run/began").status == 0);

    assert_eq!(runs(rig).last().unwrap()["outcome"], "running");
    let refused = rig.kprov("certs renew --yes").exits(1).omits("planted");
    refused.says("`kprov run inventory.toml book.toml").says("\"CHG-7:********\", kprov ");
    killed.kill().unwrap();
    killed.wait().unwrap();
    rig.on("cp1", "touch /run/go");
    ["cp1", "cp2"].iter().for_each(|host| drop(rig.on(host, "flock -w 70 /var/lib/kprov/lock true")));
}

fn look_at_several(rig: &Rig) {
    let text = fs::read_to_string(rig.path("inventory.toml")).unwrap();
    fs::write(rig.path("same.toml"), &text).unwrap();
    fs::write(rig.path("other.toml"), merged(&text, "cluster.name = 'other'")).unwrap();

    let alone = rig.kprov("status").exits(0).stdout;
    let both = rig.kprov("status same.toml").exits(0).stdout;
    assert_eq!(both, format!("==> inventory.toml <==\n{alone}\n==> same.toml <==\n{alone}"));
    let result = rig.kprov("doctor other.toml --output json").exits(1).json();
    assert_eq!(column(result["clusters"].as_array().unwrap(), "ok"), "true false");
    let metrics = rig.kprov("doctor same.toml --output prometheus").exits(0);
    assert_eq!(metrics.stdout.matches("# HELP kprov_healthy ").count(), 1);
    metrics.says("kprov_healthy{inventory=\"same.toml\",cluster=\"test\"} 1");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn the_history_outlives_a_killed_run_a_control_plane_and_a_restore_and_holds_no_secret() {
    let rig = Rig::with_network(&["cp1", "cp2"]);
    rig.set(SECRETS);
    rig.kprov("apply").exits(0);
    kill_a_run(&rig);
    let early = runs(&rig);
    assert_eq!(column(&early, "outcome"), "succeeded unfinished");

    rig.kprov("remove cp2 --yes").exits(0);
    rig.on("cp2", "test ! -e /var/lib/kprov");
    rig.kprov("apply --yes --rejoin cp2").exits(0);
    let replaced = runs(&rig);
    assert_eq!((&replaced[..2], replaced.len()), (&early[..], 4));
    rig.kprov("etcd backup --out backup.tar").exits(0);
    look_at_several(&rig);

    // Only the new control plane is left, and its etcd has no quorum.
    rig.reinstall("cp1");
    assert_eq!(runs(&rig), replaced);
    rig.reinstall("cp2");
    rig.kprov("etcd restore backup.tar --yes").exits(0);
    let restored = runs(&rig);
    assert_eq!(restored[..4], replaced);
    assert_eq!(column(&restored[4..], "outcome"), "succeeded");

    let stored = ["cp1", "cp2"].map(|host| rig.on(host, "cat /var/lib/kprov/history/*"));
    assert!(stored[0] == stored[1] && !stored[0].contains("planted"), "{stored:?}");
    let first = restored[0]["id"].as_str().unwrap();
    rig.kprov(&format!("history {first} --inventory")).exits(0).says("registry.test").omits("planted");
    let unpack = r#"sed 's/.*"packed_settings":"\([^"]*\)".*/\1/' /var/lib/kprov/history/"#;
    let settings = rig.on("cp1", &format!("{unpack}{first}.json | base64 -d | gzip -d"));
    assert!(settings.contains("registry.test") && !settings.contains("planted"), "{settings}");
}
