"""Recognises the API server's own work that comes after the webhooks, by its expected value."""

from typing import Any

from kubectl_secaudit.admission import openshift
from kubectl_secaudit.admission.cluster_view import ClusterFacts
from kubectl_secaudit.admission.submission import PodSubmission, Submission
from kubectl_secaudit.apiserver.defaults import set_template_defaults
from kubectl_secaudit.diff.compare import Difference
from kubectl_secaudit.model.field_path import Item, is_container, remove_at, value_at, walk
from kubectl_secaudit.model.objects import Json, annotations_of, clone, dig, labels_of
from kubectl_secaudit.model.wellknown import APPARMOR_ANNOTATION

# No default or plugin fills these in, so the costly check is skipped for them.
_NEVER_REFILLED = frozenset(("annotations", "args", "command", "env", "labels", "securityContext"))
# Fields that the server keeps in step with another.
_FOLLOWERS = frozenset(("preemptionPolicy", "priority", "serviceAccount"))


def builtin_cause(
    facts: ClusterFacts, submission: Submission, pod: Json, difference: Difference
) -> str | None:
    """The part of the API server that made this difference in `pod`, if one did."""
    if difference.op not in ("added", "changed"):
        return None
    if _refilled(submission, pod, difference):
        return "defaults"
    if not isinstance(submission, PodSubmission):
        return None
    if _is_apparmor_copy(submission.expected, pod, difference):
        return "AppArmor annotation"
    if _is_label_keys_merge(pod, difference):
        return "matchLabelKeys"
    if openshift.is_filled_in(difference) and openshift.constraint_of(facts, pod):
        return openshift.PLUGIN
    return None


def _refilled(submission: Submission, pod: Json, difference: Difference) -> bool:
    """Whether defaults and plugins, run again after a webhook, would put this very value there."""
    path = difference.path
    if is_container(path) or not _NEVER_REFILLED.isdisjoint(path):
        return False
    if difference.op == "changed" and path[-1] not in _FOLLOWERS:
        return False  # A webhook took the old value away, whatever then filled the gap.
    again = clone(pod)
    remove_at(again, path)
    set_template_defaults(again)
    if isinstance(submission, PodSubmission):
        submission.plugins.run(again)
    return bool(value_at(again, path) == difference.after)


def _profile_from(annotation: str | None) -> Json | None:
    if annotation and annotation.startswith("localhost/"):
        return {"type": "Localhost", "localhostProfile": annotation.removeprefix("localhost/")}
    profile_type = {"unconfined": "Unconfined", "runtime/default": "RuntimeDefault"}
    return {"type": profile_type[annotation]} if annotation in profile_type else None


def _is_apparmor_copy(expected: Json, pod: Json, difference: Difference) -> bool:
    """The server copies the old annotation to the field, and some releases copy it back."""
    path = difference.path
    if difference.op != "added":
        return False
    if path[3:] == ("securityContext", "appArmorProfile"):
        name = value_at(pod, (*path[:3], "name"))
        annotation = annotations_of(pod).get(f"{APPARMOR_ANNOTATION}{name}")
        return bool(difference.after == _profile_from(annotation))
    if path[:2] == ("metadata", "annotations") and path[2].startswith(APPARMOR_ANNOTATION):
        name = path[2].removeprefix(APPARMOR_ANNOTATION)
        # From the field as written, or a new annotation and its own copy would excuse each other.
        spec = expected["spec"]
        holders = [*spec.get("initContainers", ()), *spec.get("containers", ())]
        owner = next((container for container in holders if container.get("name") == name), None)
        own, shared = (
            dig(holder, "securityContext", "appArmorProfile") for holder in (owner, spec)
        )
        return (own or shared) is not None and (own or shared) == _profile_from(difference.after)
    return False


def _is_label_keys_merge(pod: Json, difference: Difference) -> bool:
    """The server turns a term's matchLabelKeys into requirements on the pod's own values."""
    path = difference.path
    if difference.op != "added" or "labelSelector" not in path:
        return False
    selector_at = path.index("labelSelector")
    if path[selector_at + 1 : selector_at + 2] != ("matchExpressions",):
        return False
    term: Any = [value for _, value in walk(pod, path[:selector_at])][-1]
    labels = labels_of(pod)
    merged = [
        {"key": key, "operator": operator, "values": [labels[key]]}
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in term.get(field, ())
        if key in labels
    ]
    added = [difference.after] if isinstance(path[-1], Item) else difference.after
    return isinstance(added, list) and all(requirement in merged for requirement in added)
