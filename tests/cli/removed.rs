//! Feature gates and flags that Kubernetes has removed.

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::process::Command;

use crate::project::Project;
use crate::support::{part, run};

const GATE: &str = "Kubernetes 1.32 removed the feature gate KMSv2";
const FLAG: &str = "Kubernetes 1.31 removed the flag --keep-terminated-pod-volumes of kubelet";

/// `settings` from the fourth line on.
fn project(minor: u32, settings: &str) -> Project {
    Project::exactly(format!(
        "cluster.name = 'test'\ncluster.kubernetes = '1.{minor}.0'\n\
         hosts.cp1 = {{ address = '192.0.2.11', roles = ['control-plane', 'worker'] }}\n{settings}\n"
    ))
}

fn appended(pod: &str, word: &str) -> String {
    format!(
        "all.patches = [{{ target = '{pod}', json = [{{ op = 'add', path = '/spec/containers/0/command/-', value = '{word}' }}] }}]"
    )
}

#[test]
fn a_removed_gate_is_refused_at_its_line_however_it_arrives() {
    for settings in [
        "cluster.feature_gates.KMSv2 = true",
        "cluster.api_server.args.feature-gates = 'AllAlpha=false, KMSv2=true'",
        "cluster.controller_manager.args.feature-gates = ['kube:KMSv2=true', 'AllAlpha=false']",
        "cluster.scheduler.args.feature-gates = ['AllAlpha=false', 'KMSv2=true']",
        "all.kubelet.args.feature-gates = 'KMSv2=true'",
        "all.patches = [{ target = 'kubelet', merge.featureGates.KMSv2 = true }]",
        "all.patches = [{ target = 'kube-proxy', merge.featureGates.KMSv2 = true }]",
        "all.patches = [{ target = 'kubeadm-cluster', merge.scheduler.extraArgs = [{ name = 'feature-gates', value = 'KMSv2=true' }] }]",
        &appended("kube-apiserver", "--feature-gates=KMSv2=true"),
    ] {
        let refused =
            project(32, settings).kprov("check").exits(2).says("inventory.toml:4").says("take it out");

        assert_eq!(refused.stderr.matches(GATE).count(), 1, "{settings}: {}", refused.stderr);
        project(31, settings).kprov("check").exits(0);
    }
}

#[test]
fn a_removed_flag_is_refused_from_the_minor_that_removed_it() {
    for (minor, settings, message) in [
        (31, "all.kubelet.args.keep-terminated-pod-volumes = true", FLAG),
        (35, "all.kubelet.args.pod-infra-container-image = 'pause'", "1.35 removed the flag --pod-infra"),
        (37, "all.kubelet.args.storage_driver_db = 'a'", "1.37 removed the flag --storage_driver_db"),
        (33, "cluster.api_server.args.cloud-provider = 'external'", "--cloud-provider of kube-apiserver"),
        (27, "cluster.controller_manager.args.pod-eviction-timeout = '1m'", "of kube-controller-manager"),
        (28, &appended("kube-scheduler", "--lock-object-name=a"), "--lock-object-name of kube-scheduler"),
        (
            27,
            "all.patches = [{ target = 'kubeadm-init', merge.nodeRegistration.kubeletExtraArgs.container-runtime = 'remote' }]",
            "--container-runtime of kubelet",
        ),
    ] {
        project(minor, settings).kprov("check").exits(2).says("inventory.toml:4").says(message);
        project(minor - 1, settings).kprov("check").exits(0);
    }
}

#[test]
fn a_name_is_judged_only_for_the_component_that_lost_it() {
    let settings = "cluster.controller_manager.args.cloud-provider = 'external'\n\
        cluster.etcd.args.feature-gates = 'KMSv2=true'\n\
        all.patches = [{ target = 'kubeadm-cluster', merge.featureGates.KMSv2 = true }]";

    project(34, settings).kprov("check").exits(0);
}

