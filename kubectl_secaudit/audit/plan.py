"""Loads the packs that the caller and the PolicyGroups name, and decides where each one runs."""

import difflib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.apiserver.podsecurity.evaluate import parse_version
from kubectl_secaudit.audit.config import Config, Settings, nearest, parse_config
from kubectl_secaudit.audit.groups import Listing, PackReference, PolicyGroup, pack_reference
from kubectl_secaudit.audit.pack import Pack, PackChoice, PackUnavailable
from kubectl_secaudit.audit.packs.builtin.admission import AdmissionPack
from kubectl_secaudit.audit.packs.builtin.pod_security import PodSecurityPack
from kubectl_secaudit.audit.packs.builtin.selinux import SELinuxPack
from kubectl_secaudit.audit.packs.cel.pack import (
    ValidatingPack,
    objects_in_config_map,
    objects_in_path,
)
from kubectl_secaudit.audit.packs.pulumi.pack import PulumiPack
from kubectl_secaudit.audit.packs.pulumi.process import PackProcess, PolicyFailed, project_file
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.errors import InputError, how_to_install
from kubectl_secaudit.model.reason_codes import ReasonCode

BUILT_IN = ("baseline", "restricted", "admission", "selinux")
DEFAULT_PACKS = ("baseline", "admission", "selinux")


class Library(ExitStack):
    def __init__(
        self, view: ClusterView, policy_timeout: float, warn: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._view = view
        self._policy_timeout = policy_timeout
        self._warn = warn
        self._pulumi_packs: dict[Path, PulumiPack] = {}

    def named_by_caller(self, reference: str) -> Pack:
        """A built-in pack, or else a path. This is the only way in which a pack's code starts."""
        name, colon, version = reference.partition(":")
        if name in BUILT_IN:
            if colon and name in ("admission", "selinux"):
                raise InputError(f"The pack {name} has no versions. Leave out :{version}.")
            return self._built_in(name, version if colon else None, for_group=False)
        if not os.path.exists(reference):
            raise InputError(
                f"--policy-pack {reference} is neither a path nor a built-in pack "
                f'({", ".join(BUILT_IN)}). Did you mean "{nearest(name, BUILT_IN)}"?'
            )
        return self._at(Path(reference))

    def named_by_group(self, namespace: str, reference: PackReference) -> Pack:
        """A group's name is never a path: it can only pick among the packs already here."""
        if reference.config_map is not None:
            return self._in_config_map(reference.name, namespace, reference.config_map)
        name, _, version = reference.name.partition(":")
        if name in BUILT_IN:
            return self._built_in(name, reference.version or version or None, for_group=True)
        namesakes = [pack for pack in self._pulumi_packs.values() if pack.name == reference.name]
        for pack in namesakes:
            if (reference.version or pack.version).lstrip("v") == pack.version.lstrip("v"):
                return pack
        wanted = f"version {reference.version} of " if reference.version else ""
        given = f", and not {namesakes[0].version}" if namesakes else ""
        alike = difflib.get_close_matches(name.lower(), BUILT_IN, n=1, cutoff=0.8)
        hint = f' Or did the group mean the built-in pack "{alike[0]}"?' if alike else ""
        raise PackUnavailable(
            f"It needs {wanted}the Pulumi pack {reference.name}{given}. "
            f"Pass that pack's folder with --policy-pack.{hint}"
        )

    def _built_in(self, name: str, version: str | None, *, for_group: bool) -> Pack:
        if name == "admission":
            return AdmissionPack(for_group=for_group)
        if name == "selinux":
            return SELinuxPack(for_group=for_group)
        if version is not None:
            return PodSecurityPack(name, parse_version(version))
        return PodSecurityPack(
            name, None if self._view.is_offline else self._view.cluster.version()
        )

    def _at(self, path: Path) -> Pack:

        if project := project_file(path.parent if path.stem == "PulumiPolicy" else path):
            key = project.resolve()
            if key not in self._pulumi_packs:
                self._pulumi_packs[key] = self._start(project)
            return self._pulumi_packs[key]
        name = Path(os.path.abspath(path)).name if path.is_dir() else path.stem
        return ValidatingPack(name, objects_in_path(path, self._warn), str(path))

    def _start(self, project: Path) -> PulumiPack:

        try:
            from kubectl_secaudit.audit.packs.pulumi.analyzer import Analyzer
        except ImportError as error:
            raise PackUnavailable(
                f"The Pulumi pack in {project.parent} needs an extra that is missing ({error}). "
                f"{how_to_install('pulumi')}"
            ) from error
        analyzer = Analyzer(PackProcess(project, self._policy_timeout), self._policy_timeout)
        self.callback(analyzer.close)
        try:
            return PulumiPack(analyzer)
        except PolicyFailed as error:
            raise PackUnavailable(
                f"The pack in {project.parent} did not list its policies: {error}."
            ) from error

    def _in_config_map(self, name: str, namespace: str, config_map: str) -> Pack:

        found = self._view.get(builtin("ConfigMap"), config_map, namespace)
        if found is None:
            raise PackUnavailable(
                f'Its ConfigMap "{config_map}" was not found; '
                "check the name, the namespace and the context."
            )
        objects = objects_in_config_map(found, self._warn)
        return ValidatingPack(name, objects, f"The ConfigMap {config_map}")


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
