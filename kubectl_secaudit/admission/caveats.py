"""Notes on the ways in which a real pod may fare differently from the dry-run's."""

from collections.abc import Iterator

from kubectl_secaudit.admission.chain import Mutator, Mutators
from kubectl_secaudit.admission.cluster_view import ClusterFacts
from kubectl_secaudit.admission.dry_run import DryRun
from kubectl_secaudit.admission.podsecurity import LABEL_PREFIX, failed_checks
from kubectl_secaudit.model.objects import Json, labels_of
from kubectl_secaudit.model.results import Subject
from kubectl_secaudit.workloads.workload import Workload

AS_CALLER = (
    "Pods were sent as you, not as their controllers. "
    "If a webhook decides by user, add --as-controller."
)
FAILS_OPEN = (
    "If a webhook with failurePolicy Ignore was down, only --audit-log would show it. "
    "These have that policy:"
)


def selecting(mutators: Mutators, attempt: DryRun) -> list[Mutator]:
    """The mutators whose rules and selectors fit the object as sent or as admitted."""
    labels = labels_of(attempt.sent), labels_of(attempt.reply or attempt.sent)
    chain = mutators.chain(attempt.resource, attempt.namespace)
    return [mutator for mutator in chain.mutators if mutator.selects_object(*labels)]


def mutator_notes(mutator: Mutator, *, as_controller: bool) -> Iterator[str]:
    conditions = " ".join(condition.get("expression", "") for condition in mutator.conditions)
    if "dryRun" in conditions:
        yield f"{mutator} has a matchCondition on dryRun, so it may treat a real pod differently."
    if "userInfo" in conditions and not as_controller:
        yield (
            f"{mutator} has a matchCondition on userInfo, so it may treat the controller's pod "
            "differently; --as-controller shows that."
        )
    if mutator.spec.get("sideEffects") == "NoneOnDryRun":
        yield f"{mutator} knows a dry-run (NoneOnDryRun), so it may treat a real pod differently."


def update_notes(
    facts: ClusterFacts, mutators: Mutators, workload: Workload, attempt: DryRun
) -> Iterator[str]:
    """An object that exists is dry-run as a new one, under another name."""
    subject = workload.subject
    if workload.live or attempt.resource.kind != subject.kind or "name" in attempt.sent["metadata"]:
        return
    if "name" not in workload.object()["metadata"]:
        return
    labels = facts.namespace_labels(attempt.namespace)
    names = {
        mutator.name
        for operation in ("CREATE", "UPDATE")
        for mutator in mutators.handling(attempt.resource, operation)
        if mutator.selects_object(labels_of(attempt.sent))
        and mutator.selects_namespace(attempt.namespace, labels) is not False
    }
    if names:
        yield (
            f"A {subject.kind} that exists is dry-run as a new one, under another name. "
            f"A real update may fare differently with {', '.join(sorted(names))}."
        )


def namespace_notes(
    facts: ClusterFacts,
    mutators: Mutators,
    attempt: DryRun,
    subject: Subject,
    real_labels: dict[str, str],
) -> Iterator[str]:
    """What would differ in the real namespace from the one that stood in for it."""
    real, stand_in = subject.namespace, attempt.namespace
    stand_in_labels = facts.namespace_labels(stand_in)
    validating = mutators.webhooks("ValidatingWebhookConfiguration") or ()
    known = [
        *mutators.handling(attempt.resource),
        *(webhook for webhook in validating if webhook.handles(attempt.resource)),
    ]
    for mutator in known:
        there = mutator.selects_namespace(real, real_labels)
        here = mutator.selects_namespace(stand_in, stand_in_labels)
        if there != here and mutator.selects_object(labels_of(attempt.sent)):
            yield (
                f"{mutator} would see pods in {real}, and may not have seen this one in {stand_in}."
                if there
                else f"{mutator} sees pods in {stand_in}, but would not in {real}."
            )
    labels = {**(stand_in_labels or {}), **real_labels}
    for key in sorted(key for key in labels if key.startswith(LABEL_PREFIX)):
        there_value, here_value = real_labels.get(key), (stand_in_labels or {}).get(key)
        if there_value != here_value:
            here_text = "unknown" if stand_in_labels is None else here_value or "unset"
            there_text = there_value or "unset"
            yield f"{key} would be {there_text} in {real}; it is {here_text} in {stand_in}."
    if attempt.reply:
        yield from _enforcement_note(attempt.reply, subject, real_labels)


def _enforcement_note(pod: Json, subject: Subject, labels: dict[str, str]) -> Iterator[str]:
    level = labels.get(f"{LABEL_PREFIX}enforce", "privileged")
    version = labels.get(f"{LABEL_PREFIX}enforce-version", "latest")
    if checks := sorted({failure.check for failure in failed_checks(pod, level, version)}):
        yield f"Pod Security ({level}) would refuse the pod of {subject}: {', '.join(checks)}."
