//! Files as people save them.

use serde_json::json;

use crate::project::Project;
use crate::support::saving::forms;

const TEXT: &str = "Zürich 東京 🚀";

fn with_patch(name: &str, content: impl AsRef<[u8]>) -> Project {
    let project = Project::with(&format!("all.patches = [{{ target = 'kubelet', file = '{name}' }}]"));
    project.write(name, content);
    project
}

#[test]
fn an_inventory_reads_alike_however_it_is_saved() {
    let project = Project::with(&format!("cluster.scheduler.args.note = \"{TEXT}\""));
    let shown = forms(&format!("# {TEXT}\n{}", project.read("inventory.toml"))).map(|saved| {
        project.write("inventory.toml", saved);
        project.kprov("show").exits(0).says(TEXT).stdout
    });

    assert!(shown.iter().all(|one| *one == shown[0]));
}

#[test]
fn a_patch_reads_alike_in_each_format_however_it_is_saved() {
    let operation = |path, value| format!("{{\"op\": \"add\", \"path\": \"/{path}\", \"value\": {value}}}");
    let escaped = r#""Z\u00fcrich \u6771\u4eac \ud83d\ude80""#;
    for (name, text) in [
        ("é.yaml", format!("# {TEXT}\nmaxPods: 50\nproviderID: {TEXT}\n")),
        (
            "p.json",
            format!("[\n\t{},\n\t{}\n]\n", operation("maxPods", "50"), operation("providerID", escaped)),
        ),
        ("P.TOML", format!("maxPods = 50\nproviderID = \"{TEXT}\"\n")),
    ] {
        for saved in forms(&text) {
            let kubelet = with_patch(name, &saved)
                .kubeadm("cp1")
                .into_iter()
                .find(|one| one["kind"] == "KubeletConfiguration")
                .unwrap();

            assert_eq!(
                [&kubelet["maxPods"], &kubelet["providerID"]],
                [&json!(50), &json!(TEXT)],
                "{saved:?}"
            );
        }
    }
}

#[test]
fn an_add_ons_files_and_a_hook_read_alike_however_they_are_saved() {
    let manifest = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  a: {TEXT}\n");
    let hook = format!(
        "# {TEXT}\n[[tasks]]\nname = 'greet'\nresource = {{ kind = 'command', run = '''\necho {TEXT}\n''' }}\n"
    );
    let project = Project::with(
        "all.hooks.after_join = ['hook.toml']\naddons.maps.manifest = 'maps'
        addons.app = { chart = 'oci://r.example/app', version = '1.0.0', values_files = ['values.yaml'], variables.A = 'a' }",
    );
    for [manifest, hook] in forms(&manifest).into_iter().zip(forms(&hook)).map(<[_; 2]>::from) {
        project.write("maps/A.YAML", &manifest);
        project.write("values.yaml", &manifest);
        project.write("hook.toml", hook);
        project.kprov("graph --limit cp1").exits(0).says("after_join/greet");

        // The error shows that the object and the text in it were read.
        project.write("maps/b.yaml", &manifest);
        project.write("values.yaml", manifest.replace(TEXT, &format!("${{{TEXT}}}")));
        project.kprov("check").exits(2).says("ConfigMap/a is there twice").says(&format!("`${{{TEXT}}}`"));
        project.write("maps/b.yaml", "");
    }
}

#[test]
fn a_file_that_cannot_be_read_as_it_is_gets_its_cause_named() {
    let utf16: Vec<u8> = "\u{feff}[cluster]".encode_utf16().flat_map(u16::to_le_bytes).collect();

    Project::exactly(utf16).kprov("check").exits(2).says("save the file as UTF-8");
    Project::exactly(b"[cluster]\n# Z\xfcrich\n").kprov("check").exits(2).says("line 2 is not UTF-8");
    Project::exactly("[cluster]\nname = “a”\n")
        .kprov("check")
        .exits(2)
        .says("inventory.toml:2")
        .says("curly quotes");
    for (name, text, cause) in [
        (
            "p.toml",
            "a = 1\nb =\u{a0}2\n",
            "p.toml:2: not valid TOML: the line holds curly quotes or a no-break space",
        ),
        ("p.yaml", "# a\nb:\u{a0}2\nc: 3\n", "line 2 holds curly quotes or a no-break space"),
        ("p.yaml", "a:\n\tb: 2\n", "tabs disallowed"),
    ] {
        with_patch(name, text).kprov("check").exits(2).says(cause);
    }
}
