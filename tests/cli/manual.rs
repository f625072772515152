//! The manual's examples are valid, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::project::Project;
use crate::support::in_project;

const RECIPIENT: &str = "age19ukeyakqfgudd32vgujp2plpudrs49qukx5pvmlkyqz7dml70uaq87ztgc";

fn pages() -> Vec<(PathBuf, String)> {
    let docs = walkdir::WalkDir::new(in_project("docs")).into_iter().map(|entry| entry.unwrap().into_path());
    let paths = docs.chain(["README.md", "CONTRIBUTING.md"].map(in_project));
    let read = |path: PathBuf| (path.clone(), fs::read_to_string(path).unwrap());
    paths.filter(|path| path.extension().is_some_and(|end| end == "md")).map(read).collect()
}

/// Those of its headings, as GitHub makes them.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept =
            heading.trim().chars().filter(|letter| letter.is_alphanumeric() || " -_".contains(*letter));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    let text = fs::read_to_string(page).unwrap();
    let prose = text.split("```").step_by(2).flat_map(str::lines);
    prose.filter(|line| line.starts_with('#')).map(|line| anchor(line.trim_start_matches('#'))).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let (link, mut broken, mut count) = (Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap(), Vec::new(), 0);
    for (page, text) in pages() {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_anchor = |anchor: regex::Match| anchors(&target).iter().any(|own| own == anchor.as_str());
            if !target.exists() || !found.get(2).is_none_or(has_anchor) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
            count += 1;
        }
    }

    assert_eq!(broken, [""; 0]);
    assert!(count > 100);
}

#[test]
fn every_page_is_linked_from_the_index() {
    let index = fs::read_to_string(in_project("docs/README.md")).unwrap();

    let pages = pages()
        .into_iter()
        .filter_map(|(page, _)| Some(page.strip_prefix(in_project("docs")).ok()?.display().to_string()));
    let unlisted: Vec<String> =
        pages.filter(|page| page != "README.md" && !index.contains(&format!("({page}"))).collect();

    assert_eq!(unlisted, [""; 0]);
}

/// With the files that the examples name.
fn project_for_examples() -> Project {
    let project = Project::exactly("");
    let object =
        |version: &str, kind: &str| format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: a}}}}");
    for name in ["addons/issuers/a.yaml", "csi-secret.yaml", "hcloud-secret.yaml"] {
        project.write(name, object("v1", "ConfigMap"));
    }
    project.write(
        "files/scheduler.yaml",
        "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration}",
    );
    project.write(
        "files/admission.yaml",
        "{apiVersion: apiserver.config.k8s.io/v1, kind: AdmissionConfiguration, plugins: [{name: EventRateLimit, path: event-limits.yaml}]}",
    );
    project.write("files/event-limits.yaml", "limits: [{type: Server, qps: 50, burst: 100}]");
    for name in ["hooks/mirror.toml", "hooks/driver.toml", "smoke-test.toml"] {
        project.write(
            name,
            "tasks = [{ name = 'a', resource = { kind = 'command', run = 'true', creates = '/a' } }]",
        );
    }
    project.write("shared/common.toml", "network.pod_subnets = ['10.244.0.0/16']");
    project.write(
        "hosts/production.json",
        r#"{"hosts": {"w9": {"address": "192.0.2.29", "roles": ["worker"]}}}"#,
    );
    project.write("ssh-config", "Host cp1\n");
    project.make_ca("intermediate");
    project.write("files/site-ca.crt", project.read("intermediate.crt"));
    project
}

#[test]
fn every_toml_block_passes_check() {
    let (project, mut refused, mut count) = (project_for_examples(), String::new(), 0);
    for (page, text) in pages() {
        // The manual shows no whole recipient, since a reader who copied it could never decrypt.
        let text = text.replace("age1...", RECIPIENT);
        for block in text.split("```toml\n").skip(1).filter_map(|rest| Some(rest.split_once("```")?.0)) {
            if block.contains("[[tasks]]") {
                project.write("example.toml", block);
                project.set("all.hooks.after_prepare = ['example.toml']");
            } else {
                // An example may set up a group and leave its hosts out.
                let settings: toml::Table = toml::from_str(block).unwrap();
                let groups =
                    settings.get("groups").into_iter().flat_map(|groups| groups.as_table().unwrap().keys());
                let groups = serde_json::json!(groups.collect::<Vec<_>>());
                project.set(&crate::support::merged(&format!("hosts.w2.groups = {groups}"), block));
            }
            let checked = project.kprov("check");
            if checked.status != 0 {
                refused += &format!("{}:\n{block}{}\n", page.display(), checked.all());
            }
            count += 1;
        }
    }

    assert!(refused.is_empty(), "{refused}");
    assert!(count > 40);
}
