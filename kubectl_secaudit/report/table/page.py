"""The page that tables are written on. It makes all text harmless, and never splits a word."""

import textwrap
from collections.abc import Iterable, Sequence

from kubectl_secaudit.report.text import Emphasis, Screen, log_line

_NARROWEST = 40
# The words that are emphasised at the start of a line.
_EMPHASES: dict[str, Emphasis] = {
    "high": "error",
    "mandatory": "error",
    "Denied:": "error",
    "medium": "warning",
    "advisory": "warning",
    "Unchecked:": "warning",
    "Approximate:": "warning",
    "low": "mild",
    "info": "faint",
}


class Page:
    def __init__(self, screen: Screen) -> None:
        self._width = max(screen.width, _NARROWEST)
        self._paint = screen.paint
        self._lines: list[str] = []

    def text(self) -> str:
        return "\n".join(self._lines).rstrip("\n") + "\n"

    def blank(self) -> None:
        """An empty line, unless the page starts or there is one already."""
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def heading(self, text: str) -> None:
        self.blank()
        self._lines += [self._paint(line, "heading") for line in self._wrap(text, 0, 2)]

    def paragraph(self, text: str, indent: int = 2, hang: int = 0) -> None:
        """Wrapped between words. Lines after the first are indented `hang` more."""
        self._lines += self._paint_first_word(self._wrap(text, indent, hang))

    def line(self, text: str, indent: int = 2) -> None:
        """Never wrapped: a command to copy, or a line to search for."""
        self._lines.append(" " * indent + log_line(text))

    def yaml(self, value: object, indent: int = 2) -> None:
        from kubectl_secaudit.report.as_yaml import yaml_text

        for line in yaml_text(value).splitlines():
            self.line(line, indent)

    def sentences(self, sentences: Sequence[str]) -> None:
        """On one line where they fit, and else a line each."""
        joined = " ".join(sentences)
        for line in [joined] if len(joined) <= self._width else sentences:
            self.line(line, indent=0)

    def names(self, label: str, names: Iterable[str], indent: int = 2) -> None:
        """`label: a, b, c`, wrapped only between names."""
        lines = [" " * indent + log_line(f"{label}:")]
        for name in map(log_line, names):
            if len(lines[-1]) + len(name) + 2 > self._width:
                lines.append(" " * (indent + 1))
            lines[-1] += f" {name},"
        lines[-1] = lines[-1].removesuffix(",")
        self._lines += lines

    def table(
        self, headers: Sequence[str], rows: Iterable[Sequence[str]], indent: int = 2, keep: int = 3
    ) -> None:
        """Columns where they fit. Else the first `keep`, with the others below each row."""
        cells = [[log_line(cell) for cell in row] for row in rows]
        if not cells:
            return
        shown = len(headers)
        header, *lines = _columns(headers, cells)
        if indent + max(map(len, (header, *lines))) > self._width:
            shown = keep
            header, *lines = _columns(headers[:keep], [row[:keep] for row in cells])
        self._lines.append(" " * indent + header)
        for line, row in zip(lines, cells, strict=True):
            self._lines += self._paint_first_word([" " * indent + line])
            rest = [
                f"{name.lower()}: {cell}"
                for name, cell in zip(headers[shown:], row[shown:], strict=True)
                if cell not in ("", "-")
            ]
            self._write_below(rest, indent + header.index(headers[1]))

    def _write_below(self, parts: list[str], indent: int) -> None:
        joined = "   ".join(parts)
        for part in [joined] if indent + len(joined) <= self._width else parts:
            self._lines += self._wrap(part, indent, 2) if part else []

    def _wrap(self, text: str, indent: int, hang: int) -> list[str]:
        text = log_line(text)
        if indent + len(text) <= self._width:
            return [" " * indent + text]
        lines = textwrap.wrap(
            text,
            self._width,
            initial_indent=" " * indent,
            subsequent_indent=" " * (indent + hang),
            break_long_words=False,
            break_on_hyphens=False,
        )
        # Wrapping can bring a word to the start of a line, where CI runners look for commands.
        return [log_line(line) for line in lines]

    def _paint_first_word(self, lines: list[str]) -> list[str]:
        words = lines[0].split(maxsplit=1) if lines else []
        if words and words[0] in _EMPHASES:
            lines[0] = lines[0].replace(words[0], self._paint(words[0], _EMPHASES[words[0]]), 1)
        return lines


def _columns(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    from tabulate import tabulate

    # The headers go in as a row, since tabulate pads real headers by two more columns.
    return tabulate([headers, *rows], tablefmt="plain", disable_numparse=True).split("\n")
