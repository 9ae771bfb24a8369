"""How the formats meant for people say who did something, and what a value or stand-in is."""

import json
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Any

from kubectl_secaudit.model.changes import Advice, Change, DiffReport, ProbeReport
from kubectl_secaudit.model.conflicts import Conflict, Patch
from kubectl_secaudit.model.exceptions import Entry
from kubectl_secaudit.model.findings import Checked, Finding, Report, checked_in
from kubectl_secaudit.model.results import Source, StandIn, Subject
from kubectl_secaudit.model.review import Review
from kubectl_secaudit.report.text import count

_LONGEST_VALUE = 52
_SOURCE_NOUNS = {
    "webhook": "webhook",
    "admission-policy": "admission policy",
    "feature-gate": "feature gate",
    "unknown-field": "unknown field",
    "builtin": "built-in",
    "unknown": "unknown",
}
_PROOFS = {
    "replay": "proven by replay",
    "audit-log": "proven by the audit log",
    "elimination": "proven by elimination",
    "server": "as the server reports",
}
_PLAIN_WORD = re.compile(r"[\w./:@-]+", re.ASCII)
_REFUSED_NAME = re.compile(r'(?<=\w) "[^"\s]*"(?= is (?:forbidden|invalid): )')


def source_name(source: Source) -> str:
    """Short enough for a table's cell."""
    if source.name:
        return f"{_SOURCE_NOUNS[source.type]} {source.name}"
    if source.candidates:
        return f"unproven ({count(len(source.candidates), 'candidate')})"
    return _SOURCE_NOUNS[source.type]


def proof_of(source: Source) -> str | None:
    return _PROOFS.get(source.evidence) if source.name else None


def source_sentence(source: Source) -> str:
    """Who did it and how that is known, or else who could have."""
    if proof := proof_of(source):
        return f"By {source_name(source)} ({proof})."
    if source.candidates:
        return f"Source not proven; candidates: {', '.join(source.candidates)}."
    return f"Source: {source_name(source)}."


def short_value(value: Any) -> str:
    """A value for a table's cell. A long one loses its end."""
    if value is None:
        return "-"
    if isinstance(value, dict) and list(value) == ["type"]:
        value = value["type"]
    elif isinstance(value, dict) and isinstance(value.get("image"), str):
        # A whole container, whose name is in the path.
        return f"{{image: {short_value(value['image'])}, ...}}"
    if isinstance(value, str) and value.strip() and value != "-":
        # An image or a path is a name that someone will search for.
        return value if _PLAIN_WORD.fullmatch(value) and len(value) < 256 else _shorten(value)
    return _shorten(json.dumps(value, ensure_ascii=False, separators=(", ", ": ")))


def _shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."


def stand_in_sentence(first: StandIn, *alike: StandIn) -> str:
    """For stand-ins of one kind and one replacement."""
    names = ", ".join(stand_in.name for stand_in in (first, *alike))
    instead = f"{first.replacement} stood in" if first.replacement else "none was used"
    return f"{first.kind} {names} {'do' if alike else 'does'} not exist yet; {instead}."


def patch_command(patch: Patch, kubectl_flags: Sequence[str] = ()) -> str:
    """A `kubectl patch` line that is safe to paste into a POSIX shell."""
    target = patch.target
    group = target.api_version.rpartition("/")[0]
    kind = target.kind.lower() + (f".{group}" if "." in group else "")
    words = ["kubectl", "patch", f"{kind}/{target.name}"]
    if target.namespace:
        words += ["-n", target.namespace]
    body = json.dumps(patch.patch, separators=(",", ":"))
    return shlex.join([*words, *kubectl_flags, "--type", patch.type, "-p", body])


def run_notes(review: Review) -> list[str]:
    """What a reader should know about the run as a whole."""
    coverage = review.report.coverage
    notes = list(coverage.notes)
    if skipped := coverage.without_template:
        notes.append(
            f"Not checked, since there is no pod template in {count(len(skipped), 'input')} "
            f"that may make pods: {', '.join(map(str, skipped))}."
        )
    return notes


def remarks_of(checked: Checked) -> list[str]:
    """What a reader should know about one workload."""
    return [*map(stand_in_sentence, checked.outcome.stand_ins), *checked.outcome.notes]


def all_notes(review: Review) -> list[str]:
    """Each distinct remark of a run once, for formats that have no place for them by workload."""
    remarks = (remark for checked in checked_in(review.report) for remark in remarks_of(checked))
    return [*dict.fromkeys(remarks), *run_notes(review), *exception_warnings(review)]


def finding_sentences(finding: Finding) -> str:
    """What was found and who did it, for formats that show each finding alone."""
    if finding.kind in ("denied", "unchecked", "gap"):
        verdict = "Denied" if finding.kind == "denied" else "Not checked"
        code = f" ({finding.reason_code})" if finding.reason_code else ""
        return f"{verdict}{code}: {finding.message}"
    parts = [
        finding.message if finding.message.endswith((".", "!", "?")) else f"{finding.message}."
    ]
    if finding.source:
        parts.append(source_sentence(finding.source))
    if isinstance(finding.detail, Conflict):
        volume = finding.detail.volume
        parts.append(f"Volume: {', '.join(volume.claims) or volume.id}.")
    return " ".join(parts)


def without_refused_name(text: str) -> str:
    """The server names the pod in a refusal, which would make one cause look like hundreds."""
    return _REFUSED_NAME.sub("", text)


def finding_place(finding: Finding) -> str | None:
    """The field, and for a change what became of it."""
    change = finding.detail
    return f"{change.path} {change.op}" if isinstance(change, Change) else finding.path


def fix_for(finding: Finding, report: Report) -> str | None:
    if isinstance(finding.detail, Conflict):
        return finding.detail.fix.summary if finding.detail.fix else None
    if finding.source and isinstance(report, DiffReport | ProbeReport):
        return next((each.fix for each in advice_on(finding.source, report.advice)), None)
    return None


def advice_on(source: Source, advice: Iterable[Advice]) -> list[Advice]:
    return [a for a in advice if (a.source.type, a.source.name) == (source.type, source.name)]


def finding_text(finding: Finding, subject: Subject | None, report: Report) -> str:
    """A whole finding on one line."""
    lead = ": ".join(str(part) for part in (subject, finding_place(finding)) if part)
    fix = fix_for(finding, report)
    parts = (lead and f"{lead}.", finding_sentences(finding), fix and f"Fix: {fix}")
    return " ".join(filter(None, parts))


def exception_warnings(review: Review) -> list[str]:
    return [
        *(f"{_entry_name(entry)} expired on {entry.expires}." for entry in review.expired),
        *(f"{_entry_name(entry)} is unused: it matched nothing." for entry in review.unused),
        *(
            f"{_entry_name(entry)} is not applied: a PolicyGroup demands what it matches."
            for entry in review.overruled
        ),
    ]


def _entry_name(entry: Entry) -> str:
    globs = ", ".join(f"{matcher}: {glob}" for matcher, glob in entry.globs.items())
    return f"The exception at {entry.file}:{entry.line} ({globs})"
