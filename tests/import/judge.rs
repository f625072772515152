//! Compares an import with what kubespray's templates give the same inventory, by the rules in templates.toml.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::flat::{Flat, entries, flatten, items, settings_of, text};
use crate::folder::{Folder, Import, files_below};
use crate::support::{in_project, part, run, yaml_documents};

/// kubespray makes these groups while it runs.
const IMPLIED_GROUPS: &str = "\
[kube-master]
[kube-node]
[kube_control_plane:children]
kube-master
[kube_node:children]
kube-node
[k8s_cluster:children]
kube_control_plane
kube_node
";

/// 2.29 sets it for a containerd that does not support it.
const DISCARD: &str = "containerd.cri.discard_unpacked_layers";
const SANDBOX: &str = "containerd.cri.sandbox_image";

pub struct Judge {
    rules: Value,
    pub compared: usize,
    pub equal: usize,
    /// Each difference that is neither stated nor reported, with the cases that have it.
    unstated: BTreeMap<String, BTreeSet<String>>,
}

/// Writes Ansible's view of the inventory to listing.json. Its scripts and plugins, which reach out, stay off.
pub fn list(folder: &Folder, inventory: &str) {
    folder.write("ansible.cfg", "[inventory]\nenable_plugins = yaml, ini\n");
    folder.write("implied/groups.ini", IMPLIED_GROUPS);
    let listed =
        folder.ansible("ansible-inventory", &["-i", inventory, "-i", "implied/groups.ini", "--list"]);
    folder.write("listing.json", listed.stdout);
}

/// `render` writes no Corefile, so this is kubeadm's with the settings that kprov has loaded.
fn coredns_of_kprov(cluster: &Value) -> Value {
    let (own, words) = (&cluster["coredns"], |list: &Value| text(list).replace(',', " "));
    let mut forward = json!({"max_concurrent": 1000});
    entries(&own["forward"])
        .filter(|(_, value)| !value.is_null() && **value != false)
        .for_each(|(name, value)| forward[name] = if *value == true { Value::Null } else { value.clone() });
    let upstreams = Some(words(&own["upstreams"])).filter(|all| !all.is_empty());
    let mut lines = vec![
        ".:53 {\nerrors\nhealth {\nlameduck 5s\n}\nready\nprometheus :9153\ncache 30\nloop\nreload\nloadbalance".into(),
        format!("kubernetes {} in-addr.arpa ip6.arpa {{", text(&cluster["domain"])),
        "pods insecure\nfallthrough in-addr.arpa ip6.arpa\nttl 30\n}".into(),
        format!("forward . {} {{", upstreams.unwrap_or("/etc/resolv.conf".into())),
    ];
    lines.extend(entries(&forward).map(|(name, value)| format!("{name} {}", text(value))));
    lines.push("}".into());
    lines.extend(entries(&own["rewrites"]).map(|(from, to)| format!("rewrite name {from} {}", text(to))));
    lines.extend(items(&own["plugins"]).map(text));
    lines.push("}".into());
    for (zone, servers) in entries(&own["stub_zones"]) {
        lines.push(format!("{zone} {{\nerrors\ncache 30\nforward . {}\n}}", words(servers)));
    }
    let hosts: Vec<String> = entries(&own["hosts"])
        .flat_map(|(name, all)| items(all).map(move |address| format!("{} {name}", text(address))))
        .collect();
    json!({
        "coredns": {"Corefile": lines.join("\n"), "hosts": hosts.join("\n")},
        "coredns_pods": {"spec": {"replicas": own["replicas"], "template": {"spec": {
            "nodeSelector": own["node_selector"],
            "tolerations": own["tolerations"],
            "containers": [{"resources": own["resources"]}],
        }}}},
    })
}

