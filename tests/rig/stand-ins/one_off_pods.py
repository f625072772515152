"""Runs pods whose restartPolicy is Never as plain processes in the host's network, such as kprov's test pods."""

import os
import re
import signal
import subprocess
from pathlib import Path

from kube_api import Object, now

PROGRAMS = "/usr/lib/stand-ins/image"
TERMINATION_LOG = Path("/dev/termination-log")
CTR = ["/usr/local/bin/ctr", "-n", "k8s.io", "containers"]


class OneOffPods:
    def __init__(self, address: str) -> None:
        self.address = address
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def status_of(self, pod: Object) -> Object | None:
        """Starts the pod if it is new. Returns its status if the API server does not have that yet."""
        if pod["spec"].get("restartPolicy") != "Never" or pod["status"]["phase"] in ("Succeeded", "Failed"):
            return None
        uid, container = pod["metadata"]["uid"], pod["spec"]["containers"][0]
        if uid not in self.processes:
            self.processes[uid] = start(pod)
        code = self.processes[uid].poll()
        if code is None:
            phase, state = "Running", {"running": {"startedAt": now()}}
        else:
            message = TERMINATION_LOG.read_text() if TERMINATION_LOG.exists() else ""
            ending: Object = {"exitCode": code, "message": message}
            phase, state = "Failed" if code else "Succeeded", {"terminated": ending}
        described = {"name": container["name"], "image": container["image"], "ready": code is None, "state": state}
        status = {"phase": phase, "podIP": self.address, "containerStatuses": [described]}
        return None if phase == pod["status"]["phase"] else status

    def keep_only(self, uids: set[str]) -> None:
        for uid in set(self.processes) - uids:
            process = self.processes.pop(uid)
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            subprocess.run([*CTR, "delete", uid], check=False)


def start(pod: Object) -> subprocess.Popen[bytes]:
    """The sandbox is a container that never runs, of the image that containerd's file names."""
    labels = pod["metadata"].get("labels", {}) | {"io.cri-containerd.kind": "sandbox"}
    sandbox = re.findall(r"sandbox(?:_image)? *= *[\"']([^\"']+)", Path("/etc/containerd/config.toml").read_text())
    flags = [f"--label={key}={value}" for key, value in labels.items()]
    subprocess.run([*CTR, "create", *flags, sandbox[0], pod["metadata"]["uid"], "pause"], check=False)

    container = pod["spec"]["containers"][0]
    environment = {entry["name"]: entry.get("value", "") for entry in container.get("env", [])}
    environment["PATH"] = f"{PROGRAMS}:/usr/bin"
    words = [word.replace("$$(", "$(") for word in container["command"]]
    return subprocess.Popen(words, env=environment, start_new_session=True)
