"""Finds out whether the server ran the webhooks that fail open. Its reply does not say.

A slow reply and a rise of the server's fail-open counter are only hints. Each one gets the request
sent again, alone. With no sign at all, the webhook ran.
"""

import threading
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace

from kubectl_secaudit.admission.calls import hooks_that_may_run
from kubectl_secaudit.admission.causes import refined
from kubectl_secaudit.admission.chain import Hook, hooks_in_namespace
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest, send
from kubectl_secaudit.admission.failures import Failure
from kubectl_secaudit.admission.pacing import pacer_of
from kubectl_secaudit.admission.steps.health import why_down
from kubectl_secaudit.admission.trace import Call, Step
from kubectl_secaudit.kube.errors import FAULT_CODES, ClusterError
from kubectl_secaudit.kube.metrics import AdmissionMetrics, CounterKey
from kubectl_secaudit.model.reason_codes import ReasonCode

# After this many slow replies in a row were explained in one way, the next ones are too.
_ENOUGH_RETRIES = 2
_NO_METRICS = "The API server's /metrics would show that, and cannot be read. Ask for that right."
# The server did not look at the object, so its webhooks are of no interest.
_NOT_SEEN = (
    ReasonCode.FORBIDDEN,
    ReasonCode.NAMESPACE_MISSING,
    ReasonCode.UNAUTHORIZED,
    ReasonCode.UNREACHABLE,
)


def counter_key(webhook: Hook) -> CounterKey:
    return webhook.name, webhook.is_mutating


class Withdrawn(Exception):
    """A request was not sent after all."""


