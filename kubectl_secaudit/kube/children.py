"""Child processes get the user's own environment, and do not outlive this one."""

import atexit
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

_LIBRARY_PATHS = ("LD_LIBRARY_PATH", "LIBPATH")

# Each child that may still run, and whether it leads a process group of its own.
_running: dict["subprocess.Popen[bytes]", bool] = {}


def user_environment() -> dict[str, str]:
    """The environment as it was before a PyInstaller bundle pointed it at its own libraries."""
    environment = dict(os.environ)
    if not getattr(sys, "frozen", False):
        return environment
    for name in _LIBRARY_PATHS:
        environment.pop(name, None)
        if f"{name}_ORIG" in environment:
            environment[name] = environment.pop(f"{name}_ORIG")
    return {name: value for name, value in environment.items() if not name.startswith("_PYI_")}


def start(
    command: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    terminal: bool = False,
    **popen: Any,
) -> "subprocess.Popen[bytes]":
    """Start a child with `env` added to the user's environment. Raises OSError as Popen does.

    It leads its own process group, so that its children end with it, unless it needs the
    `terminal`; there, Ctrl-C reaches them all by itself.
    """
    own_group = os.name == "posix" and not terminal
    popen.setdefault("stdin", subprocess.DEVNULL)
    process = subprocess.Popen(
        command, env={**user_environment(), **(env or {})}, start_new_session=own_group, **popen
    )
    _running[process] = own_group
    return process


def run(
    command: Sequence[str], *, timeout: float | None = None, **options: Any
) -> "subprocess.CompletedProcess[bytes]":
    """Run a child to its end and capture its output. Raises OSError or TimeoutExpired."""
    options.setdefault("stderr", subprocess.PIPE)
    with start(command, stdout=subprocess.PIPE, **options) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        except BaseException:
            end(process)
            raise
    # What a finished child left behind, such as a browser or an agent, is the user's.
    _running.pop(process, None)
    return subprocess.CompletedProcess(command, process.returncode, out, err or b"")


def end(process: "subprocess.Popen[bytes]") -> None:
    """Kill a child and its process group."""
    with contextlib.suppress(OSError):
        if _running.pop(process, False):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(timeout=0.2)


@atexit.register
def end_all() -> None:
    """Kill every child. Whoever leaves by os._exit calls this first."""
    for process in list(_running):
        end(process)
