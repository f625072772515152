"""Stands in for journalctl: prints the bare output of units."""

import os

import arguments
import unit_file
from unit_state import State

options, _ = arguments.parse("--no-pager --quiet/-q", "--unit/-u --lines/-n --output/-o")
logs = [State(unit_file.full_name(unit)).log for unit in options.get("--unit", [])]
lines = [line for log in logs if os.path.exists(log) for line in unit_file.read(log).splitlines()]
if "--lines" in options:
    lines = lines[max(0, len(lines) - int(options["--lines"][-1])) :]
if not lines and "--quiet" not in options and options.get("--output") != ["cat"]:
    lines = ["-- No entries --"]
for line in lines:
    print(line)
