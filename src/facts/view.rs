//! The cluster as its API shows it. One request serves every task that asks.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use super::node::Node;
use crate::diagnostic::{Context, Result};
use crate::document;
use crate::shell::Script;

/// The ConfigMap of kprov's own records, and the start of a removed host's key in it.
pub const RECORDS: &str = "kprov";
pub const REMOVED: &str = "removed.";

#[derive(Debug, Default)]
pub struct ClusterView {
    /// By kind, then by name. Those that have a namespace are of kube-system.
    objects: BTreeMap<String, BTreeMap<String, Value>>,
    nodes: BTreeMap<String, v1::Node>,
    pub ca: String,
}

impl ClusterView {
    /// Prints what `parse` reads. `kubectl` is a script that defines `kube`.
    pub fn list(kubectl: Script, hosts: usize) -> Script {
        let list = "kube get nodes,configmaps,daemonsets,deployments,csr,runtimeclasses,leases -o json";
        // kubectl would try a server that hangs again and again.
        kubectl.with("seconds", 20 + hosts / 50).then(Script::new(list))
    }

    /// Succeeds once the object's JSON has `text`, and fails after 15 seconds. Asking again and again can starve
    /// a small control plane. The watch is left to end by itself. The script needs `kube`.
    pub fn watch(collection: &str, name: &str, text: &str) -> Script {
        let url =
            format!("/api/v1/{collection}?watch=1&timeoutSeconds=15&fieldSelector=metadata.name={name}");
        // Without `exec`, dash keeps a copy of stderr open, and whoever reads it waits for the watch to end.
        let watch = r#"{ (exec 2>/dev/null; kube get --raw "$url") & } | grep -qF -e"#;
        Script::new(watch).arg(text).with("url", url)
    }

    pub fn parse(list: &[u8], ca: String) -> Result<Self> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Value>,
        }
        let list: List = serde_json::from_slice(list).context("cannot read what kubectl printed")?;
        let mut view = Self { ca, ..Self::default() };
        for object in list.items {
            let (kind, name) =
                (text(&object["kind"]).to_owned(), text(&object["metadata"]["name"]).to_owned());
            if kind == "Node" {
                let node = serde_json::from_value(object).context(format!("cannot read the Node {name}"))?;
                view.nodes.insert(name, node);
            } else {
                view.objects.entry(kind).or_default().insert(name, object);
            }
        }
        Ok(view)
    }

    pub fn object(&self, kind: &str, name: &str) -> Option<&Value> {
        self.objects.get(kind)?.get(name)
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.objects.get(kind).into_iter().flat_map(BTreeMap::values)
    }

    /// The objects of one kind, as its type.
    pub fn typed<T: k8s_openapi::Resource + DeserializeOwned>(&self) -> impl Iterator<Item = T> {
        self.all(T::KIND).filter_map(|object| T::deserialize(object).ok())
    }

    /// The text of a ConfigMap's key.
    pub fn entry(&self, map: &str, key: &str) -> Option<&str> {
        self.object("ConfigMap", map)?["data"][key].as_str()
    }

    pub fn node(&self, name: &str) -> Option<Node<'_>> {
        self.nodes.get(name).map(Node)
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        self.nodes.values().map(Node)
    }

    /// The hosts that `remove` took out, which do not rejoin unasked.
    pub fn removed_hosts(&self) -> impl Iterator<Item = &str> {
        let records = self.object("ConfigMap", RECORDS).and_then(|map| map["data"].as_object());
        records.into_iter().flatten().filter_map(|(key, _)| key.strip_prefix(REMOVED))
    }

    /// A YAML or JSON document held in a ConfigMap. Null when there is none.
    pub fn stored(&self, map: &str, key: &str) -> Result<Value> {
        let stored = self.entry(map, key).unwrap_or_default();
        document::from_yaml(stored, &format!("{key} in the ConfigMap {map}"))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A watch that shows its first event and then stays open, for ten seconds or until it is told to stop.
    const OPEN_WATCH: &str = r#"kube() {
        echo '{"signed": true}'
        for _ in $(seq 200); do [ ! -e stop ] || return 0; sleep 0.05; done
        touch ended
    }"#;

    #[test]
    fn a_wait_is_over_with_its_event_and_not_only_when_the_watch_ends() {
        let folder = tempfile::tempdir().unwrap();
        let script = Script::new(OPEN_WATCH)
            .then("{")
            .then(ClusterView::watch("configmaps", "cluster-info", "signed"))
            .then("echo seen; } 2>&1 | cat; ls; touch stop");

        let mut dash = std::process::Command::new("dash");
        let output = dash.arg("-ec").arg(script.to_string()).current_dir(&folder).output().unwrap();

        assert!(output.status.success());
        assert_eq!(String::from_utf8_lossy(&output.stdout), "seen\n");
    }
}
