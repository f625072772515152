//! Follows docs/tutorial.md: makes each of its edits, and runs each of its commands.

use std::path::Path;
use std::process::Command;

use super::{KPROV, in_project, merged, part, run};

/// `set` gives the inventory these settings over the test hosts' own. `shell` runs beside that file.
pub fn follow(set: impl Fn(&str), shell: impl Fn() -> Command) {
    let text = std::fs::read_to_string(in_project("docs/tutorial.md")).unwrap();
    let programs = [Path::new(KPROV).with_file_name(""), part("kubernetes/1.34.3/bin")];
    let path =
        format!("{}:{}:{}", programs[0].display(), programs[1].display(), std::env::var("PATH").unwrap());
    let (mut settings, mut printed) = (String::new(), String::new());
    for (language, block) in text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
        if language == "toml" {
            settings = merged(&settings, block);
            set(&settings);
            continue;
        }
        for line in block.lines() {
            // There is no terminal to answer on.
            let line = line.replace("kprov apply", "kprov apply --yes");
            println!("{line}");
            printed += &run(shell().args(["-c", &line]).env("PATH", &path)).exits(0).all();
        }
    }

    assert_eq!(printed.matches("passed verification").count(), 3, "{printed}");
    assert!(printed.contains("is healthy"), "{printed}");
    let versions = "kubectl --kubeconfig prod.kubeconfig get nodes -o jsonpath={..kubeletVersion}";
    assert_eq!(run(shell().args(["-c", versions]).env("PATH", &path)).stdout, "v1.34.3 v1.34.3 v1.34.3");
}
