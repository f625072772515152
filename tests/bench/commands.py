"""Each command on an input and on one ten times as large. Neither its time nor its memory may grow faster."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from hosts import Hosts, cluster
from timing import KPROV, Figure, Run, timed

# Ten times, and room for noise.
GROWTH = 12


def grown(work: str, unit: str, size: int, small: list[Run], large: list[Run]) -> Figure:
    megabytes = round(GROWTH * max(run.megabytes for run in small))
    return Figure(f"{work}, {10 * size:,} {unit}", f"{size:,} {unit}", large, small, GROWTH, megabytes)


def address(index: int) -> str:
    return f"198.18.{index // 250}.{index % 250 + 1}"


def write_inventories(folder: Path, size: int) -> None:
    hosts = "".join(
        f'[hosts.n{index}]\naddress = "{address(index)}"\n'
        f'roles = ["{"worker" if index > 2 else "control-plane"}"]\nlabels.rack = "r{index // 40}"\n'
        for index in range(size)
    )
    network = 'network = { plugin = "calico", pod_subnets = ["100.64.0.0/10"] }'
    (folder / "inventory.toml").write_text(f'cluster = {{ name = "big", kubernetes = "1.34.3" }}\n{network}\n{hosts}')
    lines = [f"n{index} ansible_host={address(index)} ip={address(index)}" for index in range(size)]
    groups = ["[kube_control_plane]", *lines[:3], "[etcd:children]", "kube_control_plane", "[kube_node]", *lines[3:]]
    (folder / "kubespray/group_vars").mkdir(parents=True)
    (folder / "kubespray/inventory.ini").write_text("\n".join(groups))
    (folder / "kubespray/group_vars/all.yml").write_text("kube_version: 1.34.3\nkube_pods_subnet: 100.64.0.0/10\n")


def locally(rounds: int) -> Iterator[Figure]:
    """The commands that reach no host. NEW stands for a folder that is not there yet."""
    numbers = count()
    commands = [
        "check inventory.toml",
        "graph inventory.toml",
        "show inventory.toml",
        "render inventory.toml --host n0 --root NEW",
        "import kubespray kubespray --out NEW",
    ]
    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        write_inventories(Path(few), 1000)
        write_inventories(Path(many), 10_000)
        for command in commands:
            small, large = (
                [timed([KPROV, *command.replace("NEW", str(next(numbers))).split()], Path(at)) for _ in range(rounds)]
                for at in (few, many)
            )
            yield grown(f"`{command.split()[0]}`", "hosts", 1000, small, large)


def kprov(hosts: Hosts, words: str, rounds: int) -> list[Run]:
    """A report of findings has status 3."""
    runs = [hosts.outside("sh", "-c", f'"$0" {words} --timings || [ $? = 3 ]', KPROV) for _ in range(rounds)]
    print(f"kprov {words}\n{runs[-1].output[-1500:]}", file=sys.stderr)
    return runs


def reading(rounds: int) -> Iterator[Figure]:
    commands = ["status", "doctor", "history", "upgrade-check --to 1.35.0", "plan"]
    forms = [(command, output) for command in commands for output in ("text", "json")]
    sides = []
    for size in (2, 20):
        with cluster(size - 1) as hosts:
            sides.append([kprov(hosts, f"{words} inventory.toml --output {form}", rounds) for words, form in forms])
    for (command, output), small, large in zip(forms, *sides, strict=True):
        yield grown(f"`{command.split()[0]}`{' as JSON' * (output == 'json')}", "hosts", 2, small, large)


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
        yield grown(f"`{name}`", unit, size, small, large)


def add_ons(rounds: int) -> Iterator[Figure]:
    return growing(rounds, add_add_ons, 2, "add-ons", {"plan": "plan inventory.toml"})


def rotation(rounds: int) -> Iterator[Figure]:
    commands = {"keys rotate encryption": "keys rotate inventory.toml encryption --yes"}
    return growing(rounds, add_secrets, 2000, "Secrets", commands)


def backups(rounds: int) -> Iterator[Figure]:
    commands = {
        "etcd backup": "etcd backup inventory.toml --out backup.tar",
        "etcd restore": "etcd restore inventory.toml backup.tar --yes",
    }
    return growing(rounds, add_megabytes, 100, "MB", commands)
