"""When the pods of one workload run at the same time."""

import math
from dataclasses import dataclass

from kubectl_secaudit.apiserver.defaults import set_template_defaults
from kubectl_secaudit.model.objects import Json, clone, dig
from kubectl_secaudit.workloads.kinds import builtin_kind


@dataclass(frozen=True, slots=True)
class Rollout:
    # Several pods run at once. None where they do only if a run is slow.
    several: bool | None = False
    # After a change, a new pod starts while an old one runs.
    overlaps: bool | None = False
    one_per_node: bool = False
    # A DaemonSet's new pod starts beside the old one on its node.
    surges: bool = False


def rollout_of(obj: Json) -> Rollout:
    kind, spec = builtin_kind(obj), obj.get("spec") or {}
    if kind == "Pod":
        return Rollout()
    if kind == "Job":
        # A Job cannot be updated, so its new self never meets the old.
        return Rollout(several=_is_parallel(spec))
    if kind == "CronJob":
        parallel = _is_parallel(dig(spec, "jobTemplate", "spec"))
        if spec.get("concurrencyPolicy") in ("Forbid", "Replace"):
            return Rollout(several=parallel)
        return Rollout(several=parallel or None, overlaps=None)
    if kind == "DaemonSet":
        surges = _amount(dig(spec, "updateStrategy", "rollingUpdate", "maxSurge"), 1) > 0
        return Rollout(several=True, overlaps=True, one_per_node=True, surges=surges)
    replicas = replicas_of(obj)
    if kind in ("Deployment", None):
        return Rollout(replicas > 1, _rolling_update_overlaps(spec, replicas))
    return Rollout(replicas > 1, replicas > 1)


def replicas_of(obj: Json) -> int:
    replicas = dig(obj, "spec", "replicas")
    return replicas if isinstance(replicas, int) else 1


def starts_a_rollout(planned: Json, live: Json) -> bool:
    """Whether a template in a file sets anything that the stored one lacks."""
    planned = clone(planned)
    set_template_defaults(planned)
    return not _is_within(planned, live)


def _is_within(written: object, stored: object) -> bool:
    """The server and its webhooks add to what they store, so that more is no difference."""
    if isinstance(written, dict):
        return all(_is_within(value, dig(stored, key)) for key, value in written.items())
    if isinstance(written, list):
        items = stored if isinstance(stored, list) else []
        return all(any(_is_within(each, item) for item in items) for each in written)
    return written == stored or not (written or stored)


def _is_parallel(job_spec: Json) -> bool:
    parallelism, completions = job_spec.get("parallelism"), job_spec.get("completions")
    return isinstance(parallelism, int) and parallelism > 1 and completions not in (0, 1)


def _rolling_update_overlaps(spec: Json, replicas: int) -> bool:
    if dig(spec, "strategy", "type") == "Recreate" or not replicas:
        return False
    limits = dig(spec, "strategy", "rollingUpdate")
    surge = _amount(dig(limits, "maxSurge"), replicas, default="25%")
    unavailable = _amount(dig(limits, "maxUnavailable"), replicas, default="25%")
    return surge > 0 or max(math.floor(unavailable), 1) < replicas


def _amount(value: object, total: int, default: str = "0") -> float:
    """A number of pods, given as such or as a percentage."""
    text = default if value is None else str(value)
    number = text.removesuffix("%")
    if not number.isdecimal():
        return 0
    return int(number) * total / 100 if text.endswith("%") else int(number)
