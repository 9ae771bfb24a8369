"""Chooses the labels that make a probe pod meet an objectSelector."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count

from kubectl_secaudit.apiserver.selectors import meets
from kubectl_secaudit.model.objects import Json

# Pairs in the order of their keys, so that equal sets are equal.
Labels = tuple[tuple[str, str], ...]

# The likeliest value to opt a pod in, where a selector leaves a choice.
_PREFERRED_VALUE = "true"


def labels_to_meet(selector: Sequence[Json], fixed: Mapping[str, str]) -> Labels | None:
    """The fewest labels to add to `fixed`, so that they meet a selector. None if none would do."""
    added = []
    for key in sorted({requirement["key"] for requirement in selector}):
        wanted = [requirement for requirement in selector if requirement["key"] == key]
        if all(meets(requirement, fixed) for requirement in wanted):
            continue
        value = None if key in fixed else _value_for(key, wanted)
        if value is None:
            return None
        added.append((key, value))
    return tuple(added)


def _value_for(key: str, wanted: Sequence[Json]) -> str | None:
    listed = [value for requirement in wanted for value in requirement.get("values") or ()]
    unlisted = next(value for number in count(1) if (value := f"probe-{number}") not in listed)
    options: Iterable[str] = chain([_PREFERRED_VALUE], listed, [unlisted])
    return next((value for value in options if all(meets(r, {key: value}) for r in wanted)), None)


def phrase(labels: Labels) -> str:
    """Such as `the label mesh=on`."""
    pairs = ", ".join(f"{key}={value}" for key, value in labels)
    return f"the label{'s' if len(labels) > 1 else ''} {pairs}"
