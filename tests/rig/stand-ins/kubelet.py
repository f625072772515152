"""Stands in for the kubelet, as far as kubeadm can tell. Only static pods and one-off pods run."""

import http.server
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import kube_api
import static_pods
from node import Node


class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200 if self.path == "/healthz" else 404)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, format: str, *args: object) -> None:
        pass


def parse_flags(words: list[str]) -> dict[str, str]:
    flags = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            flags[name] = value if equals else following
    return flags


def repeat(step: Callable[[], None], seconds: float) -> None:
    last = ""
    while True:
        try:
            step()
        except Exception as error:  # a kubelet outlasts any failure, and tries again
            if repr(error) != last:
                print(last := repr(error), flush=True)
        time.sleep(seconds)


def main() -> None:
    flags = parse_flags(sys.argv[1:])
    config_path = Path(flags.get("config", "/var/lib/kubelet/config.yaml"))
    kubeconfig = Path(flags.get("kubeconfig", "/etc/kubernetes/kubelet.conf"))
    bootstrap_kubeconfig = Path(flags.get("bootstrap-kubeconfig", "/etc/kubernetes/bootstrap-kubelet.conf"))
    if not config_path.exists():
        sys.exit(f"failed to load kubelet config file, path: {config_path}")
    config = kube_api.load(config_path)
    node = Node(flags, config)
    manifests = Path(config.get("staticPodPath", "/etc/kubernetes/manifests"))
    pods = static_pods.sync(manifests, node.name)

    def run_pods() -> None:
        nonlocal pods
        pods = static_pods.sync(manifests, node.name)

    def report() -> None:
        if not kubeconfig.exists():
            kube_api.bootstrap(bootstrap_kubeconfig, kubeconfig, node.name)
        node.report(kube_api.Client(kubeconfig), pods)

    health = http.server.HTTPServer(("127.0.0.1", config.get("healthzPort", 10248)), Health)
    threading.Thread(target=health.serve_forever, daemon=True).start()
    threading.Thread(target=repeat, args=(report, 1), daemon=True).start()
    repeat(run_pods, 0.25)


main()
