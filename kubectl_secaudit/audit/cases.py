"""The objects under audit, each with the pods that admission makes of it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kubectl_secaudit.admission.names import stable_text
from kubectl_secaudit.admission.plugins import TOKEN_VOLUME_PREFIX
from kubectl_secaudit.apiserver.defaults import with_defaults
from kubectl_secaudit.model.changes import Change
from kubectl_secaudit.model.objects import Json, clone, containers_of
from kubectl_secaudit.model.results import Outcome, Subject
from kubectl_secaudit.model.wellknown import LONGEST_NAME_PREFIX
from kubectl_secaudit.workloads.controllers import controller_pod
from kubectl_secaudit.workloads.workload import Manifest, Workload

if TYPE_CHECKING:
    from kubectl_secaudit.admission.examined import Examined

_FIXED_SUFFIX = "xxxxx"


@dataclass(frozen=True, slots=True)
class CasePod:
    pod: Json
    # How admission came to this pod. None if admission was not seen, and it is as written.
    examined: Examined | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Case:
    target: Workload | Manifest
    outcome: Outcome
    # Two where both the running pods and a dry-run were looked at; none without a cluster.
    examined: tuple[Examined, ...] = ()

    @property
    def subject(self) -> Subject:
        return self.target.subject

    @property
    def is_workload(self) -> bool:
        return isinstance(self.target, Workload)

    @property
    def is_live(self) -> bool:
        return isinstance(self.target, Workload) and self.target.live

    @property
    def is_pod(self) -> bool:
        """A Pod is its own template, so that it is judged once, as its admitted pod."""
        return self.is_workload and self.subject.kind == "Pod"

    def object(self) -> Json:
        """The object as it was written, as a copy that the caller may change."""
        target = self.target
        return target.object() if isinstance(target, Workload) else clone(target.object)

    def stored(self) -> Json | None:
        """The object as the server has it or would store it, where the server has said."""
        if self.is_live:
            return self.object()
        return next(filter(None, (examined.stored() for examined in self.examined)), None)

    def pods(self, *, need_defaults: bool = True) -> list[CasePod]:
        """The pods to judge. Where admission gave none, the template's faults are still news."""
        if not isinstance(self.target, Workload):
            return []
        seen = [(pod, examined) for examined in self.examined for pod in examined.pods()]
        if seen:
            return [CasePod(with_steady_names(pod), examined) for pod, examined in seen]
        pod = controller_pod(self.target)
        return [CasePod(with_steady_names(with_defaults(pod)) if need_defaults else pod)]

    def changes(self) -> Iterator[Change]:
        for examined in self.examined:
            yield from examined.diff.changes


def with_steady_names(pod: Json) -> Json:
    """Policies read and quote names, so fix those that a dry-run draws at random."""
    metadata = pod.setdefault("metadata", {})
    if "resourceVersion" in metadata:
        return pod
    if prefix := metadata.get("generateName"):
        steady = prefix[:LONGEST_NAME_PREFIX] + _FIXED_SUFFIX
        # A StatefulSet's pod has a prefix too, but a name of its own.
        if len(metadata.get("name") or steady) == len(steady):
            metadata["name"] = steady
    spec = pod["spec"]
    mounts = (mount for _, each in containers_of(spec) for mount in each.get("volumeMounts") or ())
    for named in (*(spec.get("volumes") or ()), *mounts):
        if TOKEN_VOLUME_PREFIX in named.get("name", ""):
            named["name"] = stable_text(named["name"]).replace("*", _FIXED_SUFFIX)
    return pod
