"""A change with its severity and source, and the masked finding that reports it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from kubectl_secaudit.admission.submission import Submission, comparable
from kubectl_secaudit.apiserver.generated_names import stable_path
from kubectl_secaudit.apiserver.pod_fields import fields_along
from kubectl_secaudit.diff.additions import additions_at
from kubectl_secaudit.diff.compare import Change, compare
from kubectl_secaudit.diff.effects import loss_sentence
from kubectl_secaudit.diff.severity import (
    Rating,
    authored_value,
    is_security_setting,
    rate,
    refilled,
)
from kubectl_secaudit.diff.shown import shown_value
from kubectl_secaudit.model.additions import Addition
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.checks import CHANGE_CHECKS
from kubectl_secaudit.model.conflicts import Fix
from kubectl_secaudit.model.details import ChangeDetail
from kubectl_secaudit.model.field_path import ABSENT, Path, render
from kubectl_secaudit.model.finding import Cause, Finding
from kubectl_secaudit.model.masking import mask_foreign, mask_text
from kubectl_secaudit.model.objects import Json, clone
from kubectl_secaudit.model.results import SEVERITY_RANK, Severity, Source, Subject


@dataclass(frozen=True, slots=True, kw_only=True)
class RatedChange(Change):
    """Logic reads its raw values. Only `finding` may be shown."""

    check: ChangeCheck
    severity: Severity
    message: str
    source: Source
    # These three are as in Finding.
    causes: tuple[Cause, ...] = ()
    former_message: str | None = None
    additions: tuple[Addition, ...] = ()
    # `before` and `after`, masked by the Rater, since a secret can depend on the rest of the pod.
    shown_before: Any
    shown_after: Any
    # These three are as in ChangeDetail.
    added_by: Source | None = None
    pods: tuple[str, ...] = ()
    caused_denial: bool = False

    def finding(self, subject: Subject) -> Finding:
        return Finding(
            CHANGE_CHECKS[self.severity],
            self.severity,
            (subject,),
            mask_text(self.message),
            stable_path(self.path),
            self.source,
            Fix(self.check.next_step) if self.severity in ("high", "medium") else None,
            change_check=self.check,
            causes=self.causes,
            additions=self.additions,
            former_message=self.former_message and mask_text(self.former_message),
            detail=ChangeDetail(
                self.op,
                self.shown_before,
                self.shown_after,
                self.added_by,
                self.pods,
                self.caused_denial,
            ),
        )

    def with_sentence(self, sentence: str, former_sentence: str | None = None) -> "RatedChange":
        former = None
        if self.former_message or former_sentence:
            former = f"{self.former_message or self.message} {former_sentence or sentence}"
        return replace(self, message=f"{self.message} {sentence}", former_message=former)


class Rater:
    """Rates the changes between one pod as submitted and as admitted."""

    def __init__(self, submitted: Json, admitted: Json) -> None:
        self._submitted = submitted
        self._admitted = admitted

    def rated(self, change: Change, source: Source) -> RatedChange:
        if source.type == "builtin":
            who = source.name or " or ".join(source.candidates) or "the API server"
            message = f"Kubernetes itself does this ({who})."
            return self.rated_as(
                change, Rating(ChangeCheck.BUILTIN_CHANGE, "info", message), source
            )
        rating = rate(change, self._submitted, self._admitted)
        if change.op == "removed":
            authored = authored_value(change, self._submitted)
            if authored is not ABSENT:
                change = replace(change, before=authored)
        return self.rated_as(change, rating, source)

    def refilled(self, change: RatedChange) -> RatedChange:
        """Rate a change again, now that its new value is known to be a default."""
        if authored_value(change, self._submitted) is ABSENT:
            return change
        return self.rated_as(change, refilled(change, self._admitted), change.source)

    def unknown_field(self, path: Path, value: Any, release: int | None) -> RatedChange:
        known = fields_along(path)
        if known and release is not None and known[-1].since > release:
            message = (
                f"The server (1.{release}) is too old for this field, "
                f"which came in 1.{known[-1].since}. {loss_sentence(path, value)}"
            )
        else:
            message = "The server drops this unknown field; check its spelling and indentation."
        severity: Severity = "high" if is_security_setting(path) else "medium"
        rating = Rating(ChangeCheck.UNKNOWN_FIELD, severity, message)
        source = Source("unknown-field", evidence="server")
        rated = self.rated_as(Change(path, "removed", value), rating, source)
        masked = shown_value(mask_foreign(value, path), path, self._submitted)
        return replace(rated, shown_before=masked)

    def rated_as(self, change: Change, rating: Rating, source: Source) -> RatedChange:
        path, op, before, after = change.path, change.op, change.before, change.after
        return RatedChange(
            path,
            op,
            before,
            after,
            check=rating.check,
            severity=rating.severity,
            message=rating.message,
            former_message=rating.former_message,
            additions=additions_at(path, self._admitted) if op == "added" else (),
            source=source,
            shown_before=shown_value(before, path, self._submitted),
            shown_after=shown_value(after, path, self._admitted),
        )


def by_server(name: str) -> Source:
    return Source("builtin", name, "server")


def builtin_changes(submission: Submission) -> Iterator[RatedChange]:
    """What defaults and plugins did before any mutator, stage by stage."""
    obj = submission.decoded()
    for name, apply in submission.builtin_stages():
        before = clone(submission.pod_in(obj))
        apply(obj)
        yield from stage_changes(before, clone(submission.pod_in(obj)), name)


def stage_changes(before: Json, after: Json, name: str) -> Iterator[RatedChange]:
    rater = Rater(before, after)
    for change in compare(comparable(before), comparable(after), exact=True):
        yield rater.rated(change, by_server(name))


def worst_first(changes: Iterable[RatedChange]) -> tuple[RatedChange, ...]:
    def order(change: RatedChange) -> tuple[int, str, str]:
        return -SEVERITY_RANK[change.severity], render(stable_path(change.path)), change.op

    return tuple(sorted(changes, key=order))
