"""Builds plain JSON, and its line numbers, straight from libyaml's events.

PyYAML's loaders are five times slower, read scalars by other rules than kubectl's, and recurse in
C without a limit.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml
from yaml.events import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    StreamEndEvent,
)

from kubectl_secaudit.manifests import limits
from kubectl_secaudit.manifests.lines import Lines, ReadError
from kubectl_secaudit.manifests.yaml_scalars import key_text, plain_key, plain_value, tagged_value
from kubectl_secaudit.model.objects import Json, pack, unpack

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_SEPARATOR = re.compile(r"\n---(.*)")
_UNRENDERED = "this looks like an unrendered Helm template; pipe `helm template` into `-f -`"
# What libyaml's words would not tell. The text ends with the line where it gave up.
_LIKELY_CAUSES = (
    (r"^(?![ \t]*#).*\{\{.*\Z", _UNRENDERED),
    (r"^```.*\Z", "not valid YAML (a Markdown code fence); remove it"),
    (
        r"^[ \t]*(?://|/\*).*(?:\n.*){0,2}\Z",
        "not valid YAML or JSON (a // or /* comment); remove it",
    ),
    (r"(?:^ *|[:-])\xa0.*(?:\n.*)?\Z", "not valid YAML (a no-break space); type a plain one"),
    (r"^ *\t.*\Z", "not valid YAML (a tab indents this line); indent with spaces"),
)
_LONGEST_CLUE = 2000


def read_yaml(
    text: str, first_line: int, warn: Callable[[int, str], None]
) -> Iterator[tuple[Any, Lines]]:
    """Each document that is not empty."""
    builder = _Builder(max(limits.MAX_ALIAS_BYTES, limits.MAX_ALIAS_GROWTH * len(text)), warn)
    for line, chunk in _split(text, first_line):
        value, lines = builder.document(chunk, line)
        if value is not None:
            yield value, lines


def _split(text: str, line: int) -> Iterator[tuple[int, str]]:
    """kubectl cuts at every line that starts with `---`, before any YAML is parsed."""
    text = f"\n{text}" if text.endswith("\n") else f"\n{text}\n"
    start = 1
    for match in _SEPARATOR.finditer(text):
        chunk = text[start : match.start() + 1]
        yield line, chunk
        line += chunk.count("\n")
        if match[1].strip()[:1] not in ("", "#"):
            raise ReadError(line, "only a comment may follow `---`; move the rest to its own line")
        start, line = match.end() + 1, line + 1
    yield line, text[start:]


class _Builder:
    def __init__(self, alias_budget: int, warn: Callable[[int, str], None]) -> None:
        self._alias_budget = alias_budget
        self._warn = warn
        self._anchors: dict[str, tuple[Any, Any]] = {}
        self._first_line = 1
        self._next: Callable[[], Any]

    def document(self, chunk: str, first_line: int) -> tuple[Any, Lines]:
        self._anchors, self._first_line = {}, first_line
        try:
            self._next = _Loader(chunk).get_event
            return self._root()
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error, chunk) from None
        except yaml.reader.ReaderError as error:
            line = first_line + chunk.encode()[: error.position].count(b"\n")
            raise ReadError(line, "a control character is not valid YAML; remove it") from None

    def _root(self) -> tuple[Any, Lines]:
        self._next()
        if isinstance(self._next(), StreamEndEvent):
            return None, self._first_line
        event = self._next()
        root = self._node(event, self._line(event), 0)
        end = self._next()
        try:
            is_all = isinstance(self._next(), StreamEndEvent)
        except yaml.YAMLError:
            is_all = False
        if not is_all:
            # kubectl drops the rest without a word, which may be a whole workload.
            problem = "text follows the end of the document; separate documents with a `---` line"
            raise ReadError(self._line(end), problem)
        return root

    def _line(self, event: Any) -> int:
        line: int = self._first_line + event.start_mark.line
        return line

    def _node(self, event: Any, line: int, depth: int) -> tuple[Any, Lines]:
        kind = type(event)
        if kind is AliasEvent:
            return self._alias(event.anchor, line, depth)
        children: dict[Any, Lines] | None = None
        if kind is ScalarEvent:
            value = self._scalar(event)
        elif depth >= limits.MAX_DEPTH:
            raise ReadError(line, limits.TOO_DEEP)
        elif kind is MappingStartEvent:
            value, children = self._mapping(depth + 1)
        else:
            value, children = self._sequence(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, children
        return value, line if children is None else (line, children)

    def _scalar(self, event: Any) -> Any:
        try:
            if event.tag:
                return tagged_value(event.tag, event.value)
            return event.value if event.style else plain_value(event.value)
        except ValueError as error:
            raise ReadError(self._line(event), str(error)) from None

    def _alias(self, anchor: str, line: int, depth: int) -> tuple[Any, Lines]:
        if anchor not in self._anchors:
            raise ReadError(line, "an alias has no anchor above it; quote text that starts with *")
        packed = pack(self._anchors[anchor])
        self._alias_budget -= len(packed)
        if self._alias_budget < 0:
            raise ReadError(line, limits.TOO_MANY_ALIASES)
        value, children = unpack(packed)
        if depth + limits.depth_of(value) > limits.MAX_DEPTH:
            raise ReadError(line, limits.TOO_DEEP)
        return value, line if children is None else (line, children)

    def _sequence(self, depth: int) -> tuple[list[Any], dict[Any, Lines]]:
        values: list[Any] = []
        lines: dict[Any, Lines] = {}
        while type(event := self._next()) is not SequenceEndEvent:
            value, lines[len(values)] = self._node(event, self._line(event), depth)
            values.append(value)
        return values, lines

    def _mapping(self, depth: int) -> tuple[Json, dict[Any, Lines]]:
        values: Json = {}
        lines: dict[Any, Lines] = {}
        merged: set[str] = set()
        next_event, first_line = self._next, self._first_line
        while type(event := next_event()) is not MappingEndEvent:
            line = first_line + event.start_mark.line
            key = self._key(event, line, depth)
            if key is None:
                merged.update(_merge(values, lines, *self._node(next_event(), line, depth), line))
                continue
            if key in values and key not in merged:
                self._warn(line, key)
            event = next_event()
            # Most values are simple scalars, and spare a call this way.
            if type(event) is ScalarEvent and not event.anchor:
                values[key], lines[key] = self._scalar(event), line
            else:
                values[key], lines[key] = self._node(event, line, depth)
        return values, lines

    def _key(self, event: Any, line: int, depth: int) -> str | None:
        """None is the merge key."""
        try:
            if type(event) is ScalarEvent and not (event.style or event.tag or event.anchor):
                return None if event.value == "<<" else plain_key(event.value)
            if type(event) is MappingStartEvent and event.flow_style:
                raise ValueError(_UNRENDERED)
            return key_text(self._node(event, line, depth)[0])
        except ValueError as error:
            raise ReadError(line, str(error)) from None

    def _syntax_error(self, error: yaml.MarkedYAMLError, chunk: str) -> ReadError:
        # These two are noticed only further down, so the place where they began says more.
        is_late = error.context in ("while scanning a simple key", "while scanning a quoted scalar")
        mark = error.context_mark if is_late else error.problem_mark
        index = min(mark.line if mark else 0, chunk.count("\n") - 1)
        if "nesting depth" in (error.problem or ""):
            return ReadError(self._first_line + index, limits.TOO_DEEP)
        near = "\n".join(line[:_LONGEST_CLUE] for line in chunk.split("\n")[: index + 1][-3:])
        for pattern, likely_cause in _LIKELY_CAUSES:
            if clue := re.search(pattern, near, re.MULTILINE):
                return ReadError(self._first_line + index - clue[0].count("\n"), likely_cause)
        # libyaml's own sentences are constants; str(error) would quote the line.
        cause = " ".join(filter(None, (error.problem, error.context)))
        problem = f"not valid YAML ({cause}); check the quotes and the indentation"
        return ReadError(self._first_line + index, problem)


def _merge(
    values: Json, lines: dict[Any, Lines], source: Any, source_lines: Any, line: int
) -> set[str]:
    """Apply `<<`. In kubectl it also overwrites the keys that stand above it."""
    if isinstance(source, list):
        sources = [(item, source_lines[1][index]) for index, item in enumerate(source)]
    else:
        sources = [(source, source_lines)]
    for each, each_lines in reversed(sources):
        if not isinstance(each, dict):
            raise ReadError(line, "`<<` can merge only maps; point it at a map or a list of maps")
        values.update(each)
        lines.update(each_lines[1])
    return {key for each, _ in sources for key in each}
