"""The differences between two pods, each at the highest path that is wholly gone or wholly new."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from kubectl_secaudit.apiserver.defaults import QUANTITY_FIELDS, RESOURCE_LISTS, vanishes
from kubectl_secaudit.apiserver.quantity import parse_quantity
from kubectl_secaudit.model.changes import Op
from kubectl_secaudit.model.field_path import (
    ABSENT,
    MERGE_KEYS,
    Item,
    Path,
    indexed,
    is_indexed,
    item_steps,
)
from kubectl_secaudit.model.objects import Json

_COMPARED_METADATA = ("annotations", "finalizers", "generateName", "labels", "ownerReferences")
_ALWAYS_OPENED = (("metadata", "annotations"), ("metadata", "labels"))
_ORDERED_KEYED_LISTS = ("env", "initContainers")
ARGUMENT_LISTS = ("command", "args")
# An item added to a list with no merge key may take the index of one that was removed.
_ADDED_MARK = "+"


@dataclass(frozen=True, slots=True)
class Difference:
    path: Path
    op: Op
    before: Any = ABSENT
    after: Any = ABSENT


def comparable(pod: Json) -> Json:
    """A pod or template without its identity and status, which the server fills in last."""
    metadata = pod.get("metadata") or {}
    return {
        "metadata": {key: metadata[key] for key in _COMPARED_METADATA if key in metadata},
        "spec": pod.get("spec") or {},
    }


def compare(before: Any, after: Any, root: Path = (), *, exact: bool = False) -> list[Difference]:
    """Compare two objects or two lists that stand at `root`.

    Unless `exact`, two spellings of one value (`1000m` and `1`, `false` and nothing) are equal.
    """
    if before == after:
        return []
    moves: list[Difference] = []
    old, new = _differing_parts(before, after, root, moves, exact)
    return moves if old == new else [*_deep_differences(old, new, root), *moves]


def _deep_differences(old: Json, new: Json, root: Path) -> Iterator[Difference]:
    from deepdiff import DeepDiff

    tree = DeepDiff(
        old, new, view="tree", threshold_to_diff_deeper=0, ignore_private_variables=False
    )
    for report_type, levels in tree.items():
        for level in levels:
            path = (*root, *map(_unmarked, level.path(output_format="list")))
            if report_type == "dictionary_item_added":
                yield Difference(path, "added", after=level.t2)
            elif report_type == "dictionary_item_removed":
                yield Difference(path, "removed", before=level.t1)
            else:
                yield Difference(path, "changed", level.t1, level.t2)


def _unmarked(step: str) -> str:
    return Item(step.removesuffix(_ADDED_MARK)) if is_indexed(step) else step


def _differing_parts(
    before: Any, after: Any, path: Path, moves: list[Difference], exact: bool
) -> tuple[Json, Json]:
    """Both values with their lists keyed and equal parts cut off, which keeps deepdiff quick."""
    if isinstance(before, list):
        before, after = _keyed(before, after, path, moves)
    old: Json = {}
    new: Json = {}
    for key in {**before, **after}:
        was, now = before.get(key, ABSENT), after.get(key, ABSENT)
        if was == now:
            continue
        # The server spells some missing lists as null.
        was, now = (ABSENT if value is None else value for value in (was, now))
        here = (*path, key)
        if key == "securityContext" or here in _ALWAYS_OPENED:
            was, now = (value if isinstance(value, dict) else {} for value in (was, now))
        if type(was) is type(now) and isinstance(was, dict | list):
            was, now = _differing_parts(was, now, here, moves, exact)
        elif not exact and _mean_the_same(here, was, now):
            continue
        if was is not ABSENT:
            old[key] = was
        if now is not ABSENT:
            new[key] = now
    return old, new


def _mean_the_same(path: Path, was: Any, now: Any) -> bool:
    parent, key = ("", *path)[-2:]
    if was is ABSENT or now is ABSENT:
        return was is now or (
            not isinstance(key, Item) and vanishes(parent, key, now if was is ABSENT else was)
        )
    if parent in RESOURCE_LISTS or key in QUANTITY_FIELDS:
        try:
            return parse_quantity(was) == parse_quantity(now)
        except ValueError:
            return False
    return False


def _keyed(
    before: list[Any], after: list[Any], path: Path, moves: list[Difference]
) -> tuple[Json, Json]:
    name = path[-1]
    if name not in MERGE_KEYS:
        return _aligned(before, after, ordered=name in (*ARGUMENT_LISTS, "envFrom"))
    old_steps, new_steps = item_steps(name, before), item_steps(name, after)
    if name in _ORDERED_KEYED_LISTS:
        moves.extend(_moves(path, old_steps, new_steps))
    return dict(zip(old_steps, before, strict=True)), dict(zip(new_steps, after, strict=True))


def _moves(path: Path, old_steps: list[Item], new_steps: list[Item]) -> Iterator[Difference]:
    """Items whose order among the others changed. Being pushed along by an addition is no move."""
    old_order = [step for step in old_steps if step in new_steps]
    new_order = [step for step in new_steps if step in old_steps]
    if old_order == new_order:
        return
    # Matching from the new order makes the item that went later the one that moved, in a swap.
    blocks = SequenceMatcher(None, new_order, old_order, autojunk=False).get_matching_blocks()
    stayed = {step for start, _, size in blocks for step in new_order[start : start + size]}
    for step in old_order:
        if step not in stayed:
            yield Difference((*path, step), "moved", old_steps.index(step), new_steps.index(step))


def _aligned(before: list[Any], after: list[Any], *, ordered: bool) -> tuple[Json, Json]:
    """Key two lists by index, so that one removal does not shift every later item."""
    old_texts, new_texts = (
        [json.dumps(item, sort_keys=True) for item in items] for items in (before, after)
    )
    old: Json = {}
    new: Json = {}
    matcher = SequenceMatcher(None, old_texts, new_texts, autojunk=False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag == "equal":
            continue
        gone, come = list(range(old_start, old_end)), list(range(new_start, new_end))
        if not ordered:
            gone = [index for index in gone if old_texts[index] not in new_texts]
            come = [index for index in come if new_texts[index] not in old_texts]
        old.update((indexed(index), before[index]) for index in gone)
        if len(gone) == len(come):
            new.update((indexed(was), after[now]) for was, now in zip(gone, come, strict=True))
        else:
            new.update((Item(indexed(index) + _ADDED_MARK), after[index]) for index in come)
    return old, new
