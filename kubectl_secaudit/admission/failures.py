"""What a failed dry-run means: the pod is denied, or it could not be checked."""

import re
from dataclasses import dataclass
from typing import Literal

from kubectl_secaudit.kube.errors import ApiError, ClusterError
from kubectl_secaudit.model.reason_codes import ReasonCode

MISSING_OBJECT_CODES = {
    "Namespace": ReasonCode.NAMESPACE_MISSING,
    "PriorityClass": ReasonCode.PRIORITYCLASS_MISSING,
    "RuntimeClass": ReasonCode.RUNTIMECLASS_MISSING,
    "ServiceAccount": ReasonCode.SERVICEACCOUNT_MISSING,
}


@dataclass(frozen=True, slots=True)
class Failure:
    """Why an object was denied or could not be checked. `reason` is not masked yet."""

    status: Literal["denied", "unchecked"]
    code: ReasonCode
    reason: str
    # The webhook, policy, level or missing object that the server named.
    name: str = ""

    @property
    def is_missing_object(self) -> bool:
        return self.code in MISSING_OBJECT_CODES.values()


# The first match wins. A webhook or policy chooses its own words and status, so those come first.
_RULES: list[tuple[str, Literal["denied", "unchecked"], ReasonCode, str]] = [
    (r'^admission webhook "([^"]+)" denied the request', "denied", ReasonCode.WEBHOOK_DENIED, ""),
    (
        r"(?:ValidatingAdmissionPolicy|policy) '([^']+)'(?: with binding '[^']+')? denied request",
        "denied",
        ReasonCode.POLICY_DENIED,
        "",
    ),
    (
        r'failed calling webhook "([^"]+)"',
        "unchecked",
        ReasonCode.WEBHOOK_DOWN,
        "Real pods are denied too until that webhook answers. Fix it and run again.",
    ),
    (r'is forbidden: violates PodSecurity "([^"]+)"', "denied", ReasonCode.POD_SECURITY, ""),
    (
        r"is forbidden: (?:exceeded quota|status unknown for quota)()",
        "unchecked",
        ReasonCode.QUOTA_FULL,
        "The quota is full, so the pod could not be tried. Free or raise the quota, and run again.",
    ),
    (r"is forbidden: failed quota()", "denied", ReasonCode.QUOTA_DENIED, ""),
    (
        r"in namespace (\S+) because it is being terminated",
        "unchecked",
        ReasonCode.NAMESPACE_TERMINATING,
        "Run again once the namespace has been deleted or created again.",
    ),
    (
        r'^namespaces "([^"]+)" not found',
        "unchecked",
        ReasonCode.NAMESPACE_MISSING,
        "Create it; for files, --stand-in-namespace can name one to stand in for it.",
    ),
    (
        r'serviceaccount "(default)" not found',
        "unchecked",
        ReasonCode.SERVICEACCOUNT_MISSING,
        "The controller manager makes that account; run again once it has.",
    ),
    (r'serviceaccount "([^"]+)" not found', "denied", ReasonCode.SERVICEACCOUNT_MISSING, ""),
    (r"no PriorityClass with name (\S+) was found", "denied", ReasonCode.PRIORITYCLASS_MISSING, ""),
    (r'RuntimeClass "([^"]+)" not found', "denied", ReasonCode.RUNTIMECLASS_MISSING, ""),
    (
        r"cannot set blockOwnerDeletion()",
        "unchecked",
        ReasonCode.OWNER_FORBIDDEN,
        "Use --as-controller.",
    ),
    (
        r"is forbidden: .*(?:usage per|ratio per) (?:Container|Pod)()",
        "denied",
        ReasonCode.LIMIT_RANGE,
        "",
    ),
]
_NO_RIGHT = re.compile(r'is forbidden: User ".*" cannot |not yet ready to handle request')


def classify(error: ClusterError) -> Failure:
    """Read the server's message, which is all that tells one cause of a denial from another."""
    if not isinstance(error, ApiError):
        return Failure("unchecked", error.reason_code, str(error))
    for pattern, status, code, next_step in _RULES:
        if match := re.search(pattern, error.message):
            reason = f"{error.message.rstrip('.')}. {next_step}" if next_step else error.message
            return Failure(status, code, reason, match[1])
    if error.status == 409 and error.reason == "AlreadyExists":
        return Failure("unchecked", ReasonCode.NAME_TAKEN, f"{error.message}. Run again.")
    if error.status == 422:
        return Failure("denied", ReasonCode.INVALID, error.message)
    by_plugin = "is forbidden: " in error.message and not _NO_RIGHT.search(error.message)
    if error.status == 403 and by_plugin:
        return Failure("denied", ReasonCode.ADMISSION_DENIED, error.message)
    return Failure("unchecked", error.reason_code, str(error))
