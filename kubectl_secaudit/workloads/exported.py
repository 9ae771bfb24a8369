"""Takes the server's bookkeeping off an object, which `kubectl get -o yaml` saves with it."""

from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.wellknown import LAST_APPLIED
from kubectl_secaudit.workloads.controllers import (
    JOB_NAME_LABELS,
    JOB_UID_LABELS,
    TEMPLATE_GENERATION,
)
from kubectl_secaudit.workloads.kinds import JOB, POD, kind_of

_SERVER_METADATA = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
)
_SERVER_ANNOTATIONS = ("deployment.kubernetes.io/revision", TEMPLATE_GENERATION)


def has_finished(obj: Json) -> bool:
    """Whether a Pod's or a Job's status says that it will run no more."""
    if kind_of(obj) is POD:
        return dig(obj, "status", "phase") in ("Succeeded", "Failed")
    conditions = dig(obj, "status", "conditions") if kind_of(obj) is JOB else None
    return isinstance(conditions, list) and any(
        dig(each, "type") in ("Complete", "Failed") and dig(each, "status") == "True"
        for each in conditions
    )


def drop_bulk(obj: Json) -> None:
    """Drop what is large and says nothing about the next pod."""
    obj.pop("status", None)
    obj["metadata"].pop("managedFields", None)
    _drop(obj["metadata"], "annotations", (LAST_APPLIED,))


def make_as_written(obj: Json) -> None:
    """Make a saved workload one that could be created again."""
    drop_bulk(obj)
    _drop(obj["metadata"], "annotations", _SERVER_ANNOTATIONS)
    kind = kind_of(obj)
    if kind is JOB and not obj["spec"].get("manualSelector"):
        _drop_generated_selector(obj)
    if kind is POD and "uid" in obj["metadata"]:
        # `kubectl debug` added them, and no pod can be created with any.
        obj["spec"].pop("ephemeralContainers", None)
    for field in _SERVER_METADATA:
        obj["metadata"].pop(field, None)


def _drop_generated_selector(job: Json) -> None:
    selected = dig(job, "spec", "selector", "matchLabels") or {}
    if not any(label in selected for label in JOB_UID_LABELS):
        return
    del job["spec"]["selector"]
    for metadata in (job["metadata"], job["spec"]["template"].get("metadata", {})):
        _drop(metadata, "labels", (*JOB_UID_LABELS, *JOB_NAME_LABELS))


def _drop(metadata: Json, map_name: str, keys: tuple[str, ...]) -> None:
    entries = metadata.get(map_name)
    if entries:
        for key in keys:
            entries.pop(key, None)
        if not entries:
            del metadata[map_name]
