"""Outlive the process that owns a sandbox, then end its servers and remove its folder.

Reads "+PID" and "-PID" lines. Its input closes however the owner ends, SIGKILL included.
"""

import contextlib
import os
import shutil
import signal
import sys
import time


def reap(folder: str) -> None:
    running: set[int] = set()
    for line in sys.stdin:
        (running.add if line[0] == "+" else running.discard)(int(line[1:]))
    for pid in running:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    if running:
        time.sleep(0.3)  # A dying server may still write a file.
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    reap(sys.argv[1])