#[test]
fn an_import_reports_and_drops_what_the_minor_no_longer_has() {
    for (variable, value) in [
        ("kube_feature_gates", "[KMSv2=true, AllBeta=true]"),
        ("kube_apiserver_feature_gates", "[KMSv2=true, AllBeta=true]"),
        ("kubelet_config_extra_args", "{featureGates: {KMSv2: true, AllBeta: true}}"),
        (
            "kubelet_custom_flags",
            "[--keep-terminated-pod-volumes, '--feature-gates=KMSv2=true,AllBeta=true']",
        ),
        (
            "kubeadm_patches",
            "[{target: kubeletconfiguration, type: merge, patch: {featureGates: {KMSv2: true}}}, \
             {target: kube-scheduler, type: json, patch: [{op: add, path: /spec/containers/0/command/-, value: '--feature-gates=KMSv2=true,AllBeta=true'}]}]",
        ),
    ] {
        let project = Project::exactly("");
        let hosts = "[kube_control_plane]\ncp1 ip=192.0.2.11\n[etcd]\ncp1\n[kube_node]\ncp1\n";
        project.write("in/hosts.ini", hosts);
        project.write("in/group_vars/all.yml", format!("kube_version: 1.34.3\n{variable}: {value}\n"));

        let report = project.bare("import kubespray in --out out --output json").json();

        let entry =
            report["variables"].as_array().unwrap().iter().find(|entry| entry["name"] == variable).unwrap();
        assert!(entry["advice"].as_str().is_some_and(|advice| advice.contains(GATE)), "{entry}");
        assert!(project.read("out/inventory.toml").contains("AllBeta"), "{variable}");
        project.bare("check out/inventory.toml").exits(0);
    }
}

fn listed(table: &str, minors: impl RangeBounds<u32>) -> Vec<String> {
    let tables: BTreeMap<String, BTreeMap<u32, String>> =
        toml::from_str(include_str!("../../src/kubeadm/validation/removed.toml")).unwrap();
    tables[table].range(minors).flat_map(|(_, names)| names.split_whitespace()).map(String::from).collect()
}

/// A run stops at the first unknown name, so only the minor's own removals get a run each.
#[test]
fn the_table_agrees_with_the_real_components() {
    for (minor, version) in [(31, "1.31.4"), (34, "1.34.3")] {
        let answer = |program: &str, arguments: &[String]| {
            let mut command = Command::new(part(&format!("kubernetes/{version}/bin/{program}")));
            let ran = run(command.arg("--version").args(arguments));
            ran.stdout + &ran.stderr
        };
        let with_gate = |name: &str| answer("kube-scheduler", &[format!("--feature-gates={name}=true")]);
        for name in listed("gates", minor..=minor) {
            assert!(with_gate(&name).contains("unrecognized feature gate"), "{version} has {name}");
        }
        for name in &listed("gates", minor + 1..=minor + 1) {
            assert!(!with_gate(name).contains("unrecognized feature gate"), "{version} lacks {name}");
        }
        for program in ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"] {
            let help = answer(program, &["--help".into()]);
            for name in listed("gates", ..=minor) {
                let shown = [' ', ':'].map(|before| format!("{before}{name}=true|false"));
                assert!(!shown.iter().any(|line| help.contains(line)), "{program} {version} has {name}");
            }
            for name in listed(program, ..=minor) {
                assert!(!help.contains(&format!("      --{name} ")), "{program} {version} has --{name}");
            }
            let is_unknown =
                |name: &str| answer(program, &[format!("--{name}=0")]).contains("unknown flag: --");
            for name in listed(program, minor..=minor) {
                assert!(is_unknown(&name), "{program} {version} has --{name}");
            }
            for name in
                listed(program, minor + 1..).iter().filter(|name| !help.contains(&format!("      --{name} ")))
            {
                assert!(!is_unknown(name), "{program} {version} lacks --{name}");
            }
        }
    }
}

#[test]
fn a_removed_flag_whose_job_a_key_does_names_that_key() {
    let project = project(36, "all.kubelet.args.pod_infra_container_image = 'r.example/pause:3'");

    project.kprov("check").exits(2).says("containerd.sandbox_image takes its place");
}
