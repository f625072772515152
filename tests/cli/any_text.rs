//! Whatever text stands wherever in an inventory, `check` refuses it or it arrives unchanged.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::project::Project;
use crate::support::schema::{PLACES, Place};
use crate::support::{KPROV, Ran, merged, part, run, yaml_documents};

/// What other keys need beside them in order to take effect.
const COMPANIONS: &str = r#"
cluster.name = "test"
cluster.kubernetes = "1.34.3"
cluster.api_server.oidc = { issuer_url = "https://id.example", client_id = "k8s" }
cluster.certificates.ca = { cert = "ca.crt", key = "withheld" }
cluster.etcd.backup.recipients = ["age19ukeyakqfgudd32vgujp2plpudrs49qukx5pvmlkyqz7dml70uaq87ztgc"]
network.plugin = "calico"
hosts.cp1 = { address = "192.0.2.11", roles = ["control-plane"] }
[all]
ssh.bastion.host = "jump.example"
kernel.sysctls."a.b" = 1
proxy.http = "http://proxy.example"
registries."r.example" = { username = "someone", password = "something" }
kubelet = { eviction_soft."pid.available" = "1", eviction_soft_grace_period."pid.available" = "1s" }
"#;
const OTHER_FORMATS: &str = r#"
cluster = { kubernetes = "1.29.4", etcd = { deployment = "host", version = "3.5.16" } }
all.runtime = "cri-o"
"#;
const ONLY_WITH_CONTAINERD: [&str; 5] = [
    "all.registries.*.headers.",
    "all.registries.*.secret_headers.",
    "all.containerd.",
    "all.images.",
    "all.sources.bundle",
];
/// These reach no file that `render` writes, so `show` must have them.
const NOT_RENDERED: [&str; 9] = [
    "all.annotations.",
    "cluster.coredns.plugins.",
    "all.vars.",
    "all.packages.",
    "all.ssh.",
    "all.sources.",
    "all.images.",
    "network.values.",
    "addons.",
];

const PRINTABLE: [&str; 22] = [
    "-", "--", "'", "\"", "\\", "$(id)", "`id`", "${HOME}", "$$", "{{ x }}", "{% if", "%h", " # ", ": ",
    "; ", " ", "*", "&a", "[", "'''", "é日", "\u{2028}",
];
const CONTROL: [&str; 6] = ["\n", "\r", "\t", "\n---\n", "\u{85}", "\u{1b}"];

/// One place with its text. The number in the text tells it from all others.
struct Planted {
    place: &'static Place,
    mark: String,
    /// For the entries on the way to it.
    name: String,
    text: String,
}

impl Planted {
    fn put_into(&self, inventory: &mut Value) {
        let steps: Vec<&str> = self.place.path.split('.').collect();
        let mut value = inventory;
        for (index, step) in steps.iter().enumerate() {
            let (parent, rest) = (steps[index.saturating_sub(1)], &steps[index + 1..]);
            if *step != "[]" && !value.is_object() {
                *value = json!({});
            }
            value = match *step {
                "[]" => {
                    *value = value.as_array().into_iter().flatten().cloned().chain([Value::Null]).collect();
                    value.as_array_mut().unwrap().last_mut().unwrap()
                }
                "*" if rest.is_empty() && self.place.as_name_of.is_some() => &mut value[&self.text],
                "*" => {
                    let is_given = ["hosts", "sysctls", "registries", "eviction_soft"].contains(&parent);
                    let given = value.as_object().unwrap().keys().next().filter(|_| is_given).cloned();
                    &mut value[given.as_ref().unwrap_or(&self.name)]
                }
                key => &mut value[key],
            };
            match parent {
                "patches" => *value = json!({"target": "kubelet"}),
                "addons" if index == 1 && !matches!(rest, ["manifest" | "chart"]) => {
                    *value = json!({"chart": "oci://r.example/chart", "version": "1.0.0"});
                }
                "json" => {
                    *value = json!({"op": "add", "path": format!("/{}", self.name)});
                    value = &mut value["value"];
                }
                _ => {}
            }
        }
        *value = self.place.as_name_of.clone().unwrap_or(json!(self.text));
    }

    /// Of a secret: `env`, `file` or `command`, whose text says where the secret is.
    fn source(&self) -> Option<&str> {
        let key = self.place.path.trim_end_matches(".[]").rsplit('.').next();
        key.filter(|key| self.place.is_secret && ["env", "file", "command"].contains(key))
    }

    /// A secret has one source, a bastion is text or a table, and `show` would mask a secret's pieces in other text.
    fn batch(&self) -> (bool, Option<&str>, bool) {
        (self.place.is_secret, self.source(), self.place.path == "all.ssh.bastion")
    }
}

/// TOML with each value on a line of its own, so that an error's line tells what is refused.
fn one_to_a_line(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[\n{}]", items.iter().map(|item| one_to_a_line(item) + ",\n").collect::<String>())
        }
        Value::Object(_) => format!("{{\n{}}}", assignments(value, ",\n")),
        scalar => scalar.to_string(),
    }
}

