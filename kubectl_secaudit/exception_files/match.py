"""Decides which findings the entries of exceptions files cover."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime, timezone

from kubectl_secaudit.exception_files.released_wording import released_wording
from kubectl_secaudit.model.exceptions import Entry
from kubectl_secaudit.model.field_path import is_container
from kubectl_secaudit.model.finding import Finding
from kubectl_secaudit.model.report import Report
from kubectl_secaudit.model.results import Subject


def apply_exceptions(report: Report, entries: Sequence[Entry], today: date | None = None) -> Report:
    """Mark the findings that the entries excuse, and list the entries that excuse nothing."""
    if not entries:
        return report
    today = today or datetime.now(timezone.utc).date()
    current = [entry for entry in entries if not entry.has_expired(today)]
    index = EntryIndex(current)
    used: set[Entry] = set()
    overruled: set[Entry] = set()

    def excusing(finding: Finding) -> tuple[Entry, ...]:
        by_subject = [index.covering(finding, subject) for subject in finding.subjects]
        matched = tuple(dict.fromkeys(entry for found in by_subject for entry in found))
        if finding.policy_groups:
            overruled.update(matched)
            return ()
        used.update(matched)
        return matched if all(by_subject) else ()

    report = report.with_excepted(excusing)
    idle = [entry for entry in current if entry not in used]
    return replace(
        report,
        expired_entries=tuple(entry for entry in entries if entry.has_expired(today)),
        unused_entries=tuple(entry for entry in idle if entry not in overruled),
        overruled_entries=tuple(entry for entry in idle if entry in overruled),
    )


class EntryIndex:
    """Entries by workload, since a recorded file has about as many as there are findings."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries: defaultdict[tuple[str, str], list[Entry]] = defaultdict(list)
        for entry in entries:
            namespace = entry.globs.get("namespace", "*")
            name = entry.globs.get("workload", "*").rpartition("/")[2]
            self._entries[
                "*" if "*" in namespace else namespace, "*" if "*" in name else name
            ].append(entry)

    def covering(self, finding: Finding, subject: Subject) -> list[Entry]:
        return [
            entry
            for namespace in (namespace_of(subject), "*")
            for name in (subject.name, "*")
            for entry in self._entries.get((namespace, name), ())
            if _covers(entry, finding, subject)
        ]


def namespace_of(subject: Subject) -> str:
    return subject.name if subject.kind == "Namespace" else subject.namespace


def _covers(entry: Entry, finding: Finding, subject: Subject) -> bool:
    # Accepting a workload's findings does not accept that it is denied or unchecked.
    if ("reasonCode" in entry.globs) != (finding.status is not None):
        return False
    return all(
        any(value and matches(glob, value) for value in _values(matcher, glob, finding, subject))
        for matcher, glob in entry.globs.items()
    )


def _values(matcher: str, glob: str, finding: Finding, subject: Subject) -> Sequence[str | None]:
    """The texts that a matcher's glob is tried on. With no slash, it sees no prefix."""
    path = finding.path or ()
    match matcher:
        case "workload" if "/" in glob:
            return [f"{kind}/{subject.name}" for kind in (subject.kind, subject.kind.lower())]
        case "container" if is_container(path[:3]):
            return [path[2]]
        case "volume" if finding.volume:
            return [finding.volume.id, *finding.volume.claims]
        case "policy":
            return [finding.check.id if "/" in glob else finding.check.id.rpartition("/")[2]]
        case "source" if finding.source and "/" in glob:
            return [finding.source.qualified_name, finding.source.name]
        case "source" if finding.source:
            return [finding.source.name]
        case "path":
            return [finding.path_text]
        case "message":
            message = finding.message.strip()
            return [message, released_wording(finding.former_message or message)]
    plain = {
        "namespace": namespace_of(subject),
        "workload": subject.name,
        "template": subject.template,
        "reasonCode": finding.reason_code,
    }
    return [plain.get(matcher)]


def matches(glob: str, text: str) -> bool:
    """Only `*` is special. No regular expression, so no glob can make this slow."""
    if "*" not in glob:
        return glob == text
    first, *middle, last = glob.split("*")
    position, end = len(first), len(text) - len(last)
    if position > end or not text.startswith(first) or not text.endswith(last):
        return False
    for part in middle:
        position = text.find(part, position, end)
        if position < 0:
            return False
        position += len(part)
    return True
