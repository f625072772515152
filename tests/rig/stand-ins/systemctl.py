"""Stands in for systemctl, with its output and exit statuses. Dependencies between units are ignored."""

import os
import sys

import arguments
import unit_file
from unit_file import ETC, Settings
from unit_state import FOLDER, State

options, operands = arguments.parse("--quiet/-q --now --value --no-pager --full/-l --all", "--property/-p")


def say(text: str) -> None:
    if "--quiet" not in options:
        print(text, flush=True)


def complain(text: str, status: int = 1) -> int:
    print(text, file=sys.stderr)
    return status


def remove(path: str) -> None:
    if os.path.lexists(path):
        os.unlink(path)


def record(verb: str, name: str) -> None:
    with open("/run/stand-in/calls", "a") as calls:
        calls.write(f"{verb} {name.removesuffix('.service')}\n")


def daemon_reload() -> None:
    for entry in os.listdir(FOLDER):
        if entry.endswith(".loaded"):
            remove(f"{FOLDER}/{entry}")


def launch(verb: str, name: str) -> int:
    import supervisor  # slow to load, and queries do without it

    if unit_file.fragment(name) is None:
        return complain(f"Failed to {verb} {name}: Unit {name} not found.", 5)
    if unit_file.is_masked(name):
        return complain(f"Failed to {verb} {name}: Unit {name} is masked.")
    state = State(name)
    if verb == "try-restart" and not state.supervisor:
        return 0
    record(verb, name)
    if verb == "start" and state.active == "active":
        return 0

    if name.endswith(".timer"):  # it never elapses
        state.save("active")
        return 0

    # As under systemd, edits to a running unit count only after daemon-reload.
    stale = state.supervisor and os.path.exists(state.loaded)
    text = unit_file.read(state.loaded) if stale else unit_file.text_of(name)
    with open(state.loaded, "w") as loaded:
        loaded.write(text)
    supervisor.stop(name)
    if supervisor.start(name, text):
        return 0
    return complain(f'Job for {name} failed. See "journalctl -xeu {name}" for details.')


def stop(name: str) -> int:
    import supervisor

    if unit_file.fragment(name) is None and not State(name).supervisor:
        return complain(f"Failed to stop {name}: Unit {name} not loaded.", 5)
    supervisor.stop(name)
    return 0


def links(name: str) -> list[str]:
    targets = " ".join(Settings(unit_file.text_of(name), "Install").all("WantedBy")).split()
    return [f"{ETC}/{target}.wants/{name}" for target in targets]


def enable(name: str) -> int:
    path = unit_file.fragment(name)
    if path is None or unit_file.is_masked(name):
        return complain(f"Failed to enable unit: Unit {name} {'is masked' if path else 'does not exist'}")
    for link in links(name):
        os.makedirs(os.path.dirname(link), exist_ok=True)
        remove(link)
        os.symlink(path, link)
    daemon_reload()
    return launch("start", name) if "--now" in options else 0


def disable(name: str) -> int:
    if unit_file.fragment(name) is None:
        return complain(f"Failed to disable unit: Unit {name} does not exist")
    for link in links(name):
        remove(link)
    daemon_reload()
    return stop(name) if "--now" in options else 0


def mask(name: str) -> int:
    if not unit_file.is_masked(name):
        if os.path.lexists(f"{ETC}/{name}"):
            return complain(f"Failed to mask unit: File '{ETC}/{name}' already exists")
        os.symlink(os.devnull, f"{ETC}/{name}")
    return stop(name) if "--now" in options else 0


def unmask(name: str) -> int:
    if unit_file.is_masked(name):
        remove(f"{ETC}/{name}")
    return 0


def file_state(name: str) -> str:
    if unit_file.fragment(name) is None:
        return "not-found"
    if unit_file.is_masked(name):
        return "masked"
    if not (wanted := links(name)):
        return "static"
    return "enabled" if any(map(os.path.lexists, wanted)) else "disabled"


def is_enabled(name: str) -> int:
    say(state := file_state(name))
    return {"enabled": 0, "static": 0, "not-found": 4}.get(state, 1)


def activity_status(name: str, active: str) -> int:
    return 0 if active == "active" else 3 if unit_file.fragment(name) else 4


def is_active(name: str) -> int:
    say(active := State(name).active)
    return activity_status(name, active)


def status(name: str) -> int:
    if (path := unit_file.fragment(name)) is None:
        return complain(f"Unit {name} could not be found.", 4)
    active = State(name).active
    print(f"* {name}\n     Loaded: loaded ({path}; {file_state(name)})\n     Active: {active}")
    return activity_status(name, active)


def cat(name: str) -> int:
    if not (text := unit_file.text_of(name)):
        return complain(f"No files found for {name}.")
    print(text, end="")
    return 0


def show(name: str) -> int:
    state, enablement = State(name), file_state(name)
    known = {
        "Id": name,
        "SubState": "running" if state.active == "active" else "dead",
        "MainPID": str(state.main),
        "NRestarts": unit_file.read(state.restarts) if os.path.exists(state.restarts) else "0",
        "ActiveState": state.active,
        "LoadState": enablement if enablement in ("not-found", "masked") else "loaded",
        "UnitFileState": enablement.replace("not-found", ""),
        "FragmentPath": unit_file.fragment(name) or "",
    }
    for key in ",".join(options.get("--property", known)).split(","):
        if key not in known:
            return complain(f"stand-in: unsupported property {key}")
        print(known[key] if "--value" in options else f"{key}={known[key]}")
    if len(operands) > 2:
        print()
    return 0


def reset_failed(name: str) -> int:
    if unit_file.fragment(name) is None:
        return complain(f"Failed to reset failed state of unit {name}: Unit {name} not loaded.")
    if (state := State(name)).active == "failed":
        state.save("inactive")
        remove(f"{unit_file.TRANSIENT}/{name}")
    return 0


QUERIES = {"is-active": is_active, "is-enabled": is_enabled, "status": status, "cat": cat, "show": show}
ACTIONS = {
    "enable": enable,
    "disable": disable,
    "mask": mask,
    "unmask": unmask,
    "stop": stop,
    "reset-failed": reset_failed,
}


def main() -> int:
    verb, *units = operands or [""]
    names = [unit_file.full_name(unit) for unit in units]
    os.umask(0o022)
    if verb not in QUERIES and os.geteuid() != 0:
        return complain(f"Failed to {verb}: Access denied", 4)
    if verb == "daemon-reload":
        daemon_reload()
        return 0
    if verb == "reset-failed" and not names:
        known = [entry.removesuffix(".state") for entry in os.listdir(FOLDER) if entry.endswith(".state")]
        return max((reset_failed(name) for name in known if unit_file.fragment(name)), default=0)
    if not names:
        return complain("Too few arguments.")
    if verb in ("start", "restart", "try-restart"):
        return max(launch(verb, name) for name in names)
    if (handler := (QUERIES | ACTIONS).get(verb)) is None:
        return complain(f"stand-in: unsupported command {verb}")
    statuses = [handler(name) for name in names]
    # These two succeed when any unit passes.
    return min(statuses) if verb in ("is-active", "is-enabled") else max(statuses)


sys.exit(main())
