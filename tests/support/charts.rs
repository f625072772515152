//! A chart and manifests with the things that trip provisioners up.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

/// YAML with no kind, a separator, a comment, a template, and a whole manifest.
pub const INNER: &str = "# a comment\nalert: '{{ $labels.instance }} is down'\n---\n\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: smuggled}\n";

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn claim(namespace: &str, name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name, "namespace": namespace}, "spec": spec})
}

/// The kind `Thing` of the group `NAME.test`.
pub fn definition(name: &str, description: &str) -> Value {
    let schema =
        json!({"type": "object", "description": description, "properties": {"size": {"type": "integer"}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("things.{name}.test")},
        "spec": {
            "group": format!("{name}.test"), "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

const TEMPLATES: &str = r#"# A document of comments only.
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  text: {{ .Values.text | quote }}
  inner.yaml: |
{{ .Files.Get "inner.yaml" | trimSuffix "\n" | indent 4 }}
---
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData: {password: "random-{{ randAlphaNum 12 }}"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ .Release.Name }}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: NAME.test/v1
kind: Thing
metadata: {name: {{ .Release.Name }}}
size: 1
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: main
        image: {{ .Values.image }}
        command: [sleep, infinity]
        resources: {requests: {cpu: 0.01}}
        envFrom: [{configMapRef: {name: {{ .Values.needs | default .Release.Name }}}}]
"#;

/// Helm would wait for ever for the claim, so a chart that runs a pod has none.
pub fn write(folder: &Path, name: &str, runs_a_pod: bool) -> PathBuf {
    let templates = TEMPLATES.replace("NAME", name);
    let documents = templates
        .split_inclusive("---\n")
        .filter(|one| !runs_a_pod || !one.contains("PersistentVolumeClaim"));
    let files = [
        ("Chart.yaml", format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n")),
        (
            "values.yaml",
            format!("text: plain\nimage: rig.test/pause:other\nreplicas: {}\n", u8::from(runs_a_pod)),
        ),
        ("inner.yaml", INNER.into()),
        ("crds/things.yaml", definition(name, "first").to_string()),
        ("templates/all.yaml", documents.collect()),
    ];
    for (path, text) in files {
        let path = folder.join(name).join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder.join(name)
}
