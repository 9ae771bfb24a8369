"""OpenShift's SecurityContextConstraints, which a built-in plugin picks by the caller's rights."""

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest
from kubectl_secaudit.admission.failures import Failure
from kubectl_secaudit.kube.resources import Resource
from kubectl_secaudit.model.objects import Json, annotations_of
from kubectl_secaudit.model.reason_codes import ReasonCode

_GROUP = "security.openshift.io"
_CONSTRAINTS = Resource(
    _GROUP, "v1", "securitycontextconstraints", "SecurityContextConstraints", namespaced=False
)
SCC_ANNOTATION = "openshift.io/scc"
# Every authenticated account may use these, unless an administrator has taken that away.
_OPEN_TO_ALL = ("restricted-v2", "restricted-v3")


def _is_openshift(view: ClusterView) -> bool | None:
    wanted = f"tell whether {_GROUP} is served, so its additions are listed as changes"
    return view.optional(_GROUP, lambda: view.cluster.serves_group(_GROUP), wanted)


def constraint_of(view: ClusterView, pod: Json) -> str | None:
    """The constraint under which a pod was admitted."""
    name = annotations_of(pod).get(SCC_ANNOTATION)
    return name if name and _is_openshift(view) else None


def borrowed_constraint(view: ClusterView, request: WriteRequest) -> Failure | None:
    """A failure if the pod may have been admitted only because of the caller's own rights."""
    pod, namespace = request.reply or {}, request.namespace
    constraint = annotations_of(pod).get(SCC_ANNOTATION)
    # A discovery that failed must not skip the check.
    if not constraint or _is_openshift(view) is False:
        return None
    account = pod["spec"].get("serviceAccountName", "default")
    user = f"system:serviceaccount:{namespace}:{account}"
    groups = (
        "system:authenticated",
        "system:serviceaccounts",
        f"system:serviceaccounts:{namespace}",
    )
    may_use = view.optional(
        (SCC_ANNOTATION, constraint, namespace, account),
        lambda: view.cluster.allowed(
            "use", _CONSTRAINTS, namespace=namespace, name=constraint, user=user, groups=groups
        ),
        "create localsubjectaccessreviews, so an account's constraints are not known",
    )
    if may_use or (may_use is None and constraint in _OPEN_TO_ALL):
        return None
    is_listed = _lists(view, constraint, user, groups)
    if is_listed:
        return None
    is_certain = may_use is False and is_listed is False
    reason = (
        f"The pod was admitted under the SCC {constraint}, which its account {account} "
        f"{'cannot' if is_certain else 'may not be able to'} use, so the controller's pod "
        "may get a different result. Add --as-controller."
    )
    return Failure("unchecked", ReasonCode.SCC_UNUSABLE, reason)


def _lists(view: ClusterView, constraint: str, user: str, groups: tuple[str, ...]) -> bool | None:
    """Whether a constraint grants itself to the account, which an access review does not show."""

    def read() -> Json:
        return view.get(_CONSTRAINTS, constraint) or {}

    wanted = f"get {_CONSTRAINTS.plural}, so their own users and groups are not known"
    found = view.optional((_CONSTRAINTS.kind, constraint), read, wanted)
    if found is None:
        return None
    return user in (found.get("users") or ()) or any(g in groups for g in found.get("groups") or ())
