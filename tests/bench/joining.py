"""Workers that are prepared already join a real API server."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from hosts import KUBECTL, SSH_OPTIONS, Hosts, cluster
from timing import KPROV, Figure, Run, spans

FEW, MANY = 5, 50
LEAD = "n0"
COUNT_CALLS = """for program in kubectl kubeadm; do
    printf '#!/bin/sh\\necho >>/run/calls\\nexec /usr/local/bin/%s "$@"\\n' $program >/usr/local/sbin/$program
    chmod +x /usr/local/sbin/$program
done"""
LEAVE = """systemctl stop kubelet kprov-network || true
rm -rf /etc/kubernetes/*.conf /etc/kubernetes/pki/* /etc/kubernetes/kprov /var/lib/kubelet/* /etc/cni/net.d/*"""


def take_out(hosts: Hosts, workers: list[str]) -> None:
    """Fails unless each of them had become a node."""
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: hosts.on(name, LEAVE), workers))
    hosts.on(LEAD, f"{KUBECTL} delete --wait=false nodes {' '.join(workers)}; {KUBECTL} delete --wait=false csr --all")


def by_kprov(hosts: Hosts, workers: list[str]) -> tuple[Run, Run]:
    """The time until the last has joined, and the calls on the control plane of the whole run."""
    hosts.on(LEAD, ": >/run/calls")
    limit = ",".join([LEAD, *workers])
    apply = ["apply", "inventory.toml", "--limit", limit, "--trace", "trace.json"]
    whole = hosts.outside(KPROV, *apply, says="passed verification")
    calls = int(hosts.on(LEAD, "wc -l </run/calls"))
    joining = [span for span in spans(hosts.folder / "trace.json") if span.name == "join"]
    began, joined = min(span.began for span in joining), max(span.ended for span in joining)
    print(f"{len(workers)} joined from {began:.1f} to {joined:.1f} s of {whole.seconds:.1f} s", file=sys.stderr)
    take_out(hosts, workers)
    return Run(joined), Run(calls)


def by_kubeadm(hosts: Hosts, workers: list[str]) -> Run:
    ssh, addresses = f"ssh {SSH_OPTIONS} -l ops", " ".join(hosts.addresses[name] for name in workers)
    script = f"""join=$({ssh} {hosts.addresses[LEAD]} sudo kubeadm token create --print-join-command)
    printf '%s\\n' {addresses} | xargs -P 0 -I % {ssh} % sudo $join"""
    run = hosts.outside("sh", "-ec", script)
    print(f"{len(workers)} joined by kubeadm at {run.seconds:.1f} s", file=sys.stderr)
    take_out(hosts, workers)
    return run


def joins(rounds: int) -> Iterator[Figure]:
    with cluster(MANY, 'labels = { "example.com/pool" = "bench" }\n') as hosts:
        workers = list(hosts.addresses)[1:]
        take_out(hosts, workers)
        hosts.on(LEAD, COUNT_CALLS)
        turns = [
            (by_kprov(hosts, workers[:FEW])[1], *by_kprov(hosts, workers), by_kubeadm(hosts, workers))
            for _ in range(rounds)
        ]
    few_calls, ours, many_calls, theirs = zip(*turns, strict=True)
    yield Figure(f"Calls on the control plane, {MANY} joins", f"{FEW} joins", many_calls, few_calls, 2, unit="calls")
    yield Figure(f"{MANY} workers join", "parallel `kubeadm join`", ours, theirs, 1.2)
