"""Reads HTTP replies: the API server's own, and error pages from something in front of it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from kubectl_secaudit.kube.errors import ApiError, ClusterError, excerpt
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.reason_codes import ReasonCode

_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
# A webhook or policy can deny with any status code, even 401, 429 or 5xx. A retry would not help.
_FROM_ADMISSION = re.compile(r"webhook|admission|\bpolicy '", re.IGNORECASE)
_HUNG_WEBHOOK = re.compile(
    r'failed calling webhook "([^"]+)".*(?:deadline exceeded|[ .]timeout\b)', re.I
)
# The server passes on the words of its patch library or its decoder, and names no webhook.
_PATCH_FAULTS = (
    r"(?:add|remove|replace|move|copy|test) operation ",
    r"error in (?:add|remove|replace|move|copy|test) for ",
    r"testing value .* failed",
    r"Unexpected kind: ",
    r"Unable to (?:complete the copy|(?:remove|get) nonexistent key|access invalid index)",
    r"json: cannot unmarshal ",
    r"invalid character ",
    r"unexpected end of JSON input",
    r"illegal base64 data",
    r"quantities must match ",
    r"unable to parse (?:quantity's suffix|numeric part of quantity)",
    r"parsing time ",
    r"couldn't get version/kind",
    r"no kind \S+ is registered",
    r"unexpected GroupVersion string",
)
_BAD_PATCH = re.compile(
    rf"Internal error occurred: (?:{'|'.join(_PATCH_FAULTS)})|converting .*: unknown conversion"
)
_NEXT_STEPS = {
    "tls": "check the kubeconfig's certificates and tls-server-name",
    "timeout": "check the cluster and the network, or raise --request-timeout",
    "huge": "narrow the run with -n or -l",
}


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    # Names are case-insensitive, and the values of a repeated name are joined by commas.
    headers: Mapping[str, str]
    body: bytes


class NoReply(Exception):
    """A request got no complete reply. The text is a clause that says what happened."""

    def __init__(
        self, kind: Literal["connect", "tls", "timeout", "broken", "huge"], text: str
    ) -> None:
        super().__init__(text)
        self.kind = kind


def json_object(body: bytes) -> Json | None:
    """Parse one whole JSON object. Return None for anything else."""
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def warnings_of(reply: Reply) -> tuple[str, ...]:
    header = reply.headers.get("Warning")
    if not header:
        return ()
    text = header.encode("latin-1", "replace").decode(errors="replace")
    return tuple(re.sub(r"\\(.)", r"\1", quoted) for quoted in _WARNING.findall(text))


def is_from_admission(error: ClusterError) -> bool:
    if not isinstance(error, ApiError):
        return False
    return bool(_FROM_ADMISSION.search(error.message)) or is_bad_patch(error)


def is_bad_patch(error: ApiError) -> bool:
    """Whether a webhook's patch did not apply, or gave an object that does not decode."""
    return error.status == 500 and bool(_BAD_PATCH.match(error.message))


def hung_webhook(error: ApiError) -> str | None:
    """The name of the webhook that the API server timed out on, if that is the error."""
    match = _HUNG_WEBHOOK.search(error.message) if error.status == 500 else None
    return match[1] if match else None


def status_error(reply: Reply, audit_id: str | None = None) -> ApiError | None:
    """The error in a reply whose body is a Kubernetes Status, or None for any other body."""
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


def error_for(reply: Reply, server: str, audit_id: str | None) -> ClusterError:
    """The error for a reply that is not what was asked for."""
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


def no_reply_error(failure: NoReply, server: str) -> ClusterError:
    step = _NEXT_STEPS.get(failure.kind, "check that the cluster is up and the context is right")
    code = {"timeout": ReasonCode.TIMEOUT, "huge": ReasonCode.SERVER_ERROR}.get(
        failure.kind, ReasonCode.UNREACHABLE
    )
    return ClusterError(f"Cannot reach the API server at {server}: {failure}; {step}.", code)
