"""`-o wide`: the table with every row and every name."""

from kubectl_secaudit.model.report import Report
from kubectl_secaudit.report.table.page import Page
from kubectl_secaudit.report.table.render import write_report
from kubectl_secaudit.report.text import Screen


def render(report: Report, screen: Screen) -> str:
    page = Page(screen, is_wide=True)
    write_report(page, report)
    return page.text()
