"""Timing a command, and the figures that come of it."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
PARTS = Path(os.environ["KPROV_PARTS"])
KPROV = os.environ["KPROV_PROGRAM"]
# The seconds that a cluster gets to remove the test pods of its verification.
REST = 30


@dataclass
class Run:
    seconds: float
    megabytes: float = 0
    output: str = ""


def timed(command: Sequence[str | Path], folder: Path, says: str = "") -> Run:
    """Fails unless the command succeeds and prints `says`. Nothing of this machine's own set-up takes part."""
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "KPROV_PARTS": str(PARTS), "LC_ALL": "C.UTF-8"}
    with tempfile.TemporaryFile() as log, tempfile.NamedTemporaryFile() as peak:
        # A child's peak memory starts at its parent's, so a small program stands between.
        measured = ["/usr/bin/time", "--quiet", "--format=%M", f"--output={peak.name}", *command]
        began = time.monotonic()
        status = subprocess.call(
            measured, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        seconds = time.monotonic() - began
        kibibytes = int(peak.read())
        log.seek(max(0, os.fstat(log.fileno()).st_size - 100_000))
        output = log.read().decode(errors="replace")
    if status != 0 or says not in output:
        sys.exit(f"{output[-4000:]}\n{' '.join(map(str, command))}: status {status}, and {says!r} was expected")
    return Run(seconds, kibibytes * 1024 / 1e6, output)


def before_verification(apply: Run) -> Run:
    """The time until the nodes were Ready, of an `apply --output json`."""
    return Run(apply.seconds - json.loads(apply.output.splitlines()[-1])["timings"]["verify"])


@dataclass
class Span:
    """A step of a run, in seconds since the run began."""

    name: str
    began: float
    ended: float


def spans(trace: Path) -> list[Span]:
    steps = (event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X")
    return [Span(step["name"], step["ts"] / 1e6, (step["ts"] + step["dur"]) / 1e6) for step in steps]


def median(runs: Sequence[Run]) -> float:
    return statistics.median(run.seconds for run in runs)


@dataclass
class Figure:
    work: str
    against: str
    ours: Sequence[Run]
    theirs: Sequence[Run]
    # The most that kprov's time may be, as a multiple of the other's.
    limit: float
    megabytes_limit: float | None = None
    # What the runs' `seconds` count.
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return median(self.ours) / median(self.theirs)

    @property
    def megabytes(self) -> float:
        return max(run.megabytes for run in self.ours)

    @property
    def is_met(self) -> bool:
        return self.ratio <= self.limit and (self.megabytes_limit is None or self.megabytes < self.megabytes_limit)

    def row(self) -> str:
        def spread(runs: Sequence[Run]) -> str:
            least, most = min(run.seconds for run in runs), max(run.seconds for run in runs)
            return f"{median(runs):.3g} {self.unit}" + (f" ({least:.3g} to {most:.3g})" if least != most else "")

        def times(ratio: float) -> str:
            return f"1/{1 / ratio:.3g}" if self.limit < 0.5 else f"{ratio:.3g}"

        measured, target = times(self.ratio), times(self.limit)
        if self.megabytes_limit:
            measured, target = f"{measured}, {self.megabytes:.0f} MB", f"{target}, {self.megabytes_limit} MB"
        cells = [self.work, spread(self.ours), self.against, spread(self.theirs), measured, target]
        return "| " + " | ".join([*cells, "yes" if self.is_met else "**no**"]) + " |"
