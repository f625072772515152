//! kubespray's own templates as the judge of the kubeadm and kubelet settings.
//!
//! `KPROV_KUBESPRAY=PATH cargo test --test import -- --ignored` runs these on a clone of kubespray.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::folder::{Folder, Import, files_below};
use crate::support::{in_project, part, run, yaml_documents};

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

type Flat = BTreeMap<String, String>;

/// The release's files in `kubespray/`, and its sample as the inventory.
fn sample_of(tag: &str) -> Folder {
    let clone = PathBuf::from(std::env::var_os("KPROV_KUBESPRAY").unwrap());
    let (folder, archive) = (Folder::with_hosts(HOSTS), "kubespray.tar");
    let mut git = Command::new("git");
    git.arg("-C").arg(clone).args(["archive", "--prefix=kubespray/", "-o"]).arg(folder.path(archive));
    run(git.args([tag, "roles", "inventory/sample", "tests/files"])).exits(0);
    run(Command::new("tar").args(["xf", archive]).current_dir(folder.path(""))).exits(0);
    for (path, text) in files_below(&folder.path("kubespray/inventory/sample/group_vars")) {
        folder.write(&format!("in/group_vars/{}", path.display()), text);
    }
    folder
}

fn flatten(key: String, value: &Value, flat: &mut Flat) {
    match value {
        Value::Object(map) => {
            map.iter().for_each(|(name, inner)| flatten(format!("{key}.{name}"), inner, flat))
        }
        Value::Array(list) if key.ends_with("xtraArgs") => {
            list.iter()
                .for_each(|flag| flatten(format!("{key}.{}", text(&flag["name"])), &flag["value"], flat));
        }
        value if key.ends_with("admission-plugins") => {
            flat.insert(key, Vec::from_iter(BTreeSet::from_iter(text(value).split(','))).join(","));
        }
        value => flat.extend([(key.replace("mask-size-ipv4", "mask-size"), text(value))]),
    }
}

/// One spelling for values that mean the same.
fn text(value: &Value) -> String {
    let word = |word: &str| match word {
        "True" | "False" => word.to_lowercase(),
        _ if word.ends_with("=True") || word.ends_with("=False") => {
            word.replace("=True", "=true").replace("=False", "=false")
        }
        "::" => "0.0.0.0".into(),
        _ => {
            word.parse::<ipnet::IpNet>().map_or(word.replace("/var/run/", "/run/"), |range| range.to_string())
        }
    };
    let parts: Vec<String> = match value {
        Value::Null => Vec::new(),
        Value::String(text) => text.split(',').map(word).collect(),
        Value::Array(list) => list.iter().map(text).collect(),
        Value::Object(map) => {
            BTreeMap::from_iter(map).iter().map(|(key, it)| format!("{key}={}", text(it))).collect()
        }
        other => vec![other.to_string()],
    };
    parts.join(",")
}

/// `hosts` has each host's `kubelet`, and for the control plane the documents of `kubeadm`.
fn flattened(hosts: &Value) -> Flat {
    let mut flat = Flat::new();
    let kinds = [
        ("InitConfiguration", "init"),
        ("ClusterConfiguration", "cluster"),
        ("KubeProxyConfiguration", "proxy"),
    ];
    for (kind, prefix) in kinds {
        let document = hosts["cp1"]["kubeadm"].as_array().unwrap().iter().find(|it| it["kind"] == kind);
        flatten(prefix.into(), document.unwrap_or(&Value::Null), &mut flat);
    }
    for host in ["cp1", "w1"] {
        flatten(format!("{host}.kubelet"), &hosts[host]["kubelet"], &mut flat);
    }
    flat.retain(|_, value| !value.is_empty());
    flat
}

fn of_kprov(import: &Import) -> Value {
    let read = |host: &str, file: &str| {
        let text = fs::read_to_string(import.render(host).join("etc/kubernetes/kprov").join(file));
        yaml_documents(&text.unwrap_or_default())
    };
    let kubeadm = read("cp1", "kubeadm.yaml");
    let kubelet = |host| {
        let mut config = kubeadm.iter().find(|it| it["kind"] == "KubeletConfiguration").unwrap().clone();
        read(host, "patches/kubeletconfiguration+merge.yaml")
            .iter()
            .for_each(|patch| json_patch::merge(&mut config, patch));
        config
    };
    json!({"cp1": {"kubelet": kubelet("cp1"), "kubeadm": kubeadm}, "w1": {"kubelet": kubelet("w1")}})
}

