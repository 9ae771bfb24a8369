"""Sharpens a failure whose message names no webhook, from the hooks that match the request."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from kubectl_secaudit.admission.calls import Caller, NotAsked
from kubectl_secaudit.admission.chain import Hook, chain_of, webhooks
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest
from kubectl_secaudit.admission.failures import Failure
from kubectl_secaudit.kube.errors import FAULT_CODES, ClusterError
from kubectl_secaudit.model.objects import Json, dig, labels_of
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Evidence

# Seconds after which the API server gives up on a write.
SERVER_DEADLINE = 34
_SLOWEST_HEALTHY_READ = 5.0
_PROOFS = {
    "replay": "proven by replay",
    "audit-log": "proven by the audit log",
    "elimination": "it is the only one that matches",
}


def refined(view: ClusterView, request: WriteRequest, hooks: Sequence[Hook]) -> Failure | None:
    """A better account of the request's failure, or None if there is none."""
    failure = request.failure
    if failure and failure.cut_off:
        return _hanging_webhooks(view, request, hooks)
    if not failure or failure.code != ReasonCode.WEBHOOK_BAD_PATCH or failure.name:
        return None
    candidates = [each for each in possible_mutators(view, request, hooks) if _is_webhook(each)]
    if not candidates and webhooks(view) is not None:
        reason = (
            f"The API server answered: {failure.reason}. A webhook's patch usually causes this, "
            "but no listed webhook matches. Look in the API server's log."
        )
        return Failure("unchecked", ReasonCode.SERVER_ERROR, reason)
    return bad_patch(request, candidates, "elimination")


def possible_mutators(
    view: ClusterView, request: WriteRequest, hooks: Sequence[Hook]
) -> list[Hook]:
    """The mutators that may have run on an object that did not come back.

    The first is one that matches the object as it was sent. Its changes may select any later one.
    """
    caller = Caller(view, request, "off")
    matching = [each for each in hooks if each.is_mutating and caller.may_run(each, request.sent)]
    chain = chain_of(view, request.resource, request.namespace, request.operation).mutators
    first = next((at for at, mutator in enumerate(chain) if mutator in matching), len(chain))
    return list(dict.fromkeys([*matching, *chain[first:]]))


def bad_patch(request: WriteRequest, candidates: Sequence[Hook], evidence: Evidence) -> Failure:
    """The denial for a patch that the server cannot use. A single candidate is named."""
    assert request.failure
    said = f"The server said: {request.failure.reason.rstrip('.')}."
    effect = (
        f"returns a patch that the server cannot use, so the {request.resource.kind} is denied "
        "whatever the failurePolicy"
    )
    if len(candidates) == 1:
        (webhook,) = candidates
        fix = f"Correct it, or exclude these pods in MutatingWebhookConfiguration {webhook.parent}."
        reason = f"{webhook} ({_PROOFS[evidence]}) {effect}. {said} {fix}"
        return replace(request.failure, reason=reason, name=webhook.name)
    if candidates:
        who = f"It is one of {_names(candidates)}. --replay=all or --audit-log can tell which."
    else:
        who = "Naming it needs --audit-log, or the right to list mutatingwebhookconfigurations."
    return replace(request.failure, reason=f"A mutating webhook {effect}. {said} {who}")


def fail_open_webhooks(
    view: ClusterView, request: WriteRequest, hooks: Sequence[Hook]
) -> list[Hook]:
    """The fail-open webhooks that the request waits for, the validating ones last."""
    caller = Caller(view, request, "off")
    validating = (
        each
        for each in webhooks(view, mutating=False) or ()
        if each.handles(request.resource, request.operation) and _selects(view, each, request.sent)
    )
    return [
        each
        for each in (*(each for each in hooks if each.is_mutating), *validating)
        if each.fails_open and caller.may_run(each, request.sent)
    ]


def longest_wait(hooks: Sequence[Hook]) -> int:
    """Mutating webhooks are called in turn, some of them twice, and validating ones together."""
    in_turn = sum(each.timeout * (1 + each.is_reinvoked) for each in hooks if each.is_mutating)
    return in_turn + max((each.timeout for each in hooks if not each.is_mutating), default=0)


def timed_out(request: WriteRequest, hooks: Sequence[Hook], *, all_hang: bool) -> Failure:
    """The denial for a request that fail-open webhooks keep waiting past the server's deadline."""
    assert request.failure
    assert request.failure.cut_off
    listed = ", ".join(f"{each.name} ({each.timeout} s)" for each in hooks)
    who = "do not answer a replay" if all_hang else "match, and some or all of them hang"
    sentences = [
        f"The server gives up on the {request.resource.kind} after {SERVER_DEADLINE} s, "
        "though it answers reads at once.",
        f"These webhooks {who}: {listed}.",
        f"They fail open, but their timeouts add up to {longest_wait(hooks)} s.",
        "Repair them, or lower their timeoutSeconds.",
    ]
    if not request.failure.cut_off.was_sent:
        sentences.append("This one was not sent, as another that they all match had timed out.")
    return Failure("denied", ReasonCode.WEBHOOK_TIMEOUT, " ".join(sentences))


def _hanging_webhooks(
    view: ClusterView, request: WriteRequest, hooks: Sequence[Hook]
) -> Failure | None:
    assert request.failure
    assert request.failure.cut_off
    waited_for = fail_open_webhooks(view, request, hooks)
    if longest_wait(waited_for) < SERVER_DEADLINE or not _answers_reads(view, request):
        return None

    def meets_them_all(path: str, obj: Json) -> bool:
        namespace = dig(obj, "metadata", "namespace")
        if not namespace or path != request.resource.path(namespace):
            return False
        caller = Caller(view, replace(request, namespace=namespace, sent=obj), "off")
        with suppress(NotAsked):
            return all(
                _selects(view, w, obj) and caller.conditions_hold(w, obj) for w in waited_for
            )
        return False

    request.failure.cut_off.hold_back(meets_them_all)
    return timed_out(request, waited_for, all_hang=False)


def _answers_reads(view: ClusterView, request: WriteRequest) -> bool:
    """Whether the server and its storage are quick, so that the time was spent in admission."""

    def read() -> bool:
        started = time.monotonic()
        try:
            view.cluster.get(request.resource, "secaudit-no-such-object", request.namespace)
        except ClusterError as error:
            if error.reason_code in FAULT_CODES:
                return False
        return time.monotonic() - started < _SLOWEST_HEALTHY_READ

    return view.once("answers reads", read)


def _selects(view: ClusterView, hook: Hook, obj: Json) -> bool:
    namespace = obj["metadata"]["namespace"]
    in_namespace = hook.selects_namespace(namespace, view.namespace_labels(namespace))
    return bool(in_namespace) and hook.selects_object(labels_of(obj))


def _is_webhook(hook: Hook) -> bool:
    return hook.type == "webhook"


def _names(hooks: Sequence[Hook]) -> str:
    """Two webhooks can have one name, and then the configuration tells them apart."""
    names = [each.name for each in hooks]
    return ", ".join(f"{h.parent}/{h.name}" if names.count(h.name) > 1 else h.name for h in hooks)
