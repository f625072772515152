//! What helps with writing files and typing commands.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::project::Project;
use crate::support::{KPROV, in_project, run};

/// Prints whether each document on its command line fits the schema.
const JUDGE: &str = "import json, sys, jsonschema
schema = json.load(open('schema.json'))
jsonschema.Draft7Validator.check_schema(schema)
print(*(jsonschema.Draft7Validator(schema).is_valid(json.loads(text)) for text in sys.argv[1:]))";

fn verdicts(subject: &str, documents: &[String]) -> Vec<bool> {
    let project = Project::with("");
    project.write("schema.json", project.bare(&format!("schema {subject}")).exits(0).stdout);
    let documents = documents.iter().map(|text| toml::from_str::<Value>(text).unwrap().to_string());
    let judged = run(Command::new("/usr/bin/python3")
        .args(["-c", JUDGE])
        .args(documents)
        .current_dir(project.path("")));
    judged.exits(0).stdout.split_whitespace().map(|word| word == "True").collect()
}

fn files_in(folder: &str) -> Vec<String> {
    let paths = fs::read_dir(in_project(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file()).map(|path| fs::read_to_string(path).unwrap()).collect()
}

#[test]
fn the_schema_and_check_agree_on_inventories() {
    let examples = files_in("inventory-examples");
    assert_eq!(verdicts("inventory", &examples), vec![true; examples.len()]);
    let cases = [
        ("all.ssh = { bastion = 'jump', sudo_password = { env = 'A' } }", true),
        ("all.ssh.bastion = { host = 'jump', password = 'secret' }", true),
        ("all.kernel.sysctls = { 'a.b' = 1, 'a.c' = 'two' }", true),
        ("all.patches = [{ target = 'kubelet', merge = { maxPods = 1 } }]", true),
        ("addons.metrics-server = true", true),
        ("all.ssh.bastion.hots = 'jump'", false),
        ("all.ssh.password = { variable = 'A' }", false),
        ("all.ssh.port = 70000", false),
        ("all.address = '192.0.2.1'", false),
        ("all.swap = 'on'", false),
        ("all.dns.search = 'example.org'", false),
        ("roles.wroker.swap = 'keep'", false),
        ("cluster.virtual_ip.provider = 'keepalived'", false),
        ("nodes = {}", false),
    ];
    let judge = |(settings, _): (&str, bool)| {
        let project = Project::with(settings);
        (project.read("inventory.toml"), project.kprov("check").status == 0)
    };

    let (documents, checked): (Vec<String>, Vec<bool>) = cases.into_iter().map(judge).unzip();

    assert_eq!(checked, cases.map(|(_, is_valid)| is_valid));
    assert_eq!(verdicts("inventory", &documents), checked);
}

#[test]
fn the_schema_of_playbooks_takes_the_shipped_ones_and_knows_each_kinds_keys() {
    let shipped = files_in("playbooks/runbooks");
    let wrong = [
        "kind = 'fiel'",
        "kind = 'file'",
        "kind = 'drain', path = '/a'",
        "kind = 'service', name = 'a', state = 'up'",
    ];

    assert_eq!(verdicts("playbook", &shipped), [true; 3]);
    assert_eq!(
        verdicts(
            "playbook",
            &wrong.map(|keys| format!("tasks = [{{ name = 'a', resource = {{ {keys} }} }}]"))
        ),
        [false; 4]
    );
}

#[test]
fn the_key_reference_is_the_one_that_the_types_give() {
    let made = Project::with("").bare("schema keys").exits(0).says("| `ssh.bastion.host` |").stdout;

    assert!(
        made == fs::read_to_string(in_project("docs/keys.md")).unwrap(),
        "run `cargo run -- schema keys >docs/keys.md`"
    );
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = r#"source <("$0" completions bash)
        for line in 'kprov veri' 'kprov run --dry'; do
            COMP_WORDS=($line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _kprov kprov "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"
        done"#;

    assert_eq!(run(Command::new("bash").args(["-c", script, KPROV])).exits(0).stdout, "verify\n--dry-run\n");
}

#[test]
fn help_and_the_man_pages_have_the_examples() {
    let project = Project::with("");

    project
        .bare("etcd backup --help")
        .exits(0)
        .says("Examples:\n  kprov etcd backup inventory.toml")
        .omits("restore");
    project.bare("man").exits(0).says(".TH kprov 1").says("Exit status");
    project.bare("man --out pages").exits(0);

    assert!(project.read("pages/kprov-run.1").contains("os\\-update \\-\\-dry\\-run"));
}

#[test]
fn a_terminal_gets_colours_unless_no_color_is_set() {
    let project = Project::with("all.swap = 'on'");
    let on_terminal = |no_color: &str| {
        let line = format!("{KPROV} check inventory.toml; {KPROV} --help");
        let mut script = Command::new("env");
        script.args(["-i", "TERM=xterm"]).args(no_color.split_whitespace()).args([
            "script",
            "-qc",
            &line,
            "/dev/null",
        ]);
        run(script.current_dir(project.path(""))).says("unknown value")
    };

    on_terminal("").says("\x1b[31m");
    on_terminal("NO_COLOR=1").omits("\x1b[");
}
