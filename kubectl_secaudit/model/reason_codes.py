"""Why something is denied or unchecked. The values appear in reports and in exceptions files."""

from enum import Enum


class ReasonCode(str, Enum):
    # The server denies the pod.
    ADMISSION_DENIED = "admission-denied"
    INVALID = "invalid"
    LIMIT_RANGE = "limit-range"
    POD_SECURITY = "pod-security"
    POLICY_DENIED = "policy-denied"
    QUOTA_DENIED = "quota-denied"
    WEBHOOK_DENIED = "webhook-denied"

    # The pod needs an object that does not exist.
    NAMESPACE_MISSING = "namespace-missing"
    PRIORITYCLASS_MISSING = "priorityclass-missing"
    RUNTIMECLASS_MISSING = "runtimeclass-missing"
    SERVICEACCOUNT_MISSING = "serviceaccount-missing"

    # The server answered, but the answer says nothing about the real pod.
    NAME_TAKEN = "name-taken"
    NAMESPACE_TERMINATING = "namespace-terminating"
    NO_RUNNING_PODS = "no-running-pods"
    OWNER_FORBIDDEN = "owner-forbidden"
    PROBE_REFUSED = "probe-refused"
    QUOTA_FULL = "quota-full"
    REVISION_GONE = "revision-gone"
    SCC_UNUSABLE = "scc-unusable"
    STAND_IN_REFUSED = "stand-in-refused"
    WEBHOOK_DOWN = "webhook-down"
    WEBHOOK_SKIPPED = "webhook-skipped"

    # A request failed.
    BAD_KUBECONFIG = "bad-kubeconfig"
    CONFLICT = "conflict"
    EXPIRED = "expired"
    FORBIDDEN = "forbidden"
    NO_KUBECONFIG = "no-kubeconfig"
    NOT_FOUND = "not-found"
    REFUSED = "refused"
    SERVER_ERROR = "server-error"
    THROTTLED = "throttled"
    TIMEOUT = "timeout"
    UNAUTHORIZED = "unauthorized"
    UNREACHABLE = "unreachable"

    # A replayed webhook gave no usable answer.
    NOT_A_REVIEW = "junk"
    REDIRECTED = "redirect"
    REPLY_TOO_LARGE = "huge"

    # A policy pack could not run.
    PACK_UNAVAILABLE = "pack-unavailable"
    PARAMS_MISSING = "params-missing"
    POLICY_ERROR = "policy-error"
    POLICY_GROUP_INVALID = "policy-group-invalid"
    POLICY_GROUP_UNREADABLE = "policy-group-unreadable"
    POLICY_TIMEOUT = "policy-timeout"
    REPLAY_OFF = "replay-off"

    def __str__(self) -> str:
        return self.value
