"""`bundle`, from a folder of releases and a registry on loopback."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from commands import grown
from hosts import KUBERNETES, PROGRAM_VERSIONS, VERSIONS
from timing import KPROV, PARTS, Figure, Run, timed

OCI = "application/vnd.oci.image"
# kubeadm's seven, and the one of the test pods.
IMAGES = 8


def bundle(megabytes: int, rounds: int, blobs: Path) -> list[Run]:
    """Each image that is asked for gets a layer of its own."""
    (blobs / "none").write_text("{}")

    def blob(kind: str, content: bytes) -> dict[str, object]:
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        (blobs / digest).write_bytes(content)
        return {"mediaType": f"{OCI}.{kind}", "digest": digest, "size": len(content)}

    def manifest() -> str:
        layer = blob("layer.v1.tar", os.urandom(megabytes * 1_000_000 // IMAGES))
        config = {"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]}}
        parts = {"config": blob("config.v1+json", json.dumps(config).encode()), "layers": [layer]}
        document = {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", **parts}
        return str(blob("manifest.v1+json", json.dumps(document).encode())["digest"])

    unnamed, tags = [manifest() for _ in range(IMAGES)], dict[str, str]()

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            name = self.path.rpartition("/")[2]
            if name and not name.startswith("sha256:") and self.path not in tags:
                tags[self.path] = unnamed.pop()
            file = blobs / tags.get(self.path, name or "none")
            self.send_response(200)
            self.send_header("Content-Type", f"{OCI}.manifest.v1+json")
            self.send_header("Content-Length", str(file.stat().st_size))
            self.end_headers()
            with file.open("rb") as content:
                shutil.copyfileobj(content, self.wfile)

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        registry = f"127.0.0.1:{server.server_port}"
        inventory = (
            f'cluster = {{ name = "bench", kubernetes = "{KUBERNETES}", image_repository = "{registry}", '
            f'verify.image = "{registry}/busybox:1" }}\n'
            'hosts.n0 = { address = "198.18.0.1", roles = ["control-plane"] }\n'
            f'[all]\nsources.folder = "{PARTS}/releases"\nregistries."{registry}".plain_http = true\n'
        )
        # With no host to ask, a bundle takes containerd's static build unless the other is pinned.
        version = VERSIONS["containerd2"]
        digest = next(PARTS.glob(f"releases/**/containerd-{version}-linux-amd64.*.sha256sum")).read_text()[:64]
        inventory += f'sources.files."containerd-{version}-amd64".sha256 = "{digest}"\n'
        runs = []
        for _ in range(rounds):
            # The folder is also the home, so each round starts with an empty cache.
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "inventory.toml").write_text(inventory + PROGRAM_VERSIONS)
                runs.append(timed([KPROV, "bundle", "inventory.toml", "--out", "site.tar"], Path(folder)))
        server.shutdown()
    return runs


def bundles(rounds: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as blobs:
        small, large = (bundle(megabytes, rounds, Path(blobs)) for megabytes in (100, 1000))
    yield grown("`bundle`", "MB of images", 100, small, large)
