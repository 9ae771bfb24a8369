"""Lists changes, and explains each cause only once."""

from collections.abc import Sequence

from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.details import Advice
from kubectl_secaudit.model.field_path import Item, Path
from kubectl_secaudit.model.finding import Finding
from kubectl_secaudit.model.phrases import first_of
from kubectl_secaudit.model.results import Source
from kubectl_secaudit.report.ranking import is_minor
from kubectl_secaudit.report.rows import Row, change_of, ordered_rows, rows_of
from kubectl_secaudit.report.table.page import Page
from kubectl_secaudit.report.text import grouped, some_of
from kubectl_secaudit.report.wording import (
    advice_for,
    fix_of,
    open_doubts,
    proof_of,
    source_label,
    source_name,
)

_MOST_FIELDS_IN_A_LABEL = 3
_VERBS = {"removed": "removes", "changed": "changes", "added": "adds", "moved": "reorders"}


class ChangeWriter:
    def __init__(self, page: Page, advice: Sequence[Advice] = (), *, indent: int = 2) -> None:
        self._page = page
        self._advice = advice
        self._indent = indent
        self._said: set[object] = set()
        self._last_candidates: dict[int, tuple[str, ...]] = {}

    def write(self, changes: Sequence[Finding], *, sent_as: str = "TEMPLATE") -> None:
        rows = ordered_rows(changes)
        self._write_table(rows, sent_as)
        ordered = {id(change): change for _, change in rows if change.severity != "info"}
        by_source = grouped(ordered.values(), lambda change: change.source)
        for same_source in by_source:
            source = same_source[0].source
            # Advice belongs beside the harm, and not beside the source's harmless additions.
            harmful = [change for change in same_source if not is_minor(change)]
            if harmful or same_source is by_source[0]:
                self._page.blank()
            self._write_consequences(same_source, labelled=len(rows) > 1)
            if source:
                self._write_source(source, _deed(same_source, alone=len(by_source) == 1))
            self._write_fixes(harmful)

    def _write_table(self, rows: Sequence[tuple[Row, Finding]], sent_as: str) -> None:
        lines = [
            ["SEVERITY", "CHANGE", "FIELD", sent_as, "ADMITTED", "BY"],
            *(_cells(row, change) for row, change in rows),
        ]
        if all(row.op == "added" for row, _ in rows):
            lines = [[*line[:3], *line[4:]] for line in lines]
        keep = 3
        if any(change.level != change.severity for _, change in rows):
            # In `audit` the level stands above the table, with the policy.
            lines, keep = [line[1:] for line in lines], 2
        self._page.table(lines[0], lines[1:], self._indent, keep)

    def _say(self, text: str) -> None:
        self._page.paragraph(text, self._indent, hang=2)

    def _is_new(self, remark: object) -> bool:
        is_new = remark not in self._said
        self._said.add(remark)
        return is_new

    def _write_consequences(self, changes: Sequence[Finding], *, labelled: bool) -> None:
        for alike in grouped(changes, _consequence):
            if self._is_new(sentence := _consequence(alike[0])):
                fields = list(dict.fromkeys(_last_field(change.path or ()) for change in alike))
                label = f"{first_of(fields, _MOST_FIELDS_IN_A_LABEL)}: "
                names_itself = alike[0].change_check is ChangeCheck.CONTAINER_INJECTED
                self._say(label + sentence if labelled and not names_itself else sentence)
        for change in changes:
            detail = change_of(change)
            if detail and (adder := detail.added_by) and self._is_new((change.path, adder)):
                sentence = f"{change.path_text} was put there by {source_name(adder)}."
                self._say(" ".join([sentence, *open_doubts(adder)]))

    def _write_source(self, source: Source, deed: str) -> None:
        if proof := proof_of(source):
            # A doubt is repeated in each block, since it may hold for some workloads only.
            if self._is_new(source.identity) or source.reasons:
                actor = source.unique_name if source.type == "webhook" else None
                sentence = f"{actor or f'The {source_name(source)}'} {deed} ({proof})."
                self._say(" ".join([sentence, *source.reasons]))
            return
        if source.candidates != self._last_candidates.get(len(source.candidates), ()):
            # The table only counts them, so a count stands for the last list of that length.
            self._last_candidates[len(source.candidates)] = source.candidates
            self._page.names("Not proven; candidates", source.candidates, self._indent)
        for reason in filter(self._is_new, source.reasons):
            self._say(reason)

    def _write_fixes(self, changes: Sequence[Finding]) -> None:
        """Each fix once, beside the first change that it is for."""
        for change in changes:
            fix = fix_of(change)
            if advice := advice_for(change, self._advice):
                if self._is_new(("advice", advice.source.identity)):
                    self._write_advice(advice)
            elif fix and self._is_new(("fix", fix.summary)):
                self._say(f"Fix: {fix.summary}")

    def _write_advice(self, advice: Advice) -> None:
        if advice.diagnosis:
            self._page.paragraph(advice.diagnosis, hang=2)
        if advice.fields_at_risk:
            # The shortest paths are the pod's own fields, which the most people use.
            self._page.names("Also at risk", some_of(sorted(advice.fields_at_risk, key=len)))
        self._page.paragraph(f"Fix: {advice.loss_fix}", hang=2)
        if advice.exclusion:
            self._page.paragraph("To exclude these pods, give it this selector:")
            self._page.yaml(advice.exclusion, indent=4)


def _cells(row: Row, change: Finding) -> list[str]:
    by = source_label(change.source) if change.source else "-"
    if open_doubts(change.source):
        by += " (see below)"
    return [change.severity, row.op, field_path.render(row.path), row.before, row.after, by]


def _consequence(change: Finding) -> str:
    """Its message. What needs action also gets the id to look up, or to put in an exception."""
    if is_minor(change) or not change.change_check:
        return change.message
    return f"{change.message} [check: {', '.join(change.check_ids)}]"


def _last_field(path: Path) -> str:
    """Enough to tell a block's rows apart, such as `env[HOST]` or `runAsUser`."""
    return field_path.render(path[-2:]) if isinstance(path[-1], Item) else path[-1]


def _deed(changes: Sequence[Finding], *, alone: bool) -> str:
    """What one source does. `alone` says that the table has no rows of any other."""
    rows = sum(len(rows_of(change)) for change in changes)
    if not alone and all(map(is_minor, changes)):
        return f"makes {rows} of these changes"
    ops = {detail.op for detail in map(change_of, changes) if detail}
    if len(ops) > 1:
        return "makes these changes"
    return f"{_VERBS[ops.pop()]} {'it' if rows == 1 else 'them'}"
