"""Stand-ins for what a first install would create, so that its pods can be checked beforehand."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from kubectl_secaudit.admission.chain import Mutators
from kubectl_secaudit.admission.cluster_view import ClusterFacts
from kubectl_secaudit.admission.dry_run import DryRun
from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.admission.refusals import Refusal
from kubectl_secaudit.model.objects import Json, clone, labels_of
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Outcome, StandIn
from kubectl_secaudit.model.wellknown import NAMESPACE_NAME_LABEL
from kubectl_secaudit.workloads.workload import Targets

_KIND_BY_CODE: dict[str | None, Literal["ServiceAccount", "PriorityClass", "RuntimeClass"]] = {
    ReasonCode.SERVICEACCOUNT_MISSING: "ServiceAccount",
    ReasonCode.PRIORITYCLASS_MISSING: "PriorityClass",
    ReasonCode.RUNTIMECLASS_MISSING: "RuntimeClass",
}
# The fields that name each kind, and those that the server derives from it.
_NAMING_FIELDS = {
    "ServiceAccount": ("serviceAccountName", "serviceAccount"),
    "PriorityClass": ("priorityClassName",),
    "RuntimeClass": ("runtimeClassName",),
}
_DERIVED_FIELDS = {"PriorityClass": ("priority", "preemptionPolicy"), "RuntimeClass": ("overhead",)}
# A verdict of these kinds comes from the namespace as much as from the pod.
_NAMESPACE_VERDICTS = (ReasonCode.POD_SECURITY, ReasonCode.QUOTA_DENIED, ReasonCode.LIMIT_RANGE)


class StandIns:
    def __init__(
        self, facts: ClusterFacts, mutators: Mutators, targets: Targets, options: AdmissionOptions
    ) -> None:
        self._facts = facts
        self._mutators = mutators
        self._namespace = options.stand_in_namespace or facts.cluster.context_namespace
        self._planned = {
            (other.subject.kind, other.subject.namespace, other.subject.name): other.object
            for other in targets.others
        }

    def planned(self, kind: str, name: str, namespace: str = "") -> Json | None:
        """The object, if the input files would create it."""
        return self._planned.get((kind, namespace if kind == "ServiceAccount" else "", name))

    def planned_labels(self, namespace: str) -> dict[str, str]:
        """The labels that a missing namespace would have."""
        planned = self.planned("Namespace", namespace) or {}
        return {**labels_of(planned), NAMESPACE_NAME_LABEL: namespace}

    def needed(self, attempt: DryRun, real_namespace: str) -> StandIn | None:
        """The stand-in that would get a refused pod further, if one is justified."""
        if not attempt.refusal:
            return None
        in_real_namespace = attempt.namespace == real_namespace
        if in_real_namespace and self._namespace != real_namespace and self._is_missing(attempt):
            return StandIn("Namespace", real_namespace, self._namespace)
        kind, name = _KIND_BY_CODE.get(attempt.code), attempt.refusal.name
        if not kind or name not in map(attempt.sent["spec"].get, _NAMING_FIELDS[kind]):
            return None
        if kind != "ServiceAccount":
            return StandIn(kind, name, None) if self.planned(kind, name) else None
        justified = not in_real_namespace or self.planned(kind, name, real_namespace)
        return StandIn(kind, name, "default") if justified and name != "default" else None

    def verdict(self, refusal: Refusal, attempt: DryRun, namespace: str) -> Refusal:
        """A refusal in a stand-in namespace is a verdict only if the real one would share it."""
        if refusal.code == ReasonCode.INVALID:
            return refusal
        preface = f"Namespace {namespace} does not exist, or you have no rights in it."
        if refusal.status == "unchecked":
            reason = f"{preface} In its stand-in {attempt.namespace}: {refusal.reason}"
            return replace(refusal, reason=reason)
        if refusal.code in _NAMESPACE_VERDICTS or self._refuser_skips(refusal, namespace):
            reason = (
                f"{preface} Its stand-in {attempt.namespace} refused the pod by a rule of its own; "
                f"choose another with --stand-in-namespace. The server said: {refusal.reason}"
            )
            return Refusal("unchecked", ReasonCode.STAND_IN_REFUSED, reason)
        return refusal

    def _refuser_skips(self, refusal: Refusal, namespace: str) -> bool:
        """Whether the webhook or policy that refused might not see the real namespace."""
        if refusal.code not in (ReasonCode.WEBHOOK_DENIED, ReasonCode.POLICY_DENIED):
            return False
        labels = self.planned_labels(namespace)
        return not any(
            refuser.selects_namespace(namespace, labels)
            for refuser in self._mutators.named(refusal.name)
        )

    def _is_missing(self, attempt: DryRun) -> bool:
        if attempt.code == ReasonCode.NAMESPACE_MISSING:
            return True
        # A tenant is refused alike whether or not the namespace exists, so the files decide.
        return (
            attempt.code == ReasonCode.FORBIDDEN
            and self.planned("Namespace", attempt.namespace) is not None
            and self._facts.get("Namespace", attempt.namespace) is None
        )


def without_stand_in(needed: StandIn) -> Outcome:
    reason = (
        f"{needed.kind} {needed.name} does not exist, and nothing may stand in for it; create it."
    )
    return Outcome("unchecked", reason, ReasonCode(f"{needed.kind.lower()}-missing"))


def swapped(pod: Json, stand_in: StandIn) -> Json:
    """The pod with a missing account or class replaced."""
    spec = dict(pod["spec"])
    for field in (*_NAMING_FIELDS[stand_in.kind], *_DERIVED_FIELDS.get(stand_in.kind, ())):
        spec.pop(field, None)
    if stand_in.replacement:
        spec.update(dict.fromkeys(_NAMING_FIELDS[stand_in.kind], stand_in.replacement))
    return {**pod, "spec": spec}


def restored(pod: Json, stand_ins: Sequence[StandIn]) -> Json:
    """An admitted pod with the real names put back, for policies to judge."""
    if not stand_ins:
        return pod
    pod = clone(pod)
    for stand_in in stand_ins:
        if stand_in.kind == "Namespace":
            pod["metadata"]["namespace"] = stand_in.name
        elif stand_in.replacement in (None, pod["spec"].get("serviceAccountName")):
            pod["spec"].update(dict.fromkeys(_NAMING_FIELDS[stand_in.kind], stand_in.name))
    return pod
