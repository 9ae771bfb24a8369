"""Adds up a pod's requests or limits, as LimitRanges and quotas count them."""

import math
from collections.abc import Iterable
from fractions import Fraction

from kubectl_secaudit.apiserver.quantity import canonical_quantity, parse_quantity
from kubectl_secaudit.model.objects import Json, dig


def amount(quantity: object) -> Fraction:
    """The value of a quantity. One that is missing or malformed counts as nothing."""
    try:
        return parse_quantity(quantity or 0)
    except ValueError:
        return Fraction()


def written_like(value: Fraction, example: object) -> str:
    """A quantity in the same family of units as the example: `Mi` or `M`."""
    if str(example).endswith("i") and value and value % 1024 == 0:
        return canonical_quantity(f"{value // 1024}Ki")
    return canonical_quantity(f"{math.ceil(value * 1000)}m")


def added(*resource_lists: Json) -> Json:
    """The sum of each resource, in the units of its first term."""
    total: Json = {}
    for resources in resource_lists:
        for name, value in resources.items():
            first = total[name] if amount(total.get(name)) else value
            total[name] = written_like(amount(total.get(name)) + amount(value), first)
    return total


def pod_total(spec: Json, section: str) -> Json:
    """The most that the pod's `requests` or `limits` add up to at one time, without overhead."""
    sidecars: Json = {}
    moments = []
    for container in spec.get("initContainers") or ():
        moments.append(added(_of(container, section), sidecars))
        if container.get("restartPolicy") == "Always":
            sidecars = moments[-1]
    running = added(*(_of(each, section) for each in spec.get("containers") or ()), sidecars)
    return {**_largest([running, *moments]), **_of(spec, section)}


def _of(holder: Json, section: str) -> Json:
    return dig(holder, "resources", section) or {}


def _largest(resource_lists: Iterable[Json]) -> Json:
    largest: Json = {}
    for resources in resource_lists:
        for name, value in resources.items():
            largest[name] = max(largest.get(name, value), value, key=amount)
    return largest
