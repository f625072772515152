"""Stands in for systemd-run: starts a command as a transient unit."""

import os
import shutil
import sys

import arguments
import supervisor
import unit_file
from exec_line import quote

options, command = arguments.parse(
    "--quiet/-q --collect/-G", "--unit/-u --setenv/-E --property/-p --description", stop_at_operand=True
)
name = unit_file.full_name(options.get("--unit", [f"run-{os.getpid()}"])[-1])
if not command:
    sys.exit("Command line to execute required.")
if os.geteuid() != 0:
    sys.exit("Failed to start transient service unit: Access denied")
if (program := shutil.which(command[0])) is None:
    sys.exit(f"Failed to find executable {command[0]}: No such file or directory")
if unit_file.fragment(name):
    sys.exit(f"Failed to start transient service unit: Unit {name} was already loaded or has a fragment file.")

pairs = [pair if "=" in pair else f"{pair}={os.getenv(pair, '')}" for pair in options.get("--setenv", [])]
lines = [
    "[Unit]",
    f"CollectMode={'inactive-or-failed' if '--collect' in options else 'inactive'}",
    "[Service]",
    *options.get("--property", []),
    *(f"Environment={quote(pair)}" for pair in pairs),
    "ExecStart=" + " ".join(map(quote, [program, *command[1:]])),
]
text = "\n".join(lines) + "\n"

os.umask(0o022)
os.makedirs(unit_file.TRANSIENT, exist_ok=True)
with open(f"{unit_file.TRANSIENT}/{name}", "x") as file:
    file.write(text)
if not supervisor.start(name, text):
    sys.exit(f"Job for {name} failed.")
if "--quiet" not in options:
    print(f"Running as unit: {name}", file=sys.stderr)
