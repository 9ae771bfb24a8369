"""Decides which packs run where, and under what config: the caller's, and each group's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kubectl_secaudit.audit.config import Config, Settings, parse_config
from kubectl_secaudit.audit.groups import Listing, PolicyGroup, pack_reference
from kubectl_secaudit.audit.library import Library
from kubectl_secaudit.audit.pack import Pack, PackUnavailable
from kubectl_secaudit.kube.errors import ApiError, ClusterError
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.reason_codes import ReasonCode

DEFAULT_PACKS = ("baseline", "admission", "selinux")


@dataclass(frozen=True, slots=True)
class PackChoice:
    """A --policy-pack, with its --policy-pack-config if it has one."""

    reference: str
    config: Config | None = None


@dataclass(frozen=True, slots=True)
class Scope:
    """One namespace, or else everything outside the excluded ones."""

    namespace: str | None = None
    excluded: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Assignment:
    scope: Scope
    pack: Pack
    settings: Settings
    group: str | None = None


@dataclass(frozen=True, slots=True)
class Obstacle:
    """A pack that should have run in this scope, and cannot."""

    scope: Scope
    reason: str
    reason_code: ReasonCode


Step = Assignment | Obstacle


def plan(
    library: Library, choices: Sequence[PackChoice], groups: Mapping[str, Listing], *, offline: bool
) -> list[Step]:
    """The groups' steps come first, so that their wording wins where two steps agree."""
    loaded: list[tuple[Pack, Config | None]] = []
    missing: list[Step] = []
    for choice in choices:
        try:
            loaded.append((library.named_by_caller(choice.reference), choice.config))
        except PackUnavailable as error:
            missing.append(Obstacle(Scope(), str(error), ReasonCode.PACK_UNAVAILABLE))
    demanded = [step for name in groups for step in _of_namespace(library, name, groups[name])]
    local = [_of_caller(pack, config, demanded) for pack, config in loaded]
    if not choices:
        ungoverned = Scope(excluded=frozenset(groups))
        names = (name for name in DEFAULT_PACKS if not (offline and name == "admission"))
        packs = map(library.named_by_caller, names)
        local = [Assignment(ungoverned, pack, pack.configure(Config())) for pack in packs]
    return [*demanded, *missing, *local]


def _of_caller(pack: Pack, config: Config | None, demanded: Sequence[Step]) -> Step:
    try:
        return Assignment(Scope(), pack, pack.configure(config or Config()))
    except InputError as error:
        # A pack that is passed only for a group's sake gets its required parameters from there.
        served = frozenset(
            step.scope.namespace or ""
            for step in demanded
            if isinstance(step, Assignment) and step.pack is pack
        )
        if config is not None or not served:
            raise
        return Obstacle(Scope(excluded=served), str(error), ReasonCode.PARAMS_MISSING)


def _of_namespace(library: Library, namespace: str, listing: Listing) -> Iterator[Step]:
    if isinstance(listing, ClusterError):
        reason = f"The PolicyGroups of {namespace} could not be read. {listing}"
        yield Obstacle(Scope(namespace), reason, ReasonCode.POLICY_GROUP_UNREADABLE)
        return
    for group in listing:
        for entry in group.entries:
            yield _of_entry(library, group, entry)


def _of_entry(library: Library, group: PolicyGroup, entry: object) -> Step:
    scope = Scope(group.namespace)
    try:
        reference = pack_reference(entry)
        config = parse_config(reference.config, f"The config of {reference.name}")
        pack = library.named_by_group(group.namespace, reference)
        return Assignment(scope, pack, pack.configure(config), group.name)
    except (InputError, PackUnavailable, ClusterError) as error:
        return Obstacle(scope, f"{group} cannot be applied. {error}", _reason_code(error))


def _reason_code(error: Exception) -> ReasonCode:
    if isinstance(error, PackUnavailable) or (isinstance(error, ApiError) and error.status == 404):
        return ReasonCode.PACK_UNAVAILABLE
    return (
        ReasonCode.POLICY_GROUP_UNREADABLE
        if isinstance(error, ClusterError)
        else ReasonCode.POLICY_GROUP_INVALID
    )
