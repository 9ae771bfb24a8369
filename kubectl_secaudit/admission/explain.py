"""The changes of one submission, each with its source."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_secaudit.admission.blame import attribution
from kubectl_secaudit.admission.blame.investigation import API_SERVER, Investigation, Tools, proven
from kubectl_secaudit.admission.changes import ChangeMaker, by_server
from kubectl_secaudit.admission.compare import Difference, compare
from kubectl_secaudit.admission.expected import builtin_cause
from kubectl_secaudit.admission.fields import fields_along
from kubectl_secaudit.admission.severity import is_security_setting, loss_sentence
from kubectl_secaudit.model.changes import Change
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.results import Source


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
    changes.extend(_undone_additions(investigation, maker, pod))
    return changes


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
    trail = max(investigation.made_trails(), key=lambda t: len(t.steps), default=None)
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
