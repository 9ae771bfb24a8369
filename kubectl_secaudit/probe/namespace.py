"""Adds up one namespace's results, over all the sets of labels that its probe pods had."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from kubectl_secaudit.diff.advice import HarmfulChange, is_loss, needs_advice
from kubectl_secaudit.diff.changes import RatedChange, worst_first
from kubectl_secaudit.diff.contributions import SeenPods
from kubectl_secaudit.model.details import ChangeDetail, ProbeDetail, Untested
from kubectl_secaudit.model.field_path import Path, overlap, render
from kubectl_secaudit.model.finding import Finding, typed
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.report import Checked
from kubectl_secaudit.model.results import SEVERITY_RANK, Outcome, Subject
from kubectl_secaudit.probe.labels import Labels, phrase
from kubectl_secaudit.probe.reach import Reach
from kubectl_secaudit.probe.results import FieldResults

# A pod with other labels may still get through, so the namespace as a whole is not unchecked.
_ABOUT_THE_POD = (ReasonCode.PROBE_REFUSED, ReasonCode.QUOTA_FULL, ReasonCode.SCC_UNUSABLE)


@dataclass(slots=True)
class NamespaceProbe:
    name: str
    reach: Reach
    # By the labels that the probe set by itself. Those with none come first.
    results: dict[Labels, FieldResults] = field(default_factory=dict)

    @property
    def subject(self) -> Subject:
        return Subject("", "Namespace", self.name, "v1")

    def checked(self) -> Checked:
        lost = list(self._lost())
        findings = [
            _finding(change, self.subject, labels)
            for labels in self.results
            for change in worst_first(change for change, found_with in lost if found_with == labels)
        ]
        findings.sort(key=lambda finding: -SEVERITY_RANK[finding.severity])
        untested, kept = self._fields({change.path for change, _ in lost})
        detail = ProbeDetail(untested, kept, self.reach.unmet_webhooks())
        return Checked(self.subject, self._outcome(), tuple(findings), detail, is_workload=False)

    def pods(self) -> SeenPods:
        given = dict.fromkeys(each for results in self.results.values() for each in results.given)
        is_observed = not any(results.outcome.has_failed for results in self.results.values())
        return SeenPods(self.name, {}, is_observed, unlisted=tuple(given))

    def harmful(self, pods: SeenPods) -> Iterator[HarmfulChange]:
        for change, labels in self._lost():
            if needs_advice(change):
                newest_kept = self.results[labels].newest_kept
                yield HarmfulChange(change, self.subject, pods, is_loss(change, {}), newest_kept)

    def _lost(self) -> Iterator[tuple[RatedChange, Labels]]:
        """Each loss once for each source, with the first labels that showed it."""
        seen = set()
        for labels, results in self.results.items():
            for path, change in results.lost.items():
                source = change.source
                # A label adds a candidate for what is lost anyway. That is no new loss.
                is_known = bool(labels) and not source.name and path in self.results[()].lost
                key = path, source.identity, source.candidates
                if not is_known and key not in seen:
                    seen.add(key)
                    yield change, labels

    def _fields(self, lost: set[Path]) -> tuple[tuple[Untested, ...], int]:
        """The untested fields, and how many were kept whatever the labels."""
        usable = {
            labels: results
            for labels, results in self.results.items()
            if not (labels and results.outcome.has_failed)
        }
        reasons: dict[Path, str] = {}
        for labels, results in usable.items():
            for path, reason in results.untested.items():
                reasons.setdefault(path, f"With {phrase(labels)}: {reason}" if labels else reason)
        untested = [
            Untested(path, reasons[path])
            for path in sorted(reasons, key=render)
            if not any(overlap(path, each) for each in lost)
        ]
        return tuple(untested), len(set.intersection(*(each.kept for each in usable.values())))

    def _outcome(self) -> Outcome:
        outcome = self.results[()].outcome
        assumptions = [each for results in self.results.values() for each in results.assumptions]
        failures: dict[Labels, str] = {}
        for labels, results in self.results.items():
            own = results.outcome
            if not labels or outcome.has_failed:
                continue
            if not own.has_failed:
                outcome = outcome.with_notes(*own.notes)
            elif own.status == "denied" or own.reason_code in _ABOUT_THE_POD:
                failures[labels] = (
                    f"With {phrase(labels)}, which selects it, the probe pod is not admitted. "
                    "Give what else the pod needs with --label or --annotation. "
                    f"The server said: {results.refusal}"
                )
            elif own.reason_code:
                outcome = outcome.unchecked(own.reason_code, f"With {phrase(labels)}: {own.reason}")
        if not outcome.has_failed:
            assumptions += self.reach.assumptions(failures)
        return replace(outcome, assumptions=tuple(dict.fromkeys(assumptions)))


def _finding(change: RatedChange, subject: Subject, labels: Labels) -> Finding:
    finding = change.finding(subject)
    if not labels:
        return finding
    return replace(
        finding,
        message=f"{finding.message} The probe set {phrase(labels)} to find this.",
        former_message=finding.former_message or finding.message,
        detail=replace(typed(finding.detail, ChangeDetail), probe_labels=labels),
    )