/// The files that kprov renders for a node, in the shape that templates.py prints. `kubeadm` is the cluster's.
fn node_of_kprov(root: &Path, kubeadm: &[Value]) -> Value {
    let read = |file: &str| fs::read_to_string(root.join(file)).unwrap_or_default();
    let mut kubelet = kubeadm.iter().find(|it| it["kind"] == "KubeletConfiguration").unwrap().clone();
    yaml_documents(&read("etc/kubernetes/kprov/patches/kubeletconfiguration+merge.yaml"))
        .iter()
        .for_each(|patch| json_patch::merge(&mut kubelet, patch));
    let parsed = |text: &str| toml_edit::de::from_str::<Value>(text).unwrap();
    let hosts_files: Value = files_below(&root.join("etc/containerd/certs.d"))
        .iter()
        .filter(|(path, _)| path.ends_with("hosts.toml"))
        .map(|(path, text)| (path.parent().unwrap().display().to_string(), parsed(text)))
        .collect();
    let sysctl: Value =
        read("etc/sysctl.d/99-zz-kprov.conf").lines().filter_map(|line| line.split_once(" = ")).collect();
    let containerd = parsed(&read("etc/containerd/config.toml"));
    json!({"kubelet": kubelet, "containerd": containerd, "hosts_files": hosts_files, "sysctl": sysctl})
}

fn fits(globs: &str, key: &str) -> bool {
    globs.split_whitespace().any(|glob| WildMatch::new(glob).matches(key))
}

impl Judge {
    pub fn new() -> Self {
        let rules = toml::from_str(&fs::read_to_string(in_project("tests/import/templates.toml")).unwrap());
        Self { rules: rules.unwrap(), compared: 0, equal: 0, unstated: BTreeMap::new() }
    }

