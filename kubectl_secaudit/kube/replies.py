"""Tells the API server's own answers from a fault, or from a page by something in front of it."""

import re
import time
from email.utils import parsedate_to_datetime
from typing import Any

from kubectl_secaudit.kube.bodies import json_object
from kubectl_secaudit.kube.errors import ApiError, ClusterError, excerpt
from kubectl_secaudit.kube.http import NoReply, Reply
from kubectl_secaudit.model.objects import dig
from kubectl_secaudit.model.reason_codes import ReasonCode

_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
# Admission picks its own status code, 401, 429 and 5xx included, and would pick it again.
_FROM_ADMISSION = re.compile(r"webhook|admission|\bpolicy '", re.IGNORECASE)
_HUNG_WEBHOOK = re.compile(
    r'failed calling webhook "([^"]+)".*(?:deadline exceeded|[ .]timeout\b)', re.I
)
_NEXT_STEPS = {
    "tls": "check the kubeconfig's certificates and tls-server-name",
    "timeout": "check the cluster and the network, or raise --request-timeout",
    "huge": "narrow the run with -n or -l",
}


def warnings_of(reply: Reply) -> tuple[str, ...]:
    header = reply.headers.get("Warning")
    if not header:
        return ()
    text = header.encode("latin-1", "replace").decode(errors="replace")
    return tuple(re.sub(r"\\(.)", r"\1", quoted) for quoted in _WARNING.findall(text))


def retry_after(reply: Reply) -> float | None:
    value = reply.headers.get("Retry-After", "").strip()
    if value.isascii() and value.isdigit():
        return float(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


def is_from_admission(error: ClusterError) -> bool:
    return isinstance(error, ApiError) and bool(_FROM_ADMISSION.search(error.message))


def hung_webhook(error: ApiError) -> str | None:
    """The name of the webhook that the server waited for in vain."""
    match = _HUNG_WEBHOOK.search(error.message) if error.status == 500 else None
    return match[1] if match else None


def status_error(reply: Reply, audit_id: str | None = None) -> ApiError | None:
    """The refusal in a reply that holds a Status."""
    status = json_object(reply.body)
    if status is None or status.get("kind") != "Status":
        return None
    causes: Any = dig(status, "details", "causes")
    error = ApiError(
        reply.status,
        str(status.get("reason") or ""),
        str(status.get("message") or status.get("reason") or "no reason given"),
        tuple(each for each in causes if isinstance(each, dict)) if type(causes) is list else (),
        warnings_of(reply),
        audit_id,
    )
    error.continue_token = dig(status, "metadata", "continue")
    return error


def refusal(reply: Reply, server: str, audit_id: str | None) -> ClusterError:
    """Why a reply is not what was asked for."""
    if reply.status >= 400 and (error := status_error(reply, audit_id)):
        return error
    # The server sends these three as plain text.
    if reply.status == 429:
        return ApiError(429, "TooManyRequests", "too many requests", audit_id=audit_id)
    if reply.status == 401:
        return ApiError(401, "Unauthorized", "Unauthorized", audit_id=audit_id)
    if reply.status == 404 and reply.body.strip() == b"404 page not found":
        return ApiError(404, "NotFound", "the server could not find the requested resource")
    return ClusterError(
        f"{server} answered {reply.status} with {describe_body(reply)}, not a Kubernetes reply; "
        "check the server's address and any proxy or load balancer in front of it.",
        ReasonCode.SERVER_ERROR,
    )


def describe_body(reply: Reply) -> str:
    if 300 <= reply.status < 400:
        return "a redirect"
    if reply.body.lstrip().startswith(b"<"):
        return "an HTML page"
    if not reply.body.strip():
        return "an empty body"
    if reply.status >= 400 and "text/plain" in reply.headers.get("Content-Type", "text/plain"):
        return f'the text "{excerpt(reply.body[:150].decode(errors="replace"))}"'
    return "an incomplete or unexpected body"


def unanswered(failure: NoReply, server: str) -> ClusterError:
    step = _NEXT_STEPS.get(failure.kind, "check that the cluster is up and the context is right")
    code = {"timeout": ReasonCode.TIMEOUT, "huge": ReasonCode.SERVER_ERROR}.get(
        failure.kind, ReasonCode.UNREACHABLE
    )
    return ClusterError(f"Cannot reach the API server at {server}: {failure}; {step}.", code)
