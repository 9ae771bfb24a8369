"""One entry for each injected container, which accepts it in any workload as it is today."""

from collections import defaultdict
from collections.abc import Sequence

from kubectl_secaudit.diff.hardening import HARDENING
from kubectl_secaudit.exception_files.entry_text import message_glob, one_or_list, stock_reason
from kubectl_secaudit.exception_files.facts import broken_pin, facts_of
from kubectl_secaudit.exception_files.match import Part
from kubectl_secaudit.exception_files.narrow import workload_globs
from kubectl_secaudit.model.additions import Addition
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.exceptions import Entry
from kubectl_secaudit.model.field_path import is_container
from kubectl_secaudit.model.results import Subject

# What so few workloads get, unlike the others, is accepted only for them.
_FEW_WORKLOADS = 3

# A container's name, and its facts but for `hardening`. Injectors copy that from the workload.
_Form = tuple[str, tuple[tuple[str, tuple[str, ...]], ...]]


def container_entries(uncovered: Sequence[Part], everything: Sequence[Part]) -> list[Entry]:
    """Return entries for the uncovered parts. `everything` shows what is usual in the cluster."""
    workloads: dict[_Form, set[Subject]] = defaultdict(set)
    for part in everything:
        if container := container_of(part):
            workloads[_form(container)].add(part.subject)
    usual = _usual_forms(workloads)
    softer = _softer_copies(everything)
    groups: dict[tuple[_Form, Subject | None, bool], list[Part]] = defaultdict(list)
    for part in uncovered:
        if container := container_of(part):
            form = _form(container)
            is_usual = form in usual and (form[0], part.subject) not in softer
            only_for = None if is_usual else part.subject
            # Violations with no path are told apart by their messages, in a second entry.
            groups[usual.get(form, form), only_for, not part.finding.path].append(part)
    return [_entry(form, only_for, parts) for (form, only_for, _), parts in groups.items()]


def container_of(part: Part) -> Addition | None:
    return part.addition if part.addition and is_container(part.addition.path) else None


def _form(container: Addition) -> _Form:
    facts = facts_of(container)
    return container.path[2], tuple(item for item in facts.items() if item[0] != "hardening")


def _usual_forms(workloads: dict[_Form, set[Subject]]) -> dict[_Form, _Form]:
    """Map each form to the one that is accepted for all workloads. A rare form has none.

    Otherwise one privileged copy of a proxy would excuse that privilege everywhere.
    """

    def commonest_then_least(form: _Form) -> tuple[int, int, _Form]:
        return -len(workloads[form]), sum(len(names) for _, names in form[1]), form

    accepted: dict[str, list[_Form]] = defaultdict(list)
    usual = {}
    for form in sorted(workloads, key=commonest_then_least):
        others = accepted[form[0]]
        if wider := [each for each in others if not broken_pin(dict(each[1]), dict(form[1]))]:
            usual[form] = wider[0]
        elif not others or len(workloads[form]) > _FEW_WORKLOADS:
            others.append(form)
            usual[form] = form
    return usual


def _softer_copies(everything: Sequence[Part]) -> set[tuple[str, Subject]]:
    """The few copies of a container that lack a hardening which all its other copies have."""
    copies: dict[str, dict[Subject, tuple[str, ...]]] = defaultdict(dict)
    for part in everything:
        if container := container_of(part):
            copies[container.path[2]][part.subject] = container.hardening
    softer: set[tuple[str, Subject]] = set()
    for name, by_workload in copies.items():
        for setting in HARDENING:
            lacking = [subject for subject, has in by_workload.items() if setting not in has]
            if is_rare(len(lacking), len(by_workload)):
                softer.update((name, subject) for subject in lacking)
    return softer


def is_rare(workloads: int, total: int) -> bool:
    return workloads <= _FEW_WORKLOADS and 2 * workloads < total


def _entry(form: _Form, only_for: Subject | None, parts: Sequence[Part]) -> Entry:
    globs = workload_globs(only_for) if only_for else {}
    globs["container"] = form[0]
    checks = sorted({part.finding.check_id for part in parts if not part.finding.change_check})
    if parts[0].finding.path:
        # Even from `audit` without the `admission` pack, so that the file serves `diff` too.
        globs["check"] = one_or_list([ChangeCheck.CONTAINER_INJECTED.id, *checks])
    else:
        globs["check"] = one_or_list(checks)
        globs["message"] = one_or_list(sorted(set(map(message_glob, parts))))
    value = dict(form[1])
    first, *others = (part.addition.hardening for part in parts if part.addition)
    if shared := tuple(name for name in first if all(name in each for each in others)):
        value["hardening"] = shared
    return Entry(globs, stock_reason("Added", parts), added_by_admission=True, value=value)
