"""`-o junit`: one test case for each finding, and for each workload that has none."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from kubectl_secaudit.model.conflicts import Conflict
from kubectl_secaudit.model.field_path import parse
from kubectl_secaudit.model.findings import Finding, checked_in
from kubectl_secaudit.model.results import Subject
from kubectl_secaudit.model.review import Review
from kubectl_secaudit.report.document import reference
from kubectl_secaudit.report.summary import command_of, summary_line
from kubectl_secaudit.report.text import log_line
from kubectl_secaudit.report.wording import all_notes, finding_text, remarks_of


class _Case(NamedTuple):
    subject: Subject | None
    check: str
    # The child element that gives the verdict. With `system-out`, the case passes.
    verdict: str
    text: str
    finding: Finding | None = None


def render(review: Review) -> str:
    cases = sorted(_cases(review), key=lambda case: reference(case.subject) if case.subject else "")
    verdicts = Counter(case.verdict for case in cases)
    totals = {
        "name": f"kubectl secaudit {command_of(review)}",
        "tests": str(len(cases)),
        "failures": str(verdicts["failure"]),
        "errors": str(verdicts["error"]),
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, skipped=str(verdicts["skipped"]))
    seen: Counter[str] = Counter()
    suite.extend([_element(case, seen) for case in cases])
    notes = map(log_line, [*all_notes(review), summary_line(review)])
    ElementTree.SubElement(suite, "system-out").text = "\n".join(notes)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _cases(review: Review) -> Iterator[_Case]:
    with_case: set[Subject] = set()
    for finding in review.findings:
        verdict = "failure" if review.fails(finding) else "system-out"
        if finding.kind in ("unchecked", "gap"):
            verdict = "error"
        for subject in finding.subjects or (None,):
            text = finding_text(finding, subject, review.report)
            yield _Case(subject, _check(finding), verdict, text, finding)
        with_case.update(finding.subjects)
    for excepted in review.excepted:
        finding = excepted.finding
        for subject in finding.subjects:
            text = finding_text(finding, subject, review.report)
            text += f" Excepted: {excepted.entries[0].reason}"
            yield _Case(subject, _check(finding), "skipped", text, finding)
        with_case.update(finding.subjects)
    for checked in checked_in(review.report):
        if checked.subject not in with_case:
            yield _Case(checked.subject, "", "system-out", " ".join(remarks_of(checked)))


def _check(finding: Finding) -> str:
    place = finding.detail.volume.id if isinstance(finding.detail, Conflict) else finding.path
    return f"{finding.rule} {place or ''}".strip()


def _element(case: _Case, seen: Counter[str]) -> ElementTree.Element:
    name = log_line(f"{case.subject or 'cluster'}: {case.check}".removesuffix(": "))
    # CI systems merge cases of one name, which could hide a failure behind a pass.
    seen[name] += 1
    element = ElementTree.Element(
        "testcase",
        classname=log_line(reference(case.subject) if case.subject else "cluster"),
        name=name if seen[name] == 1 else f"{name} ({seen[name]})",
    )
    if case.subject and case.subject.origin:
        element.set("file", log_line(case.subject.origin.file))
        path = case.finding.path if case.finding else None
        element.set("line", str(case.subject.origin.line(parse(path or ""))))
    if case.text:
        child = ElementTree.SubElement(element, case.verdict)
        child.text = log_line(case.text)
        if case.verdict != "system-out":
            child.set("message", child.text)
        if case.finding and case.verdict in ("failure", "error"):
            child.set("type", log_line(case.finding.rule))
    return element
