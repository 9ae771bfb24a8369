"""The end of every command: apply the exceptions, print the report, give the exit code."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from kubectl_secaudit.cli import terminal
from kubectl_secaudit.model.phrases import count
from kubectl_secaudit.report.formats import TABLES, render

if TYPE_CHECKING:
    from kubectl_secaudit.model.exceptions import Entry
    from kubectl_secaudit.model.report import Report, Threshold


class Output:
    """Made before the run, so that a bad exceptions file stops it before any request."""

    def __init__(
        self,
        format: str,
        exceptions: Sequence[str],
        write_exceptions: str | None,
        fail_on: "Threshold" = "medium",
        strict: bool = False,
    ) -> None:
        self.format = format
        self._fail_on = fail_on
        self._strict = strict
        self._record_to = write_exceptions
        has_files = exceptions or write_exceptions is not None
        self._entries = _read_exceptions(exceptions, write_exceptions) if has_files else []

    def deliver(self, report: "Report", *, to_stderr: bool = False) -> int:
        from kubectl_secaudit.exception_files.match import apply_exceptions

        report = replace(report, fail_on=self._fail_on, strict=self._strict)
        report = apply_exceptions(report, self._entries)
        stream = sys.stderr if to_stderr else sys.stdout
        text = render(self.format, report, terminal.screen_of(stream))
        # Only a table is for this terminal; the rest are files, which are UTF-8 everywhere.
        terminal.write(text, stream, encoding=None if self.format in TABLES else "utf-8")
        if self.format == "diff":
            _tell_what_a_diff_cannot(report)
        if self._record_to is not None:
            _record(self._record_to, report)
        return report.exit_code


def _read_exceptions(paths: Sequence[str], record_to: str | None) -> "list[Entry]":
    from kubectl_secaudit.exception_files.read import read_entries
    from kubectl_secaudit.exception_files.write import read_existing
    from kubectl_secaudit.manifests.read import read_file

    files = {os.path.realpath(path): path for path in paths}
    entries = []
    if record_to is not None:
        # It need not exist yet, and it excuses nothing unless --exceptions names it too.
        recorded = read_entries(read_existing(record_to), record_to, terminal.warn)
        if files.pop(os.path.realpath(record_to), None):
            entries += recorded
    for path in files.values():
        entries += read_entries(read_file(path), path, terminal.warn)
    return entries


def _tell_what_a_diff_cannot(report: "Report") -> None:
    from kubectl_secaudit.report.assumptions import assumption_groups
    from kubectl_secaudit.report.summary import summary_line
    from kubectl_secaudit.report.wording import all_notes

    for group in assumption_groups(report):
        terminal.tell(str(group))
    for note in all_notes(report):
        terminal.tell(f"Note: {note}")
    terminal.tell(summary_line(report))


def _record(path: str, report: "Report") -> None:
    from kubectl_secaudit.exception_files.write import can_record, record

    findings = [finding for finding in report.all_findings() if finding.severity != "info"]
    added = record(path, filter(can_record, findings))
    terminal.tell(f"Added {count(added, 'entry', 'entries')} to {path}; use it with --exceptions.")
    if left := sum(not each.excepted and not can_record(each) for each in findings):
        terminal.warn(
            f"{count(left, 'finding')} not recorded: what is unchecked, demanded by a "
            "PolicyGroup or has no exact name is never recorded."
        )
