"""What to do about each proven source, said once however many workloads it hits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kubectl_secaudit.admission.chain import Mutator
from kubectl_secaudit.apiserver.pod_fields import fields_covering, pod_fields
from kubectl_secaudit.diff.blame.investigation import Tools
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.changes import Advice, Change
from kubectl_secaudit.model.field_path import parse
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.results import Source
from kubectl_secaudit.model.wellknown import NAMESPACE_NAME_LABEL

_PREFERRED_LABELS = ("app.kubernetes.io/name", "app", "k8s-app", "name")
_MOST_LABEL_VALUES = 10


@dataclass(frozen=True, slots=True)
class Victim:
    """A pod that admission changed."""

    namespace: str
    labels: dict[str, str]
    changes: Sequence[Change]
    newest_kept: int


def needs_advice(change: Change) -> bool:
    return change.severity in ("high", "medium") or change.caused_refusal


def advise(tools: Tools, victims: Iterable[Victim]) -> tuple[Advice, ...]:
    hit: dict[tuple[str, ...], list[tuple[Victim, Change]]] = {}
    for victim in victims:
        for change in victim.changes:
            if needs_advice(change) and change.source.name and change.source.type != "builtin":
                hit.setdefault(
                    (change.source.type, change.source.name, change.source.parent or ""), []
                ).append((victim, change))
    return tuple(_advice(tools, hit[key]) for key in sorted(hit))


def _advice(tools: Tools, hits: list[tuple[Victim, Change]]) -> Advice:
    first = hits[0][1].source
    source = Source(first.type, first.name, first.evidence)
    if source.type == "feature-gate":
        fix = f"Turn on the feature gate {source.name} in the API server, or do without the field."
        return Advice(source, None, fix)
    known = tools.mutators.webhooks() if source.type == "webhook" else tools.mutators.policies()
    mutator = next(
        (each for each in known or () if (each.name, each.parent) == (first.name, first.parent)),
        None,
    )
    exclusion = _exclusion(mutator, [victim for victim, _ in hits]) if mutator else None
    if source.type == "admission-policy":
        where = f" in its binding {mutator.parent}" if mutator else ""
        return Advice(
            source, None, f"Mend that policy, or exclude these pods{where}.", exclusion=exclusion
        )
    where = f" in MutatingWebhookConfiguration {mutator.parent}" if mutator else ""
    release = _predated_release(hits)
    if release is None:
        return Advice(
            source,
            None,
            f"Reconfigure that webhook, or exclude these pods{where}.",
            exclusion=exclusion,
        )
    return Advice(
        source,
        f"All that {source.name} loses came with k8s.io/api v0.{release} or later, "
        f"which fits a build older than v0.{release}.",
        f"Upgrade that webhook, or exclude these pods{where}.",
        f"v0.{release}",
        _at_risk(release, tools.facts.release(), [change for _, change in hits]),
        exclusion,
    )


def _predated_release(hits: list[tuple[Victim, Change]]) -> int | None:
    """The k8s.io/api release that a build must predate to lose all this, and only this."""
    releases = [
        max(
            (field.since for field in fields_covering(parse(change.path), change.before)), default=0
        )
        for _, change in hits
        if change.op == "removed"
    ]
    oldest_lost = min(releases, default=0)
    return oldest_lost if oldest_lost > max(victim.newest_kept for victim, _ in hits) else None


def _at_risk(release: int, server: int | None, lost: list[Change]) -> tuple[str, ...]:
    """The other fields that this server knows and such a build does not, without their children."""
    already = [
        f.shape for change in lost for f in fields_covering(parse(change.path), change.before)
    ]
    shapes = [
        field.shape
        for field in pod_fields().values()
        if release <= field.since <= (server or field.since)
    ]
    return tuple(
        shape
        for shape in shapes
        if shape not in already
        and not any(shape.startswith((f"{other}.", f"{other}[")) for other in shapes)
    )


def _exclusion(mutator: Mutator, victims: list[Victim]) -> Json:
    """The mutator's own selector, with one more requirement that these pods do not meet."""
    shared = set.intersection(*(set(victim.labels) for victim in victims))
    # A template's labels are not those of its workload, which is what such a mutator selects on.
    sees_only_pods = mutator.handles(builtin("Pod")) and not any(
        mutator.handles(builtin(kind)) for kind in ("Deployment", "DaemonSet", "StatefulSet")
    )
    key = next((key for key in (*_PREFERRED_LABELS, *sorted(shared)) if key in shared), None)
    values = {victim.labels[key] for victim in victims} if key else set()
    selector = "objectSelector"
    if not sees_only_pods or not 0 < len(values) <= _MOST_LABEL_VALUES:
        selector, key = "namespaceSelector", NAMESPACE_NAME_LABEL
        values = {victim.namespace for victim in victims}
    requirement = {"key": key, "operator": "NotIn", "values": sorted(values)}
    return {selector: {"matchExpressions": [*mutator.requirements(selector), requirement]}}
