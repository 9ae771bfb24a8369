"""Decides which packs run where, and under what config: the caller's, and each group's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kubectl_secaudit.audit.config import Config, Settings, parse_config
from kubectl_secaudit.audit.context import PackChoice
from kubectl_secaudit.audit.groups import Listing, PolicyGroup, pack_reference
from kubectl_secaudit.audit.library import Library
from kubectl_secaudit.audit.pack import Pack, PackUnavailable
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.reason_codes import ReasonCode

DEFAULT_PACKS = ("baseline", "admission", "selinux")


@dataclass(frozen=True, slots=True)
class Namespaces:
    """One namespace, or else everything outside the excluded ones."""

    namespace: str | None = None
    excluded: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Assignment:
    scope: Namespaces
    pack: Pack
    settings: Settings
    group: str | None = None


@dataclass(frozen=True, slots=True)
class UnusablePack:
    """A pack that should have run in this scope, and cannot."""

    scope: Namespaces
    reason: str
    reason_code: ReasonCode


PlannedPack = Assignment | UnusablePack


def plan(
    library: Library, choices: Sequence[PackChoice], groups: Mapping[str, Listing], *, offline: bool
) -> list[PlannedPack]:
    """The groups' steps come first, so that their wording wins where two steps agree."""
    loaded: list[tuple[Pack, Config | None]] = []
    missing: list[PlannedPack] = []
    for choice in choices:
        try:
            loaded.append((library.named_by_caller(choice.reference), choice.config))
        except PackUnavailable as error:
            missing.append(UnusablePack(Namespaces(), str(error), ReasonCode.PACK_UNAVAILABLE))
    demanded = [step for name in groups for step in _of_namespace(library, name, groups[name])]
    local = [_of_caller(pack, config, demanded) for pack, config in loaded]
    if not choices:
        ungoverned = Namespaces(excluded=frozenset(groups))
        names = (name for name in DEFAULT_PACKS if not (offline and name == "admission"))
        packs = map(library.named_by_caller, names)
        local = [Assignment(ungoverned, pack, pack.configure(Config())) for pack in packs]
    return [*demanded, *missing, *local]


def _of_caller(pack: Pack, config: Config | None, demanded: Sequence[PlannedPack]) -> PlannedPack:
    try:
        return Assignment(Namespaces(), pack, pack.configure(config or Config()))
    except InputError as error:
        # A pack that is passed only for a group's sake gets its required parameters from there.
        served = frozenset(
            step.scope.namespace or ""
            for step in demanded
            if isinstance(step, Assignment) and step.pack is pack
        )
        if config is not None or not served:
            raise
        return UnusablePack(Namespaces(excluded=served), str(error), ReasonCode.PARAMS_MISSING)


def _of_namespace(library: Library, namespace: str, listing: Listing) -> Iterator[PlannedPack]:
    if isinstance(listing, ClusterError):
        reason = f"The PolicyGroups of {namespace} could not be read. {listing}"
        yield UnusablePack(Namespaces(namespace), reason, ReasonCode.POLICY_GROUP_UNREADABLE)
        return
    for group in listing:
        for entry in group.entries:
            yield _of_entry(library, group, entry)


def _of_entry(library: Library, group: PolicyGroup, entry: object) -> PlannedPack:
    scope = Namespaces(group.namespace)
    try:
        reference = pack_reference(entry)
        config = parse_config(reference.config, f"The config of {reference.name}")
        pack = library.named_by_group(group.namespace, reference)
        return Assignment(scope, pack, pack.configure(config), group.name)
    except (InputError, PackUnavailable, ClusterError) as error:
        return UnusablePack(scope, f"{group} cannot be applied. {error}", _reason_code(error))


def _reason_code(error: Exception) -> ReasonCode:
    if isinstance(error, PackUnavailable):
        return ReasonCode.PACK_UNAVAILABLE
    return (
        ReasonCode.POLICY_GROUP_UNREADABLE
        if isinstance(error, ClusterError)
        else ReasonCode.POLICY_GROUP_INVALID
    )
