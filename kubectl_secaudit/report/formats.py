"""The formats of `-o`. Each is a module with a `render(report, screen)`."""

import importlib
from typing import TYPE_CHECKING

from kubectl_secaudit.report.text import Screen

if TYPE_CHECKING:
    from kubectl_secaudit.model.report import Report

# --help and completion read these names, so a module is imported only when it is asked for.
FORMATS = {
    "table": "table.render",
    "wide": "table.wide",
    "json": "as_json",
    "yaml": "as_yaml",
    "diff": "unified",
    "sarif": "sarif",
    "junit": "junit",
    "markdown": "markdown",
}
TABLES = ("table", "wide")


def render(name: str, report: "Report", screen: Screen) -> str:
    module = importlib.import_module(f"kubectl_secaudit.report.{FORMATS[name]}")
    text: str = module.render(report, screen)
    return text
