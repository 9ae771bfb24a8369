"""After a pass over the workloads: finds the results that cannot be trusted, and corrects them.

Admission may have changed meanwhile, or the server may have counted a fail-open webhook's failure.
That counter names no pod and also counts other traffic, and /metrics is large. So workloads are
tried again in groups, one request at a time, and a group is split only if a part of it fails.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from kubectl_secaudit.admission.chain import Hook, changed_mutators, namespace_answers
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.failures import Failure
from kubectl_secaudit.admission.result import AdmissionResult
from kubectl_secaudit.admission.steps.admit import Admitter
from kubectl_secaudit.admission.steps.fail_open import FailOpenWatch, counter_key
from kubectl_secaudit.admission.trace import Call
from kubectl_secaudit.kube.metrics import CounterKey
from kubectl_secaudit.kube.resources import Resource, builtin
from kubectl_secaudit.model.reason_codes import AssumptionCode, ReasonCode
from kubectl_secaudit.model.results import Assumption
from kubectl_secaudit.workloads.workload import Workload

# Bounds the results that are held at one time.
_LARGEST_GROUP = 250
# A smaller group must fail twice, since one failure of other traffic could explain it.
_CONVINCING_GROUP = 4
_LONGEST_PAUSE = 1.0
_FAILED = "The API server counted a failed call to it each time that this workload was tried."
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
    admitter: Admitter, workloads: Sequence[Workload], *, is_part: bool = False
) -> list[AdmissionResult]:
    """New results, in which each call that the counter shows to have failed is marked."""
    watch = admitter.watch
    if not is_part:
        watch.unexplained()
    trial = _Trial(admitter, workloads)
    if not trial.risen:
        return trial.results
    # A part follows a whole group whose control was quiet.
    is_ours = is_part or trial.all_calls_failed or not _rises_by_itself(watch, trial)
    if trial.rises is None or not is_ours:
        return trial.marked(lambda hook: Call(hook, "unknown", _ALSO_FOR_OTHERS, has_hint=True))
    if len(workloads) > 1 and not (trial.all_calls_failed or trial.failed_once_for_each):
        middle = len(workloads) // 2
        halves = workloads[:middle], workloads[middle:]
        return [result for half in halves for result in _rechecked(admitter, half, is_part=True)]
    steps = (step for result in trial.results for step in result.trace.steps)
    has_made_up_owner = any(step.has_made_up_owner for step in steps)
    if len(workloads) < _CONVINCING_GROUP or has_made_up_owner:
        # It may have been chance, or the webhook may fail only because it finds no owner.
        with admitter.sender.without_made_up_owners(trial.risen):
            again = _Trial(admitter, workloads)
        if not again.risen:
            return (
                again.results if has_made_up_owner else _with_unsteady(again.results, trial.risen)
            )
    is_ambiguous = not trial.all_calls_failed and any(
        trial.rises[key] < trial.sent[key] for key in trial.risen
    )
    return trial.marked(lambda hook: Call(hook, "skipped", _FAILED, is_ambiguous=is_ambiguous))


def _with_unsteady(
    results: list[AdmissionResult], webhooks: frozenset[CounterKey]
) -> list[AdmissionResult]:
    """These webhooks ran in the last try, but had failed in one that was sent alone too."""
    names = ", ".join(sorted({name for name, _ in webhooks}))
    message = f"Webhook {names} fails open, and failed in some tries. Real pods may skip it too."
    assumption = Assumption(AssumptionCode.FAIL_OPEN_UNVERIFIED, message)
    return [replace(each, assumptions=(*each.assumptions, assumption)) for each in results]


class _Trial:
    """Some workloads, tried one after another, and what the server counted meanwhile."""

    def __init__(self, admitter: Admitter, workloads: Sequence[Workload]) -> None:
        watch = admitter.watch
        started, sent_before = time.monotonic(), watch.sent.copy()
        self.results = [admitter.admit(workload) for workload in workloads]
        self.seconds, self.sent = time.monotonic() - started, watch.sent - sent_before
        self.rises, self._answered = watch.unexplained(), watch.answered
        self._relying = Counter(key for each in self.results for key in Reliance.of(each).webhooks)
        self.risen = frozenset(k for k in self._relying if self.rises is None or self.rises[k])

    @property
    def all_calls_failed(self) -> bool:
        """Whether the webhooks answered nobody, so that other traffic does not matter."""
        return self._answered is not None and not self.risen & self._answered.keys()

    @property
    def failed_once_for_each(self) -> bool:
        rises = self.rises or Counter()
        return all(rises[key] >= self._relying[key] for key in self.risen)

    def marked(self, new_call: Callable[[Hook], Call]) -> list[AdmissionResult]:
        """The results, with a new call for each webhook whose counter rose."""

        def of_call(call: Call) -> Call:
            is_meant = _is_taken_as_run(call) and counter_key(call.hook) in self.risen
            return new_call(call.hook) if is_meant else call

        def of_result(result: AdmissionResult) -> AdmissionResult:
            steps = (replace(s, calls=tuple(map(of_call, s.calls))) for s in result.trace.steps)
            return replace(result, trace=replace(result.trace, steps=tuple(steps)))

        return list(map(of_result, self.results))


def _rises_by_itself(watch: FailOpenWatch, trial: _Trial) -> bool:
    """The control: for about as long as the trial took, the run sends nothing."""
    time.sleep(min(trial.seconds, _LONGEST_PAUSE))
    noise = watch.unexplained()
    return noise is None or bool(trial.risen & noise.keys())
