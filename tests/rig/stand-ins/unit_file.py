"""Finds and reads systemd unit files."""

import os

ETC = "/etc/systemd/system"
TRANSIENT = "/run/systemd/transient"
FOLDERS = (TRANSIENT, ETC, "/run/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system")


def full_name(name: str) -> str:
    return name if name.endswith((".service", ".target", ".timer", ".socket", ".swap")) else f"{name}.service"


def read(path: str) -> str:
    with open(path, errors="replace") as file:
        return file.read()


def fragment(name: str) -> str | None:
    return next((path for folder in FOLDERS if os.path.exists(path := f"{folder}/{name}")), None)


def is_masked(name: str) -> bool:
    return os.path.realpath(fragment(name) or "/") == os.devnull


def text_of(name: str) -> str:
    """The unit and its drop-ins as `systemctl cat` prints them; empty if there is no such unit."""
    main = fragment(name)
    if main is None:
        return ""
    drop_ins = {
        entry: f"{folder}/{name}.d/{entry}"
        for folder in reversed(FOLDERS)
        if os.path.isdir(f"{folder}/{name}.d")
        for entry in os.listdir(f"{folder}/{name}.d")
        if entry.endswith(".conf")
    }
    paths = [main, *(drop_ins[entry] for entry in sorted(drop_ins))]
    return "\n".join(f"# {path}\n{read(path)}" for path in paths)


class Settings:
    """One section of a unit. An empty assignment clears the earlier ones."""

    def __init__(self, text: str, section: str = "Service") -> None:
        self.values: dict[str, list[str]] = {}
        inside = False
        for line in map(str.strip, text.replace("\\\n", " ").splitlines()):
            if line.startswith("["):
                inside = line == f"[{section}]"
            elif inside and "=" in line and line[0] not in "#;":
                key, value = map(str.strip, line.split("=", 1))
                self.values[key] = [*self.all(key), value.replace("%%", "%")] if value else []

    def all(self, key: str) -> list[str]:
        return self.values.get(key, [])

    def last(self, key: str, default: str = "") -> str:
        return [default, *self.all(key)][-1]

    def is_on(self, key: str) -> bool:
        return self.last(key) in ("yes", "true", "on", "1")