/// Whether the report has the variable behind this setting as not carried.
fn is_reported(key: &str, import: &Import, rules: &Value) -> bool {
    let settings = import.not_carried().into_iter().filter_map(|name| rules["reported"][name].as_str());
    settings.flat_map(str::split_whitespace).any(|setting| setting == key)
}

fn settings_equal_the_templates(tag: &str) {
    let rules: Value =
        toml::from_str(&fs::read_to_string(in_project("tests/import/templates.toml")).unwrap()).unwrap();
    let kubernetes_defaults = |minor: u64| {
        let mut all = Flat::new();
        flatten("upstream".into(), &rules["upstream"], &mut all);
        let grace = "upstream.cluster.controllerManager.extraArgs.node-monitor-grace-period";
        all.insert(grace.into(), if minor >= 32 { "50s" } else { "40s" }.into());
        all
    };
    let stated = rules["differences"].as_object().unwrap().keys().flat_map(|keys| keys.split_whitespace());
    let stated: Vec<WildMatch> = stated.map(WildMatch::new).collect();
    let folder = sample_of(tag);
    folder
        .write("listing.json", folder.ansible("ansible-inventory", &["-i", "in/hosts.ini", "--list"]).stdout);
    let mut cases = files_below(&folder.path("kubespray/tests/files"));
    cases
        .retain(|name, _| name.extension().is_some_and(|ending| ending == "yml") && name.iter().count() == 1);
    cases.insert("sample".into(), "{}".into());
    let (mut unstated, mut compared, mut equal) = (BTreeMap::<String, Vec<String>>::new(), 0, 0);
    let mut left = BTreeSet::new();
    for (name, overrides) in &cases {
        folder.write("ci.yml", overrides);
        let import = folder.import(&["--kubespray-version", tag, "-e", "@ci.yml"]);
        assert_eq!(import.report["errors"], json!([]), "{name:?}");
        left.extend(import.not_carried().into_iter().map(String::from));
        let mut python = Command::new(part("ansible/bin/python"));
        python.arg(in_project("tests/import/templates.py")).args(["kubespray", "listing.json", "ci.yml"]);
        let mut theirs = flattened(&run(python.current_dir(folder.path(""))).exits(0).json());
        let mut ours = flattened(&of_kprov(&import));
        for (key, from) in rules["derived"].as_object().unwrap() {
            let value = ours.get(from.as_str().unwrap()).filter(|_| theirs.contains_key(key));
            ours.extend(value.map(|value| (key.clone(), value.clone())));
        }
        if theirs.contains_key("cluster.controllerManager.extraArgs.allocate-node-cidrs") {
            ours.retain(|key, _| !key.contains("node-cidr-mask-size"));
        }
        if import.written()["network"]["kube_proxy"]["enabled"] == false {
            [&mut theirs, &mut ours]
                .iter_mut()
                .for_each(|side| side.retain(|key, _| !key.starts_with("proxy.")));
        }
        // With iptables, kprov's node-local DNS answers at the cluster's DNS address, which the kubelets keep.
        if theirs.get("proxy.mode").is_some_and(|mode| mode == "iptables")
            && !import.written()["addons"]["node-local-dns"].is_null()
        {
            theirs
                .iter_mut()
                .filter(|(key, _)| key.ends_with(".clusterDNS"))
                .for_each(|(_, address)| *address = text(&import.written()["network"]["dns_address"]));
        }
        let version = import.written()["cluster"]["kubernetes"].as_str().unwrap().to_owned();
        let upstream = kubernetes_defaults(version.split('.').nth(1).unwrap().parse().unwrap());
        for key in theirs.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
            let general = key.trim_start_matches("cp1.").trim_start_matches("w1.");
            let omitted = upstream.get(&format!("upstream.{general}"));
            let [one, other] = [&theirs, &ours].map(|side| side.get(key).or(omitted));
            compared += 1;
            if one == other {
                equal += 1;
            } else if !stated.iter().any(|glob| glob.matches(general))
                && !is_reported(general, &import, &rules)
            {
                let difference = format!("{general}: kubespray {one:?}, kprov {other:?}");
                unstated.entry(difference).or_default().push(name.display().to_string());
            }
        }
    }

    eprintln!("{tag}: {} cases, {equal} of {compared} settings equal; not carried: {left:?}", cases.len());
    let lines = unstated
        .iter()
        .map(|(difference, cases)| format!("{difference} in {} and {} more\n", cases[0], cases.len() - 1));
    assert!(unstated.is_empty(), "{}", lines.collect::<String>());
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
