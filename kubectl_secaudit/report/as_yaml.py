"""`-o yaml`. It emits events, since a dumper's graph of nodes is ten times the time and memory."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from kubectl_secaudit.model.review import Review
from kubectl_secaudit.report.document import document_of
from kubectl_secaudit.report.text import without_log_commands

# What no dialect of YAML takes for another type, and what needs no escape.
_BARE = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)(?!.*##)[A-Za-z/][ -~]*")
# A folded line could start with anything.
_NEVER_FOLD = 2**30
_UNTAGGED = (True, True)


def render(review: Review) -> str:
    return yaml_text(document_of(review))


def yaml_text(value: Any) -> str:
    """YAML in ASCII alone, with each scalar on one line."""
    try:
        return _emit(value, getattr(yaml, "CSafeDumper", yaml.SafeDumper))
    except UnicodeEncodeError:
        # The C emitter refuses a lone surrogate, which JSON can hold.
        return _emit(value, yaml.SafeDumper)


def _emit(value: Any, dumper: Any) -> str:
    return without_log_commands(yaml.emit(_stream(value), Dumper=dumper, width=_NEVER_FOLD))


def _stream(value: Any) -> Iterator[yaml.Event]:
    yield from (yaml.StreamStartEvent(), yaml.DocumentStartEvent())
    yield from _events(value)
    yield from (yaml.DocumentEndEvent(), yaml.StreamEndEvent())


def _events(value: Any) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True)
        for key, child in value.items():
            yield _scalar(key)
            yield from _events(child)
        yield yaml.MappingEndEvent()
    elif isinstance(value, list | tuple):
        yield yaml.SequenceStartEvent(None, None, True)
        for child in value:
            yield from _events(child)
        yield yaml.SequenceEndEvent()
    else:
        yield _scalar(value)


def _scalar(value: object) -> yaml.Event:
    if not isinstance(value, str):
        return yaml.ScalarEvent(None, None, _UNTAGGED, json.dumps(value))
    style = None if _BARE.fullmatch(value) else '"'
    return yaml.ScalarEvent(None, None, _UNTAGGED, str(value), style=style)
