"""A minimal Kubernetes client, and the kubelet's TLS bootstrap."""

import base64
import functools
import http.client
import json
import ssl
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml

Object = dict[str, Any]

CERTIFICATE = Path("/var/lib/kubelet/pki/kubelet-client-current.pem")


@functools.cache
def parse(text: str) -> object:
    return yaml.load(text, yaml.CSafeLoader)


def load(path: Path) -> Object:
    document = parse(path.read_text())
    if not isinstance(document, dict):
        raise ValueError(f"{path} holds no object")
    return document


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def pem(entry: Object, key: str) -> bytes:
    """A kubeconfig holds keys and certificates either inline or by path."""
    return base64.b64decode(entry[f"{key}-data"]) if f"{key}-data" in entry else Path(entry[key]).read_bytes()


@functools.cache
def connection_to(server: str, authority: bytes, chain: bytes) -> http.client.HTTPSConnection:
    """One that stays open, as a handshake costs more than a request."""
    tls = ssl.create_default_context(cadata=authority.decode())
    # Go does not ask for the extensions that Python's strict mode does.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if chain:
        with tempfile.NamedTemporaryFile(dir="/run/stand-in", buffering=0) as file:
            file.write(chain)
            tls.load_cert_chain(file.name)
    return http.client.HTTPSConnection(server.removeprefix("https://"), context=tls, timeout=5)


class Client:
    def __init__(self, kubeconfig: Path) -> None:
        config = load(kubeconfig)
        self.cluster = config["clusters"][0]["cluster"]
        user = config["users"][0]["user"]
        self.headers = {"Authorization": f"Bearer {user['token']}"} if "token" in user else {}
        chain = b"" if self.headers else pem(user, "client-certificate") + pem(user, "client-key")
        self.connection = connection_to(self.cluster["server"], pem(self.cluster, "certificate-authority"), chain)

    def call(self, method: str, path: str, body: Object | None = None) -> Object:
        """An object that does not exist comes back empty."""
        media = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        text = None if body is None else json.dumps(body)
        try:
            self.connection.request(method, path, text, self.headers | {"Content-Type": media})
            response = self.connection.getresponse()
            answer = response.read()
        except (OSError, http.client.HTTPException):
            self.connection.close()
            raise
        if response.status == 404:
            return {}
        if response.status >= 300:
            # The next request may reach another server.
            self.connection.close()
            raise OSError(f"{method} {path}: {answer.decode()}")
        return dict(json.loads(answer))


def bootstrap(bootstrap_kubeconfig: Path, kubeconfig: Path, node: str) -> None:
    client = Client(bootstrap_kubeconfig)
    key = subprocess.check_output(["openssl", "ecparam", "-genkey", "-noout", "-name", "prime256v1"])
    CERTIFICATE.parent.mkdir(parents=True, exist_ok=True)
    CERTIFICATE.touch(0o600)
    CERTIFICATE.write_bytes(key)
    subject = f"/O=system:nodes/CN=system:node:{node}"
    request = subprocess.check_output(["openssl", "req", "-new", "-key", CERTIFICATE, "-subj", subject])

    path = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
    spec = {
        "request": base64.b64encode(request).decode(),
        "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
        "usages": ["digital signature", "client auth"],
    }
    signing = client.call("POST", path, {"metadata": {"generateName": "csr-"}, "spec": spec})
    while "certificate" not in signing["status"]:
        time.sleep(0.2)
        signing = client.call("GET", f"{path}/{signing['metadata']['name']}")
    CERTIFICATE.write_bytes(base64.b64decode(signing["status"]["certificate"]) + key)

    user = {"client-certificate": str(CERTIFICATE), "client-key": str(CERTIFICATE)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "default-cluster", "cluster": client.cluster}],
        "users": [{"name": "default-auth", "user": user}],
        "contexts": [{"name": "default-context", "context": {"cluster": "default-cluster", "user": "default-auth"}}],
        "current-context": "default-context",
    }
    draft = kubeconfig.with_suffix(".new")
    draft.touch(0o600)
    draft.write_text(yaml.safe_dump(config))
    draft.replace(kubeconfig)
