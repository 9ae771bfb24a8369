"""Lists the changes of one admission step, each with its source."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_secaudit.apiserver.pod_fields import fields_along
from kubectl_secaudit.diff.blame.attribute import API_SERVER, Blame, proven
from kubectl_secaudit.diff.blame.mutations import (
    Mutations,
    inner_changes,
    is_refilled,
    later_mutators,
    undone_additions,
)
from kubectl_secaudit.diff.builtin import builtin_cause
from kubectl_secaudit.diff.changes import RatedChange, Rater, by_server
from kubectl_secaudit.diff.compare import Change, compare
from kubectl_secaudit.diff.effects import inheritance_sentence, loss_sentence
from kubectl_secaudit.diff.severity import Rating, is_security_setting
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.phrases import all_of
from kubectl_secaudit.model.results import Source


def step_changes(blame: Blame, pod: Json) -> tuple[list[RatedChange], Iterator[RatedChange]]:
    """How `pod` differs from the expected pod; and what was changed inside its injected parts.

    An injected container or volume is one change in the first list, whoever changed it later.
    Few callers need the inner changes, so they are found only as they are read.
    """
    view, submission = blame.view, blame.submission
    rater = Rater(submission.submitted, pod)
    changes = [
        rater.unknown_field(path, value, view.release())
        for path, value in submission.unknown_fields.items()
    ]
    for change in compare(submission.expected, pod):
        if cause := builtin_cause(view, submission, pod, change):
            changes.append(rater.rated(change, by_server(cause)))
        else:
            changes += (_rated(rater, part, source) for part, source in blame.sources(change, pod))
    record = blame.longest_record()
    if record is None:
        return changes, iter(())
    changes = [_unless_refilled(record, rater, change) for change in changes]
    changes = [_with_later_mutators(change, record, pod) for change in changes]
    return [*changes, *_undone_additions(record, rater, pod)], _inner_changes(record, rater, pod)


def _rated(rater: Rater, change: Change, source: Source) -> RatedChange:
    rated = rater.rated(change, source)
    # With no mutator left, a plain new value is a default that is newer than our model.
    only_the_server = source.candidates == (API_SERVER,) and not source.reasons
    is_plain = change.op == "added" and not isinstance(change.after, dict | list)
    if only_the_server and is_plain and rated.severity == "low":
        return rater.rated(change, Source("builtin", "defaults", "elimination"))
    return rated


def _unless_refilled(record: Mutations, rater: Rater, change: RatedChange) -> RatedChange:
    """A value that looks replaced is lost, if the new one is only a default."""
    is_replaced = change.op == "changed" and change.severity == "low"
    return rater.refilled(change) if is_replaced and is_refilled(record, change) else change


def _inner_changes(record: Mutations, rater: Rater, pod: Json) -> Iterator[RatedChange]:
    rating = Rating(ChangeCheck.VALUE_REPLACED, "low", "It is changed after its injection.")
    for change, mutator in inner_changes(record, pod):
        yield rater.rated_as(change, rating, proven(mutator, record.evidence))


def _with_later_mutators(change: RatedChange, record: Mutations, pod: Json) -> RatedChange:
    """Name who changed an injected part, so that its injector is not blamed for their work."""
    if change.op != "added":
        return change
    names = {each.name for each in later_mutators(record, change.path, pod)} - {change.source.name}
    if not names:
        return change
    former = f"{', '.join(sorted(names))} then changes it."
    if len(names) == 1:
        return change.with_sentence(former)
    return change.with_sentence(f"{all_of(sorted(names))} then change it.", former)


def _undone_additions(record: Mutations, rater: Rater, pod: Json) -> Iterator[RatedChange]:
    """Fields that are in neither the template nor the pod, and whose loss still matters."""
    for removal, adder, remover in undone_additions(record, pod):
        if fields_along(removal.path) or is_security_setting(removal.path):
            lost = removal.path, removal.before
            effect = inheritance_sentence(*lost, pod) or loss_sentence(*lost)
            message = f"{adder} added it, and {remover.name} then removed it. {effect}"
            rating = Rating(ChangeCheck.ADDITION_UNDONE, "medium", message)
            rated = rater.rated_as(removal, rating, proven(remover, record.evidence))
            yield replace(rated, added_by=proven(adder, record.evidence))
