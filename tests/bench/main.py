"""Runs the benchmarks, and prints their figures as a Markdown table."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import bundling
import chart
import commands
import fleet
import growth
import joining
import measures
import scripted
from timing import Figure

benchmarks: dict[str, Callable[[int], Iterator[Figure]]] = {
    measure.__name__: measure
    for measure in (
        measures.peers,
        measures.ssh,
        measures.latency,
        measures.scale,
        commands.offline,
        measures.upload,
        measures.doctor,
        joining.joins,
        scripted.script,
        fleet.fleet,
        fleet.impact,
        commands.locally,
        bundling.bundles,
        growth.reading,
        growth.add_ons,
        growth.objects,
        growth.rotation,
        growth.backups,
    )
}
parser = argparse.ArgumentParser(prog="tests/run bench", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these: lab, {', '.join(benchmarks)}")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--by-hand", type=Path, metavar="SCRIPT", help="the lab's baseline; without it the lab is left out")
parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the figures, as SVG")
options = parser.parse_args()
if options.by_hand:
    benchmarks = {"lab": partial(measures.lab, by_hand=options.by_hand.resolve()), **benchmarks}
if unknown := set(options.names) - set(benchmarks):
    parser.error(f"there is no benchmark {', '.join(unknown)} with these options")

print("| Work | kprov | Against | Its figure | Ratio | At most | Met |\n|---|---|---|---|---|---|---|")
figures = []
for name in options.names or benchmarks:
    for figure in benchmarks[name](options.rounds):
        print(figure.row(), flush=True)
        figures.append(figure)
if options.chart:
    options.chart.write_text(chart.draw(figures))
