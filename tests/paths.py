"""Turn a path as reports print it back into steps. The product never needs to; tests do."""

import json
import re

from kubectl_secaudit.model.field_path import MERGE_KEYS, Item

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_STEP = re.compile(rf'\.?([^.\[\]"]+)|\[({_QUOTED}(?:#\d+)?|[^\]"]+)\]')


def parse(text):
    """Reverse `field_path.render`. Raise ValueError for text that is not a path."""
    path = []
    position = 0
    while position < len(text):
        match = _STEP.match(text, position)
        if not match:
            raise ValueError(f"{text!r} is not a path")
        field, bracketed = match.groups()
        if field is not None:
            path.append(field)
        elif bracketed.endswith('"') and not (path and _is_keyed_list(path[-1])):
            path.append(json.loads(bracketed))
        else:
            path.append(Item(bracketed))
        position = match.end()
    return tuple(path)


def _is_keyed_list(step):
    return step in MERGE_KEYS and not isinstance(step, Item)
