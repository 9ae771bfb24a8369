"""The `-v` log: a line on stderr for each request. It is never given a header or a body."""

import contextlib
import sys

from kubectl_secaudit.model.masking import mask_text

_enabled = False


def enable(enabled: bool) -> None:
    global _enabled
    _enabled = enabled


def request(method: str, url: str, result: object, seconds: float) -> None:
    if _enabled:
        with contextlib.suppress(OSError, ValueError):
            sys.stderr.write(f"{method} {mask_text(url)} {result} in {seconds * 1000:.0f} ms\n")
