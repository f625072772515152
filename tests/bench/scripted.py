"""Building and upgrading a cluster of two test hosts, against a script. Both sides move the real programs."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import images
from hosts import KUBECTL, KUBERNETES, Hosts, for_cluster
from timing import KPROV, PARTS, REST, Figure, Run, before_verification, spans

OLD = "1.33.4"
STEPS = {"build": OLD, "upgrade": KUBERNETES}


def by_kprov(hosts: Hosts, verb: str) -> Run:
    hosts.write_inventory(STEPS[verb])
    run = hosts.outside(KPROV, "apply", "inventory.toml", "--yes", "--output", "json", "--trace", "trace.json")
    steps = [span for span in spans(hosts.folder / "trace.json") if span.name in ("init", "join", "upgrade")]
    print(f"  {sum(span.ended - span.began for span in steps):.1f} s in the tasks that run kubeadm", file=sys.stderr)
    return before_verification(run)


def by_script(hosts: Hosts, verb: str) -> Run:
    return hosts.outside(Path(__file__).with_suffix(".sh"), verb, STEPS[verb], *hosts.addresses.values())


def script(rounds: int) -> Iterator[Figure]:
    runs: dict[tuple[str, str], list[Run]] = {}
    for _ in range(rounds):
        for name, side in (("kprov", by_kprov), ("script", by_script)):
            with for_cluster(1, PARTS / "releases") as hosts:
                for verb, version in STEPS.items():
                    time.sleep(REST if verb == "upgrade" else 0)
                    images.write(hosts.folder / "images.tar", version)
                    runs.setdefault((name, verb), []).append(run := side(hosts, verb))
                    print(f"{verb} by {name}: {run.seconds:.1f} s", file=sys.stderr)
                    versions = hosts.on("n0", f"{KUBECTL} get nodes -o jsonpath={{..kubeletVersion}}")
                    if versions.split() != [f"v{version}"] * 2:
                        sys.exit(f"the {verb} by {name} left the nodes at {versions}")
    against = "an ssh and kubeadm script"
    yield Figure("Two bare test hosts to Ready", against, runs["kprov", "build"], runs["script", "build"], 0.95)
    yield Figure("Their upgrade by a minor", against, runs["kprov", "upgrade"], runs["script", "upgrade"], 1)
