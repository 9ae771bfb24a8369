"""Lists, for --trace, what each webhook and policy did in each step, or what kept it out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise

from kubectl_secaudit.admission.calls import Caller, NotAsked
from kubectl_secaudit.admission.chain import Hook, all_hooks, unread_hooks
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest, creation
from kubectl_secaudit.admission.trace import Call, Step
from kubectl_secaudit.apiserver.generated_names import stable_path
from kubectl_secaudit.apiserver.selectors import why_unmet
from kubectl_secaudit.diff.blame.attribute import Blame
from kubectl_secaudit.diff.blame.mutations import Mutations
from kubectl_secaudit.diff.changes import RatedChange, builtin_changes
from kubectl_secaudit.diff.compare import compare
from kubectl_secaudit.diff.explain_step import ExplainedStep
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.details import TraceEntry, TraceOutcome
from kubectl_secaudit.model.field_path import Path
from kubectl_secaudit.model.masking import Secrets, mask_text
from kubectl_secaudit.model.objects import Json, labels_of
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.wellknown import NAMESPACE_NAME_LABEL
from kubectl_secaudit.workloads.controllers import direct_owner
from kubectl_secaudit.workloads.workload import Workload

_DENIED_BY_A_HOOK = (ReasonCode.POLICY_DENIED, ReasonCode.WEBHOOK_DENIED, ReasonCode.WEBHOOK_DOWN)
_NOT_REACHED = "The request had already failed."


def trace_entries(workload: Workload, explained: Sequence[ExplainedStep]) -> Iterator[TraceEntry]:
    """The entries of every step. A mutator that concerns no step at all is listed with the pod."""
    view = explained[0].blame.view
    pods = [each.step for each in explained if not each.step.holder]
    requests = [each.step.request for each in explained]
    unsent = None
    if (between := workload.kind.intermediate) and all(
        r.resource.kind != between.name for r in requests
    ):
        unsent = creation(builtin(between.name), requests[-1].namespace, direct_owner(workload))
        requests.append(unsent)
    unrelated = {
        hook
        for hook in all_hooks(view)
        if hook.is_mutating and not any(_concerns(hook, request) for request in requests)
    }
    for each in explained:
        step = each.step
        if unsent and step is pods[0]:
            yield from _unsent_entries(view, unsent)
        hooks = [
            hook
            for hook in dict.fromkeys((*all_hooks(view), *step.hooks))
            if hook in step.hooks
            or _concerns(hook, step.request)
            or (hook in unrelated and not step.holder)
        ]
        pod = step.pod_name if len(pods) > 1 and not step.holder else None
        for entry in _step_entries(step, each.blame, each.changes, hooks):
            yield replace(entry, pod=pod)


def _concerns(hook: Hook, request: WriteRequest) -> bool:
    return any(hook.handles(request.resource, each) for each in ("CREATE", "UPDATE"))


def _step_entries(
    step: Step, blame: Blame, changes: Sequence[RatedChange], hooks: Sequence[Hook]
) -> Iterator[TraceEntry]:
    tracer = _Tracer(step, blame, changes)
    yield from _builtin_entries(blame)
    if "mutatingwebhookconfigurations" in unread_hooks(blame.view) and blame.annotations is None:
        unlisted = Hook("webhook", "*", "")
        yield _entry(step.request, unlisted, "unknown", "The webhooks could not be listed.")
    yield from (tracer.entry(hook) for hook in hooks if hook.is_mutating)
    yield from tracer.second_round()
    yield from _builtin_denial(step)
    yield from (tracer.entry(hook) for hook in hooks if not hook.is_mutating)


def _unsent_entries(view: ClusterView, request: WriteRequest) -> Iterator[TraceEntry]:
    """The hooks for the ReplicaSet or Job, where none selects it and so it was not sent."""
    for hook in all_hooks(view):
        if _concerns(hook, request) and (why := why_not_matched(view, hook, request, request.sent)):
            yield _entry(request, hook, "not-matched", why)


class _Tracer:
    def __init__(self, step: Step, blame: Blame, changes: Sequence[RatedChange]) -> None:
        self._step = step
        self._blame = blame
        self._changes = changes
        self._record = blame.best_record()
        self._calls = {call.hook: call for call in step.calls}
        self._has_stopped = False

    def entry(self, hook: Hook) -> TraceEntry:
        """Call it for each hook in the server's order."""
        request, record, call = self._step.request, self._record, self._calls.get(hook)
        entry = partial(_entry, request, hook)
        if not (record and hook in record.reached) and (why := self._kept_out(hook, call)):
            return entry("not-matched", why)
        if call and call.outcome == "skipped":
            return entry("unknown" if call.is_ambiguous else "skipped", call.why)
        failure = self._step.failure
        if failure and failure.code in _DENIED_BY_A_HOOK and failure.name == hook.name:
            denies = self._denies(hook)
            if denies is None:
                return entry("unknown", "Another of the same name may be the one that denied it.")
            if denies:
                self._has_stopped = True
                return entry("denied", self._shown(failure.reason))
        if self._has_stopped or (request.failure and not hook.is_mutating):
            return entry("unknown", _NOT_REACHED)
        if call and call.outcome == "unknown" and hook.fails_open:
            return entry("unknown", call.why)
        return self._mutator_entry(hook) if hook.is_mutating else entry("unchanged")

    def _denies(self, hook: Hook) -> bool | None:
        """The server's message gives only a name, which two webhooks may share."""
        namesakes = [each for each in self._step.hooks if each.name == hook.name]
        if len(namesakes) < 2 or hook.type != "webhook":
            return True
        obj = self._record.current if self._record else self._blame.submission.before_mutators
        try:
            return not self._has_stopped and not self._blame.caller.ask(hook, obj).allowed
        except NotAsked:
            return None

    def _shown(self, reason: str) -> str:
        request = self._step.request
        secrets = Secrets(request.sent, request.old, self._record and self._record.final_pod)
        return self._step.with_stable_name(secrets.scrub(reason))

    def _kept_out(self, hook: Hook, call: Call | None) -> str | None:
        request, record = self._step.request, self._record
        before = self._blame.submission.before_mutators
        if record and hook in record.passed_over:
            obj = record.passed_over[hook]
        elif hook.type == "admission-policy" and hook.is_mutating:
            obj = before
        elif call and hook.is_mutating:
            # The audit log lists every call, so this one was shown the object too early or late.
            is_logged = record and record.evidence == "audit-log" and call.outcome != "skipped"
            if not is_logged or self._has_stopped:
                return None
            whys = (
                why_not_matched(self._blame.view, hook, request, obj)
                for obj in (before, request.reply)
                if obj
            )
            return next(filter(None, whys), "The audit log shows no call to it.")
        else:
            obj = request.reply or before
        return why_not_matched(self._blame.view, hook, request, obj)

    def _mutator_entry(self, hook: Hook) -> TraceEntry:
        record, entry = self._record, partial(_entry, self._step.request, hook)
        if record and hook not in record.unobserved:
            paths = _changed_paths(record, hook, 1)
            return entry("changed" if paths else "unchanged", paths=paths)
        own = (
            c for c in self._changes if (c.source.name, c.source.parent) == (hook.name, hook.parent)
        )
        if paths := tuple(stable_path(change.path) for change in own):
            return entry("changed", paths=paths)
        is_unchanged = all(change.severity == "info" for change in self._changes)
        if is_unchanged and self._step.request.reply and self._blame.candidates() == [hook]:
            return entry("unchanged")
        why = record.unobserved[hook] if record else "A replay or --audit-log would show it."
        return entry("unknown", why)

    def second_round(self) -> Iterator[TraceEntry]:
        for hook in self._record.reinvoked if self._record else ():
            paths = _changed_paths(self._record, hook, 2) if self._record else ()
            entry = _entry(
                self._step.request, hook, "changed" if paths else "unchanged", None, paths
            )
            yield replace(entry, round=2)


