"""Finds the pod templates in an object: at the places known for its kind, or else by shape."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kubectl_secaudit.manifests.objects import ShapeError, as_steps, conform
from kubectl_secaudit.manifests.schema import CLAIM_TEMPLATES, POD_TEMPLATE, shape_of_kind
from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.objects import Json, Position, containers_of, dig, labels_of
from kubectl_secaudit.workloads.kinds import (
    group_of,
    is_custom,
    is_in_groups,
    is_workload,
    kind_of,
    may_make_pods,
)
from kubectl_secaudit.workloads.operators import GROUPS_WITH_PARTIAL_TEMPLATES, Place, Places

Keys = tuple[str, ...]

_PATH_STEP = re.compile(r"\[\]|[^.\[\]]+")
_ITEM_NAMES = (("groupName",), ("name",), ("metadata", "name"))
_PATCH_WORDS = ("override", "overlay", "patch")
_PLACEHOLDERS = ("{{", "${", "$(")
_PARTIAL = "it is not a whole pod template"


@dataclass(frozen=True, slots=True)
class Site:
    """One pod template of a custom resource."""

    keys: Keys
    # Such as `spec.workerGroupSpecs[gpu].template`. It stays the same when a list is reordered.
    name: str
    # False for the template at `spec.template`, which the object's other fields describe.
    is_nested: bool = True
    # A label that only this template's pods have, with its value.
    pod_label: tuple[str, str] | None = None
    has_several_pods: bool = False


class Templates(NamedTuple):
    sites: tuple[Site, ...] = ()
    # The name of each other place that has containers, and why it cannot be checked.
    skipped: tuple[tuple[str, str], ...] = ()


def find_templates(obj: Json, places: Places) -> Templates:
    """The templates of a custom resource. It raises ShapeError for a wrong type at a known place.

    The types of a template at the usual place are left to the check of the whole object.
    """
    if not is_custom(obj):
        return Templates()
    known = places.get((group_of(obj), obj["kind"]))
    sites: dict[Keys, Site] = {}
    if is_workload(obj):
        usual = kind_of(obj).template_keys
        sites[usual] = Site(usual, ".".join(usual), is_nested=False)
    for place in known or ():
        for keys in _expand(obj, _PATH_STEP.findall(place.path)):
            if keys not in sites and dig(obj, *keys, "spec", "containers"):
                _conform(obj, keys)
                sites[keys] = _site(obj, keys, place)
    if not (known or sites or may_make_pods(obj)):
        return Templates()
    skipped = []
    for holder in list(_with_containers(obj, (), tuple(sites))):
        keys = holder[:-1] if holder[-1] == "spec" and len(holder) > 1 else holder
        if keys == holder:
            why: str | None = _PARTIAL
        elif known is not None:
            why = "it is not among the templates that are known for this kind"
        else:
            why = _why_not_a_template(obj, keys)
        if why:
            skipped.append((_name(obj, keys), why))
        else:
            sites[keys] = _site(obj, keys, Place(""))
    return Templates(tuple(sites.values()), tuple(skipped))


def _expand(value: Any, steps: Sequence[str], keys: Keys = ()) -> Iterator[Keys]:
    """The keys of each value that a Place's path selects."""
    if not steps:
        yield keys
        return
    wanted = steps[0]
    for key, child in _children(value):
        is_item = isinstance(key, Position)
        if wanted == "[]" if is_item else wanted in ("*", key):
            yield from _expand(child, steps[1:], (*keys, key))


def _children(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list):
        yield from ((Position(index), item) for index, item in enumerate(value))


def _with_containers(value: Any, keys: Keys, known: Sequence[Keys]) -> Iterator[Keys]:
    """The keys of each map that has a list of containers, outside the known templates."""
    if keys in known or keys in (("metadata",), ("status",)):
        return
    containers = dig(value, "containers")
    if keys and isinstance(containers, list) and any(type(each) is dict for each in containers):
        yield keys
    for key, child in _children(value):
        if isinstance(child, dict | list) and key != "containers":
            yield from _with_containers(child, (*keys, key), known)


