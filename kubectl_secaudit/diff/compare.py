"""Finds the changes between two pods, each at the highest path that is wholly gone or wholly new.

deepdiff walks the pods. Each list is given to it as a map by merge key, so the right items pair up.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from kubectl_secaudit.apiserver.defaults import QUANTITY_FIELDS, RESOURCE_LISTS, vanishes
from kubectl_secaudit.apiserver.quantity import parse_quantity
from kubectl_secaudit.model.details import Op
from kubectl_secaudit.model.field_path import (
    ABSENT,
    MERGE_KEYS,
    Item,
    Path,
    children,
    indexed,
    is_indexed,
)
from kubectl_secaudit.model.objects import Json

if TYPE_CHECKING:
    from deepdiff.model import DiffLevel

# Maps that are compared key by key, even when one side lacks the map itself.
_ALWAYS_OPENED = (("metadata", "annotations"), ("metadata", "labels"))
_ORDERED_KEYED_LISTS = ("env", "initContainers")
# If more items than this move, one change stands for the whole list.
MOST_LISTED_MOVES = 10
ARGUMENT_LISTS = ("command", "args")
# An item added to a list with no merge key may take the index of one that was removed.
_ADDED_MARK = "+"
_OPS: dict[str, Op] = {"dictionary_item_added": "added", "dictionary_item_removed": "removed"}


@dataclass(frozen=True, slots=True)
class Change:
    """One field that differs between two pods. The values are raw, and a missing one is ABSENT."""

    path: Path
    op: Op
    before: Any = ABSENT
    after: Any = ABSENT

    @property
    def is_reordering(self) -> bool:
        """Whether many items of the list at `path` moved. Its values are their keys, in order.

        The values of one item's move are its two indexes.
        """
        return self.op == "moved" and not isinstance(self.path[-1], Item)


def compare(before: Any, after: Any, root: Path = (), *, exact: bool = False) -> list[Change]:
    """Compare two objects or two lists that are at `root` in their pods.

    Unless `exact`, two forms of one value (`1000m` and `1`, `false` and nothing) are equal.
    """
    if before == after:
        return []
    from deepdiff import DeepDiff

    keys = _KeyLists(root)
    tree = DeepDiff(
        before,
        after,
        view="tree",
        threshold_to_diff_deeper=0,
        ignore_private_variables=False,
        custom_operators=[keys],
    )
    changes = [_change(report, level, root) for report in tree for level in tree[report]]
    return [*(change for change in changes if exact or not _is_only_form(change)), *keys.moves]


@dataclass
class _KeyLists:
    """A deepdiff operator. It skips equal values, and turns lists into maps as they are reached."""

    root: Path
    moves: list[Change] = field(default_factory=list)

    def match(self, level: "DiffLevel") -> bool:
        return True

    def give_up_diffing(self, level: "DiffLevel", diff_instance: object) -> bool:
        old, new = level.t1, level.t2
        if old != new and type(old) is type(new) and isinstance(old, dict | list):
            level.t1, level.t2 = self._as_maps(old, new, _path(level, self.root))
        return bool(level.t1 == level.t2)

    def _as_maps(self, old: Any, new: Any, path: Path) -> tuple[Json, Json]:
        if isinstance(old, list) and path[-1] in MERGE_KEYS:
            old, new = dict(children(old, path)), dict(children(new, path))
            if path[-1] in _ORDERED_KEYED_LISTS:
                self.moves += _moves(path, list(old), list(new))
        elif isinstance(old, list):
            old, new = _aligned(old, new, ordered=path[-1] in (*ARGUMENT_LISTS, "envFrom"))
        # The server writes some missing lists as null.
        old, new = ({k: v for k, v in side.items() if v is not None} for side in (old, new))
        for key in {**old, **new}:
            if key == "securityContext" or (*path, key) in _ALWAYS_OPENED:
                for side in (old, new):
                    side[key] = side[key] if isinstance(side.get(key), dict) else {}
        # deepdiff takes far longer to reach an equal value than this takes to drop it.
        for key in [key for key in old if key in new and old[key] == new[key]]:
            del old[key], new[key]
        return old, new


def _path(level: "DiffLevel", root: Path) -> Path:
    steps = level.path(output_format="list")
    return (*root, *(Item(s.removesuffix(_ADDED_MARK)) if is_indexed(s) else s for s in steps))


def _change(report: str, level: "DiffLevel", root: Path) -> Change:
    op = _OPS.get(report, "changed")
    before = ABSENT if op == "added" else level.t1
    return Change(_path(level, root), op, before, ABSENT if op == "removed" else level.t2)


def _is_only_form(change: Change) -> bool:
    """Whether the server reads both values as the same."""
    parent, key = ("", *change.path)[-2:]
    if change.op != "changed":
        value = change.after if change.op == "added" else change.before
        return not isinstance(key, Item) and vanishes(parent, key, value)
    if parent in RESOURCE_LISTS or key in QUANTITY_FIELDS:
        with suppress(ValueError):
            return parse_quantity(change.before) == parse_quantity(change.after)
    return False


def _moves(path: Path, old_steps: list[Item], new_steps: list[Item]) -> list[Change]:
    """Items whose order among the others changed. Being pushed along by an addition is no move."""
    was_at, now_at = (
        {step: at for at, step in enumerate(steps)} for steps in (old_steps, new_steps)
    )
    old_order = [step for step in old_steps if step in now_at]
    new_order = [step for step in new_steps if step in was_at]
    # One move parts at most three pairs of neighbours. Matching is slow if many are parted.
    parted = set(pairwise(old_order)) - set(pairwise(new_order))
    if not parted:
        return []
    if len(parted) <= 3 * MOST_LISTED_MOVES:
        # Matching from the new order makes the item that went later the one that moved, in a swap.
        blocks = SequenceMatcher(None, new_order, old_order, autojunk=False).get_matching_blocks()
        stayed = {step for start, _, size in blocks for step in new_order[start : start + size]}
        moved = [step for step in old_order if step not in stayed]
        if len(moved) <= MOST_LISTED_MOVES:
            return [Change((*path, step), "moved", was_at[step], now_at[step]) for step in moved]
    return [Change(path, "moved", list(map(str, old_order)), list(map(str, new_order)))]


def _aligned(before: list[Any], after: list[Any], *, ordered: bool) -> tuple[Json, Json]:
    """Key two lists by index, so that one removal does not shift every later item."""
    old_texts, new_texts = (
        [json.dumps(item, sort_keys=True) for item in items] for items in (before, after)
    )
    in_both = set(old_texts) & set(new_texts)
    old: Json = {}
    new: Json = {}
    matcher = SequenceMatcher(None, old_texts, new_texts, autojunk=False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag == "equal":
            continue
        gone, come = list(range(old_start, old_end)), list(range(new_start, new_end))
        if not ordered:
            gone = [index for index in gone if old_texts[index] not in in_both]
            come = [index for index in come if new_texts[index] not in in_both]
        old.update((indexed(index), before[index]) for index in gone)
        if len(gone) == len(come):
            new.update((indexed(was), after[now]) for was, now in zip(gone, come, strict=True))
        else:
            new.update((Item(indexed(index) + _ADDED_MARK), after[index]) for index in come)
    return old, new
