"""Upgrading twenty workers whose pods take five seconds to stop, and planning the drains of a large cluster."""

import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import images
from hosts import KUBECTL, Hosts, cluster, for_cluster
from timing import KPROV, PARTS, PROJECT, Figure, Run

WORKERS, LEAD = 20, "n0"
# Each way is the versions of one cluster. Its upgrades are named by the versions that they pass.
WAYS: list[tuple[str, list[tuple[str, ...]]]] = [
    ("1.31.4", [("1.32.3", "1.33.4", "1.34.3")]),
    ("1.33.4", [("1.34.0",), ("1.34.3",)]),
]
WORK = [("across three minors", 0.5), ("one minor", 0.8), ("a patch with no drain", 0.5)]
# kubeadm 1.31 only looks whether there is a crictl.
PREPARE = """touch /run/stand-in/pods-are-ready; echo 5 >/run/stand-in/seconds-to-stop
printf '#!/bin/sh\\necho crictl version v1.31.1\\n' | install /dev/stdin /usr/local/sbin/crictl"""


def on_each(hosts: Hosts, names: list[str], script: str) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: hosts.on(name, script), names))


@contextmanager
def running(version: str) -> Iterator[Hosts]:
    with for_cluster(WORKERS, PARTS / "releases", "drain.patch_upgrades = false\n") as hosts:
        on_each(hosts, list(hosts.addresses), PREPARE)
        hosts.write_inventory(version)
        images.write(hosts.folder / "images.tar", version)
        hosts.outside(KPROV, "apply", "inventory.toml", says="passed verification")
        hosts.on(LEAD, f"{KUBECTL} create deployment web --image web --replicas {2 * WORKERS}")
        yield hosts


def by_kprov(hosts: Hosts, versions: tuple[str, ...]) -> Run:
    hosts.write_inventory(versions[-1])
    run = hosts.outside(KPROV, "apply", "inventory.toml", "--yes", "--multi-minor", "--timings")
    print(run.output[-2500:], file=sys.stderr)
    return run


def by_script(hosts: Hosts, versions: tuple[str, ...]) -> Run:
    script, addresses = Path(__file__).with_name("scripted.sh"), hosts.addresses.values()
    return Run(sum(hosts.outside(script, "fleet", version, *addresses).seconds for version in versions))


def fleet(rounds: int) -> Iterator[Figure]:
    every = {version for first, upgrades in WAYS for versions in [(first,), *upgrades] for version in versions}
    subprocess.run([PROJECT / "tests/parts/install", *(f"release@{version}" for version in every)], check=True)
    work = iter(WORK)
    for first, upgrades in WAYS:
        runs: dict[tuple[str, tuple[str, ...]], list[Run]] = {}
        for _ in range(rounds):
            for name, side in (("kprov", by_kprov), ("script", by_script)):
                with running(first) as hosts:
                    for versions in upgrades:
                        hosts.on(LEAD, f"{KUBECTL} rollout status deployment web --timeout 3m")
                        images.write(hosts.folder / "images.tar", *versions)
                        runs.setdefault((name, versions), []).append(run := side(hosts, versions))
                        print(f"to {versions[-1]} by {name}: {run.seconds:.1f} s", file=sys.stderr)
                        found = hosts.on(LEAD, f"{KUBECTL} get nodes -o jsonpath={{..kubeletVersion}}")
                        if set(found.split()) != {f"v{versions[-1]}"}:
                            sys.exit(f"the upgrade by {name} left the nodes at {found}")
        for versions, (what, limit) in zip(upgrades, work, strict=False):
            against = "a kubeadm script, in batches of 20%"
            yield Figure(
                f"{WORKERS} workers, {what}", against, runs["kprov", versions], runs["script", versions], limit
            )


def objects_of(hosts: Hosts, nodes: list[str]) -> Iterator[dict[str, object]]:
    """A hundred pods for each node, of workloads with ten replicas and a budget each."""
    for name in nodes:
        addresses = [{"type": "InternalIP", "address": hosts.addresses[name]}]
        ready = [{"type": "Ready", "status": "True"}]
        status = {"addresses": addresses, "conditions": ready, "allocatable": {"cpu": "64", "pods": "250"}}
        yield {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}
    for index in range(100 * len(nodes)):
        app = f"{nodes[0]}-{index // 10}"
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
        metadata = {"name": f"{app}-{index}", "labels": {"app": app}, "ownerReferences": [owner]}
        container = {"name": "app", "image": "app", "resources": {"requests": {"cpu": "100m"}}}
        spec = {"nodeName": nodes[index % len(nodes)], "containers": [container]}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        if index % 10 == 0:
            budget = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": app}}}
            yield {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": budget}


def give_credentials(hosts: Hosts, name: str) -> None:
    marks = "/etc/kubernetes/pki/ca.crt /var/lib/kprov/cluster /var/lib/kprov/format"
    issue = f"/usr/local/bin/kubeadm kubeconfig user --org system:nodes --client-name system:node:{name} 2>/dev/null"
    packed, config = hosts.on(LEAD, f"tar -cP {marks} | base64 -w 0; echo; {issue} | base64 -w 0").split()
    hosts.on(name, f"echo {packed} | base64 -d | tar -xP; echo {config} | base64 -d >/etc/kubernetes/kubelet.conf")


def impact(rounds: int) -> Iterator[Figure]:
    """The workers have only a node's credentials, and no controller runs, so that the API server is otherwise idle."""
    runs = []
    with cluster(100, joining=False) as hosts:
        workers = list(hosts.addresses)[1:]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(partial(give_credentials, hosts), workers))
        hosts.on(LEAD, "pkill -STOP kube-controller; pkill -STOP kube-scheduler")
        for nodes in (workers[:10], workers[10:]):
            hosts.create(objects_of(hosts, nodes))
            limit = ",".join(workers[: workers.index(nodes[-1]) + 1])
            plan = ["run", "inventory.toml", "reboot", "--dry-run", "--limit", limit]
            runs.append([hosts.outside(KPROV, *plan, says="moves: ReplicaSet") for _ in range(3 * rounds)])
    small, large = runs
    yield Figure("The impact of 100 nodes with 10,000 pods", "10 nodes with 1,000", large, small, 11)
    sizes = [[Run(run.megabytes) for run in side] for side in (large, small)]
    yield Figure("Its memory", "10 nodes with 1,000", sizes[0], sizes[1], 11, unit="MB")
