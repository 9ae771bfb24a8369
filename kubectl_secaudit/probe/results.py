"""Collects what the probe pods with one set of labels, in one namespace, show about each field."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kubectl_secaudit.diff.blame.gates import unknown_gate_sentence
from kubectl_secaudit.diff.changes import RatedChange
from kubectl_secaudit.diff.contributions import Contribution, contributions
from kubectl_secaudit.diff.explain import Explanation
from kubectl_secaudit.model.field_path import Path, overlap
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Assumption, Outcome, Source, Subject
from kubectl_secaudit.probe.samples import Sample, pod_spec

# Failures that one of a pod's fields can cause, so that a smaller pod may get through.
_FIELD_DEPENDENT = (ReasonCode.QUOTA_FULL, ReasonCode.SCC_UNUSABLE)


class FieldResults:
    def __init__(self, namespace: str, base: Explanation) -> None:
        """`base` is what became of the plainest probe pod."""
        self.namespace = namespace
        self.lost: dict[Path, RatedChange] = {}
        self.newest_kept = 0
        # What the mutators gave the pods, in order and each once.
        self.given: dict[Contribution, None] = {}
        self._untested: dict[Path, str] = {}
        self.kept: set[Path] = set()
        self.assumptions: list[Assumption] = [*base.outcome.assumptions]
        # Whether a pod that differs from the plainest one was admitted.
        self._admits_more = False
        # The server's reason for the first field that it did not admit.
        self._denial: str | None = None
        # The server's own words for what made `outcome` fail.
        self.refusal = base.outcome.reason
        self._record_given(base)
        # It has failed once these pods as a whole are denied or cannot be checked.
        self.outcome = base.outcome
        if base.outcome.status == "denied" and base.template_passes:
            self.lost = {c.path: c for c in _notable(base) if c.op == "removed"}
        elif base.outcome.reason_code == ReasonCode.NAMESPACE_MISSING:
            # The usual advice is a stand-in, which would say nothing about this namespace.
            reason = f'namespaces "{namespace}" not found. Check -n, or create the namespace.'
            self.outcome = replace(base.outcome, reason=reason)
        elif base.outcome.status == "denied":
            reason = (
                "The plainest probe pod is refused; meet the namespace's policy with --image, "
                f"--label or --annotation. The server said: {base.outcome.reason}"
            )
            self.outcome = replace(base.outcome, notes=()).unchecked(
                ReasonCode.PROBE_REFUSED, reason
            )

    def skip(self, paths: Iterable[Path], reason: str) -> None:
        for path in paths:
            self._untested.setdefault(path, reason)

    def record(self, samples: Sequence[Sample], explanation: Explanation) -> bool:
        """Record what became of a pod. False if it must be split to tell its fields apart."""
        outcome = explanation.outcome
        self.assumptions += outcome.assumptions
        if outcome.status == "unchecked" and outcome.reason_code not in _FIELD_DEPENDENT:
            self.outcome = outcome
            return True
        if outcome.has_failed and len(samples) > 1:
            return False
        if not (outcome.has_failed or self._admits_more):
            self._admits_more = pod_spec(samples, {}) != pod_spec((), {})
        if not (outcome.has_failed or self.outcome.has_failed):
            self.outcome = self.outcome.with_notes(*outcome.notes)
        self._record_given(explanation)
        self.newest_kept = max(self.newest_kept, explanation.newest_kept)
        for path in (path for sample in samples for path in sample.tested):
            self._judge(path, _notable(explanation), outcome)
        return True

    @property
    def needs_control(self) -> bool:
        """Whether to try the plainest pod again, to show that the fields caused the denials."""
        return self._denial is not None and not self.outcome.has_failed

    def record_control(self, outcome: Outcome) -> None:
        """Record what became of the plainest pod when it was tried again, after all the others."""
        self.assumptions += outcome.assumptions
        self.refusal = outcome.reason or self._denial
        if outcome.status == "unchecked":
            self.outcome = outcome
        elif outcome.status == "denied":
            reason = (
                "The plainest probe pod was admitted at first and denied later, so the other "
                "denials say nothing about their fields. Fix the cause and run again. "
                f"The server said: {outcome.reason}"
            )
            self.outcome = self.outcome.unchecked(ReasonCode.PROBE_REFUSED, reason)
        elif not (self._admits_more or self.lost):
            reason = (
                "Only the plainest probe pod is admitted, so no other field was tested. Meet the "
                "namespace's policy with --image, --label or --annotation. "
                f"The server said: {self._denial}"
            )
            self.outcome = self.outcome.unchecked(ReasonCode.PROBE_REFUSED, reason)

    def _judge(self, path: Path, changes: Sequence[RatedChange], outcome: Outcome) -> None:
        lost = [
            change
            for change in changes
            if change.op in ("removed", "changed")
            and overlap(change.path, path)
            and change.severity != "low"
        ]
        if reason := next(filter(None, (_why_untested(change.source) for change in lost)), None):
            self.skip([path], reason)
        elif lost:
            self.lost.update((change.path, change) for change in lost)
        elif outcome.has_failed:
            self._denial = self._denial or outcome.reason
            self.skip([path], f"A pod with it is not admitted: {outcome.reason}")
        else:
            self.kept.add(path)

    def _record_given(self, explanation: Explanation) -> None:
        changes = (*_notable(explanation), *explanation.inner_changes)
        subject = Subject("", "Namespace", self.namespace)
        self.given |= dict.fromkeys(contributions(change.finding(subject) for change in changes))

    @property
    def untested(self) -> dict[Path, str]:
        """Each field that no pod showed to be kept, with the reason."""
        return {path: why for path, why in self._untested.items() if path not in self.kept}


def gate_is_off(gate: str | None) -> str:
    return f"The feature gate {gate} is off."


def _notable(explanation: Explanation) -> list[RatedChange]:
    return [change for change in explanation.changes if change.severity != "info"]


def _why_untested(source: Source) -> str | None:
    """A sentence, if the server itself drops the field. That is not a fault of the cluster."""
    if source.type == "feature-gate":
        return gate_is_off(source.name)
    if source.type == "unknown-field":
        return "The server does not know it."
    return unknown_gate_sentence(source.possible_gate) if source.possible_gate else None
