"""The parts of a pod that the checks read, each with its path."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from kubectl_secaudit.model.field_path import Path, item_steps
from kubectl_secaudit.model.objects import CONTAINER_LISTS, Json, annotations_of, dig


class FailedField(NamedTuple):
    """A field that breaks a rule. `FailedCheck` describes its attributes."""

    path: Path
    message: str
    related: tuple[Path, ...] = ()


class SecurityScope(NamedTuple):
    """The pod's spec or one container: anything that has a securityContext."""

    title: str
    path: Path
    value: Json
    security: Json

    def security_path(self, *keys: str) -> Path:
        return (*self.path, "securityContext", *keys)


class PodParts:
    def __init__(self, pod: Json) -> None:
        self.spec: Json = pod.get("spec") or {}
        self.annotations = annotations_of(pod)
        self.own = _scope("pod", ("spec",), self.spec)
        self.containers = [
            _scope(f'container "{container.get("name", "")}"', path, container)
            for list_name in CONTAINER_LISTS
            for path, container in items(self.spec, ("spec",), list_name)
        ]
        self.scopes = [self.own, *self.containers]
        self.volumes = items(self.spec, ("spec",), "volumes")
        self.is_windows = dig(self.spec, "os", "name") == "windows"
        self.has_user_namespace = self.spec.get("hostUsers") is False


PodRule = Callable[[PodParts], Iterable[FailedField]]


def _scope(title: str, path: Path, value: Json) -> SecurityScope:
    return SecurityScope(title, path, value, value.get("securityContext") or {})


def items(parent: Json, path: Path, list_name: str) -> list[tuple[Path, Any]]:
    """Return the items of one of the parent's lists with their paths. Null counts as empty."""
    values = parent.get(list_name)
    if not values:
        return []
    steps = item_steps(list_name, values)
    return [((*path, list_name, s), v or {}) for s, v in zip(steps, values, strict=True)]


def settings(
    scopes: Iterable[SecurityScope], field: str, *keys: str
) -> Iterator[tuple[SecurityScope, Any]]:
    """Yield each scope that sets this field of its securityContext, with the value."""
    for scope in scopes:
        if field in scope.security and (value := dig(scope.security[field], *keys)) is not None:
            yield scope, value


def forbidden(scope: SecurityScope, value: Any, *keys: str) -> FailedField:
    message = f"{scope.title} must not set {'.'.join(keys)} to {quote(value)}"
    return FailedField(scope.security_path(*keys), message)


def quote(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
