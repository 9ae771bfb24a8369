"""A policy pack's process. It never exits by itself, and it must not outlive the audit."""

import os
import queue
import subprocess
import threading
from collections import deque
from pathlib import Path
from typing import IO

from kubectl_secaudit.audit.pack import PackUnavailable
from kubectl_secaudit.audit.packs.pulumi.runtime import launch_command, launch_environment
from kubectl_secaudit.kube import children
from kubectl_secaudit.model.masking import mask_text

# A TypeScript pack is compiled as it starts, so starting gets more time than a call.
_START_TIMEOUTS = 6
_LONGEST_LINE = 4096
_LINES_KEPT = 40
_LONGEST_QUOTE = 400
# Our end of the pipe closes however we die, even by SIGKILL, and this then ends the pack's group.
_WATCHDOG = 'exec 3<&0 </dev/null; (read _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" 3<&-'


class PackProcess:
    def __init__(self, project: Path, call_timeout: float) -> None:
        self._folder = project.parent
        self._command = launch_command(project)
        self._timeout = call_timeout * _START_TIMEOUTS
        self._child: subprocess.Popen[bytes] | None = None
        self._failure: PackUnavailable | None = None

    def start(self) -> int:
        """Start the pack and give its loopback port. A failed start is not tried again."""
        if self._failure is None:
            try:
                return self._launch()
            except OSError as error:
                self.stop()
                self._failure = PackUnavailable(
                    f"The pack in {self._folder} did not start: {mask_text(str(error))}. "
                    "Check its code, and that its dependencies are installed."
                )
        raise self._failure

    def stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            children.end(child)
            if child.stdin:
                child.stdin.close()

    def _launch(self) -> int:
        watchdog = ["/bin/sh", "-c", _WATCHDOG, "policy-pack"] if os.name == "posix" else []
        self._child = children.start(
            [*watchdog, *self._command],
            env=launch_environment(),
            cwd=self._folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        announced: queue.SimpleQueue[int | str] = queue.SimpleQueue()
        threading.Thread(target=_drain, args=(self._child.stdout, announced), daemon=True).start()
        try:
            port = announced.get(timeout=self._timeout)
        except queue.Empty:
            raise TimeoutError(f"it was not ready in {self._timeout:g} s") from None
        if isinstance(port, str):
            raise ChildProcessError(port)
        return port


def _drain(output: IO[bytes], announced: "queue.SimpleQueue[int | str]") -> None:
    """Announce the port, or else the pack's last words. Read on, or a full pipe blocks it."""
    last_lines: deque[str] = deque(maxlen=_LINES_KEPT)
    listening = False
    with output:
        while raw := output.readline(_LONGEST_LINE):
            line = raw.decode(errors="replace").strip()
            if listening or not line or line.startswith("at "):
                continue
            listening = line.isdecimal() and 1024 <= int(line) <= 65535
            if listening:
                announced.put(int(line))
            last_lines.append(line)
    announced.put(" ".join(last_lines)[-_LONGEST_QUOTE:] or "it ended without serving a PolicyPack")
