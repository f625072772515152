"""The commands that reach no host, each on an input and on one ten times as large."""

import tempfile
from collections.abc import Iterator
from itertools import count, product
from pathlib import Path

from measures import QUICK
from timing import KPROV, Figure, Run, timed

# Ten times, and room for noise.
GROWTH = 12
FORMS = {"": "", " as JSON": "--output json"}


def grown(work: str, unit: str, size: int, small: list[Run], large: list[Run]) -> Figure:
    """Neither a command's time nor its memory may grow faster than its input."""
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


def offline(rounds: int) -> Iterator[Figure]:
    def check_and_draw(folder: str) -> Run:
        runs = [timed([KPROV, command, "inventory.toml"], Path(folder)) for command in ("check", "graph")]
        return Run(sum(run.seconds for run in runs), max(run.megabytes for run in runs))

    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        write_inventories(Path(few), 500)
        write_inventories(Path(many), 5000)
        small, large = zip(*((check_and_draw(few), check_and_draw(many)) for _ in range(rounds * QUICK)), strict=True)
    yield Figure("`check` and `graph`, 5,000 hosts", "500 hosts", large, small, GROWTH, 500)


def locally(rounds: int) -> Iterator[Figure]:
    """NEW stands for a folder that is not there yet."""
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
        for command, (label, flag) in product(commands, FORMS.items()):
            if label and command.startswith(("graph", "render")):
                continue
            words = f"{command} {flag}"
            # The sizes take turns, so that a slow minute of the machine costs both alike.
            runs = [
                timed([KPROV, *words.replace("NEW", str(next(numbers))).split()], Path(at))
                for at in (few, many) * rounds * QUICK
            ]
            yield grown(f"`{command.split()[0]}`{label}", "hosts", 1000, runs[::2], runs[1::2])
