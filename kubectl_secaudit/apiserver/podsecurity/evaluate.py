"""Judges a pod by the Pod Security Standards, as the server does, with a path to each fault."""

import re
from dataclasses import dataclass
from functools import cache

from kubectl_secaudit.apiserver.podsecurity.catalog import BASELINE, RESTRICTED, PodSecurityCheck
from kubectl_secaudit.apiserver.podsecurity.pod import Pod, Rule
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.field_path import Path
from kubectl_secaudit.model.objects import Json

Version = tuple[int, int]

_LEVELS = {"privileged": (), "baseline": BASELINE, "restricted": BASELINE + RESTRICTED}


@dataclass(frozen=True)
class FailedCheck:
    check: str
    path: Path
    """The offending field, or where a missing one should be set."""
    message: str
    related: tuple[Path, ...] = ()
    """Other fields that decide this failure, such as the pod's setting that is not inherited."""


def parse_version(text: str) -> Version | None:
    """Read `v1.30` or `latest`, as a namespace's labels spell them. None is the latest."""
    if text == "latest":
        return None
    if match := re.fullmatch(r"v1\.(0|[1-9][0-9]{0,3})", text):
        return 1, int(match[1])
    raise InputError(f"{text!r} is not a Pod Security version. Use `latest` or one like v1.30.")


def checks(level: str, version: Version | None) -> list[PodSecurityCheck]:
    """The checks in force, without the baseline ones that a restricted one replaces."""
    return [check for check, _ in _rules(level, version)]


def evaluate(pod: Json, level: str, version: Version | None) -> list[FailedCheck]:
    """Every failure of a pod or a template, with or without the server's defaults."""
    walked = Pod(pod)
    return [
        FailedCheck(check.id, *problem)
        for check, rule in _rules(level, version)
        for problem in rule(walked)
    ]


@cache
def _rules(level: str, version: Version | None) -> tuple[tuple[PodSecurityCheck, Rule], ...]:
    if level not in _LEVELS:
        raise InputError(f"{level!r} is not a Pod Security level. Use one of {', '.join(_LEVELS)}.")
    in_force = []
    for check in _LEVELS[level]:
        if begun := [minor for minor in check.rules if version is None or (1, minor) <= version]:
            in_force.append((check, check.rules[max(begun)]))
    replaced = {check.replaces for check, _ in in_force}
    return tuple((check, rule) for check, rule in in_force if check.id not in replaced)


def failed_checks(pod: Json, level: str, version: str) -> list[FailedCheck]:
    """Evaluate a pod at a level and version that come from a namespace's labels or a denial."""
    if level not in ("baseline", "restricted"):
        return []
    try:
        pinned = parse_version(version)
    except InputError:
        pinned = None  # The server also reads a label that it cannot parse as `latest`.
    return evaluate(pod, level, pinned)
