"""`-o markdown`: a pull-request comment, with the worst findings first."""

import re
from collections.abc import Iterator, Sequence

from kubectl_secaudit.model.conflicts import Conflict, SELinuxReport
from kubectl_secaudit.model.findings import Finding
from kubectl_secaudit.model.results import SEVERITY_RANK
from kubectl_secaudit.model.review import Review
from kubectl_secaudit.model.violations import Violation
from kubectl_secaudit.report.document import reference
from kubectl_secaudit.report.grouping import grouped
from kubectl_secaudit.report.summary import command_of, summary_line
from kubectl_secaudit.report.text import count, escape, log_line
from kubectl_secaudit.report.wording import (
    all_notes,
    finding_place,
    finding_sentences,
    fix_for,
    patch_command,
    without_refused_name,
)

# In bytes. Together they stay well under the 65,536 characters of a GitHub comment.
_ROOM_FOR_FINDINGS = 45_000
_ROOM_FOR_FIXES = 8_000
_ROOM_FOR_NOTES = 6_000
_LONGEST_TEXT = 1_000
_MOST_NAMED = 10

_VERDICTS = ("passed", "failed", "incomplete")
_TABLE_HEAD = "| Level | Workload | Policy | Field | Finding |\n|---|---|---|---|---|"
# No escape stops a forge from making a mention, reference, link or emoji of these; code does.
_LIVE_WORD = re.compile(r"@|[#!]\d|GH-\d|://|www\.|:[\w+-]+:|[\[\]]", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*_~|$#!]")
_UNSAFE_IN_CODE = re.compile(r"[`|<>]|(?<=\])\(")
_LIST_MARKER = re.compile(r"^(\d*)(?=[-+.)=])")


def render(review: Review) -> str:
    findings = sorted(review.findings, key=lambda finding: -SEVERITY_RANK[finding.severity])
    rows = grouped(findings, lambda f: (_level(f), f.rule, finding_place(f), _sentences(f)))
    fixes = dict.fromkeys(filter(None, ("\n".join(_fix_lines(f, review)) for f in findings)))
    notes = [f"- {_prose(note)}" for note in all_notes(review)]
    sections = [
        f"### kubectl secaudit {command_of(review)}: {_VERDICTS[review.exit_code]}",
        summary_line(review),
        *_section(_TABLE_HEAD, [_row(alike) for alike in rows], _ROOM_FOR_FINDINGS, "row"),
        *_section("**Fixes**\n", list(fixes), _ROOM_FOR_FIXES, "item"),
        *_section("**Notes**\n", notes, _ROOM_FOR_NOTES, "note"),
    ]
    return "\n\n".join(sections) + "\n"


def _section(head: str, lines: Sequence[str], room: int, noun: str) -> Iterator[str]:
    shown = []
    for line in lines:
        room -= len(line.encode()) + 1
        if room < 0:
            break
        shown.append(line)
    if lines:
        yield "\n".join([head, *shown])
    if cut := len(lines) - len(shown):
        yield f"_{count(cut, f'more {noun}')} cut to fit a comment; `-o json` has everything._"


def _level(finding: Finding) -> str:
    if isinstance(finding.detail, Violation):
        return finding.detail.enforcement_level
    if finding.kind in ("change", "conflict"):
        return finding.severity
    return "denied" if finding.kind == "denied" else "unchecked"


def _sentences(finding: Finding) -> str:
    return without_refused_name(finding_sentences(finding))


def _row(alike: Sequence[Finding]) -> str:
    first = alike[0]
    subjects = list(dict.fromkeys(subject for finding in alike for subject in finding.subjects))
    names = [_code(reference(subject)) for subject in subjects[:_MOST_NAMED]]
    if more := len(subjects) - len(names):
        names.append(f"and {more} more")
    place = finding_place(first)
    cells = (
        _level(first),
        ", ".join(names),
        _code(first.rule),
        _code(place) if place else "",
        _prose(_sentences(first)),
    )
    return f"| {' | '.join(cells)} |"


def _fix_lines(finding: Finding, review: Review) -> Iterator[str]:
    if summary := fix_for(finding, review.report):
        name = finding.source and finding.source.name
        yield f"- {_code(name)}: {_prose(summary)}" if name else f"- {_prose(summary)}"
    if isinstance(finding.detail, Conflict) and (fix := finding.detail.fix):
        yield from (f"  - {_prose(caution)}" for caution in fix.cautions)
        for edit in fix.edits[:_MOST_NAMED]:
            yield f"  - {_code(reference(edit.target))}: {_prose(edit.instruction)}"
        flags = review.report.kubectl_flags if isinstance(review.report, SELinuxReport) else ()
        for patch in fix.patches[:_MOST_NAMED]:
            # One line that starts with `kubectl` can never close its fence.
            yield f"  ```sh\n  {log_line(patch_command(patch, flags))}\n  ```"
        if cut := len(fix.edits[_MOST_NAMED:]) + len(fix.patches[_MOST_NAMED:]):
            yield f"  - {count(cut, 'more step')} cut; `-o json` has them all."


def _clipped(text: str) -> str:
    return log_line(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]} (cut)")


def _code(text: str) -> str:
    return f"`{_UNSAFE_IN_CODE.sub(lambda found: escape(found[0]), _clipped(text))}`"


def _prose(text: str) -> str:
    words = (_code(w) if _LIVE_WORD.search(w) else _escaped(w) for w in _clipped(text).split())
    return _LIST_MARKER.sub(r"\1\\", " ".join(words))


def _escaped(word: str) -> str:
    entities = word.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKUP.sub(r"\\\g<0>", entities)
