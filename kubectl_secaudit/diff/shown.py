"""The form in which a report may show a part of a pod: masked, and with stable names.

A mesh adds nearly the same sidecar to every pod. Each distinct part is masked once, and all the
findings that have it share the result, so nobody may change a value that comes from here.
"""

from functools import lru_cache
from typing import Any

from kubectl_secaudit.apiserver.generated_names import stable_value
from kubectl_secaudit.model.field_path import ABSENT, Item, Path, is_container
from kubectl_secaudit.model.masking import mask_part, mask_value
from kubectl_secaudit.model.objects import CONTAINER_LISTS, Json, pack, unpack

# These differ from pod to pod in an item or two, and no other field decides what is secret in them.
_MASKED_BY_ITEM = ("env", "volumeMounts")


def shown_value(value: Any, path: Path, pod: Json) -> Any:
    """`value` stands at `path` in `pod`. ABSENT is shown as None."""
    if value is ABSENT:
        return None
    if isinstance(value, dict) and is_container(path):
        return _container(value, path)
    if isinstance(value, dict) or path[0] == "metadata":
        return _shared(pack(value), path)
    if isinstance(value, list) and path[:-1] == ("spec",) and path[-1] in CONTAINER_LISTS:
        return [_container(each, (*path, Item(""))) for each in value]
    # A word of a command line, or a variable's value, is judged by what stands beside it.
    return stable_value(mask_part(value, path, pod))


def _container(container: Json, path: Path) -> Json:
    lists = {key: container[key] for key in _MASKED_BY_ITEM if container.get(key)}
    shown = dict(_shared(pack({k: v for k, v in container.items() if k not in lists}), path))
    for key, items in lists.items():
        item_path = (*path, key, Item(""))
        shown[key] = [_shared(pack(item), item_path) for item in items]
    return dict(sorted(shown.items()))


@lru_cache(maxsize=4096)
def _shared(packed: bytes, path: Path) -> Any:
    return stable_value(mask_value(unpack(packed), path))