fn assignments(table: &Value, end: &str) -> String {
    let entries = table.as_object().unwrap().iter();
    entries.map(|(key, value)| format!("{} = {}{end}", json!(key), one_to_a_line(value))).collect()
}

fn kprov(project: &Project, planted: &[&Planted], words: &str) -> Ran {
    let variables = planted.iter().filter(|one| one.source() == Some("env")).map(|one| (&one.text, "secret"));
    run(Command::new(KPROV).args(words.split(' ')).envs(variables).current_dir(project.path("")))
}

/// Leaves out what `check` refuses until it passes.
fn accepted<'a>(project: &Project, base: &str, mut planted: Vec<&'a Planted>) -> Vec<&'a Planted> {
    while !planted.is_empty() {
        let mut inventory: Value = toml::from_str(base).unwrap();
        planted.iter().for_each(|one| one.put_into(&mut inventory));
        let text = assignments(&inventory, "\n");
        project.write("inventory.toml", &text);
        let checked = kprov(project, &planted, "check inventory.toml --output json");
        if checked.status == 0 {
            break;
        }
        let (report, lines) = (checked.exits(2).json(), Vec::from_iter(text.split('\n')));
        let line = |error: &Value| lines[error["location"]["line"].as_u64().unwrap() as usize - 1];
        let errors = report["errors"].as_array().unwrap().iter();
        let blamed: String = errors.map(|error| format!("{} {}\n", error["message"], line(error))).collect();
        let before = planted.len();
        planted.retain(|one| !blamed.contains(&one.mark) && !blamed.contains(&one.name));
        assert!(planted.len() < before, "no planted text is to blame; is a companion missing?\n{blamed}");
    }
    planted
}

fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(table) => {
            table.iter().flat_map(|(key, value)| [texts(value), vec![key.clone()]].concat()).collect()
        }
        _ => Vec::new(),
    }
}

/// A line as systemd reads what stands in double quotes. Only a unit file has C's escapes and specifiers.
fn unquoted(line: &str, is_unit: bool) -> String {
    let word_of_command = line.strip_prefix("    \"").filter(|_| is_unit).map(|word| word.replace("$$", "$"));
    let Some(quoted) = word_of_command.as_deref().or(line.split_once("=\"").map(|(_, quoted)| quoted)) else {
        return line.into();
    };
    let (mut text, mut rest) = (String::new(), quoted.chars());
    while let Some(next) = rest.next().filter(|next| *next != '"') {
        match next {
            '\\' => match rest.next().unwrap() {
                'n' if is_unit => text.push('\n'),
                'r' if is_unit => text.push('\r'),
                plain @ ('\\' | '"') => text.push(plain),
                other => text.extend(['\\', other]),
            },
            '%' if is_unit => text.extend(rest.next().filter(|next| *next == '%')),
            other => text.push(other),
        }
    }
    text
}

/// Every key and value in the files below `root`, each file read by its own format.
fn rendered(root: &std::path::Path) -> Vec<String> {
    let files = walkdir::WalkDir::new(root).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: std::path::PathBuf| {
        let (name, text) = (path.to_string_lossy(), std::fs::read_to_string(&path).unwrap());
        if name.ends_with("logins.json") {
            let logins = texts(&serde_json::from_str(&text).unwrap());
            logins
                .iter()
                .filter_map(|text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok())
                .collect()
        } else if name.ends_with(".json") {
            texts(&serde_json::from_str(&text).unwrap())
        } else if name.ends_with(".yaml") {
            texts(&yaml_documents(&text).into())
        } else if name.ends_with(".toml") || name.ends_with("90-kprov.conf") {
            texts(&toml::from_str(&text).unwrap())
        } else if name.ends_with("/kprov-backup.sh") {
            text.lines()
                .filter(|line| line.starts_with("copy_command="))
                .flat_map(shlex::split)
                .flatten()
                .collect()
        } else if name.contains("/sysctl.d/") {
            text.split(['\n', '\r']).map(String::from).collect()
        } else {
            text.split(['\n', '\r']).map(|line| unquoted(line, name.contains("/systemd/"))).collect()
        }
    };
    files.filter(|path| path.is_file()).flat_map(read).collect()
}

