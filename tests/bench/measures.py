"""The benchmarks. Each has its sides take turns, so that a slow minute of the machine hits both."""

import hashlib
import os
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import work
from hosts import SSH_OPTIONS, Hosts, cluster, fresh
from timing import KPROV, PARTS, PROJECT, REST, Figure, Run, before_verification, median, spans, timed

UNCHANGED = "no changes"
# What takes about a second is repeated this many times more often.
QUICK = 3
NODES, LAB = PROJECT / "tests/lab/nodes", PARTS / "run"


def peers(rounds: int) -> Iterator[Figure]:
    tools: dict[str, Callable[[Hosts], Run]] = {
        "kprov": Hosts.kprov,
        "Ansible": partial(Hosts.ansible, strategy="free"),
        "Ansible with Mitogen": partial(Hosts.ansible, strategy="mitogen_free"),
        "pyinfra": Hosts.pyinfra,
    }
    first, again = defaultdict(list), defaultdict(list)
    results = set()
    for _ in range(rounds):
        for name, tool in tools.items():
            with fresh(25) as hosts:
                first[name].append(tool(hosts))
                results.add(tuple(hosts.prepared()))
                again[name].append(hosts.kprov(UNCHANGED) if name == "kprov" else tool(hosts))
            if len(results) > 1 or re.search("changed=[1-9]", again[name][-1].output):
                sys.exit(f"{name} left the hosts unlike the others, or its rerun changed them")
            print(f"{name}: {first[name][-1].seconds:.1f} s, then {again[name][-1].seconds:.1f} s", file=sys.stderr)
    yield Figure("Preparation, first run, 25 hosts", "Ansible", first["kprov"], first["Ansible"], 1 / 10)
    for name in list(tools)[1:]:
        yield Figure("Rerun, 25 hosts", name, again["kprov"], again[name], 1 / 30 if name == "Ansible" else 1 / 5)


def ssh(rounds: int) -> Iterator[Figure]:
    with fresh(25) as hosts:
        hosts.kprov()
        sides: list[Callable[[], Run]] = [
            lambda: hosts.kprov(UNCHANGED),
            lambda: hosts.ssh("sudo true"),
            lambda: hosts.outside(KPROV, "exec", "inventory.toml", "--", "true"),
            lambda: hosts.ssh("true"),
        ]
        rerun, sudo, executed, plain = zip(*([side() for side in sides] for _ in range(rounds * QUICK)), strict=True)
    yield Figure("Rerun, 25 hosts", "parallel `ssh HOST sudo true`", rerun, sudo, 2)
    yield Figure("`exec` of `true`, 25 hosts", "parallel `ssh HOST true`", executed, plain, 1)


def latency(rounds: int) -> Iterator[Figure]:
    distant = [sys.executable, "-B", str(Path(__file__).with_name("distant.py")), "100"]
    for more_files in (0, 270):
        with fresh(1) as hosts:
            count = work.write(hosts.folder, more_files)
            hosts.kprov()
            rerun = [*distant, KPROV, "run", "inventory.toml", "prepare.toml"]
            runs = [Run(float(hosts.outside(*rerun, says=UNCHANGED).output.split()[-1])) for _ in range(rounds * QUICK)]
        yield Figure(f"Rerun of {count} tasks at 100 ms", "the round trip", runs, [Run(0.1)], 15)


def scale(rounds: int) -> Iterator[Figure]:
    with fresh(25) as few, fresh(250) as many:
        for hosts in (few, many):
            hosts.kprov()
        small, large = zip(*((few.kprov(UNCHANGED), many.kprov(UNCHANGED)) for _ in range(rounds * QUICK)), strict=True)
    yield Figure("Rerun, 250 hosts", "25 hosts", large, small, 11, 150)


