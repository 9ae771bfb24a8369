"""The API server's own plugins that may have made a change, in ways that the API does not show."""

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.plugins import NODE_FAILURE_TAINTS, covers
from kubectl_secaudit.admission.submission import PodSubmission, Submission
from kubectl_secaudit.apiserver.limit_ranger import LIMIT_RANGER_ANNOTATION
from kubectl_secaudit.diff.compare import Change
from kubectl_secaudit.model.field_path import value_at
from kubectl_secaudit.model.objects import Json, annotations_of
from kubectl_secaudit.model.wellknown import TOPOLOGY_LABELS


def possible_plugins(
    view: ClusterView, submission: Submission, pod: Json, change: Change
) -> tuple[str, ...]:
    """Plugins that may be switched on, or whose input could not be read, and that would do this."""
    if not isinstance(submission, PodSubmission):
        return ()
    path = change.path
    if path[-1] in ("imagePullPolicy", "pullPolicy") and change.after == "Always":
        return ("AlwaysPullImages",)
    if path[:2] == ("spec", "tolerations"):
        return _toleration_plugins(view, pod, change)
    if change.op != "added":
        return ()
    if path[:2] == ("spec", "nodeSelector"):
        return ("PodNodeSelector", *_unread_runtime_class(view, pod))
    if path[:2] == ("metadata", "labels") and path[2] in TOPOLOGY_LABELS:
        return ("PodTopologyLabels",) if pod["spec"].get("nodeName") else ()
    return _plugins_with_unread_input(view, submission, pod, change)


def _plugins_with_unread_input(
    view: ClusterView, submission: Submission, pod: Json, change: Change
) -> tuple[str, ...]:
    path, namespace = change.path, submission.request.namespace
    if path == ("spec", "priorityClassName") and view.find_all("PriorityClass") is None:
        return ("Priority",)
    if path == ("spec", "imagePullSecrets"):
        account = view.find("ServiceAccount", pod["spec"].get("serviceAccountName", ""), namespace)
        return () if account else ("ServiceAccount",)
    was_limited = LIMIT_RANGER_ANNOTATION in annotations_of(pod)
    if (
        path[3:4] == ("resources",)
        and was_limited
        and view.find_all("LimitRange", namespace) is None
    ):
        return ("LimitRanger",)
    return ()


def _unread_runtime_class(view: ClusterView, pod: Json) -> tuple[str, ...]:
    name = pod["spec"].get("runtimeClassName")
    return ("RuntimeClass",) if name and view.find("RuntimeClass", name) is None else ()


def _toleration_plugins(view: ClusterView, pod: Json, change: Change) -> tuple[str, ...]:
    path = change.path
    merging = ("PodTolerationRestriction", *_unread_runtime_class(view, pod))
    if path[3:] == ("tolerationSeconds",) and change.before == 300:
        is_default = value_at(pod, (*path[:3], "key")) in NODE_FAILURE_TAINTS
        return ("DefaultTolerationSeconds",) if is_default else ()
    if len(path) > 3:
        return ()
    if change.op == "added":
        return (*merging, "ExtendedResourceToleration")
    kept = pod["spec"].get("tolerations", ())
    is_redundant = len(path) == 3 and any(covers(other, change.before) for other in kept)
    return merging if is_redundant else ()
