"""A variable's `$(NAME)` expands only if NAME comes before it, so order matters in `env`."""

import re

from kubectl_secaudit.model.field_path import ABSENT, Path, value_at
from kubectl_secaudit.model.objects import Json

_REFERENCE = re.compile(r"(?<!\$)\$\(([^()]+)\)")


def _unexpanded(env: list[Json]) -> set[tuple[str, str]]:
    """Each (variable, reference) where the reference is defined only later."""
    names = [variable.get("name", "") for variable in env]
    return {
        (names[index], reference)
        for index, variable in enumerate(env)
        for reference in _REFERENCE.findall(variable.get("value", ""))
        if reference not in names[:index] and reference in names[index + 1 :]
    }


def broken_reference(path: Path, written: Json, admitted: Json) -> str | None:
    """A sentence, if adding or moving the variable at `path` leaves a reference unexpanded."""
    was, now = (value_at(pod, path[:4]) for pod in (written, admitted))
    subject = value_at(admitted, (*path[:5], "name"))
    already_broken = _unexpanded(was) if was is not ABSENT else set()
    for user, reference in sorted(_unexpanded(now) - already_broken):
        if subject in (user, reference):
            return (
                f"{user} refers to $({reference}), which now comes after it, "
                "so the reference will not expand."
            )
    return None
