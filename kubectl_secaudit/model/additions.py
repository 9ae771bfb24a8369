"""One thing that admission added to a pod, reduced to what a reader or an exception needs."""

from dataclasses import dataclass, replace
from typing import Literal

from kubectl_secaudit.model.field_path import Path

AdditionKind = Literal[
    "container", "init container", "variable", "volume", "mount", "label", "annotation", "field"
]


@dataclass(frozen=True, slots=True)
class Addition:
    """It is already masked. A list that is wholly new is one change, with an Addition an item."""

    kind: AdditionKind
    path: Path
    # The name of a container, variable or volume; a mount's path; a key; or a field's name.
    name: str
    # The part that matters, in plain text and in full: an image, a value, a volume's source.
    value: str = ""
    # Its place in the admitted pod's list, from 1. None if it is not an item of a list.
    position: int | None = None
    # For a container: its image with no tag and no digest.
    image_repository: str | None = None
    # Names from `diff.privileges`, such as `privileged`, `NET_ADMIN` or `hostPort:3500`.
    privileges: tuple[str, ...] = ()
    # The node's paths that a volume is, or that a container or a mount reaches.
    host_paths: tuple[str, ...] = ()
    # Those of `host_paths` that nothing can write to through it.
    read_only_host_paths: tuple[str, ...] = ()
    # Names from `diff.hardening`. Exceptions pin them, and reports do not show them.
    relaxations: tuple[str, ...] = ()
    hardening: tuple[str, ...] = ()
    # The same, from `diff.settings`.
    settings: tuple[str, ...] = ()


def merged_additions(*groups: tuple[Addition, ...]) -> tuple[Addition, ...]:
    """The additions of one finding that several pods share, so that none hides behind another.

    Those that differ only in their value or position count once.
    """
    if not all(groups):
        return ()
    distinct: dict[Addition, Addition] = {}
    for additions in groups:
        for each in additions:
            distinct.setdefault(replace(each, value="", position=None), each)
    return tuple(distinct.values())
