"""Tells a value that is replaced by its like from one that is lost or points somewhere else."""

from typing import Any

from kubectl_secaudit.admission.plugins import covers
from kubectl_secaudit.diff.compare import ARGUMENT_LISTS, Change
from kubectl_secaudit.model.field_path import Item, Path, value_at
from kubectl_secaudit.model.objects import CONTAINER_LISTS, HANDLERS, Json

# Fields that name another object, or a part of a volume.
_REFERENCES = frozenset(
    (
        *("claimName", "secretName", "storageClassName", "priorityClassName", "schedulerName"),
        *("resourceClaimName", "resourceClaimTemplateName", "subdomain", "subPath", "subPathExpr"),
        "valueFrom",
    )
)
# In these, each of the fields in _NAMES does.
_HOLDS_REFERENCE = frozenset(
    (
        *("configMap", "configMapKeyRef", "configMapRef", "secret", "secretKeyRef", "secretRef"),
        *("csi", "hostPath", "items", "nfs", "nodePublishSecretRef"),
        *("volumeDevices", "volumeMounts"),
    )
)
_NAMES = frozenset(("driver", "key", "name", "path", "server"))


def is_reference(path: Path) -> bool:
    """Whether the field says which other object, or which part of it, the pod gets."""
    steps = [step for step in path if not isinstance(step, Item)]
    return steps[-1] in _REFERENCES or (steps[-2] in _HOLDS_REFERENCE and steps[-1] in _NAMES)


def is_resource(path: Path) -> bool:
    return path[-3:-1] in (("resources", "limits"), ("resources", "requests"))


def renamed_to(path: Path, submitted: Json, admitted: Json) -> list[str]:
    """The new extended resources that have the domain of the one that was removed."""
    domain, slash, _ = path[-1].partition("/")
    if not (slash and is_resource(path)):
        return []
    was, now = (value_at(pod, path[:-1]) for pod in (submitted, admitted))
    return [name for name in now if name not in was and name.startswith(domain + slash)]


def replacement_sentence(change: Change, submitted: Json, admitted: Json) -> str | None:
    """A sentence, if something else now does the job of what was taken away."""
    path = change.path
    if len(path) < 4 or path[1] not in CONTAINER_LISTS:
        kept = admitted["spec"].get("tolerations", ())
        is_toleration = len(path) == 3 and path[1] == "tolerations"
        if is_toleration and any(covers(other, change.before) for other in kept):
            return "Another toleration covers it."
        return None
    was, now = value_at(submitted, path[:3]), value_at(admitted, path[:3])
    if path[3] in ARGUMENT_LISTS and _is_wrapped(was, now):
        return "The command is wrapped in another."
    holder = next((path[:at] for at in (4, 5) if len(path) > at and path[at] in HANDLERS), None)
    if holder and _is_rerouted(value_at(submitted, holder), value_at(admitted, holder)):
        return "The handler is replaced."
    is_env_source = path[3] == "env" and path[5:] in (("value",), ("valueFrom",))
    if is_env_source and value_at(admitted, path[:5]).keys() & {"value", "valueFrom"}:
        return "The variable's value is replaced."
    return None


def _is_wrapped(was: Json, now: Json) -> bool:
    old, new = ([word for key in ARGUMENT_LISTS for word in c.get(key, ())] for c in (was, now))
    remaining = iter(new)
    return all(word in remaining for word in old)


def _is_rerouted(was: Json, now: Json) -> bool:
    """Whether a probe or hook now calls something else, as a service mesh makes it do."""

    def target(handlers: Json) -> list[tuple[str, Any, Any]]:
        return [
            (name, handlers[name].get("port"), handlers[name].get("path", "/"))
            for name in HANDLERS
            if name in handlers
        ]

    return bool(target(now)) and target(now) != target(was)
