"""Reduces a pod to what the rules need, so that fifty thousand fit in memory."""

import sys
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, TypeVar

from kubectl_secaudit.model.objects import Json, dig, labels_of, pack
from kubectl_secaudit.selinux.placement import Placement, placement_of
from kubectl_secaudit.selinux.rollout import replicas_of
from kubectl_secaudit.selinux.storage import Source, claim_template
from kubectl_secaudit.selinux.usage import Usage, is_windows, usage_of
from kubectl_secaudit.selinux.volumes import INLINE_TYPES
from kubectl_secaudit.workloads.exported import has_finished
from kubectl_secaudit.workloads.kinds import builtin_kind
from kubectl_secaudit.workloads.owners import Key, owner_key

T = TypeVar("T", bound=Hashable)

_SHAREABLE = frozenset(("persistentVolumeClaim", "ephemeral", "csi", *INLINE_TYPES))
# A mistyped replica count must not exhaust memory.
_MOST_ORDINALS = 10_000


class Use(NamedTuple):
    source: Source
    usage: Usage
    # The claim is one ordinal's of a StatefulSet.
    per_ordinal: bool = False


class Footprint(NamedTuple):
    uses: tuple[Use, ...]
    placement: Placement


class PodRecord(NamedTuple):
    """An existing pod."""

    name: str
    node: str
    controller: Key | None
    terminating: bool
    footprint: Footprint


class Recorder:
    """Makes records in which equal parts are one object."""

    def __init__(self) -> None:
        self._known: dict[tuple[type, Any], Any] = {}

    def record(self, pod: Json) -> PodRecord | None:
        """None for a pod that holds no mount that could conflict."""
        if not mounts_storage(pod["spec"]) or has_finished(pod):
            return None
        metadata, spec = pod["metadata"], pod["spec"]
        uses = tuple(
            use._replace(usage=self._shared(use.usage)) for use in _uses(pod, metadata["name"])
        )
        if not uses:
            return None
        controller = owner_key(pod)
        if controller and controller[1:3] == ("apps", "DaemonSet"):
            spec = _with_node_affinity(spec, None)
        placement = _placement(pod, spec)
        return PodRecord(
            metadata["name"],
            sys.intern(spec.get("nodeName") or ""),
            self._shared(controller),
            "deletionTimestamp" in metadata,
            self._shared(Footprint(self._shared(uses), self._shared(placement))),
        )

    def _shared(self, value: T) -> T:
        known: T = self._known.setdefault((type(value), value), value)
        return known


def mounts_storage(spec: Json) -> bool:
    volumes = spec.get("volumes") or ()
    return any(not _SHAREABLE.isdisjoint(volume) for volume in volumes) and not is_windows(spec)


def upcoming_footprint(obj: Json, pod: Json) -> Footprint:
    """The footprint of all a workload's next pods, from the first of them."""
    spec, kind = pod["spec"], builtin_kind(obj)
    if kind == "DaemonSet":
        # The controller has tied this pod to one node. Its siblings go wherever the template says.
        written = dig(obj, "spec", "template", "spec", "affinity", "nodeAffinity")
        spec = _with_node_affinity(spec, written)
    pod = {**pod, "metadata": {**pod["metadata"], "namespace": obj["metadata"]["namespace"]}}
    placement = _placement(pod, spec)
    # A saved pod names the node that it was given. Its controller's next one may get any.
    if (node := spec.get("nodeName")) and not (kind == "Pod" and owner_key(obj)):
        placement = placement.pinned_to(node)
    if not mounts_storage(spec):
        return Footprint((), placement)
    uses = _uses(pod, obj["metadata"].get("name") if kind == "Pod" else None)
    return Footprint(tuple(each for use in uses for each in _for_each_ordinal(use, obj)), placement)


def _with_node_affinity(spec: Json, node_affinity: Json | None) -> Json:
    return {**spec, "affinity": {**(spec.get("affinity") or {}), "nodeAffinity": node_affinity}}


def _placement(pod: Json, spec: Json) -> Placement:
    labels = sorted((sys.intern(key), sys.intern(value)) for key, value in labels_of(pod).items())
    return placement_of(sys.intern(pod["metadata"]["namespace"]), spec, tuple(labels))


def _uses(pod: Json, pod_name: str | None) -> Iterator[Use]:
    namespace = sys.intern(pod["metadata"]["namespace"])
    for volume in pod["spec"]["volumes"]:
        kind = next((key for key in volume if key in _SHAREABLE and volume[key] is not None), None)
        if kind is None:
            continue
        name, fields = str(volume.get("name")), volume[kind]
        usage = usage_of(pod, name, read_only=fields.get("readOnly") is True)
        if usage is None:
            continue
        if kind == "persistentVolumeClaim":
            source = Source(namespace, str(fields.get("claimName")))
        elif kind == "ephemeral":
            template = claim_template(dig(fields, "volumeClaimTemplate", "spec"))
            claim = f"{pod_name}-{name}" if pod_name else name
            source = Source(namespace, claim, claim_template=template, per_pod=not pod_name)
        else:
            source = Source(namespace, name, inline=pack({kind: fields}), per_pod=kind == "csi")
        yield Use(source, usage)


def _for_each_ordinal(use: Use, obj: Json) -> Iterator[Use]:
    """The use itself, unless it is of a claim template, which makes a claim for each replica."""
    start = dig(obj, "spec", "ordinals", "start")
    start = start if isinstance(start, int) else 0
    stem, _, ordinal = use.source.name.rpartition("-")
    for template in dig(obj, "spec", "volumeClaimTemplates") or ():
        prefix = f"{dig(template, 'metadata', 'name')}-{obj['metadata'].get('name')}"
        if stem == prefix and ordinal == str(start):
            spec = claim_template(dig(template, "spec"))
            for index in range(start, start + min(max(replicas_of(obj), 1), _MOST_ORDINALS)):
                source = use.source._replace(name=f"{stem}-{index}", claim_template=spec)
                yield Use(source, use.usage, per_ordinal=True)
            return
    yield use