class FailOpenWatch:
    """Sends a run's dry-runs at a safe pace, and keeps account of the server's counter."""

    def __init__(self, view: ClusterView) -> None:
        self._view = view
        self._pacer = pacer_of(view)
        self._lock = threading.RLock()
        self._baseline: AdmissionMetrics | None = None
        self._has_begun = False
        # The calls that were taken to have run.
        self.sent: Counter[CounterKey] = Counter()
        # Between the last two counts: the calls, from anyone, that each webhook answered.
        self.answered: Counter[CounterKey] | None = None
        # Since the baseline: the failures that a request is known to have had.
        self._explained: Counter[CounterKey] = Counter()
        # How many retries in a row each webhook timed out in, or were slow for another reason.
        self._timeouts: Counter[Hook] = Counter()
        self._false_alarms: Counter[Hook] = Counter()

    def send(self, request: WriteRequest, is_wanted: Callable[[], bool] = lambda: True) -> Step:
        """Send a dry-run, and record a call for each webhook and policy that matches it.

        Raises Withdrawn if it is no longer wanted when its turn comes.
        """
        view = self._view
        hooks = hooks_in_namespace(view, request.resource, request.namespace, request.operation)
        watched = [each for each in hooks if each.fails_open]
        if watched:
            with self._lock:
                if not self._has_begun:
                    self._baseline, self._has_begun = self._read(), True
        with self._pacer.slot([each for each in watched if each.selects_request(request)]):
            if not is_wanted():
                raise Withdrawn
            request = send(view.cluster, request)
            # This holds back the requests that would hang too, so it must come before their turn.
            failure = self._refined(request)
        if request.code in _NOT_SEEN:
            return Step(request, failure=request.failure)
        calls = tuple(self._call(request, hook) for hook in hooks_that_may_run(view, request))
        with self._lock:
            for call in (each for each in calls if each.hook.fails_open):
                self.sent[counter_key(call.hook)] += call.outcome == "ran"
                self._explained[counter_key(call.hook)] += call.outcome == "skipped"
        return Step(request, calls, failure)

    def settled(self, step: Step) -> Step:
        """The step, or a new try of it if its reply was slow enough to hide a timeout."""
        if self._undecided(step):
            with self._pacer.alone():
                # Another thread may have found the answer while this one waited.
                if self._undecided(step):
                    again = self._retry(step)
                    return replace(
                        step, request=again.request, calls=again.calls, failure=again.failure
                    )
        return self._with_timeouts(step, [h for h in step.hooks if self._hangs(h, step.request)])

    def discard(self, step: Step) -> None:
        """Account for a slow request whose answer is not used."""
        slow = self._undecided(step)
        if slow and (rises := self._rises(self._read())) is not None:
            with self._lock:
                self._explained.update(key for key in map(counter_key, slow) if rises[key] > 0)

    def unexplained(self) -> Counter[CounterKey] | None:
        """The failures since the last call that no request is known to have had.

        None if they cannot be counted, as when another API server answers this time.
        """
        with self._lock:
            if self._baseline is None:
                return Counter()
            now = self._read()
            rises = self._rises(now)
            self.answered = _answered_between(self._baseline, now)
            self._baseline = now or self._baseline
            self._explained = Counter()
            return rises

    def _read(self) -> AdmissionMetrics | None:
        try:
            return self._view.cluster.admission_metrics()
        except ClusterError:
            return None

    def _rises(self, now: AdmissionMetrics | None) -> Counter[CounterKey] | None:
        rises = _rises_between(self._baseline, now)
        return None if rises is None else rises - self._explained

    def _refined(self, request: WriteRequest) -> Failure | None:
        failure = request.failure
        if failure is None or not (failure.cut_off or failure.code == ReasonCode.WEBHOOK_BAD_PATCH):
            return failure
        hooks = hooks_that_may_run(self._view, request)
        if failure.cut_off and failure.cut_off.was_sent:
            rises = _rises_between(self._baseline, self._read())
            if rises is not None and not any(rises[counter_key(each)] for each in hooks):
                return failure  # No webhook timed out, so the server itself is slow.
        return refined(self._view, request, hooks) or failure

    def _hangs(self, hook: Hook, request: WriteRequest) -> bool:
        return request.seconds >= hook.timeout and self._timeouts[hook] >= _ENOUGH_RETRIES

    def _call(self, request: WriteRequest, hook: Hook) -> Call:
        if request.code in FAULT_CODES:
            return Call(hook)
        if not hook.fails_open:
            return Call(hook, "ran")
        if why := why_down(self._view, hook):
            return Call(hook, "skipped", why)
        if self._hangs(hook, request):
            return _timed_out(hook)
        if self._baseline is not None:
            return Call(hook, "ran")
        if request.seconds >= hook.timeout:
            why = f"The dry-run took longer than its timeout of {hook.timeout} s."
            return Call(hook, "unknown", why, has_hint=True)
        return Call(hook, "unknown", _NO_METRICS)

    def _undecided(self, step: Step) -> list[Hook]:
        """The webhooks that may have timed out in this step, and that a retry could judge."""
        return [
            call.hook
            for call in step.calls
            if call.hook.fails_open
            and (call.outcome == "ran" or call.has_hint)
            and step.request.seconds >= call.hook.timeout
            and max(self._timeouts[call.hook], self._false_alarms[call.hook]) < _ENOUGH_RETRIES
        ]

    def _retry(self, first: Step) -> Step:
        self.discard(first)
        before = self._read()
        step = self.send(first.request.unsent())
        slow = self._undecided(step)
        for webhook in set(self._undecided(first)) - set(slow):
            self._timeouts[webhook] = self._false_alarms[webhook] = 0
        rises = _rises_between(before, self._read()) if slow else None
        timed_out = [each for each in slow if rises and rises[counter_key(each)]]
        for webhook in slow:
            counted, other = self._timeouts, self._false_alarms
            if webhook not in timed_out:
                counted, other = other, counted
            counted[webhook], other[webhook] = counted[webhook] + 1, 0
            # Without the counter, a webhook that hangs looks like a slow link.
            if (webhook in timed_out or rises is None) and counted[webhook] >= _ENOUGH_RETRIES:
                self._pacer.mark_hanging(webhook)
        return self._with_timeouts(step, timed_out)

    def _with_timeouts(self, step: Step, timed_out: Collection[Hook]) -> Step:
        newly = [c.hook for c in step.calls if c.hook in timed_out and c.outcome != "skipped"]
        with self._lock:
            self._explained.update(map(counter_key, newly))
        unproven = [h for h in step.hooks if h.fails_open and not why_down(self._view, h)]
        namesakes = Counter(map(counter_key, unproven))

        def marked(call: Call) -> Call:
            if call.hook not in timed_out or call.hook not in unproven:
                return call
            return replace(
                _timed_out(call.hook), is_ambiguous=namesakes[counter_key(call.hook)] > 1
            )

        return replace(step, calls=tuple(map(marked, step.calls))) if timed_out else step


def _timed_out(webhook: Hook) -> Call:
    why = f"It did not answer the API server within its timeout of {webhook.timeout} s."
    return Call(webhook, "skipped", why)


def _rises_between(
    before: AdmissionMetrics | None, after: AdmissionMetrics | None
) -> Counter[CounterKey] | None:
    if after is not None and not after.failed_open:
        return Counter()
    if before is None or after is None or before.server != after.server:
        return None
    return after.failed_open - before.failed_open


def _answered_between(
    before: AdmissionMetrics, after: AdmissionMetrics | None
) -> Counter[CounterKey] | None:
    if after is None or before.server != after.server or after.answered is None:
        return None
    return after.answered - (before.answered or Counter())
