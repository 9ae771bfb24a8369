"""Loads the packs that the caller and the PolicyGroups name, and decides where each one runs."""

import difflib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.apiserver.podsecurity.evaluate import parse_version
from kubectl_secaudit.audit.config import Config, Settings, did_you_mean, parse_config
from kubectl_secaudit.audit.groups import GroupListing, PackReference, PolicyGroup, pack_reference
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


class PackLoader(ExitStack):
    """Loads packs by name, path or group entry. On exit it ends the Pulumi packs' processes."""

    def __init__(
        self, view: ClusterView, policy_timeout: float, warn: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._view = view
        self._policy_timeout = policy_timeout
        self._warn = warn
        self._pulumi_packs: dict[Path, PulumiPack] = {}

    def load_for_caller(self, reference: str) -> Pack:
        """Load a built-in pack, or else a path. Only this method starts a pack's code."""
        name, colon, version = reference.partition(":")
        if name in BUILT_IN:
            if colon and name in ("admission", "selinux"):
                raise InputError(f"The pack {name} has no versions. Leave out :{version}.")
            return self._built_in(name, version if colon else None, for_group=False)
        if not os.path.exists(reference):
            hint = did_you_mean(name, BUILT_IN) or "Check the path."
            raise InputError(
                f"--policy-pack {reference} is neither a path nor a built-in pack "
                f"({', '.join(BUILT_IN)}). {hint}"
            )
        return self._from_path(Path(reference))

    def load_for_group(self, namespace: str, reference: PackReference) -> Pack:
        """Load a built-in pack or a ConfigMap, or pick a Pulumi pack that the caller passed.

        A name in a PolicyGroup is never read as a path.
        """
        if reference.config_map is not None:
            return self._from_config_map(reference.name, namespace, reference.config_map)
        name, _, version = reference.name.partition(":")
        if name in BUILT_IN:
            return self._built_in(name, reference.version or version or None, for_group=True)
        same_name = [pack for pack in self._pulumi_packs.values() if pack.name == reference.name]
        for pack in same_name:
            if (reference.version or pack.version).lstrip("v") == pack.version.lstrip("v"):
                return pack
        wanted = f"version {reference.version} of " if reference.version else ""
        given = f", and not {same_name[0].version}" if same_name else ""
        similar = difflib.get_close_matches(name.lower(), BUILT_IN, n=1, cutoff=0.8)
        hint = f' Or did the group mean the built-in pack "{similar[0]}"?' if similar else ""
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

    def _from_path(self, path: Path) -> Pack:
        if project := project_file(path.parent if path.stem == "PulumiPolicy" else path):
            key = project.resolve()
            if key not in self._pulumi_packs:
                self._pulumi_packs[key] = self._start_pulumi(project)
            return self._pulumi_packs[key]
        name = Path(os.path.abspath(path)).name if path.is_dir() else path.stem
        return ValidatingPack(name, objects_in_path(path, self._warn), str(path))

    def _start_pulumi(self, project: Path) -> PulumiPack:
        try:
            # It imports grpc and pulumi, which are optional.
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

    def _from_config_map(self, name: str, namespace: str, config_map: str) -> Pack:
        found = self._view.get(builtin("ConfigMap"), config_map, namespace)
        if found is None:
            raise PackUnavailable(
                f'Its ConfigMap "{config_map}" was not found; '
                "check the name, the namespace and the context."
            )
        objects = objects_in_config_map(found, self._warn)
        return ValidatingPack(name, objects, f"The ConfigMap {config_map}")


@dataclass(frozen=True, slots=True)
class NamespaceScope:
    """One namespace, or else every object outside the excluded namespaces."""

    namespace: str | None = None
    excluded: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Assignment:
    """A pack that runs in a scope. `group` is the PolicyGroup that demands it, if any."""

    scope: NamespaceScope
    pack: Pack
    settings: Settings
    group: str | None = None


@dataclass(frozen=True, slots=True)
class UnusablePack:
    """A pack that should have run in this scope, and cannot."""

    scope: NamespaceScope
    reason: str
    reason_code: ReasonCode


PlannedPack = Assignment | UnusablePack


def plan(
    loader: PackLoader,
    choices: Sequence[PackChoice],
    groups: Mapping[str, GroupListing],
    *,
    offline: bool,
) -> list[PlannedPack]:
    """List the packs to run. The groups' come first, so a shared finding has their message."""
    loaded: list[tuple[Pack, Config | None]] = []
    missing: list[PlannedPack] = []
    for choice in choices:
        try:
            loaded.append((loader.load_for_caller(choice.reference), choice.config))
        except PackUnavailable as error:
            missing.append(UnusablePack(NamespaceScope(), str(error), ReasonCode.PACK_UNAVAILABLE))
    of_groups = [
        planned for name in groups for planned in _plan_namespace(loader, name, groups[name])
    ]
    of_caller = [_plan_caller_pack(pack, config, of_groups) for pack, config in loaded]
    if not choices:
        ungoverned = NamespaceScope(excluded=frozenset(groups))
        names = (name for name in DEFAULT_PACKS if not (offline and name == "admission"))
        packs = map(loader.load_for_caller, names)
        of_caller = [Assignment(ungoverned, pack, pack.configure(Config())) for pack in packs]
    return [*of_groups, *missing, *of_caller]


def _plan_caller_pack(
    pack: Pack, config: Config | None, of_groups: Sequence[PlannedPack]
) -> PlannedPack:
    try:
        return Assignment(NamespaceScope(), pack, pack.configure(config or Config()))
    except InputError as error:
        # The caller may pass a pack only because a group needs it. The group has its parameters.
        served = frozenset(
            planned.scope.namespace or ""
            for planned in of_groups
            if isinstance(planned, Assignment) and planned.pack is pack
        )
        if config is not None or not served:
            raise
        return UnusablePack(NamespaceScope(excluded=served), str(error), ReasonCode.PARAMS_MISSING)


def _plan_namespace(
    loader: PackLoader, namespace: str, listing: GroupListing
) -> Iterator[PlannedPack]:
    if isinstance(listing, ClusterError):
        reason = f"The PolicyGroups of {namespace} could not be read. {listing}"
        yield UnusablePack(NamespaceScope(namespace), reason, ReasonCode.POLICY_GROUP_UNREADABLE)
        return
    for group in listing:
        for entry in group.entries:
            yield _plan_group_entry(loader, group, entry)


def _plan_group_entry(loader: PackLoader, group: PolicyGroup, entry: object) -> PlannedPack:
    scope = NamespaceScope(group.namespace)
    try:
        reference = pack_reference(entry)
        config = parse_config(reference.config, f"The config of {reference.name}")
        pack = loader.load_for_group(group.namespace, reference)
        return Assignment(scope, pack, pack.configure(config), group.name)
    except (InputError, PackUnavailable, ClusterError) as error:
        return UnusablePack(scope, f"{group} cannot be applied. {error}", _reason_code(error))


def _reason_code(error: Exception) -> ReasonCode:
    if isinstance(error, PackUnavailable):
        return ReasonCode.PACK_UNAVAILABLE
    if isinstance(error, ClusterError):
        return ReasonCode.POLICY_GROUP_UNREADABLE
    return ReasonCode.POLICY_GROUP_INVALID
