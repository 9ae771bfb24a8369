"""Findings that a team has accepted, and which findings an entry covers."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.conflicts import Conflict
from kubectl_secaudit.model.findings import Finding
from kubectl_secaudit.model.objects import CONTAINER_LISTS
from kubectl_secaudit.model.results import Subject

API_VERSION = "secaudit.dev/v1alpha1"
KIND = "Exceptions"
MATCHERS = (
    "namespace",
    "workload",
    "container",
    "path",
    "volume",
    "policy",
    "source",
    "message",
    "reasonCode",
)


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    """It covers a finding when every one of its globs matches."""

    # By the names in MATCHERS.
    globs: dict[str, str]
    reason: str
    # The last day on which it holds.
    expires: date | None = None
    file: str = ""
    line: int = 0

    def has_expired(self, today: date) -> bool:
        return self.expires is not None and self.expires < today

    def covers(self, finding: Finding, subject: Subject) -> bool:
        if not self._is_meant_for(finding):
            return False
        return all(
            any(matches(glob, value) for value in _values(matcher, glob, finding, subject))
            for matcher, glob in self.globs.items()
        )

    def _is_meant_for(self, finding: Finding) -> bool:
        """Accepting a workload's findings does not accept that it cannot start or be checked."""
        return ("reasonCode" in self.globs) == (finding.kind in ("denied", "unchecked"))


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
            if entry.covers(finding, subject)
        ]


def namespace_of(subject: Subject) -> str:
    return subject.name if subject.kind == "Namespace" else subject.namespace


def _values(matcher: str, glob: str, finding: Finding, subject: Subject) -> list[str]:
    """What a matcher's glob is tried on. A glob with no slash never sees a kind or a pack."""
    values: list[str | None]
    match matcher:
        case "namespace":
            values = [namespace_of(subject)]
        case "workload" if "/" in glob:
            values = [f"{kind}/{subject.name}" for kind in (subject.kind, subject.kind.lower())]
        case "workload":
            values = [subject.name]
        case "container":
            values = [_container_in(finding.path)]
        case "volume" if isinstance(finding.detail, Conflict):
            values = [finding.detail.volume.id, *finding.detail.volume.claims]
        case "policy":
            values = [finding.rule if "/" in glob else finding.rule.rpartition("/")[2]]
        case "source" if finding.source:
            values = [finding.source.name]
        case _:
            plain = {
                "path": finding.path,
                "message": finding.message.strip(),
                "reasonCode": finding.reason_code,
            }
            values = [plain.get(matcher)]
    return [value for value in values if value]


def _container_in(path: str | None) -> str | None:
    try:
        steps = field_path.parse(path or "")
    except ValueError:
        return None
    return steps[2] if len(steps) > 2 and steps[1] in CONTAINER_LISTS else None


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