def _changed_paths(record: Mutations, hook: Hook, round_number: int) -> tuple[Path, ...]:
    pods = pairwise([record.submission.expected, *(step.pod for step in record.steps)])
    return tuple(
        stable_path(change.path)
        for step, (before, after) in zip(record.steps, pods, strict=True)
        if (step.mutator, step.round) == (hook, round_number)
        for change in compare(before, after)
    )


def _entry(
    request: WriteRequest,
    hook: Hook,
    outcome: TraceOutcome,
    why: str | None = None,
    paths: tuple[Path, ...] = (),
) -> TraceEntry:
    where = request.resource.kind, request.operation, 1
    return TraceEntry(
        *where,
        hook.type,
        hook.name,
        hook.parent,
        hook.is_mutating,
        outcome,
        why and mask_text(why),
        paths,
    )


def _builtin_entries(blame: Blame) -> Iterator[TraceEntry]:
    request = blame.submission.request
    where = request.resource.kind, request.operation, 1
    for name, changes in groupby(builtin_changes(blame.submission), lambda c: str(c.source.name)):
        paths = tuple(dict.fromkeys(stable_path(change.path) for change in changes))
        yield TraceEntry(*where, "builtin", name, None, True, "changed", None, paths)


def _builtin_denial(step: Step) -> Iterator[TraceEntry]:
    failure, request = step.failure, step.request
    if failure and failure.status == "denied" and failure.code not in _DENIED_BY_A_HOOK:
        where = request.resource.kind, request.operation, 1
        why = "This is a prediction." if request.reply else None
        yield TraceEntry(*where, "builtin", str(failure.code), None, False, "denied", why)


def why_not_matched(view: ClusterView, hook: Hook, request: WriteRequest, obj: Json) -> str | None:
    """The first rule, selector or condition that keeps a hook from this object, if there is one."""
    resource, noun = request.resource, request.resource.kind.replace("Pod", "pod")
    if not hook.handles(resource, request.operation):
        covered = "; ".join(dict.fromkeys(map(_rule_text, _rules(hook)))) or "nothing"
        return f"rules: they cover {covered}, and not {request.operation} of {resource.plural}"
    for matcher in hook.matchers:
        if matcher.namespace_selector:
            labels = view.namespace_labels(request.namespace)
            if matcher.selects_namespace(request.namespace, labels) is False:
                known = {NAMESPACE_NAME_LABEL: request.namespace, **(labels or {})}
                why = why_unmet(matcher.namespace_selector, known)
                return f"namespaceSelector: the namespace {why}"
        if not matcher.selects_object(labels_of(obj), labels_of(request.old or obj)):
            why = why_unmet(matcher.object_selector, labels_of(obj))
            return f"objectSelector: the {noun} {why}"
    caller = Caller(view, request, "off")
    for condition in hook.conditions:
        alone = replace(hook, spec={**hook.spec, "matchConditions": [condition]})
        try:
            if not caller.conditions_hold(alone, obj):
                return f"matchConditions: {condition['name']} is false: {condition['expression']}"
        except NotAsked:
            continue
    return None


def _rules(hook: Hook) -> Iterator[Json]:
    return (rule for matcher in hook.matchers for rule in matcher.rules or ())


def _rule_text(rule: Json) -> str:
    operations, resources = (", ".join(rule.get(key) or ()) for key in ("operations", "resources"))
    return f"{operations} of {resources}"
