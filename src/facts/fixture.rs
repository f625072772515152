//! A cluster made of plain values, for unit tests. Host N of the list is at 192.0.2.N.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::json;

use crate::diagnostic::Findings;
use crate::facts::probe::File;
use crate::facts::survey::Survey;
use crate::facts::view::ClusterView;
use crate::facts::{Facts, HostState, paths};
use crate::inventory::{Host, Inventory};

pub struct Fixture {
    pub inventory: Inventory,
    pub facts: BTreeMap<String, Facts>,
    /// Each Node's name, and the last part of its address.
    pub nodes: Vec<(String, u8)>,
    kubelets: Vec<String>,
    /// The cluster's other objects.
    pub objects: Vec<serde_json::Value>,
}

impl Fixture {
    /// A healthy cluster. A name that starts with `cp` is a control plane's.
    pub fn of(names: &[&str]) -> Self {
        Self::with(names, "")
    }

    pub fn with(names: &[&str], settings: &str) -> Self {
        Self::with_own(names, settings, &[])
    }

    /// `own` has more keys for some hosts' tables.
    pub fn with_own(names: &[&str], settings: &str, own: &[(&str, &str)]) -> Self {
        Self::new(names, settings, &[], own)
    }

    /// etcd is a service, and `members` have its role.
    pub fn with_etcd_on(names: &[&str], members: &[&str]) -> Self {
        Self::new(names, "cluster.etcd.deployment = 'host'", members, &[])
    }

    fn new(names: &[&str], settings: &str, etcd_members: &[&str], own: &[(&str, &str)]) -> Self {
        let mut text = format!("cluster.name = 'test'\ncluster.kubernetes = '1.34.3'\n{settings}\n");
        for (name, last) in names.iter().zip(1..) {
            let role = if name.starts_with("cp") { "control-plane" } else { "worker" };
            let etcd = if etcd_members.contains(name) { ", 'etcd'" } else { "" };
            let own = own.iter().filter(|(host, keys)| host == name && !keys.is_empty());
            let own: String = own.map(|(_, keys)| format!(", {keys}")).collect();
            text +=
                &format!("hosts.{name} = {{ address = '192.0.2.{last}', roles = ['{role}'{etcd}]{own} }}\n");
        }
        let mut findings = Findings::default();
        let inventory = Inventory::from_text(&text, "inventory.toml".as_ref(), &mut findings).unwrap();
        assert_eq!(findings.errors, []);
        let nodes = names.iter().map(|name| (*name).to_owned()).zip(1..).collect();
        let mut fixture =
            Self { inventory, facts: BTreeMap::new(), nodes, kubelets: Vec::new(), objects: Vec::new() };
        for name in names {
            fixture.facts.entry((*name).into()).or_default().state = HostState::Member;
            fixture.put(name, paths::CA, "the CA");
            fixture.put(
                name,
                paths::KUBEADM_CONFIG,
                &json!({"nodeRegistration": {"name": name}}).to_string(),
            );
            if name.starts_with("cp") {
                fixture.put(name, paths::API_SERVER_MANIFEST, "{}");
            }
        }
        fixture
    }

    pub fn put(&mut self, host: &str, path: &str, text: &str) {
        let file = File { mode: 0o600, bytes: text.as_bytes().into() };
        self.facts.get_mut(host).unwrap().seen.files.insert(path.into(), file);
    }

    pub fn run(&mut self, host: &str, program: &str) {
        self.facts.get_mut(host).unwrap().learn(&["process", &format!("{program:.15}")]);
    }

    /// Gives the cluster this version, and each Node that of its place in `kubelets`.
    pub fn running(&mut self, cluster: &str, kubelets: &[&str]) {
        let config = json!({"kubernetesVersion": cluster}).to_string();
        self.objects.push(json!({"kind": "ConfigMap", "metadata": {"name": "kubeadm-config"}, "data": {"ClusterConfiguration": config}}));
        self.kubelets = kubelets.iter().map(|version| (*version).into()).collect();
    }

    pub fn reinstall(&mut self, host: &str) {
        self.facts.insert(host.into(), Facts::default());
    }

    pub fn survey(&self, selected: &[&str]) -> Survey<'_> {
        let node = |(name, last): &(String, u8)| {
            let labels = if name.starts_with("cp") {
                json!({"node-role.kubernetes.io/control-plane": ""})
            } else {
                json!({})
            };
            let addresses = json!([{"type": "InternalIP", "address": format!("192.0.2.{last}")}]);
            let system =
                self.kubelets.get(usize::from(*last) - 1).map(|version| json!({"kubeletVersion": version}));
            json!({"kind": "Node", "metadata": {"name": name, "labels": labels}, "status": {"addresses": addresses, "nodeInfo": system}})
        };
        let list =
            json!({"items": self.nodes.iter().map(node).chain(self.objects.clone()).collect::<Vec<_>>()})
                .to_string();
        let view = Some(Rc::new(ClusterView::parse(list.as_bytes(), String::new()).unwrap()));
        let facts = self.facts.iter().map(|(name, facts)| (name.as_str(), facts.clone())).collect();
        let selected: Vec<&Host> = selected.iter().map(|name| self.inventory.host(name).unwrap()).collect();
        let survey = Survey::new(&self.inventory, facts, &selected).unwrap();
        let lead = survey.lead;
        survey.seen_through(lead, view)
    }

    /// `HOST: MESSAGE (HINT)` for each error that the guard finds, and then for each warning.
    pub fn judged_by(&self, guard: impl FnOnce(&Survey, &mut Findings)) -> String {
        let mut findings = Findings::default();
        guard(&self.survey(&[]), &mut findings);
        let lines = findings
            .errors
            .iter()
            .map(|one| ("error", one))
            .chain(findings.warnings.iter().map(|one| ("warning", one)));
        let text = |part: &Option<String>| part.clone().unwrap_or_default();
        lines
            .map(|(kind, one)| {
                format!("{kind}: {}: {} ({})\n", text(&one.host), one.message, text(&one.hint))
            })
            .collect()
    }
}
