"""Says what to do about each proven source, once however many workloads it affects."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from kubectl_secaudit.admission.chain import policies, webhooks
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.apiserver.generated_names import stable_path
from kubectl_secaudit.apiserver.pod_fields import fields_covering, pod_fields
from kubectl_secaudit.diff.changes import RatedChange
from kubectl_secaudit.diff.contributions import SeenPods, field_name, some_names
from kubectl_secaudit.diff.exclusion import exclusion_of
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.conflicts import Fix
from kubectl_secaudit.model.details import Advice, ChangeDetail
from kubectl_secaudit.model.field_path import value_at
from kubectl_secaudit.model.finding import Finding, typed
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.report import Report
from kubectl_secaudit.model.results import Source, Subject

_AFTER_DENIAL = (
    "This change gets the pod denied. Reconfigure its source, or the policy that denies the pod, "
    "so that the two agree."
)


@dataclass(frozen=True, slots=True)
class HarmfulChange:
    """A change that needs advice, with what the advice must know of its pod."""

    change: RatedChange
    subject: Subject
    pods: SeenPods
    # Only for a loss is it worth excluding the pod from the source.
    is_loss: bool
    # The newest k8s.io/api release whose fields that pod kept.
    newest_kept: int


def needs_advice(change: RatedChange) -> bool:
    is_harmful = change.severity in ("high", "medium") or change.caused_denial
    return is_harmful and change.source.name is not None and change.source.type != "builtin"


def is_loss(change: RatedChange, template: Json) -> bool:
    """Whether the pod goes without something that was written, and has nothing in its place."""
    if change.check is ChangeCheck.REPLICA_SET_CHANGED:
        return False
    if change.op == "removed" or change.check is ChangeCheck.FIELD_LOST:
        return True
    # A capability that is given back undoes the author's `drop`.
    if change.check is ChangeCheck.PRIVILEGE_GAINED and change.path[4:6] == ("capabilities", "add"):
        dropped = value_at(template, (*change.path[:5], "drop"))
        given = change.after if isinstance(change.after, list) else [change.after]
        return isinstance(dropped, list) and any(name in dropped for name in ("ALL", *given))
    return False


def with_advice(
    view: ClusterView,
    report: Report,
    harmful: Iterable[HarmfulChange],
    everyone: Sequence[SeenPods],
) -> Report:
    """Add advice on each source to a report, and to each harmful finding the part that fits it."""
    by_source = defaultdict(list)
    for each in harmful:
        by_source[each.change.source.identity].append(each)
    if not by_source:
        return report
    advice = []
    fixes: dict[Hashable, Fix] = {}
    for identity, changes in sorted(by_source.items()):
        source = _with_all_reasons([each.change.source for each in changes])
        losses = [each for each in changes if each.is_loss]
        on_losses = (
            _on_losses(view, source, losses, everyone) if losses else Advice(source, None, "")
        )
        # The fields that each fix is for. That of the losses is last, next to its selector.
        fields: dict[str, dict[str, None]] = defaultdict(dict)
        for each in sorted(changes, key=lambda each: each.is_loss):
            change = each.change
            text = on_losses.fix if each.is_loss else _next_step(change)
            fields[text][field_name(stable_path(change.path))] = None
            fixes[each.subject, identity, stable_path(change.path), change.op] = Fix(text)
        parts = [f"For {some_names(list(names))}: {text}" for text, names in fields.items()]
        fix = " ".join(parts if len(parts) > 1 else fields)
        advice.append(replace(on_losses, fix=fix, loss_fix=on_losses.fix))

    def with_fix(finding: Finding) -> Finding:
        identity = finding.source and finding.source.identity
        op = typed(finding.detail, ChangeDetail).op
        fix = fixes.get((finding.subjects[0], identity, finding.path, op))
        return replace(finding, fix=fix) if fix else finding

    checked = (replace(c, findings=tuple(map(with_fix, c.findings))) for c in report.checked)
    return replace(report, checked=tuple(checked), advice=tuple(advice))


def _with_all_reasons(sources: Sequence[Source]) -> Source:
    reasons = dict.fromkeys(reason for source in sources for reason in source.reasons)
    return replace(sources[0], reasons=tuple(reasons))


def _next_step(change: RatedChange) -> str:
    # The next step of a low change is to accept it, which does not help a pod that is denied.
    return change.check.next_step if change.severity in ("high", "medium") else _AFTER_DENIAL


def _on_losses(
    view: ClusterView, source: Source, losses: list[HarmfulChange], everyone: Sequence[SeenPods]
) -> Advice:
    if source.type == "feature-gate":
        fix = f"Turn on the feature gate {source.name} in the API server, or do without the field."
        return Advice(source, None, fix)
    if source.type != "webhook":
        advice = Advice(source, None, "Correct that policy, so that it keeps what was written.")
    elif release := _predated_release(losses):
        advice = Advice(
            source,
            f"Every field that {source.name} drops was added in Kubernetes 1.{release} or later. "
            f"It was probably built with a client library older than k8s.io/api v0.{release}.",
            "Upgrade that webhook.",
            f"v0.{release}",
            _at_risk(release, view.release(), [each.change for each in losses]),
        )
    else:
        advice = Advice(
            source, None, "Reconfigure that webhook, so that it keeps what was written."
        )
    known = (webhooks(view) if source.type == "webhook" else policies(view)) or ()
    mutator = next((m for m in known if (m.name, m.parent) == (source.name, source.parent)), None)
    if mutator is None:
        return advice
    exclusion = exclusion_of(view, mutator, [each.pods for each in losses], everyone)
    return replace(advice, fix=f"{advice.fix} {exclusion.text}", exclusion=exclusion.selector)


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
