"""Checks for what keeps a controller from seeing its pod finish, or from seeing it at all."""

from collections.abc import Iterator

from kubectl_secaudit.apiserver.selectors import meets, requirements
from kubectl_secaudit.diff.checks.pods import Pods, Problem, items
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.field_path import ABSENT, value_at
from kubectl_secaudit.model.objects import Json, annotations_of, controller_of, dig, labels_of
from kubectl_secaudit.workloads.controllers import JOB_UID_LABELS
from kubectl_secaudit.workloads.kinds import JOB, POD, REPLICATION_CONTROLLER

_HOOK_ANNOTATIONS = ("helm.sh/hook", "argocd.argoproj.io/hook")


def _is_awaited(pods: Pods) -> bool:
    """Whether something waits for the pod to finish. Many bare pods just never restart."""
    pod = pods.submitted
    if pod["spec"].get("restartPolicy") not in ("Never", "OnFailure"):
        return False
    if pods.workload.kind is not POD:
        return True
    is_hook = any(key in annotations_of(pod) for key in _HOOK_ANNOTATIONS)
    return is_hook or dig(controller_of(pod), "kind") == JOB.name


def job_sidecar(pods: Pods) -> Iterator[Problem]:
    if not _is_awaited(pods):
        return
    for path, container in items(pods.spec, ("spec",), "containers"):
        if value_at(pods.submitted, path) is not ABSENT:
            continue
        name = container["name"]
        if any(_has_finished_with(pod, name) for pod in pods.existing_pods()):
            message = f"An earlier pod finished with container {name}, so that does exit."
            yield Problem(ChangeCheck.JOB_SIDECAR, message, [path], "low")
        else:
            message = (
                f"The pod may never finish: it runs until every container has exited, "
                f"and {name} is an ordinary container, not a native sidecar."
            )
            yield Problem(ChangeCheck.JOB_SIDECAR, message, [path])


def _has_finished_with(pod: Json, container_name: str) -> bool:
    names = (container["name"] for container in pod["spec"]["containers"])
    return dig(pod, "status", "phase") == "Succeeded" and container_name in names


def job_restarts(pods: Pods) -> Iterator[Problem]:
    if not _is_awaited(pods):
        return
    for path, holder in ((("spec",), pods.spec), *items(pods.spec, ("spec",), "containers")):
        if holder.get("restartPolicy") == "Always":
            what = f"Container {holder['name']} is" if len(path) > 1 else "Its containers are"
            message = f"The pod can never finish. {what} restarted after every exit."
            yield Problem(ChangeCheck.JOB_RESTARTS, message, [(*path, "restartPolicy")])


def selector_unmet(pods: Pods) -> Iterator[Problem]:
    labels, written = labels_of(pods.admitted), labels_of(pods.submitted)
    changed = {c.path[2] for c in pods.changes if c.path[:2] == ("metadata", "labels")}
    if not changed or pods.workload.kind is POD:
        return
    for requirement in _selector(pods, changed):
        key = requirement["key"]
        if key in changed and meets(requirement, written) and not meets(requirement, labels):
            message = (
                f"The {pods.workload.subject.kind}'s selector needs the label {key} as it was. "
                "Its controller does not count this pod, and creates new ones without end."
            )
            yield Problem(ChangeCheck.SELECTOR_UNMET, message, [("metadata", "labels", key)])


def _selector(pods: Pods, changed: set[str]) -> list[Json]:
    """The requirements by which the pod's direct owner finds its pods."""
    workload, written = pods.workload, labels_of(pods.submitted)
    if not (workload.kind.is_builtin or workload.kind.hash_label):
        return []
    generated = {workload.kind.hash_label}
    selector = dig(workload.object(), "spec", "selector")
    if workload.kind is REPLICATION_CONTROLLER:
        selector = {"matchLabels": selector or written}
    elif JOB in (workload.kind, workload.kind.intermediate):
        # The selector of a Job has only the newer of its two uid labels.
        generated.add(JOB_UID_LABELS[-1])
    own = {key: written[key] for key in changed & written.keys() if key in generated}
    return [*requirements(selector), *requirements({"matchLabels": own})]
