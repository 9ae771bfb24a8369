"""Finds packs by name, path or group entry, and ends the processes of those that have one."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.apiserver.podsecurity.evaluate import parse_version
from kubectl_secaudit.audit.config import nearest
from kubectl_secaudit.audit.pack import Pack, PackUnavailable
from kubectl_secaudit.audit.packs.builtin.admission import AdmissionPack
from kubectl_secaudit.audit.packs.builtin.pod_security import PodSecurityPack
from kubectl_secaudit.audit.packs.builtin.selinux import SELinuxPack
from kubectl_secaudit.audit.packs.pulumi.errors import PolicyFailed
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.errors import InputError, how_to_install

if TYPE_CHECKING:
    from kubectl_secaudit.audit.groups import PackReference
    from kubectl_secaudit.audit.packs.pulumi.pack import PulumiPack

BUILT_IN = ("baseline", "restricted", "admission", "selinux")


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
        from kubectl_secaudit.audit.packs.cel.pack import ValidatingPack
        from kubectl_secaudit.audit.packs.cel.sources import objects_in_path
        from kubectl_secaudit.audit.packs.pulumi.runtime import project_file

        if project := project_file(path.parent if path.stem == "PulumiPolicy" else path):
            key = project.resolve()
            if key not in self._pulumi_packs:
                self._pulumi_packs[key] = self._start(project)
            return self._pulumi_packs[key]
        name = Path(os.path.abspath(path)).name if path.is_dir() else path.stem
        return ValidatingPack(name, objects_in_path(path, self._warn), str(path))

    def _start(self, project: Path) -> PulumiPack:
        from kubectl_secaudit.audit.packs.pulumi.pack import PulumiPack
        from kubectl_secaudit.audit.packs.pulumi.process import PackProcess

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
        from kubectl_secaudit.audit.packs.cel.pack import ValidatingPack
        from kubectl_secaudit.audit.packs.cel.sources import objects_in_config_map

        found = self._view.get(builtin("ConfigMap"), config_map, namespace)
        if found is None:
            raise PackUnavailable(
                f'Its ConfigMap "{config_map}" was not found; '
                "check the name, the namespace and the context."
            )
        objects = objects_in_config_map(found, self._warn)
        return ValidatingPack(name, objects, f"The ConfigMap {config_map}")
