"""Predicts what the input's own objects will do to its pods, which no dry-run can show yet."""

from dataclasses import replace

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.failures import Failure
from kubectl_secaudit.admission.submission import as_validated
from kubectl_secaudit.admission.trace import Step
from kubectl_secaudit.apiserver.defaults import with_defaults
from kubectl_secaudit.apiserver.limit_ranger import (
    LIMIT_RANGER_ANNOTATION,
    limit_range_violations,
    set_limit_defaults,
    with_limit_range_defaults,
)
from kubectl_secaudit.apiserver.podsecurity.evaluate import enforced_level, failed_checks
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.objects import (
    Json,
    annotations_of,
    clone,
    containers_of,
    dig,
    labels_of,
)
from kubectl_secaudit.model.reason_codes import AssumptionCode, ReasonCode
from kubectl_secaudit.model.wellknown import NAMESPACE_NAME_LABEL
from kubectl_secaudit.workloads.apply import applied
from kubectl_secaudit.workloads.workload import drop_entries

_PREDICTION = "This is a prediction, since no dry-run can show it yet."


def changed_namespace(view: ClusterView, name: str) -> Json | None:
    """The Namespace as the input will leave it, or None if the input does not change it."""
    live, after = before_and_after(view, "Namespace", name)
    if after is None or (live and _metadata(live) == _metadata(after)):
        return None
    labels = {**labels_of(after), NAMESPACE_NAME_LABEL: name}
    return {**after, "metadata": {**after["metadata"], "labels": labels}}


def with_planned_limits(view: ClusterView, pod: Json, namespace: str) -> Json:
    """The pod with the defaults of the input's LimitRanges, for webhooks and quotas to see."""
    planned = _changed_limit_ranges(view, namespace)
    # A pod that they deny is sent as it is, or the server would blame the template.
    if not planned or limit_range_violations(pod, planned):
        return pod
    pod, defaulted = clone(pod), with_defaults(pod)
    set_limit_defaults(defaulted, planned, None)
    for name in ("initContainers", "containers"):
        pairs = zip(pod["spec"].get(name) or (), defaulted["spec"].get(name) or (), strict=True)
        for container, filled in pairs:
            container["resources"] = filled["resources"]
    return pod


def with_limits_of_injected(view: ClusterView, pod: Json, namespace: str) -> Json:
    """An admitted pod, in which injected containers have the input's LimitRange defaults too."""
    if planned := _changed_limit_ranges(view, namespace):
        pod = clone(pod)
        set_limit_defaults(pod, planned, None)
        drop_entries(pod["metadata"], "annotations", (LIMIT_RANGER_ANNOTATION,))
    return pod


def after_input_is_applied(view: ClusterView, namespace: str, step: Step) -> Step:
    """A pod's step, with the denial that the input causes or lifts."""
    request = step.request
    after, limit_ranges = changed_namespace(view, namespace), _changed_limit_ranges(view, namespace)
    if after is None and not limit_ranges:
        return step
    cause = _replaced_cause(view, namespace, step)
    # Without a reply, the pod is known only if no mutator could have changed it.
    is_known = request.reply or (request.code and not step.mutators)
    if not (cause or (is_known and (not step.failure or step.failure.status == "unchecked"))):
        return step
    pod = as_validated(view, request, None)
    denial = predicted_denial(view, namespace, pod, request.sent)
    if denial or not cause:
        return replace(step, failure=denial or step.failure)
    return replace(step, failure=None).assuming(
        AssumptionCode.INPUT_NOT_APPLIED,
        f"The pod is denied today, and may pass once the input's {cause} is applied. "
        "So the server returned no pod, and its later checks were not seen.",
    )


def predicted_denial(view: ClusterView, namespace: str, pod: Json, sent: Json) -> Failure | None:
    """How the input's Namespace or LimitRanges would deny the pod that admission made of `sent`."""
    by_level = _pod_security_denial(view, pod, changed_namespace(view, namespace))
    return by_level or _limit_range_denial(pod, sent, _changed_limit_ranges(view, namespace))


