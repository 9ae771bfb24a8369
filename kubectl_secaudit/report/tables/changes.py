"""How `diff` and `probe` list changes, and explain each cause once however often it strikes."""

from collections.abc import Iterable, Sequence

from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.changes import Advice, Change
from kubectl_secaudit.model.results import SEVERITY_RANK, Source
from kubectl_secaudit.report.grouping import grouped
from kubectl_secaudit.report.tables.page import Page
from kubectl_secaudit.report.tables.parts import some_of
from kubectl_secaudit.report.wording import advice_on, proof_of, short_value, source_name

_HEADERS = ("SEVERITY", "CHANGE", "FIELD", "TEMPLATE", "ADMITTED", "BY")
_VERBS = {"removed": "removes", "changed": "changes", "added": "adds", "moved": "moves"}


def row_of(change: Change) -> tuple[str, ...]:
    before, after = short_value(change.before), short_value(change.after)
    if change.op == "moved":
        before, after = f"position {before}", f"position {after}"
    return (change.severity, change.op, change.path, before, after, source_name(change.source))


def likeness(changes: Iterable[Change]) -> tuple[object, ...]:
    """Equal for lists of changes that would be shown alike."""
    return tuple((row_of(each), each.message, each.source, each.added_by) for each in changes)


class ChangeWriter:
    def __init__(self, page: Page, advice: Sequence[Advice]) -> None:
        self._page = page
        self._advice = advice
        self._said: set[object] = set()
        self._last_candidates: dict[int, tuple[str, ...]] = {}

    def write(self, changes: Sequence[Change], *, denied: bool, sent_as: str = "TEMPLATE") -> None:
        ordered = sorted(changes, key=lambda change: -SEVERITY_RANK[change.severity])
        headers = [sent_as if header == "TEMPLATE" else header for header in _HEADERS]
        self._page.table(headers, map(row_of, ordered))
        notable = [change for change in ordered if change.severity != "info"]
        for same_source in grouped(notable, lambda change: change.source):
            worst = same_source[0]
            self._page.blank()
            self._write_consequences(same_source, labelled=len(ordered) > 1)
            # Advice belongs beside the harm, and not beside the source's harmless additions.
            harmful = denied or worst.severity != "low"
            self._write_source(worst.source, same_source, harmful=harmful)
            if harmful:
                self._write_advice_on(worst.source)

    def _is_new(self, remark: object) -> bool:
        is_new = remark not in self._said
        self._said.add(remark)
        return is_new

    def _write_consequences(self, changes: Sequence[Change], *, labelled: bool) -> None:
        for alike in grouped(changes, lambda change: change.message):
            if self._is_new(alike[0].message):
                fields = ", ".join(dict.fromkeys(_last_field(change.path) for change in alike))
                label = f"{fields}: " if labelled else ""
                self._page.paragraph(label + alike[0].message, hang=2)
        for change in changes:
            if change.added_by and self._is_new((change.path, change.added_by)):
                adder = source_name(change.added_by)
                self._page.paragraph(f"{change.path} was put there by {adder}.", hang=2)

    def _write_source(self, source: Source, changes: Sequence[Change], *, harmful: bool) -> None:
        if proof := proof_of(source):
            is_explained = (source.type, source.name, True) in self._said
            if not is_explained and self._is_new((source.type, source.name, harmful)):
                self._page.paragraph(f"{_deed(source, changes)} ({proof}).", hang=2)
        elif source.candidates != self._last_candidates.get(len(source.candidates), ()):
            # The table only counts them, so a count stands for the last list of that length.
            self._last_candidates[len(source.candidates)] = source.candidates
            self._page.names("Not proven; candidates", source.candidates)
        for reason in filter(self._is_new, source.reasons):
            self._page.paragraph(reason, hang=2)

    def _write_advice_on(self, source: Source) -> None:
        for advice in advice_on(source, self._advice):
            if self._is_new(id(advice)):
                self._write_advice(advice)

    def _write_advice(self, advice: Advice) -> None:
        if advice.diagnosis:
            self._page.paragraph(advice.diagnosis, hang=2)
        if advice.fields_at_risk:
            # The shortest paths are the pod's own fields, which the most people use.
            self._page.names("Also at risk", some_of(sorted(advice.fields_at_risk, key=len)))
        self._page.paragraph(f"Fix: {advice.fix}", hang=2)
        if advice.exclusion:
            self._page.paragraph("To exclude these pods, give it this selector:")
            self._page.yaml(advice.exclusion, indent=4)


def _last_field(path: str) -> str:
    """Enough to tell a block's rows apart, such as `env[HOST]` or `runAsUser`."""
    steps = field_path.parse(path)
    return field_path.render(steps[-2:]) if isinstance(steps[-1], field_path.Item) else steps[-1]


def _deed(source: Source, changes: Sequence[Change]) -> str:
    ops = {change.op for change in changes}
    if len(ops) > 1:
        action = "makes these changes"
    else:
        action = f"{_VERBS[ops.pop()]} {'it' if len(changes) == 1 else 'them'}"
    actor = source.name if source.type == "webhook" else f"The {source_name(source)}"
    return f"{actor} {action}"
