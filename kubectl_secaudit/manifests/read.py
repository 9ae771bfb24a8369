"""The one reader of YAML and JSON. A file means here what it means to kubectl."""

import codecs
import json
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from io import BufferedIOBase
from typing import Any, cast

from kubectl_secaudit.manifests import limits
from kubectl_secaudit.manifests.json_reader import NotJson, read_json
from kubectl_secaudit.manifests.lines import Lines, ReadError, Steps, line_at
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.masking import mask_text

STDIN_NAME = "<stdin>"
_LONGEST_KEY_SHOWN = 80

_Found = tuple[Any, Callable[[], Lines]]


@dataclass(frozen=True, slots=True)
class Document:
    value: Any
    lines: Callable[[], Lines] = field(repr=False)

    def line(self, steps: Steps = ()) -> int:
        """The line that these keys and indexes lead to, or that of the nearest parent."""
        return line_at(self.lines(), steps)


def read_file(path: str) -> bytes:
    try:
        with open(path, "rb") as stream:
            if os.fstat(stream.fileno()).st_size > limits.MAX_FILE_BYTES:
                raise InputError(f"{path} {limits.TOO_LARGE}.")
            return _read_limited(stream, path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_stdin() -> bytes:
    if sys.stdin is None:
        raise InputError("Standard input is closed. Pipe manifests in, or name a file with -f.")
    try:
        return _read_limited(cast(BufferedIOBase, sys.stdin.buffer), STDIN_NAME)
    except OSError as error:
        raise InputError(f"Cannot read standard input: {error.strerror}. Use -f FILE.") from None


def _read_limited(stream: BufferedIOBase, name: str) -> bytes:
    blocks, size = [], 0
    # read() would loop in C, and hold back a Ctrl-C while a pipe stalls.
    while block := stream.read1(limits.MIB):
        size += len(block)
        if size > limits.MAX_FILE_BYTES:
            raise InputError(f"{name} {limits.TOO_LARGE}.")
        blocks.append(block)
    return b"".join(blocks)


def read_documents(data: bytes, name: str, warn: Callable[[str], None]) -> list[Document]:
    """Every document that is not empty. An InputError names the file and the line."""
    return list(iter_documents(data, name, warn))


def iter_documents(data: bytes, name: str, warn: Callable[[str], None]) -> Iterator[Document]:
    """As `read_documents`, for callers that need not hold all of a large file at once."""

    def warn_of_duplicate(line: int, key: str) -> None:
        shown = json.dumps(mask_text(key[:_LONGEST_KEY_SHOWN]))
        warn(f"{name}:{line}: duplicate key {shown}; the last value wins.")

    if len(data) > limits.MAX_FILE_BYTES:
        raise InputError(f"{name} {limits.TOO_LARGE}.")
    try:
        for value, lines in _read(_decode(data), warn_of_duplicate):
            yield Document(value, lines)
    except ReadError as error:
        raise InputError(f"{name}:{error.line}: {error}.") from None
    except MemoryError:
        raise InputError(f"{name} does not fit in memory; split it into smaller files.") from None


def _decode(data: bytes) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ReadError(line, "this is not UTF-8, or UTF-16 with a BOM; save it as UTF-8 text")
    if "\r---" in text:
        # kubectl would see no separator, and drop every document but the first.
        line = text.count("\n", 0, text.index("\r---")) + 1
        raise ReadError(line, "lines end in a lone carriage return; save the file with LF or CRLF")
    return text.replace("\r\n", "\n")


def _read(text: str, warn: Callable[[int, str], None]) -> Iterator[_Found]:
    if not text.lstrip().startswith("{"):
        yield from _read_yaml(text, 1, warn)
        return
    try:
        yield from read_json(text, warn)
    except NotJson as not_json:
        rest = text[not_json.start :]
        try:
            yield from _read_yaml(rest, not_json.start_line, warn)
        except ReadError:
            if rest.lstrip().removeprefix("{").lstrip().startswith('"') and "\n---" not in rest:
                raise not_json from None
            raise


def _read_yaml(text: str, first_line: int, warn: Callable[[int, str], None]) -> Iterator[_Found]:
    from kubectl_secaudit.manifests.yaml_reader import read_yaml

    for value, lines in read_yaml(text, first_line, warn):
        yield value, _known(lines)


def _known(lines: Lines) -> Callable[[], Lines]:
    return lambda: lines
