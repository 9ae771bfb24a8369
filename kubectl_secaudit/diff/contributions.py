"""What a mutator is seen to do to pods, which they would lose if they were excluded from it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kubectl_secaudit.admission.chain import Hook
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.details import ChangeDetail
from kubectl_secaudit.model.field_path import Path, is_indexed, render
from kubectl_secaudit.model.finding import Finding, typed
from kubectl_secaudit.model.phrases import all_of, first_of
from kubectl_secaudit.model.results import Source

_MOST_NAMED = 4
# In the order in which a reader would miss them. The last is any other field that is set.
_KINDS = (
    *("container", "init container", "variable", "volume", "mount"),
    *("label", "annotation", "setting"),
)


class Contribution(NamedTuple):
    """One thing that a source gives a pod, by its name and with no value."""

    source: Source
    kind: str
    name: str


@dataclass(frozen=True, slots=True)
class SeenPods:
    """The pods of one workload, or the probe's pods in one namespace."""

    namespace: str
    labels: Mapping[str, str]
    # False if they were denied or could not be checked, so that their changes may be missing.
    is_observed: bool
    # The report's own tuple, so that advice keeps no second copy of the changes.
    findings: Sequence[Finding] = ()
    # From changes that the report does not list.
    unlisted: Sequence[Contribution] = ()


def contributions(findings: Iterable[Finding]) -> Iterator[Contribution]:
    for finding in findings:
        source, op = finding.source, typed(finding.detail, ChangeDetail).op
        gives_nothing = op in ("removed", "moved") or finding.change_check is ChangeCheck.FIELD_LOST
        if source is None or finding.path is None or gives_nothing:
            continue
        for added in finding.additions:
            is_field = added.kind == "field"
            kind, name = (
                ("setting", field_name(added.path)) if is_field else (added.kind, added.name)
            )
            yield Contribution(source, kind, name)
        if not finding.additions:
            yield Contribution(source, "setting", field_name(finding.path))


def field_name(path: Path) -> str:
    """A path without the container that it is in, such as `securityContext.runAsUser`."""
    is_in_container = len(path) > 3 and path[1].lower().endswith("containers")
    steps = path[3:] if is_in_container else path[1:] or path
    last_index = next((at for at, step in enumerate(steps) if is_indexed(step)), len(steps))
    return render(steps[:last_index])


def what_they_lose(mutator: Hook, given: Iterable[Contribution]) -> list[str]:
    """Sentences on what this mutator gives, and on what it may give. There may be none."""
    identity = mutator.type, mutator.name, mutator.parent
    names = {mutator.name, f"{mutator.parent}/{mutator.name}"}
    proven: dict[tuple[str, str], None] = {}
    possible: dict[tuple[str, str], None] = {}
    for source, kind, name in given:
        if source.identity == identity:
            proven[kind, name] = None
        elif source.name is None and not names.isdisjoint(source.candidates):
            possible[kind, name] = None
    sentences = []
    if proven:
        sentences.append(f"They would lose what it gives them: {_listed(proven)}.")
    if unproven := [each for each in possible if each not in proven]:
        sentences.append(f"They may lose these, whose source is not proven: {_listed(unproven)}.")
    return sentences


def _listed(things: Iterable[tuple[str, str]]) -> str:
    by_kind = defaultdict(list)
    for kind, name in things:
        by_kind[kind].append(name)
    return "; ".join(
        f"{kind}{'s' if len(names) > 1 else ''} {some_names(names)}"
        for kind in _KINDS
        if (names := by_kind[kind])
    )


def some_names(names: Sequence[str]) -> str:
    return first_of(names, _MOST_NAMED) if len(names) > _MOST_NAMED + 1 else all_of(names)
