"""The formats of `-o`. Each is a module with a `render`, imported when it is asked for."""

import importlib
from typing import TYPE_CHECKING

from kubectl_secaudit.report.text import Screen

if TYPE_CHECKING:
    from kubectl_secaudit.model.review import Review

FORMATS = {
    "table": "table",
    "json": "as_json",
    "yaml": "as_yaml",
    "diff": "unified",
    "sarif": "sarif",
    "junit": "junit",
    "markdown": "markdown",
}


def render(name: str, review: "Review", screen: Screen) -> str:
    module = importlib.import_module(f"kubectl_secaudit.report.{FORMATS[name]}")
    text: str = module.render(review, screen) if name == "table" else module.render(review)
    return text
