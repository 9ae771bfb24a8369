"""Says what to do about each proven source, once however many workloads it affects."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from kubectl_secaudit.admission.chain import Hook, policies, webhooks
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.apiserver.pod_fields import fields_covering, pod_fields
from kubectl_secaudit.diff.changes import RatedChange
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.conflicts import Fix
from kubectl_secaudit.model.details import Advice
from kubectl_secaudit.model.finding import Finding
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.report import Report
from kubectl_secaudit.model.wellknown import NAMESPACE_NAME_LABEL
from kubectl_secaudit.workloads.kinds import BUILTIN_KINDS

_PREFERRED_LABELS = ("app.kubernetes.io/name", "app", "k8s-app", "name")
_MOST_LABEL_VALUES = 10


@dataclass(frozen=True, slots=True)
class HarmfulChange:
    """A change that needs advice, with what the advice must know of its pod."""

    change: RatedChange
    namespace: str
    labels: Mapping[str, str]
    # The newest k8s.io/api release whose fields that pod kept.
    newest_kept: int


def needs_advice(change: RatedChange) -> bool:
    is_harmful = change.severity in ("high", "medium") or change.caused_denial
    return is_harmful and change.source.name is not None and change.source.type != "builtin"


def with_advice(view: ClusterView, report: Report, harmful: Iterable[HarmfulChange]) -> Report:
    """Add advice on each source to a report, and its fix to each finding from that source."""
    by_source = defaultdict(list)
    for each in harmful:
        by_source[each.change.source.identity].append(each)
    advice = tuple(_advice(view, by_source[key]) for key in sorted(by_source))
    fixes = {each.source.identity: Fix(each.fix) for each in advice}

    def with_fix(finding: Finding) -> Finding:
        source = finding.source
        fix = fixes.get(source.identity) if source else None
        return replace(finding, fix=fix) if fix else finding

    checked = (replace(c, findings=tuple(map(with_fix, c.findings))) for c in report.checked)
    return replace(report, checked=tuple(checked), advice=advice)


def _advice(view: ClusterView, harmful: list[HarmfulChange]) -> Advice:
    first = harmful[0].change.source
    reasons = dict.fromkeys(reason for each in harmful for reason in each.change.source.reasons)
    source = replace(first, reasons=tuple(reasons))
    if source.type == "feature-gate":
        fix = f"Turn on the feature gate {source.name} in the API server, or do without the field."
        return Advice(source, None, fix)
    known = (webhooks(view) if source.type == "webhook" else policies(view)) or ()
    mutator = next((m for m in known if (m.name, m.parent) == (first.name, first.parent)), None)
    exclusion = _exclusion(mutator, harmful) if mutator else None
    if source.type == "admission-policy":
        where = f" in its binding {source.parent}" if source.parent else ""
        fix = f"Correct that policy, or exclude these pods{where}."
        return Advice(source, None, fix, exclusion=exclusion)
    where = f" in MutatingWebhookConfiguration {source.parent}" if source.parent else ""
    release = _predated_release(harmful)
    if release is None:
        fix = f"Reconfigure that webhook, or exclude these pods{where}."
        return Advice(source, None, fix, exclusion=exclusion)
    return Advice(
        source,
        f"Every field that {source.name} drops was added in Kubernetes 1.{release} or later. "
        f"It was probably built with a client library older than k8s.io/api v0.{release}.",
        f"Upgrade that webhook, or exclude these pods{where}.",
        f"v0.{release}",
        _at_risk(release, view.release(), [each.change for each in harmful]),
        exclusion,
    )


def _predated_release(harmful: list[HarmfulChange]) -> int | None:
    """The k8s.io/api release that a build must predate to lose all this, and only this."""
    releases = [
        max((row.since for row in fields_covering(change.path, change.before)), default=0)
        for change in (each.change for each in harmful)
        if change.op == "removed"
    ]
    oldest_lost = min(releases, default=0)
    return oldest_lost if oldest_lost > max(each.newest_kept for each in harmful) else None


def _at_risk(release: int, server: int | None, lost: list[RatedChange]) -> tuple[str, ...]:
    """The other fields that this server knows and such a build does not, without their children."""
    already = [f.shape for change in lost for f in fields_covering(change.path, change.before)]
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


def _exclusion(mutator: Hook, harmful: list[HarmfulChange]) -> Json:
    """The mutator's own selector, with one more requirement that these pods do not meet."""
    shared = set.intersection(*(set(each.labels) for each in harmful))
    # A template's labels are not those of its workload, which is what such a mutator selects on.
    sees_only_pods = mutator.handles(builtin("Pod")) and not any(
        mutator.handles(builtin(kind.name)) for kind in BUILTIN_KINDS if kind.replaces_pods
    )
    key = next((key for key in (*_PREFERRED_LABELS, *sorted(shared)) if key in shared), None)
    values = {each.labels[key] for each in harmful} if key else set()
    selector = "objectSelector"
    own = [matcher.object_selector for matcher in mutator.matchers]
    if not sees_only_pods or not 0 < len(values) <= _MOST_LABEL_VALUES:
        selector, key = "namespaceSelector", NAMESPACE_NAME_LABEL
        own = [matcher.namespace_selector for matcher in mutator.matchers]
        values = {each.namespace for each in harmful}
    requirement = {"key": key, "operator": "NotIn", "values": sorted(values)}
    return {selector: {"matchExpressions": [*(r for each in own for r in each), requirement]}}
