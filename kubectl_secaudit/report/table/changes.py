"""How `diff` and `probe` list changes, and explain each cause only once."""

from collections.abc import Hashable, Iterable, Sequence

from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.details import Advice, ChangeDetail
from kubectl_secaudit.model.field_path import Item, Path
from kubectl_secaudit.model.finding import Finding, typed
from kubectl_secaudit.model.results import SEVERITY_RANK, Source
from kubectl_secaudit.report.table.page import Page
from kubectl_secaudit.report.text import grouped, some_of
from kubectl_secaudit.report.wording import open_doubts, proof_of, short_value, source_name

_HEADERS = ("SEVERITY", "CHANGE", "FIELD", "TEMPLATE", "ADMITTED", "BY")
_VERBS = {"removed": "removes", "changed": "changes", "added": "adds", "moved": "moves"}


def _detail(change: Finding) -> ChangeDetail:
    return typed(change.detail, ChangeDetail)


def _row(change: Finding) -> tuple[str, ...]:
    detail = _detail(change)
    before, after = short_value(detail.before), short_value(detail.after)
    if detail.op == "moved" and isinstance(detail.before, list):
        before, after = f"{len(detail.before)} items", "another order"
    elif detail.op == "moved":
        before, after = f"position {before}", f"position {after}"
    path = change.path_text or ""
    by = source_name(change.source)
    if open_doubts(change.source):
        by += " (see below)"
    return (change.severity, detail.op, path, before, after, by)


def changes_key(changes: Iterable[Finding]) -> Hashable:
    """Equal for lists of changes that would be shown in the same way."""
    return tuple(
        (_row(each), each.message, each.source, _detail(each).added_by) for each in changes
    )


class ChangeWriter:
    def __init__(self, page: Page, advice: Sequence[Advice]) -> None:
        self._page = page
        self._advice = advice
        self._said: set[object] = set()
        self._last_candidates: dict[int, tuple[str, ...]] = {}

    def write(self, changes: Sequence[Finding], *, denied: bool, sent_as: str = "TEMPLATE") -> None:
        ordered = sorted(changes, key=lambda change: -SEVERITY_RANK[change.severity])
        headers = [sent_as if header == "TEMPLATE" else header for header in _HEADERS]
        self._page.table(headers, map(_row, ordered))
        notable = [change for change in ordered if change.severity != "info"]
        for same_source in grouped(notable, lambda change: change.source):
            worst = same_source[0]
            self._page.blank()
            self._write_consequences(same_source, labelled=len(ordered) > 1)
            # Advice belongs beside the harm, and not beside the source's harmless additions.
            harmful = denied or worst.severity != "low"
            if worst.source:
                self._write_source(worst.source, same_source, harmful=harmful)
            if worst.source and harmful:
                self._write_advice_on(worst.source)

    def _is_new(self, remark: object) -> bool:
        is_new = remark not in self._said
        self._said.add(remark)
        return is_new

    def _write_consequences(self, changes: Sequence[Finding], *, labelled: bool) -> None:
        for alike in grouped(changes, lambda change: change.message):
            if self._is_new(alike[0].message):
                fields = ", ".join(
                    dict.fromkeys(_last_field(change.path or ()) for change in alike)
                )
                label = f"{fields}: " if labelled else ""
                self._page.paragraph(label + alike[0].message, hang=2)
        for change in changes:
            adder = _detail(change).added_by
            if adder and self._is_new((change.path, adder)):
                sentence = f"{change.path_text} was put there by {source_name(adder)}."
                self._page.paragraph(" ".join([sentence, *open_doubts(adder)]), hang=2)

    def _write_source(self, source: Source, changes: Sequence[Finding], *, harmful: bool) -> None:
        if proof := proof_of(source):
            is_explained = (source.identity, True) in self._said
            is_new = not is_explained and self._is_new((source.identity, harmful))
            # A doubt is repeated in each block, since it may hold for some workloads only.
            if is_new or source.reasons:
                deed = f"{_deed(source, changes)} ({proof})."
                self._page.paragraph(" ".join([deed, *source.reasons]), hang=2)
            return
        if source.candidates != self._last_candidates.get(len(source.candidates), ()):
            # The table only counts them, so a count stands for the last list of that length.
            self._last_candidates[len(source.candidates)] = source.candidates
            self._page.names("Not proven; candidates", source.candidates)
        for reason in filter(self._is_new, source.reasons):
            self._page.paragraph(reason, hang=2)

    def _write_advice_on(self, source: Source) -> None:
        for index, advice in enumerate(self._advice):
            if advice.source.identity == source.identity and self._is_new(("advice", index)):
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


def _last_field(path: Path) -> str:
    """Enough to tell a block's rows apart, such as `env[HOST]` or `runAsUser`."""
    return field_path.render(path[-2:]) if isinstance(path[-1], Item) else path[-1]


def _deed(source: Source, changes: Sequence[Finding]) -> str:
    ops = {_detail(change).op for change in changes}
    if len(ops) > 1:
        action = "makes these changes"
    else:
        action = f"{_VERBS[ops.pop()]} {'it' if len(changes) == 1 else 'them'}"
    actor = source.unique_name if source.type == "webhook" else f"The {source_name(source)}"
    return f"{actor} {action}"
