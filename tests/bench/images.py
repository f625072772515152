"""Images with the names that kubeadm asks for. They hold only etcdctl, for a backup: the kubelet is a stand-in."""

import hashlib
import io
import json
import tarfile
from pathlib import Path

COMPONENTS = ("apiserver", "controller-manager", "scheduler", "proxy")
ETCDCTL = b'#!/bin/sh\nexec /parts/runtime/usr/bin/etcdctl "$@"\n'


def archive_of(files: dict[str, bytes]) -> bytes:
    written = io.BytesIO()
    with tarfile.open(fileobj=written, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o755
            archive.addfile(entry, io.BytesIO(data))
    return written.getvalue()


def write(path: Path, *versions: str) -> None:
    names = [f"kube-{name}:v{version}" for name in COMPONENTS for version in versions]
    names += ["etcd:3.5.16-0", "pause:3.10", "pause:3.10.1"]
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(kind: str, content: bytes | dict[str, object]) -> dict[str, object]:
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        files[f"blobs/sha256/{digest}"] = data
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    layer = blob("layer.v1.tar", archive_of({"usr/local/bin/etcdctl": ETCDCTL}))
    rootfs = {"type": "layers", "diff_ids": [layer["digest"]]}
    config = blob("config.v1+json", {"architecture": "amd64", "os": "linux", "rootfs": rootfs})
    manifest = blob("manifest.v1+json", {"schemaVersion": 2, "config": config, "layers": [layer]})
    named = [manifest | {"annotations": {"io.containerd.image.name": f"rig.test/{name}"}} for name in names]
    files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": named}).encode()
    path.write_bytes(archive_of(files))
