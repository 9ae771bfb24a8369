"""What the probe pods of one namespace have shown so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kubectl_secaudit.admission.changes import in_order
from kubectl_secaudit.admission.examined import Examined
from kubectl_secaudit.diff.blame.gates import GATE_DOUBT
from kubectl_secaudit.model.changes import Change, NamespaceProbe, Untested
from kubectl_secaudit.model.field_path import Path, overlap, parse, render
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Outcome
from kubectl_secaudit.probe.samples import BASE, Sample

# Causes that one of a pod's fields can bring about, so that a smaller pod may get through.
_FIELD_DEPENDENT = (ReasonCode.QUOTA_FULL, ReasonCode.SCC_UNUSABLE)


@dataclass(slots=True)
class Findings:
    namespace: str
    # Set once the namespace as a whole is refused or cannot be checked.
    failure: Outcome | None = None
    lost: dict[str, Change] = field(default_factory=dict)
    newest_kept: int = 0
    _untested: dict[Path, str] = field(default_factory=dict)
    _answered: set[Path] = field(default_factory=set)
    _notes: dict[str, None] = field(default_factory=dict)

    def skip(self, paths: Sequence[Path], reason: str) -> None:
        for path in paths:
            self._untested.setdefault(path, reason)

    def take(self, samples: Sequence[Sample], examined: Examined) -> bool:
        """Record a pod's fate. False where it must be split to tell its fields apart."""
        diff = examined.diff
        outcome = diff.outcome
        self._notes.update(dict.fromkeys(outcome.notes if outcome.status == "admitted" else ()))
        if samples[0].group == BASE.group:
            self._take_base(examined)
        elif outcome.status == "unchecked" and outcome.reason_code not in _FIELD_DEPENDENT:
            self.failure = outcome
        elif outcome.status != "admitted" and len(samples) > 1:
            return False
        else:
            self.newest_kept = max(self.newest_kept, examined.newest_kept)
            for sample in samples:
                for path in sample.tested:
                    self._judge(path, diff.changes, outcome)
        return True

    def _take_base(self, examined: Examined) -> None:
        diff = examined.diff
        if diff.outcome.status == "unchecked":
            self.failure = diff.outcome
        elif diff.outcome.status == "denied" and diff.template_passes:
            self.failure = diff.outcome
            self.lost.update((c.path, c) for c in diff.changes if c.op == "removed")
        elif diff.outcome.status == "denied":
            reason = (
                "The plainest probe pod is refused; meet the namespace's policy with --image, "
                f"--label or --annotation. The server said: {diff.outcome.reason}"
            )
            self.failure = Outcome("unchecked", reason, ReasonCode.PROBE_REFUSED)

    def _judge(self, path: Path, changes: Sequence[Change], outcome: Outcome) -> None:
        losses = [
            change
            for change in changes
            if change.op in ("removed", "changed")
            and overlap(parse(change.path), path)
            and change.severity != "low"
        ]
        if excuse := next(filter(None, map(_excuse, losses)), None):
            self.skip([path], excuse)
        elif losses:
            self.lost.update((change.path, change) for change in losses)
        elif outcome.status == "admitted":
            self._answered.add(path)
        else:
            self.skip([path], f"A pod with it is refused: {outcome.reason}")

    def result(self, unmet_webhooks: tuple[str, ...]) -> NamespaceProbe:
        lost_paths = [parse(path) for path in self.lost]
        untested = (
            Untested(render(path), reason)
            for path, reason in self._untested.items()
            if path not in self._answered and not any(overlap(path, lost) for lost in lost_paths)
        )
        return NamespaceProbe(
            self.namespace,
            self.failure or Outcome("admitted", notes=tuple(self._notes)),
            in_order(self.lost.values()),
            tuple(sorted(untested, key=lambda each: each.path)),
            len(self._answered),
            unmet_webhooks,
        )


def gate_is_off(gate: str | None) -> str:
    return f"The feature gate {gate} is off."


def _excuse(loss: Change) -> str | None:
    """Why a loss is the server's own way, and no fault of the cluster's."""
    source = loss.source
    if source.type == "feature-gate":
        return gate_is_off(source.name)
    if source.type == "unknown-field":
        return "The server does not know it."
    return next((reason for reason in source.reasons if GATE_DOUBT in reason), None)
