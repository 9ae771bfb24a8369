"""After a pass over the workloads: finds the results that cannot be trusted, and corrects them.

Admission may have changed meanwhile, or the server may have counted a fail-open webhook's failure.
That counter names no pod and also counts other traffic, and /metrics is large. So workloads are
tried again in groups, one request at a time, and a group is split only if a part of it fails.
"""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from kubectl_secaudit.admission.chain import Hook, changed_mutators, namespace_answers
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.failures import Failure
from kubectl_secaudit.admission.result import AdmissionResult
from kubectl_secaudit.admission.steps.admit import Admitter
from kubectl_secaudit.admission.steps.fail_open import FailOpenWatch, counter_key
from kubectl_secaudit.admission.trace import Call, CallOutcome
from kubectl_secaudit.kube.metrics import CounterKey
from kubectl_secaudit.kube.resources import Resource, builtin
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.workloads.workload import Workload

# Bounds the results that are held at one time.
_LARGEST_GROUP = 250
# A smaller group must fail twice, since one failure of other traffic could explain it.
_CONVINCING_GROUP = 4
_LONGEST_PAUSE = 1.0
_FAILED = "The API server counted a failed call to it each time that the pod was tried."
_ALSO_FOR_OTHERS = "The API server counts failed calls to it, which may belong to other requests."


@dataclass(frozen=True, slots=True)
class Reliance:
    """What a result takes for granted. It is small, so a run keeps one for every workload."""

    # The fail-open webhooks that count as run as long as the server's counter does not rise.
    webhooks: frozenset[CounterKey]
    # Each request's resource, operation and namespace, for which the mutators must stay the same.
    requests: frozenset[tuple[Resource, str, str]]

    @classmethod
    def of(cls, result: AdmissionResult) -> "Reliance":
        steps = result.trace.steps
        calls = (call for step in steps for call in step.calls)
        requests = {(s.request.resource, s.request.operation, s.request.namespace) for s in steps}
        if steps and (between := result.workload.kind.intermediate):
            requests.add((builtin(between.name), "CREATE", steps[-1].request.namespace))
        return cls(
            frozenset(counter_key(call.hook) for call in calls if _is_taken_as_run(call)),
            frozenset(requests),
        )


def corrections(
    view: ClusterView,
    admitter: Admitter,
    workloads: Sequence[Workload],
    reliances: Sequence[Reliance],
) -> Iterator[dict[int, AdmissionResult]]:
    """New results for the workloads that are in doubt, by their index, a group at a time."""
    if not any(each.requests for each in reliances):
        return
    suspects = _with_failed_webhooks(admitter, workloads, reliances)
    changed = changed_mutators(view)
    stale = {
        index: failure
        for index, each in enumerate(reliances if changed else ())
        if (failure := _admission_changed(view, changed, each))
    }
    for group in _groups([index for index in suspects if index not in stale]):
        yield dict(zip(group, _rechecked(admitter, [workloads[i] for i in group]), strict=True))
    for group in _groups(list(stale)):
        results = view.cluster.map(admitter.admit, [workloads[index] for index in group])
        yield {
            index: replace(result, trace=replace(result.trace, failure=stale[index]))
            for index, result in zip(group, results, strict=True)
        }


def _groups(indexes: list[int]) -> Iterator[list[int]]:
    return (indexes[at : at + _LARGEST_GROUP] for at in range(0, len(indexes), _LARGEST_GROUP))


def _admission_changed(view: ClusterView, changed: list[Hook], result: Reliance) -> Failure | None:
    names = {
        hook.full_name
        for resource, operation, namespace in result.requests
        for hook in changed
        if hook.handles(resource, operation)
        and namespace_answers(view, [hook], namespace)[hook] is not False
    }
    if not names:
        return None
    reason = f"{', '.join(sorted(names))} was added, changed or removed during the run. Run again."
    return Failure("unchecked", ReasonCode.ADMISSION_CHANGED, reason)


def _with_failed_webhooks(
    admitter: Admitter, workloads: Sequence[Workload], reliances: Sequence[Reliance]
) -> list[int]:
    """The workloads that rely on a webhook whose counter has risen."""
    rises = admitter.watch.unexplained()
    if rises is not None:
        return [index for index, each in enumerate(reliances) if each.webhooks & rises.keys()]
    # Another API server has answered, so one workload for each webhook is tried again on that one.
    samples = {key: index for index, each in enumerate(reliances) for key in each.webhooks}
    results = _rechecked(admitter, [workloads[index] for index in sorted({*samples.values()})])
    calls = (call for result in results for step in result.trace.steps for call in step.calls)
    failed = {counter_key(call.hook) for call in calls if call.outcome != "ran"}
    return [index for index, each in enumerate(reliances) if each.webhooks & failed]


def _is_taken_as_run(call: Call) -> bool:
    return call.hook.fails_open and call.outcome == "ran"


def _rechecked(
    admitter: Admitter,
    workloads: Sequence[Workload],
    *,
    is_part: bool = False,
    has_failed_before: bool = False,
) -> list[AdmissionResult]:
    """New results, in which each call that the counter shows to have failed is marked."""
    watch = admitter.watch
    watch.unexplained()
    started, sent_before = time.monotonic(), watch.sent.copy()
    results = [admitter.admit(workload) for workload in workloads]
    seconds, sent = time.monotonic() - started, watch.sent - sent_before
    watched = frozenset().union(*(Reliance.of(result).webhooks for result in results))
    rises = watch.unexplained()
    risen = watched if rises is None else watched & rises.keys()
    if not risen:
        return results
    must_split = len(workloads) > 1 and rises and any(rises[key] < sent[key] for key in risen)
    # The whole group has had its control, so a part needs one only before it is judged.
    needs_control = not (is_part and must_split)
    if rises is None or (needs_control and _rises_by_itself(watch, risen, seconds)):
        return [_marked(result, risen, "unknown", _ALSO_FOR_OTHERS) for result in results]
    if must_split:
        middle = len(workloads) // 2
        halves = workloads[:middle], workloads[middle:]
        return [result for half in halves for result in _rechecked(admitter, half, is_part=True)]
    if len(workloads) < _CONVINCING_GROUP and not has_failed_before:
        return _rechecked(admitter, workloads, is_part=is_part, has_failed_before=True)
    return [_marked(result, risen, "skipped", _FAILED) for result in results]


def _rises_by_itself(watch: FailOpenWatch, keys: frozenset[CounterKey], seconds: float) -> bool:
    """The control: for about as long as the test took, the run sends nothing."""
    time.sleep(min(seconds, _LONGEST_PAUSE))
    noise = watch.unexplained()
    return noise is None or bool(keys & noise.keys())


def _marked(
    result: AdmissionResult, keys: Collection[CounterKey], outcome: CallOutcome, why: str
) -> AdmissionResult:
    def marked(call: Call) -> Call:
        is_meant = _is_taken_as_run(call) and counter_key(call.hook) in keys
        return Call(call.hook, outcome, why, has_hint=True) if is_meant else call

    steps = (replace(step, calls=tuple(map(marked, step.calls))) for step in result.trace.steps)
    return replace(result, trace=replace(result.trace, steps=tuple(steps)))
