"""API resources and their URL paths. Every name that goes into a path is checked here."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from urllib.parse import quote

from kubectl_secaudit.kube.builtin_kinds import KINDS
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.model.reason_codes import ReasonCode


@dataclass(frozen=True)
class Resource:
    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool
    # Its singular and short names.
    aliases: tuple[str, ...] = field(default=(), compare=False)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        """With no namespace, the collection across all of them."""
        segments = []
        if self.namespaced and namespace is not None:
            segments += ["namespaces", namespace]
        segments += [self.plural] if name is None else [self.plural, name]
        return group_path(self.group, self.version) + _joined(segments)


def group_path(group: str, version: str) -> str:
    return _joined(("apis", group, version) if group else ("api", version))


def _joined(segments: Iterable[str]) -> str:
    return "".join("/" + _segment(name) for name in segments)


@lru_cache(maxsize=1024)
def _segment(name: str) -> str:
    # The server decodes a path before it routes it, so escaping these would not be enough.
    if name in ("", ".", "..") or "/" in name or "%" in name:
        raise ClusterError(
            f"{name!r} cannot name a Kubernetes object or namespace; correct the name.",
            ReasonCode.INVALID,
        )
    return quote(name, safe=":", errors="replace")


def _pluralised(kind: str) -> str:
    name = kind.lower()
    if name == "endpoints":
        return name
    if name.endswith(("s", "x", "ch", "sh")):
        return name + "es"
    if name.endswith("y") and name[-2:-1] not in "aeiou":
        return name[:-1] + "ies"
    return name + "s"


def _parsed(api_version: str, entry: str) -> Resource:
    group, _, version = api_version.rpartition("/")
    kind, *short_names = entry.lstrip("*").split("=")
    return Resource(group, version, _pluralised(kind), kind, entry[0] != "*", tuple(short_names))


BUILTINS = tuple(
    _parsed(api_version, entry) for api_version, kinds in KINDS.items() for entry in kinds.split()
)
_BY_KIND = {resource.kind: resource for resource in reversed(BUILTINS)}
_BY_GROUP_AND_KIND = {(resource.group, resource.kind): resource for resource in BUILTINS}


def builtin(kind: str) -> Resource:
    return _BY_KIND[kind]


def guess(api_version: str, kind: str) -> Resource:
    """The resource of a kind, with no request. An unknown kind is taken to be namespaced."""
    group, _, version = api_version.rpartition("/")
    known = _BY_GROUP_AND_KIND.get((group, kind))
    if known is None:
        return Resource(group, version, _pluralised(kind), kind, namespaced=True)
    return known if known.version == version else replace(known, version=version)


def find_named(name: str, resources: Iterable[Resource]) -> Resource | None:
    """The first resource that `kubectl get` would take `NAME[.VERSION][.GROUP]` for."""
    word, _, qualifier = name.lower().partition(".")
    candidates = [
        resource
        for resource in resources
        if qualifier in ("", resource.group, f"{resource.version}.{resource.group}")
    ]
    by_name = (each for each in candidates if word in (each.plural, each.kind.lower()))
    by_alias = (each for each in candidates if word in each.aliases)
    return next(by_name, None) or next(by_alias, None)
