"""Predicts what the input's own objects will do to its pods, which no dry-run can show yet."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_secaudit.admission.chain import Hook, all_hooks, unread_hooks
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
from kubectl_secaudit.model.objects import Json, annotations_of, clone, dig, labels_of
from kubectl_secaudit.model.reason_codes import AssumptionCode, ReasonCode
from kubectl_secaudit.model.wellknown import NAMESPACE_NAME_LABEL
from kubectl_secaudit.workloads.apply import applied
from kubectl_secaudit.workloads.workload import drop_entries

_POD_SECURITY_PREFIX = "pod-security.kubernetes.io/"
_PREDICTION = "This is a prediction, since no dry-run can show it yet."
# The ServiceAccount plugin reads these.
_ACCOUNT_FIELDS = ("automountServiceAccountToken", "imagePullSecrets")
_CONFIGURATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


def changed_namespace(view: ClusterView, name: str) -> Json | None:
    """The Namespace as the input will leave it, or None if the input does not change it."""
    live, after = _before_and_after(view, "Namespace", name)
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
    """A pod's step, with the denial that the input causes or lifts, and what stays unknown."""
    if not view.has_planned:
        return step
    step = _with_prediction(view, namespace, step)
    if step.failure:
        return step
    for message in _unpredictable(view, namespace, step):
        step = step.assuming(AssumptionCode.INPUT_NOT_APPLIED, message)
    return step


def _with_prediction(view: ClusterView, namespace: str, step: Step) -> Step:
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
    denial = _pod_security_denial(view, pod, after) or _limit_range_denial(pod, limit_ranges)
    if denial or not cause:
        return replace(step, failure=denial or step.failure)
    return replace(step, failure=None).assuming(
        AssumptionCode.INPUT_NOT_APPLIED,
        f"The pod is denied today, and should pass once the input's {cause} is applied. "
        "So the server returned no pod, and its later checks were not seen.",
    )


def _replaced_cause(view: ClusterView, namespace: str, step: Step) -> str | None:
    """The live object that denied the pod, if the input replaces its rules."""
    if step.request.namespace != namespace:
        return None
    if step.request.code == ReasonCode.POD_SECURITY:
        live, after = _before_and_after(view, "Namespace", namespace)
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
    live = _before_and_after(view, "Namespace", _name(namespace))[0]
    # A pod that passes today under the same level is exempt.
    if not failed or (live and enforced_level(labels_of(live), view.release()) == (level, version)):
        return None
    reason = (
        f"The input's Namespace {_name(namespace)} enforces the Pod Security level {level}, and "
        f"the pod fails {', '.join(sorted({each.check for each in failed}))}. {_PREDICTION}"
    )
    return Failure("denied", ReasonCode.POD_SECURITY, reason, f"{level}:{version}")


def _limit_range_denial(pod: Json, limit_ranges: list[Json]) -> Failure | None:
    for each in limit_ranges:
        if violations := limit_range_violations(pod, [each]):
            reason = (
                f"The input's LimitRange {_name(each)} would deny the pod: "
                f"{'; '.join(violations).rstrip('.')}. {_PREDICTION}"
            )
            return Failure("denied", ReasonCode.LIMIT_RANGE, reason)
    return None


def _unpredictable(view: ClusterView, namespace: str, step: Step) -> Iterator[str]:
    """A sentence for each input object whose effect on this pod cannot be computed here."""
    request = step.request
    live, after = _before_and_after(view, "Namespace", namespace)
    # A missing namespace has a stand-in, which says the same.
    if after and request.namespace == namespace and _changes_what_hooks_read(live, after):
        hooks = [each for each in all_hooks(view) if _may_see(each, step, live, after)]
        if hooks or unread_hooks(view):
            yield _may_read(f"Namespace {namespace}", hooks)
    name = dig(request.reply or request.sent, "spec", "serviceAccountName") or "default"
    live, after = _before_and_after(view, "ServiceAccount", name, namespace)
    if live and after:
        webhooks = [hook for hook in step.hooks if hook.type == "webhook"]
        if fields := [key for key in _ACCOUNT_FIELDS if live.get(key) != after.get(key)]:
            yield (
                f"The input changes {' and '.join(fields)} of ServiceAccount {name}. "
                "The pod was checked with the live account."
            )
        if _changes_what_hooks_read(live, after) and (webhooks or unread_hooks(view)):
            yield _may_read(f"ServiceAccount {name}", webhooks)
    for new in _new_admission_objects(view, namespace, step):
        yield f"The input's {new} is not applied yet, and may change or deny the pod."


def _may_see(hook: Hook, step: Step, *namespaces: Json | None) -> bool:
    request = step.request
    labels = [labels_of(each) if each else None for each in namespaces]
    return (
        not hook.is_validating_policy
        and hook.handles(request.resource)
        and hook.selects_object(*request.label_sets)
        and any(hook.selects_namespace(request.namespace, each) is not False for each in labels)
    )


def _may_read(what: str, hooks: list[Hook]) -> str:
    names = ", ".join(dict.fromkeys(hook.name for hook in hooks)) or "a webhook"
    return (
        f"The input changes the labels or annotations of {what}, which {names} may read. "
        "The pod was checked with the live ones."
    )


def _changes_what_hooks_read(live: Json | None, after: Json) -> bool:
    def without_pod_security(obj: Json) -> list[Json]:
        return [
            {key: value for key, value in each.items() if not key.startswith(_POD_SECURITY_PREFIX)}
            for each in _metadata(obj)
        ]

    return live is None or without_pod_security(live) != without_pod_security(after)


def _new_admission_objects(view: ClusterView, namespace: str, step: Step) -> Iterator[str]:
    for quota in _planned_in(view, "ResourceQuota", namespace):
        if _before_and_after(view, "ResourceQuota", _name(quota), namespace)[0] is None:
            yield f"ResourceQuota {_name(quota)}"
    installed = {(hook.parent, hook.name) for hook in all_hooks(view)}
    for configuration in (each for kind in _CONFIGURATIONS for each in view.all_planned(kind)):
        for webhook in configuration.get("webhooks") or ():
            hook = Hook.of_webhook(configuration, webhook)
            if (hook.parent, hook.name) not in installed and _may_see(
                hook, step, changed_namespace(view, namespace) or view.find("Namespace", namespace)
            ):
                yield f"{configuration['kind']} {hook.parent}"


def _changed_limit_ranges(view: ClusterView, namespace: str) -> list[Json]:
    def find() -> list[Json]:
        planned = map(with_limit_range_defaults, _planned_in(view, "LimitRange", namespace))
        live = {_name(each): each for each in view.find_all("LimitRange", namespace) or ()}
        return [each for each in planned if each.get("spec") != dig(live, _name(each), "spec")]

    return view.once(("limit ranges", namespace), find) if view.all_planned("LimitRange") else []


def _planned_in(view: ClusterView, kind: str, namespace: str) -> list[Json]:
    return [each for each in view.all_planned(kind) if each["metadata"]["namespace"] == namespace]


def _before_and_after(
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