def _why_not_a_template(obj: Json, keys: Keys) -> str | None:
    """Tell a template of an unknown kind from something that only has its shape."""
    spec = dig(obj, *keys, "spec")
    is_complete = all(dig(each, "name") and dig(each, "image") for each in spec["containers"])
    if not is_complete or any(word in key.lower() for key in keys for word in _PATCH_WORDS):
        return _PARTIAL
    # An object may embed whole objects, and each has its own group and namespace.
    own_namespace = obj["metadata"].get("namespace")
    for holder in _holders(obj, keys):
        version = holder.get("apiVersion")
        if not isinstance(version, str):
            continue
        if is_in_groups(version.rpartition("/")[0], GROUPS_WITH_PARTIAL_TEMPLATES):
            return _PARTIAL
        if dig(holder, "metadata", "namespace") not in (None, own_namespace):
            return "it names another namespace"
    try:
        _conform(obj, keys)
    except ShapeError as error:
        return str(error)
    containers = [container for _, container in containers_of(spec)]
    texts = (each.get(field, "") for each in containers for field in ("name", "image"))
    if any(placeholder in text for text in texts for placeholder in _PLACEHOLDERS):
        return "it has placeholders"
    volumes = {volume["name"] for volume in spec.get("volumes", ())}
    volumes.update(claim_names(own_claims(obj, keys)), claim_names(shared_claims(obj, keys)))
    mounts = {mount["name"] for each in containers for mount in each.get("volumeMounts", ())}
    return None if mounts <= volumes else "it mounts a volume that its operator must add"


def _conform(obj: Json, keys: Keys) -> None:
    conform(obj, shape_of_kind(obj["apiVersion"], obj["kind"]))
    parts = [(keys, POD_TEMPLATE)]
    claims = [(*keys[:depth], "volumeClaimTemplates") for depth in range(len(keys))]
    for at, shape in (*parts, *((each, CLAIM_TEMPLATES) for each in claims)):
        try:
            if (value := dig(obj, *at)) is not None:
                conform(value, shape)
        except ShapeError as error:
            error.steps[:0] = as_steps(at)
            raise


def _holders(obj: Json, keys: Keys) -> list[Json]:
    """The maps on the way from the object to a template, the nearest first."""
    values = (dig(obj, *keys[:depth]) for depth in range(len(keys), -1, -1))
    return [value for value in values if isinstance(value, dict)]


def own_claims(obj: Json, keys: Keys) -> list[Json]:
    """The claim templates from which each pod of a template gets claims of its own."""
    found = (holder.get("volumeClaimTemplates") for holder in _holders(obj, keys)[1:])
    return next(filter(None, found), [])


def shared_claims(obj: Json, keys: Keys) -> list[Json]:
    """The claim templates of a JobSet, which makes one claim of each for all its pods."""
    return [
        dig(holder, *at)
        for holder in _holders(obj, keys)
        for at in _expand(holder, ("volumeClaimPolicies", "[]", "templates", "[]"))
    ]


def claim_names(claims: Sequence[Json]) -> list[str]:
    names = (dig(claim, "metadata", "name") for claim in claims)
    return [name for name in names if name and isinstance(name, str)]


def _site(obj: Json, keys: Keys, place: Place) -> Site:
    pod_label = None
    if place.pod_label:
        items = (keys[: at + 1] for at, key in enumerate(keys) if isinstance(key, Position))
        value = place.pod_label_value or _item_name(dig(obj, *next(items)))
        pod_label = (place.pod_label, value) if value else None
    has_several_pods = False
    for count in place.counts:
        values = [each.get(count.field) for each in _holders(obj, keys)]
        numbers = [value for value in values if type(value) is int]
        has_several_pods |= max(numbers, default=count.default) > count.limit
    return Site(keys, _name(obj, keys), True, pod_label, has_several_pods)


def item_name_keys(item: Any) -> Keys | None:
    """Where an item of a list has its name."""
    return next((keys for keys in _ITEM_NAMES if isinstance(dig(item, *keys), str)), None)


def _item_name(item: Any) -> str | None:
    keys = item_name_keys(item)
    return dig(item, *keys) if keys else None


def _name(obj: Json, keys: Keys) -> str:
    """Write the keys as a path in which a list's item goes by its name, if that is unique."""
    path = list(keys)
    for depth, key in enumerate(keys):
        if isinstance(key, Position):
            names = [_item_name(item) for item in dig(obj, *keys[:depth])]
            name = names[int(key)]
            is_unique = Counter(names)[name] == 1
            path[depth] = (
                field_path.named(name) if name and is_unique else field_path.indexed(int(key))
            )
    return field_path.render(tuple(path))


def possible_makers(pod: Json, obj: Json, sites: Sequence[Site]) -> list[Site]:
    """Which of an object's templates may have made one of its pods. One, if the pod shows it."""
    labels, name = labels_of(pod), pod["metadata"]["name"]
    if certain := [
        site
        for site in sites
        if (site.pod_label and site.pod_label in labels.items())
        or dig(obj, *site.keys, "metadata", "name") == name
    ]:
        return certain
    possible = [site for site in sites if not (site.pod_label and site.pod_label[0] in labels)]
    return [site for site in possible if _resembles(pod, dig(obj, *site.keys))] or possible


def _resembles(pod: Json, template: Json) -> bool:
    def names(holder: Json) -> set[str]:
        return {container["name"] for _, container in containers_of(holder["spec"])}

    return labels_of(template).items() <= labels_of(pod).items() and names(template) <= names(pod)
