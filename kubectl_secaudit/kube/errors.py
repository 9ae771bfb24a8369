"""Why a cluster gave no usable answer. No exception of a library gets past this layer."""

import re
from collections.abc import Callable

from kubectl_secaudit.model.errors import SecauditError
from kubectl_secaudit.model.masking import mask_text
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode

# The server gave no verdict, and would give none on a different request either.
FAULT_CODES = frozenset(
    (
        ReasonCode.UNREACHABLE,
        ReasonCode.TIMEOUT,
        ReasonCode.THROTTLED,
        ReasonCode.SERVER_ERROR,
        ReasonCode.UNAUTHORIZED,
    )
)

_REASON_CODES = {
    400: ReasonCode.INVALID,
    401: ReasonCode.UNAUTHORIZED,
    403: ReasonCode.FORBIDDEN,
    404: ReasonCode.NOT_FOUND,
    409: ReasonCode.CONFLICT,
    410: ReasonCode.EXPIRED,
    422: ReasonCode.INVALID,
    429: ReasonCode.THROTTLED,
    504: ReasonCode.TIMEOUT,
}
_NEXT_STEPS = {
    ReasonCode.UNAUTHORIZED: "the credentials are wrong or have expired, so log in again",
    ReasonCode.NOT_FOUND: "check the name, the namespace and the context",
    ReasonCode.THROTTLED: "try again later, or with a lower --concurrency",
    ReasonCode.TIMEOUT: "try again when the cluster is less busy",
    ReasonCode.SERVER_ERROR: "check the cluster's health and try again",
}
_NOT_AUTHORIZED = re.compile(
    r'User "(?P<user>.*?)" cannot (?P<verb>\S+) (?:path "(?P<path>[^"]*)"'
    r'|resource "(?P<plural>[^"/]*)(?P<subresource>[^"]*)" in API group "(?P<group>[^"]*)"'
    r'(?: in the namespace "(?P<namespace>[^"]*)"|(?P<everywhere> at the cluster scope))?)'
)
_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\x7f-\x9f]")
_LONGEST_QUOTE = 200


class ClusterError(SecauditError):
    """A request to the cluster failed. `reason_code` is stable, and goes into reports."""

    def __init__(self, text: str, reason_code: ReasonCode) -> None:
        super().__init__(text)
        self.reason_code = reason_code


class WebhookCallError(ClusterError):
    """A replayed webhook gave no usable JSON."""


class ApiError(ClusterError):
    """An error from the API server itself. A page from a proxy in front of it is never this."""

    def __init__(
        self,
        status: int,
        reason: str,
        message: str,
        causes: tuple[Json, ...] = (),
        warnings: tuple[str, ...] = (),
        audit_id: str | None = None,
    ) -> None:
        self.status = status
        self.reason = reason
        self.message = message
        self.causes = causes
        self.warnings = warnings
        self.audit_id = audit_id
        # With a 410 for a page of a list: where the server offers to go on.
        self.continue_token: str | None = None
        denial = _NOT_AUTHORIZED.search(message) if status == 403 else None
        # Such as "list deployments.apps in namespace shop"; None unless authorization refused.
        self.missing_right = _right(denial) if denial else None
        code = _REASON_CODES.get(
            status, ReasonCode.SERVER_ERROR if status >= 500 else ReasonCode.REFUSED
        )
        if denial:
            text = (
                f'Forbidden: user "{denial["user"]}" cannot {self.missing_right}; '
                "ask for that right, or use a context that has it."
            )
        else:
            step = f"; {_NEXT_STEPS[code]}" if code in _NEXT_STEPS else ""
            text = f"The API server answered {status}: {mask_text(message).rstrip('.')}{step}."
        super().__init__(text, code)


# Whether a dry-run create, given by its path and its body, belongs to some group.
RequestTest = Callable[[str, Json], bool]


class CutOff(ApiError):
    """The server worked on a dry-run until its own deadline, and then gave up.

    A caller that finds the cause can pass `hold_back` a test for the dry-runs that would end the
    same way. Those then get this error at once, with `was_sent` false.
    """

    def __init__(
        self, message: str, hold_back: Callable[[RequestTest], None], *, was_sent: bool
    ) -> None:
        super().__init__(504, "Timeout", message)
        self.hold_back = hold_back
        self.was_sent = was_sent


def _right(denial: re.Match[str]) -> str:
    if denial["path"] is not None:
        return f"{denial['verb']} {denial['path']}"
    group = f".{denial['group']}" if denial["group"] else ""
    scope = f" in namespace {denial['namespace']}" if denial["namespace"] else denial["everywhere"]
    return f"{denial['verb']} {denial['plural']}{group}{denial['subresource']}{scope or ''}"


def config_error(text: str) -> ClusterError:
    return ClusterError(text, ReasonCode.BAD_KUBECONFIG)


def excerpt(text: str) -> str:
    """Shorten another program's output to one line with no secrets, for use in a message."""
    line = " ".join(_CONTROL.sub(" ", mask_text(text)).split()).rstrip(".")
    return line if len(line) <= _LONGEST_QUOTE else "..." + line[-_LONGEST_QUOTE:]
