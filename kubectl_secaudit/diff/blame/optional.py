"""Changes that the API server's own plugins can make, in ways that the API does not reveal."""

from kubectl_secaudit.admission import limitranger
from kubectl_secaudit.admission.cluster_view import ClusterFacts
from kubectl_secaudit.admission.plugins import NODE_FAILURE_TAINTS, covers
from kubectl_secaudit.admission.submission import PodSubmission, Submission
from kubectl_secaudit.diff.compare import Difference
from kubectl_secaudit.model.field_path import value_at
from kubectl_secaudit.model.objects import Json, annotations_of

TOPOLOGY_LABELS = ("topology.kubernetes.io/region", "topology.kubernetes.io/zone")


def possible_plugins(
    facts: ClusterFacts, submission: Submission, pod: Json, difference: Difference
) -> tuple[str, ...]:
    """Plugins that may be switched on, or whose input could not be read, and that would do this."""
    if not isinstance(submission, PodSubmission):
        return ()
    path = difference.path
    if path[-1] in ("imagePullPolicy", "pullPolicy") and difference.after == "Always":
        return ("AlwaysPullImages",)
    if path[:2] == ("spec", "tolerations"):
        return _toleration_plugins(facts, pod, difference)
    if difference.op != "added":
        return ()
    if path[:2] == ("spec", "nodeSelector"):
        return ("PodNodeSelector", *_unread_runtime_class(facts, pod))
    if path[:2] == ("metadata", "labels") and path[2] in TOPOLOGY_LABELS:
        return ("PodTopologyLabels",) if pod["spec"].get("nodeName") else ()
    return _plugins_with_unread_input(facts, submission, pod, difference)


def _plugins_with_unread_input(
    facts: ClusterFacts, submission: Submission, pod: Json, difference: Difference
) -> tuple[str, ...]:
    path, namespace = difference.path, submission.attempt.namespace
    if path == ("spec", "priorityClassName") and facts.all("PriorityClass") is None:
        return ("Priority",)
    if path == ("spec", "imagePullSecrets"):
        account = facts.get("ServiceAccount", pod["spec"].get("serviceAccountName", ""), namespace)
        return () if account else ("ServiceAccount",)
    was_limited = limitranger.ANNOTATION in annotations_of(pod)
    if path[3:4] == ("resources",) and was_limited and facts.all("LimitRange", namespace) is None:
        return ("LimitRanger",)
    return ()


def _unread_runtime_class(facts: ClusterFacts, pod: Json) -> tuple[str, ...]:
    name = pod["spec"].get("runtimeClassName")
    return ("RuntimeClass",) if name and facts.get("RuntimeClass", name) is None else ()


def _toleration_plugins(facts: ClusterFacts, pod: Json, difference: Difference) -> tuple[str, ...]:
    path = difference.path
    merging = ("PodTolerationRestriction", *_unread_runtime_class(facts, pod))
    if path[3:] == ("tolerationSeconds",) and difference.before == 300:
        is_default = value_at(pod, (*path[:3], "key")) in NODE_FAILURE_TAINTS
        return ("DefaultTolerationSeconds",) if is_default else ()
    if len(path) > 3:
        return ()
    if difference.op == "added":
        return (*merging, "ExtendedResourceToleration")
    kept = pod["spec"].get("tolerations", ())
    is_redundant = len(path) == 3 and any(covers(other, difference.before) for other in kept)
    return merging if is_redundant else ()
