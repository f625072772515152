"""Runs static pod manifests as plain processes, which outlive the kubelet stand-in."""

import contextlib
import functools
import hashlib
import json
import os
import select
import signal
import ssl
import subprocess
import time
import urllib.request
from pathlib import Path

import yaml

from kube_api import Object

RECORDS = Path("/run/stand-in/pods")
GRACE_SECONDS = 5
RESTART_SECONDS = 2
PROBE_SECONDS = 10
# A kubelet's probes check no certificates.
PROBER = urllib.request.build_opener(urllib.request.HTTPSHandler(context=ssl._create_unverified_context()))
# kubeadm writes flags for etcd 3.6 unless told otherwise, and the packaged etcd is 3.5.
ETCD_FLAGS = {
    "--feature-gates=InitialCorruptCheck=": "--experimental-initial-corrupt-check=",
    "--watch-progress-notify-interval=": "--experimental-watch-progress-notify-interval=",
}


class Pod:
    def __init__(self, manifest: Object, node: str) -> None:
        self.manifest = manifest
        self.name = f"{manifest['metadata']['name']}-{node}"
        self.namespace = manifest["metadata"].get("namespace", "default")
        self.container = manifest["spec"]["containers"][0]
        self.hash = hashlib.md5(json.dumps(manifest, sort_keys=True, default=str).encode()).hexdigest()
        self.record = RECORDS / self.hash
        self.ready_pid: int | None = None
        self.ready_until = 0.0

    def command(self) -> list[str]:
        words = [*self.container.get("command", []), *self.container.get("args", [])]
        if words[:1] == ["etcd"]:
            for new, old in ETCD_FLAGS.items():
                words = [word.replace(new, old) for word in words]
        return words

    def mounts(self) -> list[str]:
        """Type, source and target of each hostPath volume, for pod-sandbox. A runtime follows links on the host."""
        volumes = {volume["name"]: volume.get("hostPath") for volume in self.manifest["spec"].get("volumes", [])}
        words = []
        for mount in sorted(self.container.get("volumeMounts", []), key=lambda mount: str(mount["mountPath"])):
            if volume := volumes[mount["name"]]:
                words += [volume.get("type", ""), os.path.realpath(volume["path"]), mount["mountPath"]]
        return words

    def start(self) -> None:
        tag = self.container["image"].rpartition(":v")[2]
        environment = {entry["name"]: entry.get("value", "") for entry in self.container.get("env", [])}
        environment["GOGC"] = "400"  # memory is cheaper here than collecting it
        environment["GOMAXPROCS"] = "1"  # many share few cores, and idle threads spin
        environment["PATH"] = f"/parts/kubernetes/{tag}/bin:/parts/runtime/usr/bin:/usr/sbin:/usr/bin"
        folder = Path(f"/var/log/pods/{self.namespace}_{self.name}_{self.hash}/{self.container['name']}")
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "0.log").open("ab") as log:
            process = subprocess.Popen(
                ["/usr/lib/stand-ins/pod-sandbox", *self.mounts(), "--", *self.command()],
                env=environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.record.write_text(str(process.pid))

    def is_ready(self) -> bool:
        """A process that has answered is not asked again for a while, since each probe costs a TLS handshake."""
        pid = running(self.record)
        if pid is None:
            return False
        if pid != self.ready_pid or time.monotonic() > self.ready_until:
            self.ready_pid = pid if self.answers() else None
            self.ready_until = time.monotonic() + PROBE_SECONDS
        return pid == self.ready_pid

    def answers(self) -> bool:
        probe = (self.container.get("readinessProbe") or self.container.get("livenessProbe", {})).get("httpGet")
        if probe is None:
            return True
        ports = {port.get("name"): port["containerPort"] for port in self.container.get("ports", [])}
        port = ports.get(probe["port"], probe["port"])
        url = f"{probe.get('scheme', 'http')}://{probe.get('host', 'localhost')}:{port}{probe['path']}"
        try:
            with PROBER.open(url, timeout=2):
                return True
        except OSError:
            return False


def running(record: Path) -> int | None:
    try:
        pid = int(record.read_text())
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2]
    except (OSError, ValueError):
        return None
    return None if state.startswith("Z") else pid


def stop(record: Path) -> None:
    if pid := running(record):
        with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(pid), "rb", buffering=0) as process:
            os.kill(pid, signal.SIGTERM)
            if not select.select([process], [], [], GRACE_SECONDS)[0]:
                os.kill(pid, signal.SIGKILL)
                select.select([process], [], [])
    record.unlink()


@functools.cache
def parse(text: str, node: str) -> Pod | None:
    try:
        return Pod(yaml.load(text, yaml.CSafeLoader), node)
    except (yaml.YAMLError, LookupError, TypeError) as error:
        print(f"could not process a manifest: {error!r}", flush=True)
        return None


def sync(folder: Path, node: str) -> list[Pod]:
    """Makes the processes match the folder. Like a kubelet, it reads every file that is not hidden."""
    RECORDS.mkdir(exist_ok=True)
    found = [parse(path.read_text(), node) for path in sorted(folder.glob("[!.]*")) if path.is_file()]
    pods = list({pod.name: pod for pod in found if pod}.values())
    for record in set(RECORDS.iterdir()) - {pod.record for pod in pods}:
        stop(record)
    for pod in pods:
        waiting = pod.record.exists() and time.time() - pod.record.stat().st_mtime < RESTART_SECONDS
        if not waiting and running(pod.record) is None:
            pod.start()
    return pods
