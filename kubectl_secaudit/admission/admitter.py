"""Gets a workload's admitted pod. Every command asks its own question of that pod."""

from dataclasses import dataclass, replace

from kubectl_secaudit.admission import caveats, openshift
from kubectl_secaudit.admission.dryrun import DryRun, dry_run
from kubectl_secaudit.admission.facts import ClusterFacts
from kubectl_secaudit.admission.mutators import Mutators
from kubectl_secaudit.admission.names import stable_text
from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.admission.refusals import Refusal
from kubectl_secaudit.admission.standins import StandIns, restored, swapped
from kubectl_secaudit.admission.storing import store, stored_template, storing_notes
from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.masking import Secrets
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.results import Coverage, Outcome, StandIn
from kubectl_secaudit.workloads.controllers import controller_account, controller_pod
from kubectl_secaudit.workloads.workload import Targets, Workload

# A verdict of these kinds comes from the namespace as much as from the pod.
_NAMESPACE_VERDICTS = ("pod-security", "quota-denied", "limit-range")


@dataclass(frozen=True, slots=True)
class Admission:
    workload: Workload
    outcome: Outcome
    # The admitted pod, under the real names of whatever had a stand-in.
    pod: Json | None = None
    # The pod's dry-run, and that of the workload itself where it comes from a file.
    attempt: DryRun | None = None
    stored: DryRun | None = None


