"""How large an input may be. Each limit is far above real use, and stops a runaway file early."""

from typing import Any

MIB = 1024 * 1024
MAX_FILE_BYTES = 64 * MIB
MAX_DEPTH = 100
# What a file's aliases may add: this much, or a multiple of its own size if that is more.
MAX_ALIAS_BYTES = 8 * MIB
MAX_ALIAS_GROWTH = 4

TOO_LARGE = f"is larger than the limit of {MAX_FILE_BYTES // MIB} MiB; split it into smaller files"
TOO_DEEP = f"values are nested deeper than the limit of {MAX_DEPTH} levels; flatten them"
TOO_MANY_ALIASES = (
    f"aliases expand beyond the limit of {MAX_ALIAS_BYTES // MIB} MiB; use fewer of them"
)


def depth_of(value: Any) -> int:
    """How many maps and lists lie inside each other, found without recursion."""
    depth, level = 0, [value]
    while containers := [each for each in level if isinstance(each, (dict, list))]:
        depth += 1
        level = [
            child
            for each in containers
            for child in (each.values() if isinstance(each, dict) else each)
        ]
    return depth
