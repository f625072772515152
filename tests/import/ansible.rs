//! ansible-core as the judge of hosts, groups, precedence and Jinja.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::folder::Folder;
use crate::generated::Generator;

/// `KPROV_SEEDS=200` tries more.
fn seeds() -> std::ops::Range<u8> {
    0..std::env::var("KPROV_SEEDS").map_or(4, |count| count.parse().unwrap())
}

fn names(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().map(|name| name.as_str().unwrap())
}

fn members<'a>(listed: &'a Value, group: &str) -> BTreeSet<&'a str> {
    let below = names(&listed[group]["children"]).flat_map(|child| members(listed, child));
    names(&listed[group]["hosts"]).chain(below).collect()
}

#[track_caller]
fn assert_read_alike(folder: &Folder, file: &str, seed: u8) {
    let extra = ["-e", "f='from the command line'"].repeat(usize::from(seed % 2));
    let listed = folder.ansible("ansible-inventory", &[&["-i", file, "--list"], &extra[..]].concat());
    // Of a file that it cannot parse, it only warns.
    let theirs = listed.omits("Failed to parse").json();
    let ours = folder.listing(&extra);

    let groups = theirs.as_object().unwrap().keys().chain(ours["groups"].as_object().unwrap().keys());
    for group in groups.filter(|group| *group != "_meta") {
        assert_eq!(
            names(&ours["groups"][group]).collect::<BTreeSet<_>>(),
            members(&theirs, group),
            "seed {seed}, {group}"
        );
    }
    assert!(names(&ours["groups"]["all"]).count() > 3);
    for host in names(&ours["groups"]["all"]) {
        let variables = theirs["_meta"]["hostvars"].get(host).cloned().unwrap_or(json!({}));
        assert_eq!(ours["hosts"][host], variables, "seed {seed}, {host}");
    }
}

fn each_seed(file: &str, form: fn(&mut Generator) -> String) {
    for seed in seeds() {
        let (folder, mut generator) = (Folder::empty(), Generator::new(seed));
        folder.write(file, form(&mut generator));
        generator.variable_files(&folder);
        if !file.ends_with(".json") {
            assert_read_alike(&folder, file, seed);
            continue;
        }
        // Hidden, so that kprov reads the output and Ansible runs the script.
        folder.write("in/.script", format!("#!/bin/sh\ncat {file}\n"));
        fs::set_permissions(folder.path("in/.script"), fs::Permissions::from_mode(0o755)).unwrap();
        assert_read_alike(&folder, "in/.script", seed);
    }
}

#[test]
fn generated_ini_inventories_are_read_as_ansible_reads_them() {
    each_seed("in/hosts.ini", Generator::ini);
}

#[test]
fn generated_yaml_inventories_are_read_as_ansible_reads_them() {
    each_seed("in/hosts.yml", Generator::nested_yaml);
}

#[test]
fn the_output_of_generated_dynamic_inventories_is_read_as_ansible_reads_it() {
    each_seed("in/hosts.json", Generator::json);
}

const TEMPLATES: &str = r#"
number: 5
flag: true
list: [b, a, b]
map: {k: {x: 1}, l: 2}
chain: "{{ map }}"
answers:
- "{{ chain }}"
- "{{ list }}"
- "{{ flag }} {{ number }}{{ none }}"
- "{{ list | first | upper }}-{{ inventory_hostname }}-{{ inventory_hostname_short }}"
- "{{ groups['kube_node'] }}"
- "{{ groups.kube_node | map('extract', hostvars, 'ip') | join(',') }}"
- "{{ hostvars[groups.kube_node[0]].ip.split('.')[-1] }}"
- "{{ 'kube_node' in group_names }}"
- "{{ missing | default('x') }} {{ missing.deeper | d('y') }} {{ missing is defined }}"
- "{{ 'a' if not flag }}"
- "{{ map | combine({'k': {'y': 2}}) }}"
- "{{ map | combine({'k': {'y': 2}}, recursive=True) }}"
- "{{ map | dict2items | map(attribute='key') | list }}"
- "{{ [list, [[1]]] | flatten }}"
- "{{ list | union(['c']) | sort }}"
- "{{ ('no' | bool) | ternary('on', 'off') }}"
- '{{ "v1.30.2" | regex_replace("^v(\d+)\.(\d+).*", "\2$\1") }}'
- "{{ '1.9.0' is version('1.30', '<') }}"
- "{{ 'é' | b64encode }} {{ '/a/b.c' | basename }} {{ map.get('m', 3) }}"
- "{{ lookup('env', 'FROM_THE_TEST') }}{{ lookup('ansible.builtin.env', 'NOT_SET') }}"
- "{{ lookup('file', inventory_dir + '/note.txt') }}"
- "{{ lookup('vars', 'num' ~ 'ber') ~ '' }}x"
- !unsafe "{{ kept }}"
- >-
  {%- if flag -%}
  ['{{ number }}']
  {%- else -%}
  []
  {%- endif -%}
- |
  {% for item in list %}
  {{ loop.index }}={{ item }}
  {% endfor %}
"#;

#[test]
fn jinja_gives_what_it_gives_in_ansible() {
    let folder = Folder::with_variables(TEMPLATES);
    folder.write("in/note.txt", "a note\n");

    // The debug module runs on this machine, and connects to nothing.
    let arguments = ["-i", "in/hosts.ini", "w2", "-c", "local", "-m", "debug", "-a", "var=answers"];
    let printed = folder.ansible("ansible", &arguments).stdout;

    let theirs: Value = serde_json::from_str(printed.split_once("=>").unwrap().1).unwrap();
    assert_eq!(folder.listing(&[])["hosts"]["w2"]["answers"], theirs["answers"]);
}
