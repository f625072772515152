"""What is known of a unit at run time. Its supervisor writes this, and anyone may read it."""

import os

from unit_file import read

FOLDER = "/run/stand-in/units"


class State:
    def __init__(self, name: str) -> None:
        self.path = f"{FOLDER}/{name}.state"
        self.log = f"{FOLDER}/{name}.log"
        self.loaded = f"{FOLDER}/{name}.loaded"
        self.restarts = f"{FOLDER}/{name}.restarts"
        try:
            self.active, *numbers = read(self.path).split()
        except FileNotFoundError:
            self.active, numbers = "inactive", ["0", "0"]
        self.supervisor, self.main = map(int, numbers)
        if self.supervisor and not os.path.exists(f"/proc/{self.supervisor}"):
            self.active, self.supervisor, self.main = "failed", 0, 0

    def save(self, active: str, supervisor: int = 0, main: int = 0) -> None:
        self.active, self.supervisor, self.main = active, supervisor, main
        with open(f"{self.path}.new", "w") as file:
            file.write(f"{active} {supervisor} {main}\n")
        os.replace(f"{self.path}.new", self.path)

    def count_restarts(self, count: int) -> None:
        with open(self.restarts, "w") as file:
            file.write(str(count))
