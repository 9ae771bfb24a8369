"""A model of the LimitRanger plugin, which records what it sets in an annotation."""

import re
from collections.abc import Iterator

from kubectl_secaudit.model.objects import Json, annotations_of, containers_of, dig

LIMIT_RANGER_ANNOTATION = "kubernetes.io/limit-ranger"

_PREFIX = "LimitRanger plugin set: "
_ENTRY = re.compile(r"(.+) (request|limit) for (?:init )?container (\S+)")

# A container's name, `limits` or `requests`, a resource and its value.
_Default = tuple[str, str, str, str]


def set_limit_defaults(pod: Json, limit_ranges: list[Json] | None, reply: Json | None) -> None:
    """Give a pod the defaults of the LimitRanges, and the plugin's annotation.

    `limit_ranges` is None where they are not known, and `reply` where the pod was denied.
    """
    record = annotations_of(reply or {}).get(LIMIT_RANGER_ANNOTATION, "")
    if limit_ranges == [] and not record:
        return
    containers = {each.get("name", ""): each for _, each in containers_of(pod["spec"])}
    replied = {each.get("name", ""): each for _, each in containers_of(dig(reply, "spec") or {})}
    if limit_ranges is None:
        defaults = list(_recorded(record, replied))
    else:
        offered = [(name, *default) for name in containers for default in _offered(limit_ranges)]
        # Several LimitRanges apply in no fixed order, so the reply says which value won.
        defaults = sorted(offered, key=lambda d: dig(replied, d[0], "resources", *d[1:3]) != d[3])
    applied = [default for default in defaults if _apply(default, containers)]
    if applied and not reply:
        record = _PREFIX + "; ".join(
            f"{resource} {section.removesuffix('s')} for container {name}"
            for name, section, resource, _ in applied
        )
    if record.startswith(_PREFIX):
        pod["metadata"].setdefault("annotations", {})[LIMIT_RANGER_ANNOTATION] = record


def _offered(limit_ranges: list[Json]) -> Iterator[tuple[str, str, str]]:
    """Within one LimitRange the last entry wins, so it comes first."""
    for limit_range in limit_ranges:
        for limit in reversed(dig(limit_range, "spec", "limits") or ()):
            if limit.get("type") == "Container":
                for section, field in (("limits", "default"), ("requests", "defaultRequest")):
                    for resource, value in limit.get(field, {}).items():
                        yield section, resource, value


def _recorded(record: str, replied: Json) -> Iterator[_Default]:
    for resources, kind, name in _ENTRY.findall(record.removeprefix(_PREFIX).replace("; ", "\n")):
        for resource in resources.split(", "):
            if value := dig(replied, name, "resources", f"{kind}s", resource):
                yield name, f"{kind}s", resource, value


def _apply(default: _Default, containers: Json) -> bool:
    name, section, resource, value = default
    if name not in containers or dig(containers[name], "resources", section, resource):
        return False
    containers[name].setdefault("resources", {}).setdefault(section, {})[resource] = value
    return True