/// Returns the places that took the text.
fn arrives_or_is_refused(base: &str, left_out: &[&str], head: &str, tail: &str) -> Vec<&'static str> {
    let places = PLACES.iter().filter(|place| !left_out.iter().any(|start| place.path.starts_with(start)));
    let plant = |(number, place)| {
        let (mark, name) = (format!("k{number}k"), format!("n{number}n"));
        Planted { place, text: format!("{head}{mark}{tail}"), mark, name }
    };
    let mut all: Vec<Planted> = places.enumerate().map(plant).collect();
    all.sort_by(|one, other| one.batch().cmp(&other.batch()));
    let mut taken = Vec::new();
    for batch in all.chunk_by(|one, other| one.batch() == other.batch()) {
        let project = Project::exactly("");
        project.make_ca("ca");
        batch
            .iter()
            .filter(|one| one.source() == Some("file"))
            .for_each(|one| project.write(&one.text, "secret"));
        let planted = accepted(&project, base, batch.iter().collect());
        let Some(first) = planted.first() else { continue };
        kprov(&project, &planted, "render inventory.toml --host cp1 --root root").exits(0);
        let rendered = rendered(&project.path("root"));
        let show = || texts(&kprov(&project, &planted, "show inventory.toml --output json").exits(0).json());
        let shown = if first.place.is_secret { Vec::new() } else { show() };
        for one in planted {
            let Planted { place: Place { path, is_secret, .. }, mark, text, .. } = one;
            let is_rendered = !NOT_RENDERED.iter().any(|start| path.starts_with(start));
            let found: Vec<_> = if is_rendered { &rendered } else { &shown }
                .iter()
                .filter(|found| found.contains(mark))
                .collect();
            // Of the secrets, `render` writes only a proxy's address.
            let is_hidden = *is_secret && (one.source().is_some() || !path.starts_with("all.proxy."));
            assert_eq!(found.is_empty(), is_hidden, "{path}: {text:?} as {found:?}");
            assert!(found.iter().all(|found| found.contains(text)), "{path}: {text:?} became {found:?}");
            taken.push(path.as_str());
        }
    }
    taken
}

/// Most keys refuse any control character, so half of the texts have none.
fn head_and_tail() -> impl Strategy<Value = [String; 2]> {
    let around = |pieces: Vec<&'static str>| {
        prop::array::uniform2(
            prop::collection::vec(prop::sample::select(pieces), 1..6).prop_map(|pieces| pieces.concat()),
        )
    };
    prop_oneof![around(PRINTABLE.into()), around([&PRINTABLE[..], &CONTROL, &CONTROL].concat())]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4, rng_seed: RngSeed::Fixed(1), max_shrink_iters: 30, failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_text_in_any_key_is_refused_or_arrives_unchanged([head, tail] in head_and_tail()) {
        let taken = arrives_or_is_refused(COMPANIONS, &[], &head, &tail);

        prop_assert!(taken.contains(&"cluster.api_server.args.*"));
    }
}

#[test]
fn quotes_substitutions_and_leading_dashes_arrive_in_every_format() {
    let (head, tail) = ("--", PRINTABLE.concat());

    let usual = arrives_or_is_refused(COMPANIONS, &[], head, &tail);
    let other = arrives_or_is_refused(&merged(COMPANIONS, OTHER_FORMATS), &ONLY_WITH_CONTAINERD, head, &tail);

    for path in [
        "all.proxy.https",
        "cluster.etcd.backup.copy_command",
        "all.kernel.sysctls.*",
        "all.containerd.runtimes.*.binary",
        "all.patches.[].json.[]",
    ] {
        assert!(usual.contains(&path), "{path}");
    }
    assert!(other.contains(&"cluster.etcd.args.*") && other.contains(&"all.registries.*.username"));
}

#[test]
fn a_line_end_is_refused_where_it_would_start_another_setting() {
    for end in ["\n", "\r"] {
        let taken = arrives_or_is_refused(
            &merged(COMPANIONS, OTHER_FORMATS),
            &ONLY_WITH_CONTAINERD,
            "'",
            &format!("{end}a=1"),
        );

        assert!(taken.contains(&"all.proxy.http"));
        for path in ["all.kernel.sysctls.*", "cluster.etcd.args.*", "all.ssh.sudo_password"] {
            assert!(!taken.contains(&path), "{path}");
        }
    }
}

#[test]
fn kubeadm_reads_text_that_looks_like_other_yaml_as_text() {
    let lookalikes = "y N on Off ~ null 010 0o10 0x1F 0b1 1_000 1e3 +1 .5 1. .inf .NaN 1:30 2001-01-01 2001-01-01T00:00:00Z << = --- ... ! ? |";
    // kubeadm prints through JSON, which loses Unicode's own line ends.
    let pieces =
        PRINTABLE.into_iter().chain(CONTROL).filter(|piece| piece.is_ascii()).chain(["\u{feff}", "é😀"]);
    let placed = pieces
        .flat_map(|piece| [piece.into(), format!("a{piece}"), format!("{piece}a"), format!("a {piece} a")]);
    let values: Vec<String> = lookalikes.split(' ').map(String::from).chain(placed).collect();
    let arguments: Value =
        values.iter().enumerate().map(|(index, value)| (format!("a{index:03}"), value.clone())).collect();
    let project =
        Project::with(&toml::to_string(&json!({"cluster": {"scheduler": {"args": arguments}}})).unwrap());
    project.render("cp1").exits(0);

    let mut migrate = Command::new(part("kubernetes/1.34.3/bin/kubeadm"));
    migrate
        .args(["config", "migrate", "--old-config"])
        .arg(project.path("cp1/etc/kubernetes/kprov/kubeadm.yaml"));
    let documents = yaml_documents(&run(&mut migrate).exits(0).stdout);

    let read = documents.iter().find_map(|document| document["scheduler"]["extraArgs"].as_array()).unwrap();
    assert_eq!(Vec::from_iter(read.iter().map(|argument| &argument["value"])), Vec::from_iter(&values));
}
