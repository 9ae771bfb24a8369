"""The changes of one submission, each with its source."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kubectl_secaudit.admission.changes import ChangeMaker, by_server
from kubectl_secaudit.admission.expected import builtin_cause
from kubectl_secaudit.admission.losses import loss_sentence
from kubectl_secaudit.apiserver.pod_fields import fields_along
from kubectl_secaudit.diff.blame import attribution
from kubectl_secaudit.diff.blame.investigation import API_SERVER, Investigation, Tools, proven
from kubectl_secaudit.diff.compare import Difference, compare
from kubectl_secaudit.diff.severity import is_security_setting
from kubectl_secaudit.model.changes import Change
from kubectl_secaudit.model.field_path import parse, starts_with
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.results import Source


@dataclass(frozen=True, slots=True)
class Explanation:
    changes: list[Change]
    # As admitted; or as refused, where every mutator was heard.
    pod: Json | None
    template_passes: bool | None = None
    notes: tuple[str, ...] = ()


def explain(tools: Tools, investigation: Investigation, pod: Json) -> list[Change]:
    """Every way in which `pod` is not what the API server alone would have made of the template."""
    submission = investigation.submission
    maker = ChangeMaker(submission.written, pod)
    changes = [
        maker.unknown_field(path, value, tools.facts.release())
        for path, value in submission.unknown_fields.items()
    ]
    for difference in compare(submission.expected, pod):
        if cause := builtin_cause(tools.facts, submission, pod, difference):
            changes.append(maker.builtin(difference, by_server(cause)))
            continue
        for part, source in investigation.sources(difference, pod):
            changes.append(_rated(maker, part, source))
    if inner := inner_changes(investigation, pod):
        changes = [_with_later_editors(change, inner) for change in changes]
    return [*changes, *_undone_additions(investigation, maker, pod)]


def inner_changes(investigation: Investigation, pod: Json) -> list[Change]:
    """What others did inside an injected container or volume, which is one row in a report."""
    trail = investigation.longest_trail()
    if trail is None:
        return []
    maker = ChangeMaker(investigation.submission.written, pod)
    return [
        maker.change(
            edit, ("low", "It is changed after its injection."), proven(editor, trail.evidence)
        )
        for edit, editor in attribution.inner_edits(trail, pod)
    ]


def _with_later_editors(change: Change, inner: list[Change]) -> Change:
    """The injector must not be blamed for a privilege that another gave its container."""
    if change.op != "added":
        return change
    path = parse(change.path)
    editors = {
        str(edit.source.name)
        for edit in inner
        if starts_with(parse(edit.path), path) and edit.source.name != change.source.name
    }
    if not editors:
        return change
    return replace(
        change, message=f"{change.message} {', '.join(sorted(editors))} then changes it."
    )


def _rated(maker: ChangeMaker, difference: Difference, source: Source) -> Change:
    change = maker.rated(difference, source)
    # With no mutator left, a plain new value is a default that is newer than our model.
    only_the_server = source.candidates == (API_SERVER,) and not source.reasons
    is_plain = difference.op == "added" and not isinstance(difference.after, dict | list)
    if only_the_server and is_plain and change.severity == "low":
        return maker.builtin(difference, Source("builtin", "defaults", "elimination"))
    return change


def _undone_additions(
    investigation: Investigation, maker: ChangeMaker, pod: Json
) -> Iterator[Change]:
    """Fields that are in neither the template nor the pod, and whose loss matters all the same."""
    trail = investigation.longest_trail()
    if trail is None:
        return
    for removal, adder, remover in attribution.undone_additions(trail, pod):
        if fields_along(removal.path) or is_security_setting(removal.path):
            message = (
                f"{adder} added it, and {remover.name} then removed it. "
                f"{loss_sentence(removal.path, removal.before)}"
            )
            change = maker.change(removal, ("medium", message), proven(remover, trail.evidence))
            yield replace(change, added_by=proven(adder, trail.evidence))
