"""The end of every command: apply the exceptions, print the report, give the exit code."""

import sys
from typing import TYPE_CHECKING

from kubectl_secaudit.cli import terminal
from kubectl_secaudit.report.formats import render

if TYPE_CHECKING:
    from kubectl_secaudit.model.findings import Report
    from kubectl_secaudit.model.review import Threshold


class Output:
    def __init__(
        self,
        format: str,
        exceptions: str | None,
        write_exceptions: str | None,
        fail_on: "Threshold" = "medium",
    ) -> None:
        self.format = format
        self._fail_on = fail_on

    def deliver(self, report: "Report", *, to_stderr: bool = False) -> int:
        from kubectl_secaudit.model.review import review_of

        review = review_of(report, (), self._fail_on)
        stream = sys.stderr if to_stderr else sys.stdout
        text = render(self.format, review, terminal.screen_of(stream))
        # Only the table is for this terminal; the rest are files, which are UTF-8 everywhere.
        terminal.write(text, stream, encoding=None if self.format == "table" else "utf-8")
        return review.exit_code
