"""Settles from the audit log, or by replay, whether the server ran the webhooks that fail open."""

from dataclasses import replace

from kubectl_secaudit.admission.calls import NoAnswer, NotAsked
from kubectl_secaudit.admission.chain import Hook
from kubectl_secaudit.admission.trace import Call, Step
from kubectl_secaudit.diff.blame.attribute import Blame
from kubectl_secaudit.diff.blame.audit_log import Annotations, failed_open
from kubectl_secaudit.diff.blame.mutations import Mutations
from kubectl_secaudit.diff.builtin import builtin_cause
from kubectl_secaudit.diff.compare import Change, compare
from kubectl_secaudit.model.field_path import Path

_LOGGED = "The audit log shows that the API server could not call it."
_CHANGE_IS_MISSING = "A replay gives a change that the server's pod lacks."
_WOULD_DENY = "In a replay it denies what the server admitted."


def verified(step: Step, blame: Blame) -> Step:
    if blame.annotations is not None:
        return replace(step, calls=_as_logged(step, blame.annotations))
    if step.request.reply is None or all(call.outcome != "unknown" for call in step.calls):
        return step
    return replace(step, calls=tuple(_replayed(call, blame) for call in step.calls))


def _as_logged(step: Step, annotations: Annotations) -> tuple[Call, ...]:
    """The log is exact, and it also names webhooks that the caller may not list."""
    failed = failed_open(annotations)

    def is_meant(logged: Hook, hook: Hook) -> bool:
        is_named = (logged.name, logged.is_mutating) == (hook.name, hook.is_mutating)
        return is_named and logged.parent in ("", hook.parent)

    def logged_call(call: Call) -> Call:
        if not call.hook.fails_open:
            return call
        if any(is_meant(each, call.hook) for each in failed):
            return Call(call.hook, "skipped", call.why if call.outcome == "skipped" else _LOGGED)
        return Call(call.hook, "ran")

    unlisted = (each for each in failed if not any(is_meant(each, hook) for hook in step.hooks))
    return (*map(logged_call, step.calls), *(Call(each, "skipped", _LOGGED) for each in unlisted))


def _replayed(call: Call, blame: Blame) -> Call:
    if call.outcome != "unknown" or not call.hook.fails_open:
        return call
    return _replayed_mutator(call, blame) if call.hook.is_mutating else _asked_again(call, blame)


def _asked_again(call: Call, blame: Blame) -> Call:
    """It does not matter whether the server ran a validating webhook that allows the object."""
    try:
        answer = blame.caller.ask(call.hook, blame.submission.request.reply or {})
    except NoAnswer:
        return _after_failed_replay(call)
    except NotAsked:
        return call
    return Call(call.hook, "ran") if answer.allowed else Call(call.hook, "skipped", _WOULD_DENY)


def _after_failed_replay(call: Call) -> Call:
    """That is a hint, and two hints count as proof."""
    why = f"{call.why} It seems to be down, since it did not answer a replay either."
    return replace(call, outcome="skipped" if call.has_hint else "unknown", why=why)


def _replayed_mutator(call: Call, blame: Blame) -> Call:
    hook, record = call.hook, blame.best_record()
    if _is_the_only_cause(hook, blame):
        return Call(hook, "ran")
    if record is None:
        return call
    if hook in record.unobserved:
        return _after_failed_replay(call) if isinstance(record.errors.get(hook), NoAnswer) else call
    with_it = _unexplained(blame, record)
    if all(step.mutator != hook for step in record.steps):
        # It might have acted on what an unobserved mutator added.
        return call if record.unobserved else Call(hook, "ran")
    without_it = _unexplained(blame, blame.replay_without(hook))
    if with_it.keys() <= without_it.keys():
        return Call(hook, "ran")
    # Anything else that is new in the server's pod could be its change, under a random name.
    has_other_additions = any(change.op == "added" for change in without_it.values())
    if without_it.keys() < with_it.keys() and not (record.unobserved or has_other_additions):
        return Call(hook, "skipped", _CHANGE_IS_MISSING)
    return call


def _is_the_only_cause(hook: Hook, blame: Blame) -> bool:
    submission = blame.submission
    pod = submission.admitted or {}
    return blame.candidates() == [hook] and any(
        source.name == hook.name
        for change in compare(submission.expected, pod)
        if not builtin_cause(blame.view, submission, pod, change)
        for _, source in blame.sources(change, pod)
    )


def _unexplained(blame: Blame, record: Mutations) -> dict[Path, Change]:
    """How the server's pod differs from the one that a replay ends with."""
    view, submission = blame.view, blame.submission
    pod = submission.admitted or {}
    changes = compare(record.final_pod, pod)
    return {c.path: c for c in changes if not builtin_cause(view, submission, pod, c)}
