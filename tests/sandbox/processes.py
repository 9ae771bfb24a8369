"""Servers that log to a temporary folder and never outlive the process that started them."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# Generous, because several sandboxes may start at once on a loaded machine.
STARTUP_SECONDS = 240


class StartupError(Exception):
    """A server ended before it was ready."""

    @property
    def lost_port(self) -> bool:
        return "address already in use" in str(self)


def wait_for(condition: Callable[[], T], what: str = "a condition", timeout: float = 90) -> T:
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def on_free_port(start: Callable[[int], T]) -> T:
    """Call `start` with a free port, and again if another process took the port meanwhile."""
    for _ in range(4):
        try:
            return start(free_port())
        except StartupError as error:
            if not error.lost_port:
                raise
    return start(free_port())


class Processes:
    """A temporary folder, and the named servers that work in it."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="secaudit-sandbox-"))
        self.running: dict[str, subprocess.Popen] = {}
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("reaper.py"), self.folder],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )

    def start(self, name: str, command: list, ready: Callable[[], object]) -> None:
        with open(self.folder / f"{name}.log", "wb") as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env={},
                start_new_session=True,
            )
        self.running[name] = process
        self._reaper.stdin.write(b"+%d\n" % process.pid)

        def settled() -> object:
            if process.poll() is not None:
                self.stop(name)
                raise StartupError(f"{name} ended at start:\n{self.log(name)[-3000:]}")
            return ready()

        wait_for(settled, f"{name} to start", STARTUP_SECONDS)

    def stop(self, name: str) -> None:
        if process := self.running.pop(name, None):
            process.kill()
            self._reaper.stdin.write(b"-%d\n" % process.pid)
            process.wait()

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def close(self) -> None:
        for name in reversed(list(self.running)):
            self.stop(name)
        self._reaper.stdin.close()
        self._reaper.wait()
