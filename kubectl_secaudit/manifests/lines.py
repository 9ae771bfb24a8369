"""Where in a file each part of a document stands, for errors and for findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.objects import unpack

Steps = Sequence[str | int]
# Mirrors a value. A scalar has its line; a map or list has (line, {key or index: Lines}).
# An entry of a map stands on the line of its key.
Lines = int | tuple[int, dict[Any, Any]]


class ReadError(Exception):
    """A fault at a line. Its text never quotes a value, which might be a secret."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


def lines_under(lines: Lines, steps: Steps) -> Lines:
    """The part that the steps lead to, or else the line of its nearest parent."""
    for step in steps:
        if isinstance(lines, int):
            break
        lines = lines[1].get(step, lines[0])
    return lines


def line_at(lines: Lines, steps: Steps = ()) -> int:
    found = lines_under(lines, steps)
    return found if isinstance(found, int) else found[0]


@dataclass(frozen=True, slots=True)
class FileOrigin:
    """A model.results.Origin. It is packed, since few objects are ever asked for a line."""

    file: str
    first_line: int
    # The value that paths are rooted at, and its Lines.
    packed: bytes

    def line(self, path: field_path.Path | None = None) -> int:
        if not path:
            return self.first_line
        root, lines = unpack(self.packed)
        return line_at(lines, [key for key, _ in field_path.walk(root, path)])
