"""What a kubelet tells the API server: its Node, its lease and its mirror pods."""

import json
import socket
import subprocess
import time
from pathlib import Path

from kube_api import Client, Object, now
from one_off_pods import OneOffPods
from static_pods import Pod

# It reports the version of the program that it was started in place of.
VERSION = subprocess.check_output(["/usr/local/bin/kubelet", "--version"], text=True).split()[1]
HASH = "kubernetes.io/config.hash"
MIRROR = "kubernetes.io/config.mirror"
PRETENCE = Path("/run/stand-in/pods-are-ready")
# If it exists, the seconds that a pod takes to stop.
STOPPING = Path("/run/stand-in/seconds-to-stop")
# If it exists, the seconds from the kubelet's first try until its Node is there.
REGISTERING = Path("/run/stand-in/seconds-to-register")
PROVIDED_IP = "alpha.kubernetes.io/provided-node-ip"


def default_address() -> str:
    return str(json.loads(subprocess.check_output(["ip", "-json", "route", "get", "192.0.2.1"]))[0]["prefsrc"])


def taint(text: str) -> Object:
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}


def pretended_status(pod: Object) -> Object | None:
    """Lets a workload roll out though nothing runs, if PRETENCE exists. An image that it names never starts."""
    if not PRETENCE.exists() or pod["spec"].get("restartPolicy") == "Never" or pod["status"]["phase"] != "Pending":
        return None
    if any(container["image"] in PRETENCE.read_text().split() for container in pod["spec"]["containers"]):
        return None
    return {"phase": "Running", "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": now()}]}


