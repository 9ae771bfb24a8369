"""Pod Security as a namespace's labels and the server's refusals spell it."""

from typing import TYPE_CHECKING

from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json

if TYPE_CHECKING:
    from kubectl_secaudit.apiserver.podsecurity.evaluate import Failure

LABEL_PREFIX = "pod-security.kubernetes.io/"


def failed_checks(pod: Json, level: str, version: str) -> list["Failure"]:
    from kubectl_secaudit.apiserver.podsecurity.evaluate import evaluate, parse_version

    if level not in ("baseline", "restricted"):
        return []
    try:
        pinned = parse_version(version)
    except InputError:
        pinned = None  # As the server reads a label that it cannot parse.
    return evaluate(pod, level, pinned)
