"""Finds out whether the server ran the webhooks that fail open. Its reply does not say.

A slow reply and a rise of the server's fail-open counter are only hints. Each one gets the request
sent again, alone. With no sign at all, the webhook ran.
"""

import threading
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from kubectl_secaudit.admission.calls import matching
from kubectl_secaudit.admission.causes import refined
from kubectl_secaudit.admission.chain import Hook, hooks_for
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
_NO_METRICS = "The API server's /metrics would show that, and cannot be read."
# The server did not look at the object, so its webhooks are of no interest.
_NOT_SEEN = (
    ReasonCode.FORBIDDEN,
    ReasonCode.NAMESPACE_MISSING,
    ReasonCode.UNAUTHORIZED,
    ReasonCode.UNREACHABLE,
)


def counter_key(webhook: Hook) -> CounterKey:
    return webhook.name, webhook.is_mutating


class FailOpenWatch:
    """Sends a run's dry-runs at a safe pace, and keeps account of the server's counter."""

    def __init__(self, view: ClusterView) -> None:
        self._view = view
        self._pacer = pacer_of(view)
        self._lock = threading.RLock()
        self._baseline: AdmissionMetrics | None = None
        self._has_begun = False
        # Since the baseline: the requests that each webhook was sent, and its known failures.
        self.sent: Counter[CounterKey] = Counter()
        self._explained: Counter[CounterKey] = Counter()
        # For each webhook, how many retries in a row have timed out (above 0), or were slow for
        # another reason (below 0).
        self._retries: Counter[Hook] = Counter()

    def send(self, request: WriteRequest) -> Step:
        """Send a dry-run, and record a call for each webhook and policy that matches it."""
        view = self._view
        hooks = hooks_for(view, request.resource, request.namespace, request.operation)
        watched = [each for each in hooks if each.fails_open]
        if watched:
            with self._lock:
                if not self._has_begun:
                    self._baseline, self._has_begun = self._read(), True
        with self._pacer.slot([each for each in watched if each.selects_request(request)]):
            request = send(view.cluster, request)
            # This holds back the requests that would hang too, so it must come before their turn.
            failure = self._refined(request)
        if request.code in _NOT_SEEN:
            return Step(request, failure=request.failure)
        calls = tuple(self._call(request, hook) for hook in matching(view, request))
        with self._lock:
            for call in (each for each in calls if each.hook.fails_open):
                self.sent[counter_key(call.hook)] += 1
                self._explained[counter_key(call.hook)] += call.outcome == "skipped"
        return Step(request, calls, failure)

    def settled(self, step: Step) -> Step:
        """The step, or a new try of it if its reply was slow enough to hide a timeout."""
        if self._undecided(step):
            with self._pacer.alone():
                # Another thread may have found the answer while this one waited.
                if self._undecided(step):
                    again = self._retry(step)
                    return replace(again, taken_name=step.taken_name, assumptions=step.assumptions)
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
        hooks = matching(self._view, request)
        if failure.cut_off and failure.cut_off.was_sent:
            rises = _rises_between(self._baseline, self._read())
            if rises is not None and not any(rises[counter_key(each)] for each in hooks):
                return failure  # No webhook timed out, so the server itself is slow.
        return refined(self._view, request, hooks) or failure

    def _hangs(self, hook: Hook, request: WriteRequest) -> bool:
        return request.seconds >= hook.timeout and self._retries[hook] >= _ENOUGH_RETRIES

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
            and abs(self._retries[call.hook]) < _ENOUGH_RETRIES
        ]

    def _retry(self, first: Step) -> Step:
        self.discard(first)
        before = self._read()
        step = self.send(first.request.unsent())
        slow = self._undecided(step)
        for webhook in set(self._undecided(first)) - set(slow):
            self._retries[webhook] = 0
        rises = _rises_between(before, self._read()) if slow else None
        timed_out = [each for each in slow if rises and rises[counter_key(each)]]
        for webhook in slow:
            in_a_row = self._retries[webhook]
            in_a_row = max(in_a_row, 0) + 1 if webhook in timed_out else min(in_a_row, 0) - 1
            self._retries[webhook] = in_a_row
            # Without the counter, a webhook that hangs looks like a slow link.
            if (webhook in timed_out or rises is None) and abs(in_a_row) >= _ENOUGH_RETRIES:
                self._pacer.mark_hanging(webhook)
        return self._with_timeouts(step, timed_out)

    def _with_timeouts(self, step: Step, timed_out: Collection[Hook]) -> Step:
        newly = [c.hook for c in step.calls if c.hook in timed_out and c.outcome != "skipped"]
        with self._lock:
            self._explained.update(map(counter_key, newly))
        calls = (_timed_out(call.hook) if call.hook in newly else call for call in step.calls)
        return replace(step, calls=tuple(calls))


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