class Admitter:
    def __init__(self, cluster: Cluster, targets: Targets, options: AdmissionOptions) -> None:
        self.facts = ClusterFacts(cluster)
        self.mutators = Mutators(self.facts)
        self._cluster = cluster
        self._options = options
        self._stand_ins = StandIns(self.facts, targets, options)

    def coverage(self) -> Coverage:
        return Coverage(notes=self.facts.notes())

    def admit(self, workload: Workload) -> Admission:
        """Dry-run the pod that the workload's controller would submit. Thread-safe."""
        if workload.is_running_pod:
            return Admission(workload, Outcome("admitted"), workload.object())
        stand_ins: list[StandIn] = []
        stored, attempt = self._submit(workload, workload.subject.namespace)
        # What a live workload lacks is really missing: nothing is about to create it.
        while not workload.live and (
            needed := self._stand_ins.needed(attempt, workload.subject.namespace)
        ):
            if not self._options.stand_ins:
                return Admission(workload, _without_stand_in(needed))
            stand_ins.append(needed)
            if needed.kind == "Namespace":
                stored, attempt = self._submit(workload, str(needed.replacement))
            else:
                attempt = self._submit_pod(
                    workload, swapped(attempt.sent, needed), attempt.namespace
                )
        refusal = self._refusal(workload, stored, attempt)
        notes = (
            *storing_notes(workload, stored),
            *self._notes(workload, attempt, stand_ins),
            *caveats.update_notes(self.facts, self.mutators, workload, stored or attempt),
        )
        outcome = Outcome("admitted", stand_ins=tuple(stand_ins), notes=notes)
        if refusal:
            reason = Secrets(attempt.sent).scrub(refusal.reason)
            reason = stable_text(reason, dig(attempt.sent, "metadata", "generateName"))
            outcome = replace(
                outcome, status=refusal.status, reason=reason, reason_code=refusal.code
            )
        pod = restored(attempt.reply, stand_ins) if attempt.reply and not refusal else None
        return Admission(workload, outcome, pod, attempt, stored)

    def _submit(self, workload: Workload, namespace: str) -> tuple[DryRun | None, DryRun]:
        stored = store(self._cluster, workload, namespace)
        if stored and stored.reply:
            workload = workload.with_template(stored_template(workload, stored.reply))
        pod = controller_pod(workload, node_name=self._node_for(workload))
        return stored, self._submit_pod(workload, pod, namespace)

    def _submit_pod(self, workload: Workload, pod: Json, namespace: str) -> DryRun:
        user = controller_account(workload) if self._options.as_controller else None
        return dry_run(self._cluster, builtin("Pod"), namespace, pod, user, _spare_names(workload))

    def _node_for(self, workload: Workload) -> str | None:
        if workload.subject.kind != "DaemonSet":
            return None
        wanted = (dig(workload.template(), "spec", "nodeSelector") or {}).items()
        nodes = self.facts.node_labels()
        return min(nodes, key=lambda name: (not wanted <= nodes[name].items(), name), default=None)

    def _refusal(
        self, workload: Workload, stored: DryRun | None, attempt: DryRun
    ) -> Refusal | None:
        refusal = attempt.refusal
        if not refusal and stored and stored.refusal and _stops_the_apply(stored):
            kind = workload.subject.kind
            reason = f"The {kind} itself would not be accepted: {stored.refusal.reason}"
            refusal = replace(stored.refusal, reason=reason)
        if not refusal and attempt.reply and not attempt.as_user and workload.subject.kind != "Pod":
            doubt = openshift.borrowed_constraint(self.facts, attempt.reply, attempt.namespace)
            return Refusal("unchecked", "scc-unusable", doubt) if doubt else None
        if refusal and attempt.namespace != workload.subject.namespace:
            return self._in_stand_in(refusal, attempt, workload.subject.namespace)
        return refusal

    def _in_stand_in(self, refusal: Refusal, attempt: DryRun, namespace: str) -> Refusal:
        """A refusal in a stand-in namespace is a verdict only if the real one would share it."""
        if refusal.code == "invalid":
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
            return Refusal("unchecked", "stand-in-refused", reason)
        return refusal

    def _refuser_skips(self, refusal: Refusal, namespace: str) -> bool:
        """Whether the webhook or policy that refused might not see the real namespace."""
        if refusal.code not in ("webhook-denied", "policy-denied"):
            return False
        labels = self._stand_ins.planned_labels(namespace)
        return not any(
            refuser.selects_namespace(namespace, labels)
            for refuser in self.mutators.named(refusal.name)
        )

    def _notes(self, workload: Workload, attempt: DryRun, stand_ins: list[StandIn]) -> list[str]:
        if attempt.refusal and attempt.code in ("forbidden", "unauthorized", "unreachable"):
            return []
        namespace = workload.subject.namespace
        selecting = caveats.selecting(self.mutators, attempt)
        as_real_user = attempt.as_user is not None or workload.subject.kind == "Pod"
        if selecting and not as_real_user and not self._options.as_controller:
            self.facts.note(caveats.AS_CALLER)
        notes = [
            note
            for mutator in selecting
            for note in caveats.mutator_notes(mutator, as_controller=as_real_user)
        ]
        if self._options.as_controller and not as_real_user:
            notes.append(
                f"A {workload.subject.kind}'s controller is not known, so you sent its pod."
            )
        if attempt.namespace != namespace:
            labels = self._stand_ins.planned_labels(namespace)
            notes += caveats.namespace_notes(
                self.facts, self.mutators, attempt, workload.subject, labels
            )
        notes += [
            f"The input does not create the {stand_in.kind} {stand_in.name}; real pods need it."
            for stand_in in stand_ins
            if stand_in.kind != "Namespace"
            and not self._stand_ins.planned(stand_in.kind, stand_in.name, namespace)
        ]
        return list(dict.fromkeys(notes))


def _spare_names(workload: Workload) -> list[str]:
    """Webhooks read a StatefulSet pod's ordinal from its name, so it needs one that is free."""
    if workload.subject.kind != "StatefulSet":
        return []
    spec = workload.object()["spec"]
    after_last = (dig(spec, "ordinals", "start") or 0) + spec.get("replicas", 1)
    return [f"{workload.subject.name}-{after_last + skip}" for skip in (0, 1000)]


def _stops_the_apply(stored: DryRun) -> bool:
    """A refusal under a made-up name may be about that name, so it proves nothing."""
    refused = stored.refusal is not None and stored.refusal.status == "denied"
    return stored.code == "webhook-down" or (refused and "name" in stored.sent["metadata"])


def _without_stand_in(needed: StandIn) -> Outcome:
    reason = (
        f"{needed.kind} {needed.name} does not exist, and nothing may stand in for it; create it."
    )
    return Outcome("unchecked", reason, f"{needed.kind.lower()}-missing")
