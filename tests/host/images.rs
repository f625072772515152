//! An archive of images that have the right names and hold only etcd's tools. The stand-in kubelet needs no more.

use std::io::Write;
use std::path::Path;

use aws_lc_rs::digest;
use serde_json::json;

fn add(archive: &mut tar::Builder<impl Write>, name: &str, bytes: &[u8]) {
    let mut header = tar::Header::new_gnu();
    header.set_size(bytes.len() as u64);
    header.set_mode(0o755);
    archive.append_data(&mut header, name, bytes).unwrap();
}

/// As in the image of Kubernetes 1.34.0: no etcdutl, and an etcdctl that can save a snapshot but not restore one.
const ONLY_SAVES: &str = r#"case " $* " in *" snapshot save "* | *" endpoint "*) ;; *) echo "Usage: etcdctl snapshot save"; exit ;; esac"#;

fn layer(can_restore: bool) -> Vec<u8> {
    let mut layer = tar::Builder::new(Vec::new());
    let (tools, start) =
        if can_restore { (&["etcdctl", "etcdutl"][..], "") } else { (&["etcdctl"][..], ONLY_SAVES) };
    for tool in tools {
        let script = format!("#!/bin/sh\n{start}\nexec /parts/runtime/usr/bin/{tool} \"$@\"\n");
        add(&mut layer, &format!("usr/local/bin/{tool}"), script.as_bytes());
    }
    layer.into_inner().unwrap()
}

pub fn write(path: &Path) {
    write_with(path, true);
}

pub fn write_with(path: &Path, can_restore: bool) {
    let mut archive = tar::Builder::new(std::fs::File::create(path).unwrap());
    let mut blob = |kind: &str, bytes: &[u8]| {
        let sum = hex::encode(digest::digest(&digest::SHA256, bytes));
        add(&mut archive, &format!("blobs/sha256/{sum}"), bytes);
        json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": format!("sha256:{sum}"), "size": bytes.len()})
    };
    let layer = blob("layer.v1.tar", &layer(can_restore));
    let config = json!({"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]}});
    let config = blob("config.v1+json", config.to_string().as_bytes());
    let manifest = blob(
        "manifest.v1+json",
        json!({"schemaVersion": 2, "config": config, "layers": [layer]}).to_string().as_bytes(),
    );

    let components = ["apiserver", "controller-manager", "scheduler", "proxy"];
    let names = ["1.31.4", "1.32.3", "1.33.4", "1.34.3"]
        .into_iter()
        .flat_map(|version| components.map(|name| format!("kube-{name}:v{version}")));
    let named = names
        .chain(
            ["etcd:3.5.16-0", "coredns:v1.12.1", "pause:3.10", "pause:3.10.1", "pause:other"]
                .map(String::from),
        )
        .map(|name| {
            let mut entry = manifest.clone();
            entry["annotations"] = json!({"io.containerd.image.name": format!("rig.test/{name}")});
            entry
        });
    let index = json!({"schemaVersion": 2, "manifests": named.collect::<Vec<_>>()});
    add(&mut archive, "oci-layout", br#"{"imageLayoutVersion": "1.0.0"}"#);
    add(&mut archive, "index.json", index.to_string().as_bytes());
}
