"""The objects under audit, each with the pods that admission makes of it."""

from collections.abc import Iterator
from dataclasses import dataclass

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.result import AdmissionResult
from kubectl_secaudit.admission.sources import PodSource
from kubectl_secaudit.admission.trace import Trace, outcome_of
from kubectl_secaudit.apiserver.defaults import with_defaults
from kubectl_secaudit.apiserver.generated_names import stable_text
from kubectl_secaudit.diff.changes import RatedChange
from kubectl_secaudit.diff.explain import Explanation, with_builtin_changes
from kubectl_secaudit.model.objects import Json, clone, containers_of
from kubectl_secaudit.model.results import Outcome, Subject
from kubectl_secaudit.model.wellknown import LONGEST_NAME_PREFIX, TOKEN_VOLUME_PREFIX
from kubectl_secaudit.workloads.kinds import POD
from kubectl_secaudit.workloads.workload import Manifest, Workload

_FIXED_SUFFIX = "xxxxx"


@dataclass(frozen=True, slots=True, eq=False)
class Observation:
    """One workload as one PodSource shows it. The source keeps the pods."""

    workload: Workload
    source: PodSource
    explanation: Explanation

    def result(self) -> AdmissionResult:
        return self.source.result(self.workload)

    def pods(self) -> list[Json]:
        """The admitted pod, the running pods, or a denied pod that could be rebuilt."""
        if self.explanation.mutated_pod:
            return [clone(self.explanation.mutated_pod)]
        return list(self.result().pods)

    def unmutated_pod(self) -> Json:
        """The submitted pod with the server's defaults."""
        return with_steady_names(with_defaults(self.result().submitted_pod()))

    def all_changes(self) -> tuple[RatedChange, ...]:
        """With those of built-in plugins, since a LimitRange's default can break a policy too."""
        view = self.source.view
        return view.once(self, lambda: with_builtin_changes(view, self.result(), self.explanation))


@dataclass(frozen=True, slots=True)
class JudgedPod:
    pod: Json
    # None if admission gave no pod, so that this is the submitted one.
    observation: Observation | None = None


@dataclass(frozen=True, slots=True, eq=False)
class AuditedObject:
    target: Workload | Manifest
    outcome: Outcome
    # A workload has one; or two, where both the running pods and a dry-run were looked at.
    observations: tuple[Observation, ...] = ()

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
        return isinstance(self.target, Workload) and self.target.kind is POD

    def object(self) -> Json:
        """The object as it was written, as a copy that the caller may change."""
        target = self.target
        return target.object() if isinstance(target, Workload) else clone(target.object)

    def stored(self) -> Json | None:
        """The object as the server has it or would store it, where the server has said."""
        stored = (each.result().stored_workload() for each in self.observations)
        return next(filter(None, stored), None)

    def pods(self, *, need_defaults: bool = True) -> list[JudgedPod]:
        """The pods to judge. Where admission gave none, that is the submitted pod."""
        pods = [
            JudgedPod(with_steady_names(pod), each)
            for each in self.observations
            for pod in each.pods()
        ]
        if pods or not self.observations:
            return pods
        first = self.observations[0]
        return [
            JudgedPod(first.unmutated_pod() if need_defaults else first.result().submitted_pod())
        ]

    def changes(self) -> Iterator[RatedChange]:
        for observation in self.observations:
            yield from observation.explanation.changes


def outcome_without_pod(view: ClusterView) -> Outcome:
    """The outcome of an object that has no pod, and so no admission step to observe."""
    return outcome_of(Trace("template" if view.is_offline else "dry-run"))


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
