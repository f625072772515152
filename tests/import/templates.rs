//! kubespray's own templates as the judge of the settings of kubeadm, the kubelet, containerd, CoreDNS and the kernel.
//!
//! `KPROV_KUBESPRAY=PATH cargo test --test import -- --ignored` runs these on a clone of kubespray.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::folder::{Folder, files_below};
use crate::judge::{Judge, list};
use crate::support::run;

const HOSTS: &str = "\
[kube_control_plane]
cp1 ip=192.0.2.11 ip6=2001:db8::11
[etcd]
cp1
[kube_node]
w1 ip=192.0.2.21 ip6=2001:db8::21
[k8s_cluster:children]
kube_control_plane
kube_node
";

fn git() -> Command {
    let mut git = Command::new("git");
    git.arg("-C").arg(PathBuf::from(std::env::var_os("KPROV_KUBESPRAY").unwrap()));
    git
}

/// The release's files in `kubespray/`, and its sample as the inventory.
fn sample_of(tag: &str) -> Folder {
    let (folder, archive) = (Folder::with_hosts(HOSTS), "kubespray.tar");
    let mut git = git();
    git.args(["archive", "--prefix=kubespray/", "-o"]).arg(folder.path(archive));
    run(git.args([tag, "roles", "inventory/sample", "tests/files"])).exits(0);
    run(Command::new("tar").args(["xf", archive]).current_dir(folder.path(""))).exits(0);
    for (path, text) in files_below(&folder.path("kubespray/inventory/sample/group_vars")) {
        folder.write(&format!("in/group_vars/{}", path.display()), text);
    }
    folder
}

/// `cases` has each one's extra variables, which are laid over the sample in `folder`.
fn judge_over_the_sample(tag: &str, folder: &Folder, cases: &BTreeMap<PathBuf, String>) {
    list(folder, "in/hosts.ini");
    let (mut judge, mut left) = (Judge::new(), BTreeSet::new());
    for (name, overrides) in cases {
        folder.write("ci.yml", overrides);
        let import = folder.import(&["--kubespray-version", tag, "-e", "@ci.yml"]);
        assert_eq!(import.report["errors"], json!([]), "{name:?}");
        left.extend(import.not_carried().into_iter().map(String::from));
        judge.compare(&name.display().to_string(), &folder.path("kubespray"), folder, &import).unwrap();
    }

    let Judge { equal, compared, .. } = judge;
    eprintln!("{tag}: {} cases, {equal} of {compared} settings equal; not carried: {left:?}", cases.len());
    judge.finds_nothing_unstated();
}

fn settings_equal_the_templates(tag: &str) {
    let folder = sample_of(tag);
    let mut cases = files_below(&folder.path("kubespray/tests/files"));
    cases
        .retain(|name, _| name.extension().is_some_and(|ending| ending == "yml") && name.iter().count() == 1);
    cases.insert("sample".into(), "{}".into());
    judge_over_the_sample(tag, &folder, &cases);
}

#[test]
#[ignore = "needs a clone of kubespray in KPROV_KUBESPRAY"]
fn edited_settings_of_containerd_coredns_and_the_kernel_equal_those_of_the_templates() {
    let cases = [("edited".into(), include_str!("edited.yml").into())].into();
    for tag in ["v2.31.0", "v2.27.1", "v2.24.3"] {
        judge_over_the_sample(tag, &sample_of(tag), &cases);
    }
}

/// `KPROV_INVENTORIES` names a file with the path of one hosts file on each line, starting from its own folder.
#[test]
#[ignore = "needs a clone of kubespray in KPROV_KUBESPRAY, and a list in KPROV_INVENTORIES"]
fn the_settings_of_listed_inventories_equal_those_of_their_releases_templates() {
    let Some(file) = std::env::var_os("KPROV_INVENTORIES") else {
        return eprintln!("KPROV_INVENTORIES is not set");
    };
    let (file, mut judge, mut checkouts) =
        (Path::new(&file).canonicalize().unwrap(), Judge::new(), BTreeMap::new());
    let (listed, mut whole) = (fs::read_to_string(&file).unwrap(), 0);
    for line in listed.lines() {
        let (folder, path) = (Folder::empty(), file.with_file_name("").join(line).display().to_string());
        let import = folder.import_from(&path, &[]);
        whole += usize::from(import.ran.status == 0);
        if import.report["errors"] != json!([]) {
            eprintln!("{line} is not compared: {}", import.report["errors"][0]["message"]);
            continue;
        }
        let pattern = format!("v{}*", import.report["kubespray"]["version"].as_str().unwrap());
        let tags = run(git().args(["tag", "--list", &pattern])).exits(0).stdout;
        let tag = tags.lines().last().unwrap_or("HEAD");
        let checkout = checkouts.entry(tag.to_owned()).or_insert_with(|| sample_of(tag));
        list(&folder, &path);
        folder.write("ci.yml", "{}");
        if let Err(reason) = judge.compare(line, &checkout.path("kubespray"), &folder, &import) {
            eprintln!("{line} is not compared, as Ansible fails on it with {tag}: {reason}");
        }
    }

    let (Judge { equal, compared, .. }, count) = (&judge, listed.lines().count());
    eprintln!("{whole} of {count} import whole; {equal} of {compared} settings equal");
    judge.finds_nothing_unstated();
}

#[test]
#[ignore = "needs a clone of kubespray in KPROV_KUBESPRAY"]
fn the_settings_equal_those_of_the_templates_of_2_25() {
    settings_equal_the_templates("v2.25.1");
}

#[test]
#[ignore = "needs a clone of kubespray in KPROV_KUBESPRAY"]
fn the_settings_equal_those_of_the_templates_of_2_27() {
    settings_equal_the_templates("v2.27.1");
}

#[test]
#[ignore = "needs a clone of kubespray in KPROV_KUBESPRAY"]
fn the_settings_equal_those_of_the_templates_of_2_30() {
    settings_equal_the_templates("v2.30.0");
}

#[test]
#[ignore = "needs a clone of kubespray in KPROV_KUBESPRAY"]
fn each_releases_sample_is_told_from_the_others_and_imports_whole() {
    for minor in 20..=31 {
        let folder = sample_of(&format!("v2.{minor}.0"));

        let import = folder.import(&[]).exits(0);

        let (told, release) = (import.report["kubespray"]["version"].as_str().unwrap(), format!("2.{minor}"));
        // Some samples have the same lines, and no kube_version.
        assert!(
            told == release || minor >= 28 && import.warns_of(&release),
            "{release}: {:?}",
            import.warnings()
        );
        assert!(
            !import.warns_of("ignores") && !import.warns_of("has no variable"),
            "{:?}",
            import.warnings()
        );
    }
}