class Node:
    def __init__(self, flags: dict[str, str], config: Object) -> None:
        def listed(flag: str) -> list[str]:
            return [item for item in flags.get(flag, "").split(",") if item]

        self.name = (flags.get("hostname-override") or socket.gethostname()).lower()
        self.addresses = listed("node-ip") or [default_address()]
        self.taints = [taint(text) for text in listed("register-with-taints")] or config.get("registerWithTaints")
        self.provider_id = flags.get("provider-id", "")
        # It then leaves its addresses to the cloud's controller, as a kubelet before 1.29 does.
        self.has_cloud = flags.get("cloud-provider") == "external"
        self.annotations = {PROVIDED_IP: ",".join(self.addresses)} if self.has_cloud else {}
        if self.has_cloud:
            self.taints = [
                *(self.taints or []),
                taint("node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule"),
            ]
        self.labels = {
            "kubernetes.io/hostname": self.name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
        } | dict(label.partition("=")[::2] for label in listed("node-labels"))
        self.capacity = {"cpu": "2", "memory": "4Gi", "pods": str(config.get("maxPods", 110))}
        self.one_off_pods = OneOffPods(self.addresses[0])
        self.registered = False
        self.reported = False
        self.renewed = ""
        self.stopping_since: dict[str, float] = {}

    def report(self, client: Client, pods: list[Pod]) -> None:
        path = f"/api/v1/nodes/{self.name}"
        node = client.call("GET", path)
        # A kubelet registers once: a deleted Node comes back only with a restart.
        if not node and not self.registered:
            if REGISTERING.exists():
                time.sleep(float(REGISTERING.read_text()))
            metadata = {"name": self.name, "labels": self.labels, "annotations": self.annotations}
            fresh = {"metadata": metadata, "spec": {"taints": self.taints, "providerID": self.provider_id}}
            node = client.call("POST", "/api/v1/nodes", fresh | {"status": self.status()})
        if not node:
            return
        self.registered = True

        status = self.status()
        seen = {condition["type"]: condition["status"] for condition in node["status"].get("conditions", [])}
        if not self.reported or seen.get("Ready") != status["conditions"][0]["status"]:
            status.get("addresses", []).append({"$patch": "replace"})
            client.call("PATCH", f"{path}/status", {"status": status})
            self.reported = True
        self.renew_lease(client)
        self.mirror(client, pods, node["metadata"]["uid"])

    def status(self) -> Object:
        ready = any(Path("/etc/cni/net.d").glob("*"))
        condition = {
            "type": "Ready",
            "status": str(ready),
            "reason": "KubeletReady" if ready else "KubeletNotReady",
            "message": "kubelet is posting ready status" if ready else "cni plugin not initialized",
            "lastHeartbeatTime": now(),
            "lastTransitionTime": now(),
        }
        addresses = [{"type": "InternalIP", "address": address} for address in self.addresses]
        own = {} if self.has_cloud else {"addresses": [*addresses, {"type": "Hostname", "address": self.name}]}
        return own | {
            "conditions": [condition],
            "capacity": self.capacity,
            "allocatable": self.capacity,
            "nodeInfo": {
                "bootID": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
                "kubeletVersion": VERSION,
                "machineID": Path("/etc/machine-id").read_text().strip(),
                "operatingSystem": "linux",
                "architecture": "amd64",
            },
        }

    def renew_lease(self, client: Client) -> None:
        ten_seconds = now()[:-2]
        if ten_seconds == self.renewed:
            return
        path = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
        spec = {"holderIdentity": self.name, "leaseDurationSeconds": 40, "renewTime": now()[:-1] + ".000000Z"}
        if not client.call("PATCH", f"{path}/{self.name}", {"spec": spec}):
            client.call("POST", path, {"metadata": {"name": self.name}, "spec": spec})
        self.renewed = ten_seconds

    def mirror(self, client: Client, pods: list[Pod], uid: str) -> None:
        hashes = {pod.hash for pod in pods}
        mirrors = {}
        others = set()
        for found in client.call("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={self.name}")["items"]:
            metadata = found["metadata"]
            origin = metadata.get("annotations", {}).get(MIRROR)
            path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
            # Finishing the deletion of ordinary pods lets a drain end.
            if "deletionTimestamp" in metadata or (origin and origin not in hashes):
                if origin or self.has_stopped(metadata["uid"]):
                    client.call("DELETE", f"{path}?gracePeriodSeconds=0")
            elif origin:
                mirrors[origin] = found
            else:
                others.add(metadata["uid"])
                if progress := self.one_off_pods.status_of(found) or pretended_status(found):
                    client.call("PATCH", f"{path}/status", {"status": progress})
        self.one_off_pods.keep_only(others)

        for pod in pods:
            path = f"/api/v1/namespaces/{pod.namespace}/pods"
            mirror = mirrors.get(pod.hash) or client.call("POST", path, self.mirror_of(pod, uid))
            ready = pod.is_ready()
            condition = {"type": "Ready", "status": str(ready)}
            if not any(condition.items() <= seen.items() for seen in mirror["status"].get("conditions", [])):
                container = {key: pod.container[key] for key in ("name", "image")}
                container |= {"ready": ready, "state": {"running": {"startedAt": now()}}}
                status = {"phase": "Running", "conditions": [condition], "containerStatuses": [container]}
                client.call("PATCH", f"{path}/{pod.name}/status", {"status": status})

    def has_stopped(self, uid: str) -> bool:
        since = self.stopping_since.setdefault(uid, time.monotonic())
        return not STOPPING.exists() or time.monotonic() - since >= float(STOPPING.read_text())

    def mirror_of(self, pod: Pod, uid: str) -> Object:
        given = pod.manifest["metadata"]
        marks = {HASH: pod.hash, MIRROR: pod.hash, "kubernetes.io/config.source": "file"}
        owner = {"apiVersion": "v1", "kind": "Node", "name": self.name, "uid": uid, "controller": True}
        metadata = {"name": pod.name, "annotations": given.get("annotations", {}) | marks, "ownerReferences": [owner]}
        return {"metadata": given | metadata, "spec": pod.manifest["spec"] | {"nodeName": self.name}}
