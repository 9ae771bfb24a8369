"""What LimitRanges and classes gave a pod. It is reported only if it gets the pod denied."""

import re
from collections.abc import Iterator
from dataclasses import replace

from kubectl_secaudit.apiserver.limit_ranger import limit_ranges_offering, recorded_defaults
from kubectl_secaudit.apiserver.pod_resources import amount
from kubectl_secaudit.diff.blame.attribute import Blame
from kubectl_secaudit.diff.changes import RatedChange, Rater, by_server
from kubectl_secaudit.diff.compare import Change, compare
from kubectl_secaudit.diff.severity import Rating
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.field_path import ABSENT, Path, named, value_at
from kubectl_secaudit.model.objects import Json, containers_of, dig

_LIMIT_RANGER = "LimitRanger"
_ABOVE_LIMIT = re.compile(r'"([^"]+)": must be (?:less than or )?equal to (\S+) limit of (\S+)')


def plugin_changes(blame: Blame, pod: Json) -> list[RatedChange]:
    """Each is rated as a cause of the denial, and its message names the object behind it."""
    defaults = {**recorded_defaults(blame.submission.expected), **recorded_defaults(pod)}
    return [
        *(
            _default(blame, pod, at, value)
            for at, value in defaults.items()
            if value_at(pod, at) == value
        ),
        *_from_classes(blame, pod),
    ]


def invalid_defaults(blame: Blame, pod: Json, cause: Json) -> list[RatedChange]:
    """The LimitRange defaults that one of validation's complaints is about."""
    field, message = cause.get("field", ""), cause.get("message", "")
    if ".resources." not in field:
        return []
    defaults = {c.path: c for c in plugin_changes(blame, pod) if c.source.name == _LIMIT_RANGER}
    if field.startswith("spec.resources."):
        # The containers need more than the pod's own resources allow.
        named_here = (c for c in defaults.values() if c.path[-1] in f"{field} {message}")
        if "limits" in field:
            return [c for c in named_here if c.path[-2] == "limits" and f'"{c.after}"' in message]
        return [c for c in named_here if c.path[-2] == "requests" and blame.submission.was_stored]
    match = _ABOVE_LIMIT.search(message)
    if not match:
        return []
    request, resource, limit = match.groups()
    found = []
    # By value, since an injected container may have shifted the index in the complaint.
    for list_name, container in containers_of(pod["spec"]):
        resources = ("spec", list_name, named(container.get("name", "")), "resources")
        at_request, at_limit = ((*resources, each, resource) for each in ("requests", "limits"))
        own_request, own_limit = (
            dig(container, "resources", each, resource) for each in ("requests", "limits")
        )
        if not field.startswith(f"spec.{list_name}[") or amount(own_request) != amount(request):
            continue
        if _is_default(blame, pod, at_limit, limit, is_modelled=at_limit in defaults):
            found.append(_default(blame, pod, at_limit, limit))
        elif amount(own_limit) != amount(limit):
            continue
        if at_request in defaults:
            found.append(defaults[at_request])
    return found


def _is_default(blame: Blame, pod: Json, path: Path, value: str, *, is_modelled: bool) -> bool:
    """The server's value counts, since of two LimitRanges either may have won."""
    if _limit_ranges(blame) is None:
        return value_at(pod, path) is ABSENT and blame.is_fully_observed()
    return is_modelled and bool(_offering(blame, path, value))


def _limit_ranges(blame: Blame) -> list[Json] | None:
    return blame.view.find_all("LimitRange", blame.submission.request.namespace)


def _offering(blame: Blame, path: Path, value: str) -> list[str]:
    return limit_ranges_offering(_limit_ranges(blame) or [], path[-2], path[-1], value)


def _default(blame: Blame, pod: Json, path: Path, value: str) -> RatedChange:
    names = " or ".join(_offering(blame, path, value))
    message = (
        f"{f'LimitRange {names}' if names else 'A LimitRange'} gives container {path[2]} "
        f"a default {path[-1]} {path[-2].removesuffix('s')} of {value}."
    )
    return _rated(blame, pod, Change(path, "added", after=value), _LIMIT_RANGER, message)


def _from_classes(blame: Blame, pod: Json) -> Iterator[RatedChange]:
    submitted, spec = blame.submission.submitted["spec"], pod["spec"]
    default_class = blame.submission.expected["spec"].get("priorityClassName")
    if default_class and default_class == spec.get("priorityClassName") != submitted.get(
        "priorityClassName"
    ):
        change = Change(("spec", "priorityClassName"), "added", after=default_class)
        message = f"PriorityClass {default_class} is the cluster's default."
        yield _rated(blame, pod, change, "Priority", message)
    if not (name := spec.get("runtimeClassName")):
        return
    runtime_class = blame.view.find("RuntimeClass", name)
    given = {
        "overhead": dig(runtime_class, "overhead", "podFixed"),
        "nodeSelector": dig(runtime_class, "scheduling", "nodeSelector"),
        "tolerations": dig(runtime_class, "scheduling", "tolerations"),
    }
    for field, values in given.items():
        if not values or field not in spec:
            continue
        for change in compare(submitted.get(field, type(values)()), spec[field], ("spec", field)):
            is_given = (
                change.after in values if field == "tolerations" else change.path[-1] in values
            )
            if change.op == "added" and is_given:
                message = f"RuntimeClass {name} adds to the pod's {field}."
                yield _rated(blame, pod, change, "RuntimeClass", message)


def _rated(blame: Blame, pod: Json, change: Change, plugin: str, message: str) -> RatedChange:
    rater = Rater(blame.submission.submitted, pod)
    rating = Rating(ChangeCheck.DENIED_BY_DEFAULT, "medium", message)
    rated = rater.rated_as(change, rating, by_server(plugin))
    return replace(rated, caused_denial=True)
