"""The objects under audit, each with its admitted pods."""

from collections.abc import Iterator
from dataclasses import dataclass

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.result import AdmissionResult
from kubectl_secaudit.admission.sources import PodSource
from kubectl_secaudit.admission.trace import Trace, outcome_of
from kubectl_secaudit.apiserver.defaults import with_defaults
from kubectl_secaudit.apiserver.generated_names import with_token_volume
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
    """One workload as one PodSource shows it. The PodSource holds the pods."""

    workload: Workload
    source: PodSource
    explanation: Explanation

    def result(self) -> AdmissionResult:
        return self.source.result(self.workload)

    def pods(self) -> list[Json]:
        """Return the admitted pod, the running pods, or a denied pod that could be rebuilt."""
        if self.explanation.mutated_pod:
            return [clone(self.explanation.mutated_pod)]
        return list(self.result().pods)

    def defaulted_pod(self) -> Json:
        """Return the submitted pod with the server's defaults, and no other change."""
        return with_stable_names(with_defaults(self.result().submitted_pod()))

    def all_changes(self) -> tuple[RatedChange, ...]:
        """Return the changes, with those of built-in plugins such as LimitRanger."""
        view = self.source.view
        return view.once(self, lambda: with_builtin_changes(view, self.result(), self.explanation))


@dataclass(frozen=True, slots=True)
class AuditedPod:
    """A pod that policies run on."""

    pod: Json
    # None if admission returned no pod. Then `pod` is the submitted one.
    observation: Observation | None = None


@dataclass(frozen=True, slots=True, eq=False)
class AuditedObject:
    """A workload or another input object, with the outcome of its admission."""

    target: Workload | Manifest
    outcome: Outcome
    # A workload has one, or two if both its running pods and a dry-run were observed.
    observations: tuple[Observation, ...] = ()
    # The names of its running pods that are audited as Pods, or under another workload.
    audited_apart: frozenset[str] = frozenset()

    @property
    def subject(self) -> Subject:
        return self.target.subject

    @property
    def is_workload(self) -> bool:
        return isinstance(self.target, Workload)

    @property
    def is_live(self) -> bool:
        return self.target.live

    @property
    def is_pod(self) -> bool:
        """Whether it is a Pod. A Pod is checked only once, as its admitted pod."""
        return isinstance(self.target, Workload) and self.target.kind is POD

    @property
    def is_running_pod(self) -> bool:
        return isinstance(self.target, Workload) and self.target.is_running_pod

    @property
    def is_nested(self) -> bool:
        """Whether it is a nested template. Its object is audited apart, and only once."""
        return isinstance(self.target, Workload) and self.target.is_nested

    @property
    def has_only_pods(self) -> bool:
        """Whether policies run on its pods alone, and not on the object as well."""
        return self.is_pod or self.is_nested

    def object(self) -> Json:
        """Return the object as it was written, as a copy that the caller may change."""
        target = self.target
        return target.object() if isinstance(target, Workload) else clone(target.object)

    def stored(self) -> Json | None:
        """Return the object as the server has it or would store it, or None if unknown."""
        stored = (each.result().stored_workload() for each in self.observations)
        return next(filter(None, stored), None)

    def pods(self, *, need_defaults: bool = True) -> list[AuditedPod]:
        """Return the pods to check. If admission returned none, that is the submitted pod."""
        pods = [
            AuditedPod(with_stable_names(pod), each)
            for each in self.observations
            for pod in each.pods()
            if each.source.basis != "running" or pod["metadata"]["name"] not in self.audited_apart
        ]
        if pods or self.audited_apart or not self.observations:
            return pods
        first = self.observations[0]
        pod = first.defaulted_pod() if need_defaults else first.result().submitted_pod()
        return [AuditedPod(pod)]

    def changes(self) -> Iterator[RatedChange]:
        for observation in self.observations:
            yield from observation.explanation.changes


def outcome_without_pod(view: ClusterView) -> Outcome:
    """Return the outcome of an object that has no pod, and so no admission step to observe."""
    return outcome_of(Trace("template" if view.is_offline else "dry-run"))


def with_stable_names(pod: Json) -> Json:
    """Replace the names that a dry-run generates at random, since policies quote them."""
    metadata = pod.setdefault("metadata", {})
    if "resourceVersion" in metadata:
        return pod
    if prefix := metadata.get("generateName"):
        stable = prefix[:LONGEST_NAME_PREFIX] + _FIXED_SUFFIX
        # A StatefulSet's pod has a prefix too, but a name of its own.
        if len(metadata.get("name") or stable) == len(stable):
            metadata["name"] = stable
    spec = pod["spec"]
    mounts = (mount for _, each in containers_of(spec) for mount in each.get("volumeMounts") or ())
    for named in (*(spec.get("volumes") or ()), *mounts):
        if TOKEN_VOLUME_PREFIX in named.get("name", ""):
            named["name"] = with_token_volume(named["name"], TOKEN_VOLUME_PREFIX + _FIXED_SUFFIX)
    return pod