    /// `folder` has the inventory's listing.json, and its extra variables in ci.yml.
    /// An error is Ansible's reason why it cannot fill the templates.
    pub fn compare(
        &mut self,
        case: &str,
        checkout: &Path,
        folder: &Folder,
        import: &Import,
    ) -> Result<(), String> {
        let mut python = Command::new(part("ansible/bin/python"));
        python.arg(in_project("tests/import/templates.py")).arg(checkout).args(["listing.json", "ci.yml"]);
        let ran = run(python.current_dir(folder.path("")));
        if ran.status != 0 {
            return Err(ran.stderr.lines().last().unwrap_or_default().into());
        }
        let (nodes, shown) = (ran.json(), import.shown());
        let (first, _) = entries(&nodes).find(|(_, node)| !node["kubeadm"].is_null()).unwrap();
        let roots: BTreeMap<_, _> = entries(&nodes).map(|(name, _)| (name, import.render(name))).collect();
        let kubeadm = yaml_documents(
            &fs::read_to_string(roots[first].join("etc/kubernetes/kprov/kubeadm.yaml")).unwrap(),
        );
        let upstream = self.upstream(&text(&shown["cluster"]["kubernetes"]));
        for (name, node) in entries(&nodes) {
            let mut own = node_of_kprov(&roots[name], &kubeadm);
            if name == first {
                own["kubeadm"] = json!(kubeadm);
            }
            if !node["coredns"].is_null() {
                json_patch::merge(&mut own, &coredns_of_kprov(&shown["cluster"]));
            }
            let (mut theirs, mut ours) = (settings_of(node), settings_of(&own));
            self.align(&mut theirs, &mut ours, import);
            for key in theirs.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
                let omitted = upstream.get(&format!("upstream.{key}"));
                let [one, other] = [&theirs, &ours].map(|side| side.get(key).or(omitted));
                self.compared += 1;
                if one == other {
                    self.equal += 1;
                } else if !self.is_stated(key, one) && !self.is_reported(key, import) {
                    let difference = format!("{key}: kubespray {one:?}, kprov {other:?}");
                    self.unstated.entry(difference).or_default().insert(case.into());
                }
            }
        }
        Ok(())
    }

    /// What a program takes for each setting that is left out.
    fn upstream(&self, kubernetes: &str) -> Flat {
        let (mut all, minor) = (Flat::new(), kubernetes.split('.').nth(1).unwrap().parse::<u32>().unwrap());
        flatten("upstream".into(), &self.rules["upstream"], &mut all);
        let grace = "upstream.cluster.controllerManager.extraArgs.node-monitor-grace-period";
        all.insert(grace.into(), if minor >= 32 { "50s" } else { "40s" }.into());
        all
    }

    /// Takes out the differences that follow from another setting.
    fn align(&self, theirs: &mut Flat, ours: &mut Flat, import: &Import) {
        let written = import.written();
        for (key, from) in entries(&self.rules["derived"]) {
            let value = ours.get(from.as_str().unwrap()).filter(|_| theirs.contains_key(key));
            ours.extend(value.map(|value| (key.clone(), value.clone())));
        }
        if theirs.contains_key("cluster.controllerManager.extraArgs.allocate-node-cidrs") {
            ours.retain(|key, _| !key.contains("node-cidr-mask-size"));
        }
        if text(&import.report["kubespray"]["version"]).starts_with("2.29") && !ours.contains_key(DISCARD) {
            theirs.remove(DISCARD);
        }
        // The pause image has kubeadm's tag, unless the inventory chooses one.
        if !import.variables().any(|entry| text(&entry["name"]).starts_with("pod_infra_")) {
            for image in [&mut *theirs, ours].into_iter().filter_map(|side| side.get_mut(SANDBOX)) {
                image.truncate(image.rfind(':').unwrap_or(image.len()));
            }
        }
        // kprov's settings for a server hold for it as a mirror and as a registry alike.
        ours.retain(|key, value| {
            let own = key.strip_prefix("registry.").map(|server| format!("https://{server}/v2 unchecked"));
            theirs.contains_key(key) || own.as_ref() != Some(value)
        });
        let proxy = &written["network"]["kube_proxy"];
        if proxy["enabled"] == false {
            [&mut *theirs, ours].iter_mut().for_each(|side| side.retain(|key, _| !key.starts_with("proxy.")));
        }
        // With iptables, kprov's node-local DNS answers at the cluster's DNS address, which the kubelets keep.
        if proxy["enabled"] != false
            && proxy["mode"].is_null()
            && !written["addons"]["node-local-dns"].is_null()
        {
            theirs.insert("kubelet.clusterDNS".into(), text(&written["network"]["dns_address"]));
        }
    }

    /// A stated default excuses only that value of kubespray's, and none that an inventory has chosen.
    fn is_stated(&self, key: &str, of_kubespray: Option<&String>) -> bool {
        let theirs = of_kubespray.map_or("", String::as_str);
        let is_usual =
            |values: &Value| items(values).any(|usual| WildMatch::new(&text(usual)).matches(theirs));
        entries(&self.rules["differences"]).any(|(globs, _)| fits(globs, key))
            || entries(&self.rules["defaults"]).any(|(globs, values)| fits(globs, key) && is_usual(values))
    }

    /// Whether the report warns of this setting, or has its variable as not carried or as carried to another place.
    fn is_reported(&self, key: &str, import: &Import) -> bool {
        let reported = &self.rules["reported"];
        let moved = import.variables().filter(|entry| entry["class"] == "carried");
        let moved = moved.map(|entry| &self.rules["moved"][text(&entry["name"])]);
        let warned = entries(&self.rules["warned"])
            .filter(|(words, _)| import.warns_of(words))
            .map(|(_, globs)| globs);
        let lost = import.not_carried().into_iter().map(|name| &reported[name]);
        lost.chain(moved).chain(warned).filter_map(Value::as_str).any(|globs| fits(globs, key))
    }

    #[track_caller]
    pub fn finds_nothing_unstated(&self) {
        let line = |(difference, cases): (&String, &BTreeSet<String>)| {
            format!("{difference} in {} and {} more\n", cases.first().unwrap(), cases.len() - 1)
        };
        assert!(self.equal > 0, "nothing was compared: {:?}", self.unstated);
        assert!(self.unstated.is_empty(), "\n{}", self.unstated.iter().map(line).collect::<String>());
    }
}