def upload(rounds: int) -> Iterator[Figure]:
    with fresh(1, 'sources.folder = "releases"\npreflight.ignore = ["cpus", "disk"]') as hosts:
        file = hosts.folder / "releases/dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubeadm"
        file.parent.mkdir(parents=True)
        with file.open("w+b") as content:
            content.writelines(os.urandom(1_000_000) for _ in range(700))
            content.seek(0)
            file.with_suffix(".sha256").write_text(hashlib.file_digest(content, "sha256").hexdigest())
        ours, theirs = [], []
        for _ in range(rounds * QUICK):
            ours.append(hosts.outside(KPROV, "apply", "inventory.toml", "--tags", "install-kubeadm", says="1 change"))
            hosts.on("n0", "rm -r /usr/local/bin/kubeadm /var/lib/kprov")
            theirs.append(hosts.outside("scp", *SSH_OPTIONS.split(), file, "ops@192.0.2.11:"))
            hosts.on("n0", "rm /home/ops/kubeadm")
    yield Figure("A 700 MB upload", "`scp`", ours, theirs, 1.1, 100)


def milestones(trace: Path) -> str:
    """When kprov got as far as the baseline says it did, in the baseline's words."""
    steps = {span.name: span for span in spans(trace)}
    ends = {"initialised": "init", "joined": "join", "ready": "ready"}
    times = {"prepared": steps["init"].began} | {word: steps[name].ended for word, name in ends.items()}
    return ", ".join(f"{seconds:.0f}s {word}" for word, seconds in times.items())


def boot() -> None:
    for words in (["down"], ["up", "2"]):
        timed([NODES, *words], PARTS)
    (LAB / "inventory.toml").write_text(timed([PROJECT / "tests/lab/inventory"], LAB).output)


def doctor(rounds: int) -> Iterator[Figure]:
    with cluster() as hosts:
        # A cluster with no backup gets a warning.
        hosts.outside(KPROV, "etcd", "backup", "inventory.toml")
        time.sleep(REST)
        sides = (("doctor", "is healthy"), ("plan", "No changes"))
        turns = (
            [hosts.outside(KPROV, verb, "inventory.toml", says=says) for verb, says in sides]
            for _ in range(rounds * QUICK)
        )
        ours, plans = zip(*turns, strict=True)
    yield Figure("`doctor`, healthy", "`plan`, unchanged", ours, plans, 1.5)


def lab(rounds: int, by_hand: Path) -> Iterator[Figure]:
    theirs, installs, until_ready, plans, reruns = [], [], [], [], []
    try:
        for _ in range(rounds):
            boot()
            theirs.append(timed([PROJECT / "tests/lab/by-recipe", by_hand], LAB))
            boot()
            apply = ["apply", "inventory.toml", "--output", "json", "--trace", "trace.json"]
            installs.append(timed([NODES, "outside", KPROV, *apply], LAB))
            until_ready.append(before_verification(installs[-1]))
            time.sleep(REST)
            plan: list[str | Path] = [NODES, "outside", KPROV, "plan", "inventory.toml", "--exit-code", "--timings"]
            planned = [timed(plan, LAB) for _ in range(QUICK)]
            plans.append(Run(median(planned)))
            reruns.append(timed([NODES, "outside", KPROV, "apply", "inventory.toml", "--timings"], LAB, "verification"))
            print("by hand:", ", ".join(theirs[-1].output.splitlines()[-4:]), file=sys.stderr)
            print("kprov:", milestones(LAB / "trace.json"), file=sys.stderr)
            print(planned[-1].output, reruns[-1].output, file=sys.stderr)
    finally:
        timed([NODES, "down"], PARTS)
    yield Figure("Two lab servers to Ready", "ssh and kubeadm by hand", until_ready, theirs, 0.9)
    yield Figure("The same with verification", "ssh and kubeadm by hand", installs, theirs, 1)
    yield Figure("`plan` in the lab, unchanged", "the first install", plans, installs, 1 / 60)
    yield Figure("`apply` in the lab, unchanged", "the first install", reruns, installs, 1 / 30)
