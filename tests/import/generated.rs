//! Seeded inventories, in each form that Ansible reads.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use crate::folder::Folder;

/// Few, so that layers often compete for one.
const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const PATTERNS: [&str; 9] = [
    "n1",
    "n2:2222",
    "n[1:3]",
    "m[08:11]",
    "r[a:c]-[1:5:2]",
    "x.example",
    "192.0.2.[7:8]",
    "2001:db8::1",
    "[2001:db8::2]:2200",
];
const GROUPS: [&str; 6] = ["web", "db", "Zone", "a_rack", "east", "old-name"];
const ON_HOST_LINES: &str = r#"22 "22" '"22"' True true yes None 1.30 1.2.3 010 0x1F -5 1_000 1e3 "['a',1]" 1,2 "{'k':(1,None)}" x=y a#b "a#b" "p\$q" é '' 192.0.2.1 [a]b"#;
const IN_SECTIONS: [&str; 12] = [
    "22",
    "\"22\"",
    "'a b'",
    "False",
    "no",
    "1.30",
    "a b",
    "22 # why",
    "x # why",
    "['a', {'b': 2.5}]",
    "a=b",
    "",
];
const IN_YAML: [&str; 26] = [
    "yes",
    "No",
    "OFF",
    "y",
    "0644",
    "089",
    "0o17",
    "0x1f",
    "0b11",
    "1_000",
    "1:30",
    "1:60",
    "1.30",
    "1e3",
    "1.5e+3",
    ".5",
    "-.5",
    "+7",
    "~",
    "",
    "'yes'",
    "!!str 5",
    "\"é\\t\"",
    "[on, {k: 010}]",
    "{<<: {k: 1, l: 1}, l: 2}",
    "[&one a, *one]",
];

pub struct Generator(TestRng);

impl Generator {
    pub fn new(seed: u8) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]))
    }

    fn below(&mut self, limit: usize) -> usize {
        self.0.next_u32() as usize % limit
    }

    fn some<'a>(&mut self, choices: &[&'a str], one_in: usize) -> Vec<&'a str> {
        choices.iter().copied().filter(|_| self.below(one_in) == 0).collect()
    }

    /// Some of the names, each with one of `values`.
    fn assignments(&mut self, values: &[&str], word: impl Fn(&str, &str) -> String) -> String {
        let names = self.some(&NAMES, 3).into_iter();
        names.map(|name| word(name, &values[self.below(values.len())].replace("one", name))).collect()
    }

    fn yaml(&mut self, indent: usize) -> String {
        self.assignments(&IN_YAML, |name, value| format!("{:indent$}{name}: {value}\n", ""))
    }

    /// Only later groups, so that there is no loop.
    fn children(&mut self, position: usize) -> Vec<&'static str> {
        self.some(&GROUPS[position + 1..], 3)
    }

    pub fn ini(&mut self) -> String {
        let values: Vec<&str> = ON_HOST_LINES.split(' ').collect();
        let mut text = format!(
            "alone\nn1\n[all:vars]\n{}",
            self.assignments(&IN_SECTIONS, |name, value| format!("{name}={value}\n"))
        );
        for (position, group) in GROUPS.iter().enumerate() {
            text += &format!("[{group}:vars] # before its group\nansible_group_priority={}\n", self.below(3));
            text += &self.assignments(&IN_SECTIONS, |name, value| format!("{name} = {value}\n"));
            text +=
                &format!("[{group}:children]\n{}\n; hosts\n[{group}]\n", self.children(position).join("\n"));
            for pattern in self.some(&PATTERNS, 3) {
                text += &format!(
                    "{pattern}{}\n",
                    self.assignments(&values, |name, value| format!("\t{name}={value}"))
                );
            }
        }
        text
    }

    pub fn nested_yaml(&mut self) -> String {
        // An anchor's name may be used only once in a file.
        let mut text = format!("all:\n  hosts:\n    alone:\n  vars:\n{}  children:\n", self.yaml(4));
        for (position, group) in GROUPS.iter().enumerate() {
            text += &format!(
                "    {group}:\n      vars:\n        ansible_group_priority: {}\n{}",
                self.below(3),
                self.yaml(8)
            );
            text += "      children:\n";
            text.extend(self.children(position).iter().map(|child| format!("        {child}:\n")));
            text += "      hosts:\n";
            for pattern in self.some(&PATTERNS, 3) {
                text += &format!("        \"{pattern}\":\n{}", self.yaml(10));
            }
        }
        text.lines().filter(|line| !line.contains('&')).map(|line| format!("{line}\n")).collect()
    }

    /// What a dynamic inventory prints.
    pub fn json(&mut self) -> String {
        let hosts = ["n1", "n2", "n3", "m08", "x.example"];
        let values = ["1e3", "\"yes\"", "null", "[1.5, {\"k\": false}]"];
        let variables = |generator: &mut Self| -> Value {
            let entries = generator.assignments(&values, |name, value| format!("\"{name}\": {value},"));
            serde_json::from_str(&format!("{{{}}}", entries.trim_end_matches(','))).unwrap()
        };
        let mut document = json!({"listed": hosts, "all": {"vars": variables(self)}});
        for (position, group) in GROUPS.iter().enumerate() {
            document[group] = json!({"hosts": self.some(&hosts, 2), "children": self.children(position), "vars": variables(self)});
        }
        document["_meta"] =
            json!({"hostvars": hosts.map(|host| (host, variables(self))).into_iter().collect::<Value>()});
        format!("{document:#}")
    }

    pub fn variable_files(&mut self, folder: &Folder) {
        let groups = GROUPS.iter().chain(&["all", "ungrouped"]).map(|group| format!("group_vars/{group}"));
        for stem in groups.chain(["n1", "n2", "m08", "x.example"].map(|host| format!("host_vars/{host}"))) {
            let layouts: [&[&str]; 6] = [
                &[],
                &[""],
                &[".yml"],
                &[".yaml", ".yml"],
                &["/b.yml", "/a", "/c/d.yaml", "/.e.yml", "/f.txt"],
                &["/a.yml", ".yml"],
            ];
            for ending in layouts[self.below(layouts.len())] {
                folder.write(&format!("in/{stem}{ending}"), self.yaml(0));
            }
        }
    }
}
