"""Reads the PolicyGroups of namespaces. A PolicyGroup is data, and never supplies code."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.kube.resources import Resource, builtin
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json, dig

_FEW_NAMESPACES = 3


@dataclass(frozen=True, slots=True)
class PackReference:
    """One entry of a group's `policyPacks`."""

    name: str
    version: str | None
    config: str
    config_map: str | None


@dataclass(frozen=True, order=True, slots=True)
class PolicyGroup:
    namespace: str
    name: str
    # Not parsed yet, so that one bad entry does not hide the others.
    entries: Sequence[Any]

    def __str__(self) -> str:
        return f"PolicyGroup {self.namespace}/{self.name}"


# A namespace's groups, or why they could not be read.
GroupListing = list[PolicyGroup] | ClusterError


def read_groups(view: ClusterView, namespaces: Sequence[str]) -> dict[str, GroupListing]:
    """Return the listing of each namespace that has groups, or whose groups cannot be read."""
    try:
        # A forbidden list looks the same whether or not the CRD exists, so ask discovery.
        resource = view.cluster.served("secaudit.dev", "policygroups")
    except ClusterError as error:
        return dict.fromkeys(namespaces, error)
    if resource is None:
        return {}
    if len(namespaces) > _FEW_NAMESPACES:
        # One cluster-wide list is enough, if the caller is allowed to make it.
        with suppress(ClusterError):
            return _list_everywhere(view, resource, set(namespaces))
    listings = view.cluster.map(partial(_list_groups, view, resource), namespaces)
    return {name: found for name, found in zip(namespaces, listings, strict=True) if found}


def _list_everywhere(
    view: ClusterView, resource: Resource, wanted: set[str]
) -> dict[str, GroupListing]:
    found: dict[str, list[PolicyGroup]] = {}
    for group in sorted(map(_group, view.stream(resource))):
        if group.namespace in wanted:
            found.setdefault(group.namespace, []).append(group)
    return dict(found)


def _list_groups(view: ClusterView, resource: Resource, namespace: str) -> GroupListing:
    try:
        return sorted(map(_group, view.stream(resource, namespace)))
    except ClusterError as error:
        return [] if _is_missing(view, namespace) else error


def _group(obj: Json) -> PolicyGroup:
    entries = dig(obj, "spec", "policyPacks")
    # A group without packs counts as one bad entry. Otherwise it would turn off every check.
    usable = entries if isinstance(entries, list) and entries else [None]
    return PolicyGroup(obj["metadata"]["namespace"], obj["metadata"]["name"], usable)


def _is_missing(view: ClusterView, namespace: str) -> bool:
    try:
        return view.get(builtin("Namespace"), namespace) is None
    except ClusterError:
        return False


def pack_reference(entry: Any) -> PackReference:
    """Parse one entry of a group. Raises InputError if it is malformed."""
    name, version, config = (dig(entry, key) for key in ("name", "version", "config"))
    config_map = dig(entry, "configMapRef", "name")
    optional = (version, config, config_map)
    if not isinstance(name, str) or not all(isinstance(text, str | None) for text in optional):
        raise InputError(
            "spec.policyPacks must list packs, each with a name, and with its version and config "
            "as strings. Apply deploy/policygroup-crd.yaml, which checks that."
        )
    return PackReference(name, version or None, config or "", config_map)
