"""`semver()` and its methods."""

import re
from typing import Any

from kubectl_secaudit.apiserver.cel.library.values import Function, accepts, expect, tagged
from kubectl_secaudit.model.objects import Json

_NUMBER = re.compile(r"0|[1-9][0-9]{0,19}")
_WORD = re.compile(r"[0-9A-Za-z-]+")


def precedence(version: Json) -> tuple[Any, ...]:
    """Sorts as semver.org orders versions: a release after its pre-releases."""
    words = expect("semver", version)["prerelease"]
    ranked = [(0, int(word)) if word.isdigit() else (1, word) for word in words]
    return version["numbers"], not words, ranked


def _parse(text: str, normalize: bool = False) -> Json:
    rest, plus, build = (_normalized(text) if normalize else text).partition("+")
    release, minus, prerelease = rest.partition("-")
    numbers, words = release.split("."), prerelease.split(".") if minus else []
    numeric = numbers + [word for word in words if word.isdigit()]
    if not (
        len(numbers) == 3
        and all(_NUMBER.fullmatch(number) and int(number) < 2**64 for number in numeric)
        and all(_WORD.fullmatch(word) for word in words + (build.split(".") if plus else []))
    ):
        raise ValueError(f"{text!r} is not a semantic version")
    return tagged("semver", numbers=[int(number) for number in numbers], prerelease=words)


def _one_zero_at_most(part: str) -> str:
    trimmed = part.lstrip("0")
    return part if len(part) < 2 else trimmed if trimmed[:1].isdigit() else f"0{trimmed}"


def _normalized(text: str) -> str:
    """Without a leading v or leading zeros, and with all three numbers."""
    parts = [_one_zero_at_most(part) for part in text.removeprefix("v").split(".", 2)]
    if len(parts) < 3 and re.search("[+-]", parts[-1]):
        raise ValueError(f"{text!r} is too short to have a pre-release or a build")
    return ".".join([*parts, "0", "0"][:3])


FUNCTIONS = (
    Function("semver(string) map", _parse),
    Function("semver(string,bool) map", _parse),
    Function("isSemver(string) bool", accepts(_parse)),
    Function("isSemver(string,bool) bool", accepts(_parse)),
    Function("map.major() int", lambda version: expect("semver", version)["numbers"][0]),
    Function("map.minor() int", lambda version: expect("semver", version)["numbers"][1]),
    Function("map.patch() int", lambda version: expect("semver", version)["numbers"][2]),
)
