"""OpenShift's SecurityContextConstraints, which a built-in plugin picks by the caller's rights."""

from kubectl_secaudit.admission.cluster_view import ClusterFacts
from kubectl_secaudit.diff.compare import Difference
from kubectl_secaudit.kube.resources import Resource
from kubectl_secaudit.model.field_path import Item
from kubectl_secaudit.model.objects import Json, annotations_of

PLUGIN = "SecurityContextConstraint"

_GROUP = "security.openshift.io"
_CONSTRAINTS = Resource(
    _GROUP, "v1", "securitycontextconstraints", "SecurityContextConstraints", namespaced=False
)
_ANNOTATION = "openshift.io/scc"
_RECORDS = (
    _ANNOTATION,
    "security.openshift.io/validated-scc-subject-type",
    "seccomp.security.alpha.kubernetes.io/pod",
)
# Every authenticated account may use these, unless an administrator has taken that away.
_OPEN_TO_ALL = ("restricted-v2", "restricted-v3")


def _is_openshift(facts: ClusterFacts) -> bool | None:
    cannot = f"tell whether {_GROUP} is served, so its additions are listed as changes"
    return facts.optional((_GROUP,), lambda: facts.cluster.serves_group(_GROUP), cannot)


def constraint_of(facts: ClusterFacts, pod: Json) -> str | None:
    """The constraint under which a pod was admitted."""
    name = annotations_of(pod).get(_ANNOTATION)
    return name if name and _is_openshift(facts) else None


def is_filled_in(difference: Difference) -> bool:
    """Whether this is a value that the plugin adds. None of them gives a pod more privilege."""
    path, value = difference.path, difference.after
    if difference.op != "added":
        return False
    if path[:2] == ("metadata", "annotations"):
        return path[2] in _RECORDS
    if "securityContext" not in path:
        return False
    field = [
        step for step in path[path.index("securityContext") + 1 :] if not isinstance(step, Item)
    ]
    match field:
        case ["runAsUser" | "fsGroup" | "runAsNonRoot" | "readOnlyRootFilesystem"]:
            return bool(value)
        case ["allowPrivilegeEscalation"]:
            return value is False
        case ["seLinuxOptions"]:
            return bool(value.keys() == {"level"})
        case ["capabilities"]:
            return bool(value.keys() == {"drop"})
        case ["seccompProfile"]:
            return bool(value == {"type": "RuntimeDefault"})
    return field in (["supplementalGroups"], ["seLinuxOptions", "level"], ["capabilities", "drop"])


def borrowed_constraint(facts: ClusterFacts, pod: Json, namespace: str) -> str | None:
    """Why the pod may have passed on the caller's rights alone, or None if it did not."""
    constraint = annotations_of(pod).get(_ANNOTATION)
    # A discovery that failed must not skip the check.
    if not constraint or _is_openshift(facts) is False:
        return None
    account = pod["spec"].get("serviceAccountName", "default")
    may_use = facts.optional(
        (_ANNOTATION, constraint, namespace, account),
        lambda: facts.cluster.allowed(
            "use",
            _CONSTRAINTS,
            namespace=namespace,
            name=constraint,
            user=f"system:serviceaccount:{namespace}:{account}",
            groups=(
                "system:authenticated",
                "system:serviceaccounts",
                f"system:serviceaccounts:{namespace}",
            ),
        ),
        "create localsubjectaccessreviews, so an account's constraints are not known",
    )
    if may_use or (may_use is None and constraint in _OPEN_TO_ALL):
        return None
    return (
        f"The pod was admitted under the SCC {constraint}, which its account {account} "
        f"{'may not be able to' if may_use is None else 'cannot'} use, so the controller's pod "
        "may fare differently. Add --as-controller."
    )
