"""`-o sarif`: SARIF 2.1.0, for code scanning."""

import hashlib
import json
import re
from collections import Counter
from pathlib import Path
from urllib.parse import quote

from kubectl_secaudit import __version__
from kubectl_secaudit.model.checks import RULES
from kubectl_secaudit.model.conflicts import Conflict
from kubectl_secaudit.model.field_path import parse
from kubectl_secaudit.model.findings import Finding
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.results import SEVERITY_RANK, Subject
from kubectl_secaudit.model.review import Review
from kubectl_secaudit.model.violations import AuditReport
from kubectl_secaudit.report.document import reference
from kubectl_secaudit.report.grouping import grouped
from kubectl_secaudit.report.summary import command_of, counts_of
from kubectl_secaudit.report.text import json_text, one_line
from kubectl_secaudit.report.wording import all_notes, finding_text

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_LEVELS = {"high": "error", "medium": "warning", "low": "note", "info": "note"}
# GitHub ranks security alerts by this score.
_SCORES = {"high": "8.0", "medium": "5.0", "low": "2.0", "info": "0.0"}
_MOST_RELATED = 100
# A SARIF message takes `[text](target)` for a link and `{0}` for a placeholder.
_LINK_OR_TAG = re.compile(r"(?<=\])(?=\()|(?<=<)(?=[A-Za-z/!?])")
_PLACEHOLDER = re.compile(r"\{\d+\}")
_NEXT_STEPS = {
    "change": "Upgrade or reconfigure the source of the change, or keep the workload from it.",
    "conflict": "Give the pods one SELinux level; `kubectl secaudit selinux` prints the patches.",
    "violation": "Change the field in the template, or else the source that introduces it.",
    "denied": "Remove the cause that the server gives; until then no new pod can start.",
    "unchecked": "Remove the cause that the message gives, and run the check again.",
}


def render(review: Review) -> str:
    by_rule = sorted(grouped(review.findings, lambda each: each.rule), key=lambda f: f[0].rule)
    indexes = {findings[0].rule: index for index, findings in enumerate(by_rule)}
    descriptions = {rule.id: rule.description for rule in RULES}
    if isinstance(review.report, AuditReport):
        descriptions |= {f"{p.pack}/{p.name}": p.description for p in review.report.policies}
    seen: Counter[str] = Counter()
    driver = {
        "name": "kubectl-secaudit",
        "version": __version__,
        "rules": [_rule(findings, descriptions.get(findings[0].rule)) for findings in by_rule],
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [_invocation(review)],
        "results": [_result(each, review, indexes[each.rule], seen) for each in review.findings],
        "properties": {"command": command_of(review), "summary": counts_of(review)},
    }
    return json_text({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _message(text: str) -> Json:
    unlinked = _LINK_OR_TAG.sub(" ", one_line(text))
    return {"text": _PLACEHOLDER.sub(r"{\g<0>}", unlinked)}


def _level(finding: Finding) -> str:
    is_advisory = finding.kind == "violation" and finding.severity == "low"
    return "warning" if is_advisory else _LEVELS[finding.severity]


def _rule(findings: list[Finding], description: str | None) -> Json:
    worst = max(findings, key=lambda finding: SEVERITY_RANK[finding.severity])
    description = description or f"The policy {worst.rule} must hold."
    next_step = _NEXT_STEPS.get(worst.kind, _NEXT_STEPS["unchecked"])
    return {
        "id": one_line(worst.rule),
        "shortDescription": _message(worst.rule),
        "fullDescription": _message(description),
        "help": _message(f"{description} {next_step}"),
        "defaultConfiguration": {"level": _level(worst)},
        "properties": {"tags": ["security"], "security-severity": _SCORES[worst.severity]},
    }


def _invocation(review: Review) -> Json:
    # An accepted reasonCode gives no result, but that workload was still not checked.
    excused = [each.finding for each in review.excepted if each.finding.kind == "unchecked"]
    failed = [each for each in review.findings if each.kind in ("unchecked", "gap")]
    notifications = [
        *(("error", _text(finding, review)) for finding in failed),
        *(("warning", _text(finding, review)) for finding in excused),
        *(("note", note) for note in all_notes(review)),
    ]
    return {
        "executionSuccessful": not failed,
        "exitCode": review.exit_code,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(text)} for level, text in notifications
        ],
    }


def _primary_first(finding: Finding) -> list[Subject]:
    """A conflict's workloads, with those that have a file to point at first."""
    return sorted(finding.subjects, key=lambda subject: subject.origin is None)


def _text(finding: Finding, review: Review) -> str:
    return finding_text(finding, next(iter(_primary_first(finding)), None), review.report)


def _result(finding: Finding, review: Review, rule_index: int, seen: Counter[str]) -> Json:
    locations = [_location(s, finding.path) for s in _primary_first(finding)[: _MOST_RELATED + 1]]
    fingerprint = _fingerprint(finding)
    seen[fingerprint] += 1
    result = {
        "ruleId": one_line(finding.rule),
        "ruleIndex": rule_index,
        "level": _level(finding),
        "message": _message(_text(finding, review)),
        "locations": locations[:1] or [{"logicalLocations": [{"name": "cluster"}]}],
        "partialFingerprints": {"secaudit/v1": f"{fingerprint}:{seen[fingerprint]}"},
    }
    if locations[1:]:
        result["relatedLocations"] = [
            {"id": n, **place} for n, place in enumerate(locations[1:], 1)
        ]
    return result


def _fingerprint(finding: Finding) -> str:
    """From what was found in which object, and never from where in a file that stands."""
    if isinstance(finding.detail, Conflict):
        identity = list(finding.detail.volume.claims or [finding.detail.volume.id])
    else:
        identity = [reference(subject) for subject in finding.subjects]
    parts = [finding.rule, identity, finding.path, finding.reason_code]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _location(subject: Subject, path: str | None) -> Json:
    logical = {
        "name": one_line(subject.name),
        "fullyQualifiedName": one_line(reference(subject)),
        "kind": "resource",
    }
    location: Json = {"logicalLocations": [logical]}
    if subject.origin:
        location["physicalLocation"] = {
            "artifactLocation": {"uri": _uri(subject.origin.file)},
            "region": {"startLine": subject.origin.line(parse(path or ""))},
        }
    return location


def _uri(file: str) -> str:
    """Relative to the working directory where it can be, which is how code scanning finds it."""
    if file.startswith("<") and file.endswith(">"):
        return quote(file[1:-1], errors="surrogateescape")
    path = Path(file)
    if path.is_absolute():
        if not path.is_relative_to(Path.cwd()):
            return path.as_uri()
        path = path.relative_to(Path.cwd())
    return quote(path.as_posix(), errors="surrogateescape")
