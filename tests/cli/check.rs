use crate::project::Project;
use crate::support::in_project;

const FAULTY: &str = r#"[cluster]
name = ""
kubernetes = "1.34.3"
cert_sanz = ["a.example"]

[network]
pod_subnets = ["10.96.0.0/12"]

[hosts.W_1]
address = "192.0.2.11"
roles = ["worker"]
taints = ["gpu=yes:NoSchedul"]

[hosts.w2]
address = "192.0.2.11"
roles = ["worker"]
labels = { "a b" = "c" }
"#;

#[test]
fn every_mistake_is_reported_in_one_go_with_its_line_and_a_suggestion() {
    let report = Project::exactly(FAULTY).kprov("check --output json").exits(2);

    let errors = report.json()["errors"].as_array().unwrap().clone();
    let found: Vec<_> = errors
        .iter()
        .map(|error| (error["location"]["line"].as_u64().unwrap(), error["message"].as_str().unwrap()))
        .collect();
    let wanted = [
        (2, "empty"),
        (4, "cert_sanz"),
        (7, "overlaps"),
        (9, "no control plane"),
        (9, "node name"),
        (12, "taint"),
        (15, "duplicate address"),
        (17, "label"),
    ];
    for (line, text) in wanted {
        assert!(
            found.iter().any(|(at, message)| *at == line && message.contains(text)),
            "{line} {text} in {found:#?}"
        );
    }
    assert_eq!(found.len(), wanted.len(), "{found:#?}");
    assert!(errors.iter().all(|error| error["hint"].is_string()));
    report.says("inventory.toml:4").says("did you mean `cert_sans`?").says("`gpu=yes:NoSchedule`");
}

#[test]
fn a_host_defined_twice_does_not_hide_other_mistakes() {
    let inventory = format!("{}\n[hosts.w2]\nroles = []\n", FAULTY);

    Project::exactly(inventory).kprov("check").exits(2).says("`w2` is defined twice").says("cert_sanz");
}

#[test]
fn a_bad_inventory_stops_every_command_with_status_2() {
    let project = Project::exactly(FAULTY);

    for command in ["apply", "plan", "verify", "kubeconfig", "exec -- true", "show", "graph"] {
        project.kprov(command).exits(2).says("cert_sanz");
    }
}

#[test]
fn an_empty_or_unknown_selection_is_not_everyone() {
    let project = Project::with("");

    project.kprov("graph --limit=").exits(2).says("empty name");
    project.kprov("graph --limit w11").exits(2).says("`w11` matches no host");
    project.kprov("graph --limit worker,!w2").exits(0).says("\"w1\"").omits("\"w2\"").omits("\"cp1\"");
}

#[test]
fn reset_and_remove_refuse_an_empty_or_unknown_host_before_any_connection() {
    // A connection would fail with status 1.
    let project = Project::with("all.ssh = { host = '127.0.0.1', port = 1 }");

    for words in [
        "reset --yes",
        "reset --yes --limit=",
        "reset --yes --limit w11",
        "reset --yes --limit all",
        "remove --yes",
        "remove w11 --yes",
        "remove cp1 --yes",
    ] {
        project.kprov(words).exits(2);
    }
    project.bare("remove inventory.toml  --yes --unlisted").exits(2);
}

#[test]
fn an_old_minor_is_refused_and_a_new_one_draws_a_warning() {
    Project::with("cluster.kubernetes = '1.23.17'").kprov("check").exits(2).says("1.24 to 1.37");
    Project::with("cluster.kubernetes = '1.38.0'").kprov("check").exits(0).says("newer than this kprov");
}

#[test]
fn a_warning_fails_a_strict_check_and_is_in_the_json_of_every_command() {
    let project = Project::with("hosts.w1.groups = ['gpu']");

    for (words, status) in [("check", 0), ("check --strict", 2), ("show", 0), ("explain w1 address", 0)] {
        let result = project.kprov(&format!("{words} --output json")).exits(status).json();

        assert_eq!(result["ok"], status == 0);
        assert_eq!(result["errors"].as_array().unwrap().is_empty(), status == 0);
        assert!(result["warnings"][0]["message"].as_str().unwrap().contains("groups.gpu"), "{words}");
    }
}

#[test]
fn a_format_is_taken_only_by_the_command_that_prints_it() {
    for words in ["check --output markdown", "plan --output prometheus", "doctor --output markdown"] {
        Project::with("").kprov(words).exits(2).says("possible values");
    }
}

#[test]
fn the_starter_inventory_is_valid_and_overwrites_nothing() {
    let project = Project::exactly("mine");

    project.bare("init").exits(2).says("exists");
    project.bare("init new.toml").exits(0);

    project.bare("check new.toml").exits(0);
    assert_eq!(project.read("inventory.toml"), "mine");
}

#[test]
fn every_example_is_valid_with_no_warning_and_renders() {
    let project = Project::exactly("");
    let files =
        std::fs::read_dir(in_project("inventory-examples")).unwrap().map(|entry| entry.unwrap().path());
    let examples: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|extension| extension == "toml")).collect();

    assert!(examples.len() >= 3);
    for example in &examples {
        project.bare(&format!("check {}", example.display())).exits(0).omits("warning");
        project
            .bare(&format!(
                "render {} --host cp1 --root {}",
                example.display(),
                example.file_stem().unwrap().display()
            ))
            .exits(0);
    }
}

#[test]
fn the_graph_joins_workers_after_init_and_nothing_else_ties_their_preparation() {
    let dot = Project::with("").kprov("graph --format dot --limit cp1,w1").exits(0).stdout;

    let nodes = |label: &str| -> Vec<&str> {
        dot.lines()
            .filter(|line| line.contains(&format!("[label=\"{label}\"]")))
            .map(|line| line.split_whitespace().next().unwrap())
            .collect()
    };
    let has_edge = |from: &str, to: &str| dot.contains(&format!("  {from} -> {to};"));
    assert!(has_edge(nodes("init")[0], nodes("join")[0]));
    assert!(has_edge(nodes("pull-images")[0], nodes("init")[0]));
    assert!(!has_edge(nodes("pull-images")[1], nodes("init")[0]));
}

#[test]
fn the_manuals_pipelines_are_yaml_and_their_commands_are_accepted() {
    let manual = std::fs::read_to_string(crate::support::in_project("docs/ci.md")).unwrap();
    let pipelines = manual.split("```yaml").skip(1).map(|rest| rest.split("```").next().unwrap());
    let documents: Vec<_> = pipelines.clone().flat_map(crate::support::yaml_documents).collect();
    assert!(documents[0]["jobs"].is_object() && documents[1]["stages"].is_array());
    let commands: Vec<&str> = pipelines
        .flat_map(str::lines)
        .filter_map(|line| line.split_once(" kprov "))
        .map(|(_, rest)| rest)
        .collect();
    assert!(commands.len() > 8);

    for command in commands {
        let words = command.split(" >").next().unwrap();
        Project::exactly("cluster = 1").bare(words).exits(2).omits("--help");
    }
}

#[test]
fn a_result_that_cannot_be_written_is_a_failure_unless_its_reader_has_gone() {
    let project = Project::with("");
    let show = |stdout: std::process::Stdio| {
        let mut command = std::process::Command::new(crate::support::KPROV);
        crate::support::run(
            command.args(["show", "inventory.toml"]).current_dir(project.path("")).stdout(stdout),
        )
    };

    show(std::fs::File::create("/dev/full").unwrap().into()).exits(1).says("No space left");
    show(std::io::pipe().unwrap().1.into()).exits(0);
}
