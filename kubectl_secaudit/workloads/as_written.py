"""Turns a workload that was saved from a cluster back into what its author wrote."""

from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.workloads.controllers import (
    JOB_NAME_LABELS,
    JOB_UID_LABELS,
    TEMPLATE_GENERATION,
)
from kubectl_secaudit.workloads.kinds import JOB, POD, kind_of
from kubectl_secaudit.workloads.workload import drop_bulk, drop_entries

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


def make_as_written(obj: Json) -> None:
    """Remove what the server added to a saved workload, so that it could be created again."""
    drop_bulk(obj)
    drop_entries(obj["metadata"], "annotations", _SERVER_ANNOTATIONS)
    kind = kind_of(obj)
    if kind is JOB and not obj["spec"].get("manualSelector"):
        _drop_generated_selector(obj)
    if kind is POD and "uid" in obj["metadata"]:
        # `kubectl debug` added them, and no pod can be created with any.
        obj["spec"].pop("ephemeralContainers", None)
    for key in _SERVER_METADATA:
        obj["metadata"].pop(key, None)


def _drop_generated_selector(job: Json) -> None:
    selected = dig(job, "spec", "selector", "matchLabels") or {}
    if not any(label in selected for label in JOB_UID_LABELS):
        return
    del job["spec"]["selector"]
    for metadata in (job["metadata"], job["spec"]["template"].get("metadata", {})):
        drop_entries(metadata, "labels", (*JOB_UID_LABELS, *JOB_NAME_LABELS))
