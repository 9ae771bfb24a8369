"""What a failed dry-run means: a verdict on the pod, or a sign that it could not be checked."""

import re
from dataclasses import dataclass

from kubectl_secaudit.kube.errors import ApiError, ClusterError
from kubectl_secaudit.model.results import Status


@dataclass(frozen=True, slots=True)
class Refusal:
    status: Status
    code: str
    reason: str
    # The webhook, policy, level or missing object that the server named.
    name: str = ""

    @property
    def is_missing_object(self) -> bool:
        return self.code.endswith("-missing")


# The first match wins. A webhook or policy chooses its own words and status, so those come first.
_RULES: list[tuple[str, Status, str, str]] = [
    (r'^admission webhook "([^"]+)" denied the request', "denied", "webhook-denied", ""),
    (
        r"(?:ValidatingAdmissionPolicy|policy) '([^']+)'(?: with binding '[^']+')? denied request",
        "denied",
        "policy-denied",
        "",
    ),
    (
        r'failed calling webhook "([^"]+)"',
        "unchecked",
        "webhook-down",
        "Real pods are refused too until that webhook answers; mend it and run again.",
    ),
    (r'is forbidden: violates PodSecurity "([^"]+)"', "denied", "pod-security", ""),
    (
        r"is forbidden: (?:exceeded quota|status unknown for quota)()",
        "unchecked",
        "quota-full",
        "This says nothing of the template; free or raise the quota, and run again.",
    ),
    (r"is forbidden: failed quota()", "denied", "quota-denied", ""),
    (
        r"in namespace (\S+) because it is being terminated",
        "unchecked",
        "namespace-terminating",
        "Run again once the namespace is gone or made anew.",
    ),
    (
        r'^namespaces "([^"]+)" not found',
        "unchecked",
        "namespace-missing",
        "Create it; for files, --stand-in-namespace can name one to stand in for it.",
    ),
    (
        r'serviceaccount "(default)" not found',
        "unchecked",
        "serviceaccount-missing",
        "The controller manager makes that account; run again once it has.",
    ),
    (r'serviceaccount "([^"]+)" not found', "denied", "serviceaccount-missing", ""),
    (r"no PriorityClass with name (\S+) was found", "denied", "priorityclass-missing", ""),
    (r'RuntimeClass "([^"]+)" not found', "denied", "runtimeclass-missing", ""),
    (r"cannot set blockOwnerDeletion()", "unchecked", "owner-forbidden", "Use --as-controller."),
    (r"is forbidden: .*(?:usage per|ratio per) (?:Container|Pod)()", "denied", "limit-range", ""),
]
_NO_RIGHT = re.compile(r'is forbidden: User ".*" cannot |not yet ready to handle request')


def classify(error: ClusterError) -> Refusal:
    if not isinstance(error, ApiError):
        return Refusal("unchecked", error.reason_code, str(error))
    for pattern, status, code, next_step in _RULES:
        if match := re.search(pattern, error.message):
            reason = f"{error.message.rstrip('.')}. {next_step}" if next_step else error.message
            return Refusal(status, code, reason, match[1])
    if error.status == 409 and error.reason == "AlreadyExists":
        return Refusal("unchecked", "name-taken", f"{error.message}. Run again.")
    if error.status == 422:
        return Refusal("denied", "invalid", error.message)
    by_plugin = "is forbidden: " in error.message and not _NO_RIGHT.search(error.message)
    if error.status == 403 and by_plugin:
        return Refusal("denied", "admission-denied", error.message)
    return Refusal("unchecked", error.reason_code, str(error))
