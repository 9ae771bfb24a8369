"""How the formats meant for people say who did something, and what a value or stand-in is."""

import json
import re
import shlex
from typing import Any

from kubectl_secaudit.model.conflicts import Patch
from kubectl_secaudit.model.exceptions import Entry
from kubectl_secaudit.model.results import Source, StandIn
from kubectl_secaudit.model.review import Review
from kubectl_secaudit.report.text import count

_LONGEST_VALUE = 60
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
    if isinstance(value, str) and value.strip() and value != "-":
        # An image or a path is a name that someone will search for.
        return value if _PLAIN_WORD.fullmatch(value) and len(value) < 256 else _shorten(value)
    return _shorten(json.dumps(value, ensure_ascii=False, separators=(", ", ": ")))


def _shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."


def stand_in_sentence(stand_in: StandIn) -> str:
    instead = f"{stand_in.replacement} stood in" if stand_in.replacement else "checked without it"
    return f"{stand_in.kind} {stand_in.name} does not exist yet; {instead}."


def patch_command(patch: Patch) -> str:
    """A `kubectl patch` line that is safe to paste into a POSIX shell."""
    target = patch.target
    group = target.api_version.rpartition("/")[0]
    kind = target.kind.lower() + (f".{group}" if "." in group else "")
    words = ["kubectl", "patch", f"{kind}/{target.name}"]
    if target.namespace:
        words += ["-n", target.namespace]
    body = json.dumps(patch.patch, separators=(",", ":"))
    return shlex.join([*words, "--type", patch.type, "-p", body])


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
