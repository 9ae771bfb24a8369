"""What reaches the terminal."""

import io
import re
import sys

import click

from kubectl_secaudit.cli import terminal


def test_a_terminal_that_is_not_utf8_gets_escapes():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    terminal.write("café", stream)
    assert stream.buffer.getvalue() == b"caf\\xe9"


class Terminal(io.TextIOWrapper):
    def isatty(self):
        return True


def draw(monkeypatch, stream_type, reports, verbose=False):
    """Return what a progress bar writes for these reports, or None if there is no bar."""
    stream = stream_type(io.BytesIO(), encoding="utf-8", newline="")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    with click.Context(click.Command("diff")) as ctx:
        ctx.params["verbose"] = verbose
        with terminal.progress_bar("Checking") as progress:
            if progress is None:
                return None
            for done, total in reports:
                progress(done, total)
    return stream.buffer.getvalue().decode()


def test_each_pass_gets_a_bar_that_is_erased_afterwards(monkeypatch):
    shown = draw(monkeypatch, Terminal, [(0, 2), (2, 2), (1, 2), (0, 0), (3, 4)])
    assert re.findall(r"\d/\d", shown) == ["0/2", "2/2", "0/2", "1/2", "0/4", "3/4"]
    erase_line = "\r\x1b[K"
    assert (shown.count("\n"), shown.count(erase_line)) == (0, 3)
    assert shown.endswith(erase_line)


def test_the_bar_never_hides_the_cursor(monkeypatch):
    assert "\x1b[?25l" not in draw(monkeypatch, Terminal, [(0, 2), (1, 2)])


def test_there_is_no_bar_in_a_pipe_or_between_the_lines_of_verbose(monkeypatch):
    assert draw(monkeypatch, io.TextIOWrapper, []) is None
    assert draw(monkeypatch, Terminal, [], verbose=True) is None
