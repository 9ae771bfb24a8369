"""Everything that reaches stdout or stderr, whatever the terminal can show."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TextIO

import click

from kubectl_secaudit.model.errors import SecauditError
from kubectl_secaudit.model.masking import mask_text
from kubectl_secaudit.report.text import Screen, log_line

_PIPED_WIDTH = 120
_BAR_WIDTH = 24
_SECONDS_BETWEEN_DRAWS = 0.1
_ERASE_LINE = "\r\x1b[K"


def write(text: str, stream: TextIO, *, encoding: str | None = None) -> None:
    """Write and flush, escaping what the encoding lacks. A closed pipe is no fault."""
    data = text.encode(encoding or stream.encoding or "utf-8", "backslashreplace")
    try:
        stream.flush()
        # With PYTHONUNBUFFERED the buffer is a raw file, which may take only a part.
        unwritten = memoryview(data)
        while unwritten:
            unwritten = unwritten[stream.buffer.write(unwritten) or 0 :]
        stream.buffer.flush()
    except BrokenPipeError:
        pass
    except OSError as error:
        raise SecauditError(f"Cannot write the output: {error.strerror}.") from None


def screen_of(stream: TextIO) -> Screen:
    columns = os.environ.get("COLUMNS", "")
    width = int(columns) if columns.isdecimal() else 0
    if not width and stream.isatty():
        with contextlib.suppress(OSError):
            width = os.get_terminal_size(stream.fileno()).columns
    return Screen(width or _PIPED_WIDTH, _is_terminal(stream) and not os.environ.get("NO_COLOR"))


def _is_terminal(stream: TextIO) -> bool:
    # The legacy Windows console shows escape sequences as text; Windows Terminal says who it is.
    knows_escapes = os.name != "nt" or "WT_SESSION" in os.environ
    return stream.isatty() and os.environ.get("TERM") != "dumb" and knows_escapes


def tell(message: str) -> None:
    """One line on stderr."""
    erase = _ERASE_LINE if _is_terminal(sys.stderr) else ""
    with contextlib.suppress(SecauditError):
        write(f"{erase}{log_line(mask_text(message))}\n", sys.stderr)


def warn(message: str) -> None:
    tell(f"warning: {message}")


def print_error(error: BaseException, *, with_traceback: bool) -> None:
    if isinstance(error, click.UsageError):
        command = error.ctx.command_path if error.ctx else "kubectl secaudit"
        tell(f"error: {error.format_message()} See '{command} --help'.")
    elif isinstance(error, SecauditError | click.ClickException):
        tell(f"error: {error}")
    else:
        if with_traceback:
            import traceback

            for line in "".join(traceback.format_exception(error)).splitlines():
                tell(line)
        tell(
            f"error: the run stopped on an unexpected {type(error).__name__} ({error}); "
            "run again with -v for details, and report it as a bug."
        )


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """A callback that draws a bar on stderr, erased at the end. None unless that is a terminal."""
    # The lines of -v would tear it.
    if not _is_terminal(sys.stderr) or click.get_current_context().params["verbose"]:
        yield None
        return
    next_draw = 0.0

    def draw(done: int, total: int) -> None:
        nonlocal next_draw
        if total and (done == total or time.monotonic() >= next_draw):
            next_draw = time.monotonic() + _SECONDS_BETWEEN_DRAWS
            bar = "#" * (_BAR_WIDTH * done // total)
            write(f"{_ERASE_LINE}{label} [{bar:-<{_BAR_WIDTH}}] {done}/{total}", sys.stderr)

    try:
        yield draw
    finally:
        write(_ERASE_LINE, sys.stderr)
