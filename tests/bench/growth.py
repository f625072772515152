"""The commands that work on a cluster, each on an input and on one ten times as large."""

import json
import sys
from collections.abc import Callable, Iterator

from commands import FORMS, grown
from hosts import Hosts, cluster
from timing import KPROV, Figure, Run


def kprov(hosts: Hosts, words: str, rounds: int) -> list[Run]:
    """A report of findings has status 3."""
    runs = [hosts.outside("sh", "-c", f'"$0" {words} --timings || [ $? = 3 ]', KPROV) for _ in range(rounds)]
    print(f"kprov {words}\n{runs[-1].output.rpartition('Critical path')[2]}", file=sys.stderr)
    return runs


def in_each_form(commands: dict[str, str]) -> dict[str, str]:
    return {name + label: f"{words} {flag}" for name, words in commands.items() for label, flag in FORMS.items()}


def reading(rounds: int) -> Iterator[Figure]:
    verbs = ["status", "doctor", "history", "upgrade-check --to 1.35.0", "plan"]
    commands = in_each_form({f"`{verb.split()[0]}`": f"{verb} inventory.toml" for verb in verbs})
    sides = []
    for size in (2, 20):
        with cluster(size - 1) as hosts:
            sides.append([kprov(hosts, words, rounds) for words in commands.values()])
    for name, small, large in zip(commands, *sides, strict=True):
        yield grown(name, "hosts", 2, small, large)


def add_nodes(hosts: Hosts, numbers: range) -> None:
    """Each has the status of a kubelet with 50 images, and 20 pods. No controller runs, so none acts on them."""
    hosts.on("n0", "pkill -STOP kube-controller; pkill -STOP kube-scheduler")
    images = [{"names": [f"r.test/app{n}@sha256:{n:064}", f"r.test/app{n}:1"], "sizeBytes": 1} for n in range(50)]
    status = {"images": images, "conditions": [{"type": "Ready", "status": "True"}]}
    for_nodes = {"apiVersion": "v1", "kind": "Node", "status": status}
    hosts.create({**for_nodes, "metadata": {"name": f"far{index}"}} for index in numbers)
    containers = [{"name": "app", "image": "app"}]
    hosts.create(
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": f"app-{index}-{n}"},
            "spec": {"nodeName": f"far{index}", "containers": containers},
        }
        for index in numbers
        for n in range(20)
    )


def add_secrets(hosts: Hosts, numbers: range) -> None:
    secret: dict[str, object] = {"apiVersion": "v1", "kind": "Secret", "stringData": {"text": "s" * 1000}}
    hosts.create(secret | {"metadata": {"name": f"s{index}"}} for index in numbers)


def add_megabytes(hosts: Hosts, numbers: range) -> None:
    """Straight into etcd, since the API server would keep each in its cache too."""
    tls = "--endpoints https://127.0.0.1:2379 --cacert ca.crt --cert server.crt --key server.key"
    hosts.on(
        "n0",
        f"cd /etc/kubernetes/pki/etcd; for n in $(seq {numbers.start} {numbers.stop - 1}); do "
        f"head -c 750000 /dev/urandom | base64 -w 0 | /parts/runtime/usr/bin/etcdctl {tls} put /ballast/$n; done",
    )


def add_add_ons(hosts: Hosts, numbers: range) -> None:
    for index in numbers:
        maps = ({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"a{index}-{n}"}} for n in range(20))
        (hosts.folder / f"a{index}.yaml").write_text("\n---\n".join(map(json.dumps, maps)))
        with (hosts.folder / "inventory.toml").open("a") as inventory:
            inventory.write(f'\n[addons.a{index}]\nmanifest = "a{index}.yaml"\n')
    hosts.outside(KPROV, "apply", "inventory.toml", "--yes")


def growing(
    rounds: int, add: Callable[[Hosts, range], None], size: int, unit: str, commands: dict[str, str]
) -> Iterator[Figure]:
    with cluster(more_of_cluster="cluster.encrypt_secrets = true\n") as hosts:
        sides = []
        for numbers in (range(size), range(size, 10 * size)):
            add(hosts, numbers)
            sides.append([kprov(hosts, words, rounds) for words in commands.values()])
    for name, small, large in zip(commands, *sides, strict=True):
        yield grown(name, unit, size, small, large)


def add_ons(rounds: int) -> Iterator[Figure]:
    return growing(rounds, add_add_ons, 2, "add-ons", in_each_form({"`plan`": "plan inventory.toml"}))


def objects(rounds: int) -> Iterator[Figure]:
    return growing(rounds, add_nodes, 50, "nodes' objects", in_each_form({"`plan`": "plan inventory.toml"}))


def rotation(rounds: int) -> Iterator[Figure]:
    commands = {"`keys rotate encryption`": "keys rotate inventory.toml encryption --yes"}
    return growing(rounds, add_secrets, 2000, "Secrets", commands)


def backups(rounds: int) -> Iterator[Figure]:
    commands = {
        "`etcd backup`": "etcd backup inventory.toml --out backup-$$.tar",
        "`etcd restore`": "etcd restore inventory.toml $(ls -t backup-* | head -n 1) --yes",
    }
    return growing(rounds, add_megabytes, 100, "MB", commands)
