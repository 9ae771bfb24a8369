"""`-o json`."""

from kubectl_secaudit.model.review import Review
from kubectl_secaudit.report.document import document_of
from kubectl_secaudit.report.text import json_text


def render(review: Review) -> str:
    return json_text(document_of(review))
