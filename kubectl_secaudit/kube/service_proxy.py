"""The API path that reaches a webhook's Service.

This is the only POST without `dryRun`, and its parts come from the cluster. So each part must
match a narrow pattern; none is escaped or cleaned up.
"""

import re

from kubectl_secaudit.kube.errors import WebhookCallError
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
# No segment is empty or starts with a dot.
_PATH = r"(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*/?"


def proxy_path(service: Json) -> str:
    """`service` is a webhook's `clientConfig.service`."""
    namespace, name = service.get("namespace"), service.get("name")
    port, path = service.get("port", 443), service.get("path") or "/"
    is_safe = (
        _matches(_LABEL, namespace)
        and _matches(_LABEL, name)
        and _matches(_PATH, path)
        and type(port) is int
        and 0 < port < 65536
    )
    if not is_safe:
        raise WebhookCallError(
            "The webhook was not called, as its Service's name, port or path is not a plain one; "
            "use --audit-log instead.",
            ReasonCode.INVALID,
        )
    return f"/api/v1/namespaces/{namespace}/services/https:{name}:{port}/proxy{path}"


def _matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None
