"""Starts and stops units. Each running unit has a detached process that plays systemd's part."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import time

import exec_line
import unit_file
from unit_state import State

KUBELET = ["/usr/bin/python3", "-BE", "/usr/lib/stand-ins/kubelet.py"]
TIMEOUT_SECONDS = 90


class Stopped(Exception):
    pass


def start(name: str, text: str) -> bool:
    """Returns once the unit has started or failed to."""
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            os.setsid()
            Supervisor(name, text, writer).run()
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb", buffering=0) as verdict:
        return verdict.read(1) == b"y"


def stop(name: str) -> None:
    if pid := State(name).supervisor:
        with contextlib.suppress(ProcessLookupError):
            process = os.pidfd_open(pid)
            os.kill(pid, signal.SIGTERM)
            select.select([process], [], [])


class Supervisor:
    def __init__(self, name: str, text: str, verdict: int) -> None:
        self.name = name
        self.settings = unit_file.Settings(text)
        self.state = State(name)
        self.child: subprocess.Popen[bytes] | None = None

        # Holding the caller's descriptors would keep its SSH session open, and its locks taken.
        os.dup2(verdict, 3, inheritable=False)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        log = os.open(self.state.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.closerange(4, 1 << 16)
        self.verdict: int | None = 3

        # A signal only wakes `wait`, so a stop cannot cut a step in half.
        self.stop_request, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGTERM, lambda *_: None)

    def run(self) -> None:
        try:
            restarts = 0
            self.state.count_restarts(restarts)
            succeeded = self.attempt()
            while self.settings.last("Restart") in ("always", "on-success" if succeeded else "on-failure"):
                self.state.save("activating", os.getpid())
                self.answer(succeeded)
                self.wait([], float(self.settings.last("RestartSec", "0.1").removesuffix("s")))
                self.state.count_restarts(restarts := restarts + 1)
                succeeded = self.attempt()
            if succeeded and self.settings.is_on("RemainAfterExit"):
                self.state.save("active", os.getpid())
                self.answer(True)
                self.wait([], None)
        except Stopped:
            succeeded = True
            self.terminate(self.child)
            os.read(self.stop_request, 64)
            self.run_all("ExecStop")

        transient = f"{unit_file.TRANSIENT}/{self.name}"
        if os.path.exists(transient) and (succeeded or "CollectMode=inactive-or-failed" in unit_file.read(transient)):
            os.unlink(transient)
            self.state.save("inactive")
        else:
            self.state.save("inactive" if succeeded else "failed")
        self.answer(succeeded)

    def attempt(self) -> bool:
        self.state.save("activating", os.getpid())
        kind = self.settings.last("Type", "simple")
        if not self.run_all("ExecStartPre"):
            return False
        if kind == "oneshot":
            return self.run_all("ExecStart") and self.run_all("ExecStartPost")

        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
            address = f"stand-in/{os.getpid()}"
            notices.bind(f"\0{address}")
            extra = {"NOTIFY_SOCKET": f"@{address}"} if kind == "notify" else {}
            child = self.spawn(self.settings.last("ExecStart"), extra)
            if child is None:
                # systemd calls a simple service started before it has tried to execute it.
                if kind == "simple":
                    self.answer(True)
                return False
            if kind == "notify" and not self.await_ready(child, notices):
                self.terminate(child)
                return False
            self.state.save("active", os.getpid(), child.pid)
            self.answer(True)
            return self.finish(child)

    def run_all(self, key: str) -> bool:
        for line in self.settings.all(key):
            child = self.spawn(line, {})
            if not ((child and self.finish(child)) or line.startswith("-")):
                return False
        return True

    def spawn(self, line: str, extra: dict[str, str]) -> subprocess.Popen[bytes] | None:
        try:
            environment = exec_line.environment(self.settings) | extra
            words = exec_line.command(line, environment)
            # A real kubelet must never run on the build machine's kernel.
            if os.path.basename(words[0]) == "kubelet":
                if "/" in words[0]:
                    os.stat(words[0])
                words = KUBELET + words[1:]
            elif self.name == "kubelet.service" and line in self.settings.all("ExecStart"):
                words = KUBELET + words[1:]
            folder = self.settings.last("WorkingDirectory", "/")
            with contextlib.ExitStack() as files:
                output = None
                mode, _, path = self.settings.last("StandardOutput").partition(":")
                if path:
                    output = files.enter_context(open(path, "ab" if mode == "append" else "wb"))
                self.child = subprocess.Popen(
                    words, env=environment, cwd=folder, stdout=output, stderr=output, start_new_session=True
                )
        except (OSError, IndexError) as error:
            os.write(2, f"{self.name}: Failed to execute {line}: {error}\n".encode())
            return None
        self.state.save("activating", os.getpid(), self.child.pid)
        return self.child

    def await_ready(self, child: subprocess.Popen[bytes], notices: socket.socket) -> bool:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while child.poll() is None and time.monotonic() < deadline:
            if self.wait([notices.fileno()], 0.05) and b"READY=1" in notices.recv(4096):
                return True
        return False

    def finish(self, child: subprocess.Popen[bytes]) -> bool:
        with open(os.pidfd_open(child.pid), "rb", buffering=0) as process:
            self.wait([process.fileno()], None)
        status = child.wait()
        self.terminate(child)
        if status:
            os.write(2, f"{self.name}: Process exited, status={status}\n".encode())
        return status == 0

    def terminate(self, child: subprocess.Popen[bytes] | None) -> None:
        """The process group stands in for the cgroup."""
        if child is None:
            return
        if self.settings.last("KillMode") == "process":
            child.terminate()
        else:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGTERM)
        try:
            child.wait(TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()
        self.child = None

    def wait(self, descriptors: list[int], seconds: float | None) -> bool:
        ready = select.select([self.stop_request, *descriptors], [], [], seconds)[0]
        if self.stop_request in ready:
            raise Stopped
        return bool(ready)

    def answer(self, started: bool) -> None:
        if self.verdict is not None:
            with contextlib.suppress(BrokenPipeError):
                os.write(self.verdict, b"y" if started else b"n")
            os.close(self.verdict)
            self.verdict = None