def _replaced_cause(view: ClusterView, namespace: str, step: Step) -> str | None:
    """The live object that denied the pod, if the input replaces its rules."""
    if step.request.namespace != namespace:
        return None
    if step.request.code == ReasonCode.POD_SECURITY:
        live, after = before_and_after(view, "Namespace", namespace)
        levels = {enforced_level(labels_of(each), None) for each in (live, after) if each}
        return f"Namespace {namespace}" if len(levels) == 2 else None
    if step.request.code == ReasonCode.LIMIT_RANGE:
        changed = {_name(each) for each in _changed_limit_ranges(view, namespace)}
        pod = as_validated(view, step.request, None)
        live_ranges = view.find_all("LimitRange", namespace) or ()
        broken = {_name(each) for each in live_ranges if limit_range_violations(pod, [each])}
        return f"LimitRange {', '.join(sorted(broken))}" if broken and broken <= changed else None
    return None


def _pod_security_denial(view: ClusterView, pod: Json, namespace: Json | None) -> Failure | None:
    if namespace is None:
        return None
    level, version = enforced_level(labels_of(namespace), view.release())
    failed = failed_checks(pod, level, version)
    live = before_and_after(view, "Namespace", _name(namespace))[0]
    # A pod that passes today under the same level is exempt.
    if not failed or (live and enforced_level(labels_of(live), view.release()) == (level, version)):
        return None
    messages = dict.fromkeys(each.message for each in failed)
    reason = (
        f"The input's Namespace {_name(namespace)} enforces the Pod Security level {level}, and "
        f"the pod fails it. {' '.join(messages)} {_PREDICTION}"
    )
    return Failure("denied", ReasonCode.POD_SECURITY, reason, f"{level}:{version}")


def _limit_range_denial(pod: Json, sent: Json, limit_ranges: list[Json]) -> Failure | None:
    for each in limit_ranges:
        if violations := limit_range_violations(pod, [each]):
            reason = (
                f"The input's LimitRange {_name(each)} would deny the pod: "
                f"{'; '.join(violations).rstrip('.')}. {_cause(pod, sent, each)}{_PREDICTION}"
            )
            return Failure("denied", ReasonCode.LIMIT_RANGE, reason)
    return None


def _cause(pod: Json, sent: Json, limit_range: Json) -> str:
    """A sentence, if the pod would pass as it was sent."""
    if limit_range_violations(sent, [limit_range]):
        return ""
    own, every = ([each["name"] for _, each in containers_of(obj["spec"])] for obj in (sent, pod))
    added = ", ".join(name for name in every if name not in own)
    change = f"adds the container {added}" if added else "changes its resources"
    return f"The template alone would pass, but admission {change}. "


def _changed_limit_ranges(view: ClusterView, namespace: str) -> list[Json]:
    def find() -> list[Json]:
        planned = map(with_limit_range_defaults, planned_in(view, "LimitRange", namespace))
        live = {_name(each): each for each in view.find_all("LimitRange", namespace) or ()}
        return [each for each in planned if each.get("spec") != dig(live, _name(each), "spec")]

    return view.once(("limit ranges", namespace), find) if view.all_planned("LimitRange") else []


def planned_in(view: ClusterView, kind: str, namespace: str) -> list[Json]:
    return [each for each in view.all_planned(kind) if each["metadata"]["namespace"] == namespace]


def before_and_after(
    view: ClusterView, kind: str, name: str, namespace: str = ""
) -> tuple[Json | None, Json | None]:
    """The live object and the applied one. Neither, unless the input has that object."""
    planned = view.planned(kind, name, namespace)
    if planned is None:
        return None, None

    def read() -> Json | None:
        return view.get(builtin(kind), name, namespace or None)

    live = view.optional(("live", kind, namespace, name), read)
    return live, applied(live, planned) if live else planned


def _metadata(obj: Json) -> tuple[dict[str, str], dict[str, str]]:
    return labels_of(obj), annotations_of(obj)


def _name(obj: Json) -> str:
    return str(obj["metadata"].get("name", ""))
