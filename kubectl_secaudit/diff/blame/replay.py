"""Runs the server's chain again, one mutator at a time, to see what each does."""

from collections.abc import Iterable

from kubectl_secaudit.admission.calls import Caller, NotAsked
from kubectl_secaudit.admission.chain import Chain, Hook
from kubectl_secaudit.admission.submission import Submission
from kubectl_secaudit.apiserver.patches import PatchError
from kubectl_secaudit.diff.blame.mutations import Mutations
from kubectl_secaudit.model.objects import Json, clone, labels_of


class _Denied(Exception):
    """A mutating webhook denied the object, which ends the chain."""


def replay(submission: Submission, chain: Chain, caller: Caller) -> Mutations:
    mutations = Mutations("replay", submission)
    replaying = _Replay(mutations, chain, caller)
    try:
        replaying.round(chain.mutators)
        if mutations.steps:
            if mutations.rerun_builtins():
                replaying.changed()
            # Lazily, since a change in this round can make a later webhook due.
            replaying.round(mutator for mutator in chain.mutators if mutator in replaying.due)
    except _Denied:
        pass
    return mutations


def run_policies(mutations: Mutations, chain: Chain, caller: Caller) -> None:
    """Evaluate the policies alone. The audit log does not record them."""
    _Replay(mutations, chain, caller).round(
        m for m in chain.mutators if m.type == "admission-policy"
    )


class _Replay:
    def __init__(self, mutations: Mutations, chain: Chain, caller: Caller) -> None:
        self._record = mutations
        self._chain = chain
        self._caller = caller
        # IfNeeded mutators that have run, and those of them whose output has changed since.
        self._invoked: set[Hook] = set()
        self.due: set[Hook] = set()

    def changed(self) -> None:
        self.due |= self._invoked

    def round(self, mutators: Iterable[Hook]) -> None:
        record = self._record
        at_start = record.current
        for mutator in mutators:
            # The server matches all policies' selectors before any of them changes the object.
            shown = at_start if mutator.type == "admission-policy" else record.current
            old = record.submission.request.old or shown
            try:
                is_selected = mutator.selects_object(labels_of(shown), labels_of(old))
                if not (is_selected and self._invoke(mutator, shown)) and record.round == 1:
                    record.passed_over[mutator] = record.current if is_selected else shown
            except (PatchError, NotAsked) as error:
                preface = (
                    "gave a patch that cannot be used: " if isinstance(error, PatchError) else ""
                )
                record.mark_unobserved(mutator, f"{preface}{error}")
                record.errors.setdefault(mutator, error)

    def _invoke(self, mutator: Hook, shown: Json) -> bool:
        """False if it does not select the object after all."""
        mutations = self._record
        if mutator in self._chain.doubtful:
            raise NotAsked("selects by namespace labels, which cannot be read")
        if mutator.type == "admission-policy":
            output = self._caller.apply_policy(mutator, mutations.current, shown)
            if output is None:
                return False
            did_change = mutations.advance(mutator, clone(output))
        else:
            if not self._caller.conditions_hold(mutator, mutations.current):
                return False
            did_change = self._call(mutator)
        mutations.mark_reached(mutator)
        if did_change:
            self.changed()
        if mutator.is_reinvoked:
            self._invoked.add(mutator)
        return True

    def _call(self, webhook: Hook) -> bool:
        answer = self._caller.ask(webhook, self._record.current)
        if answer.allowed:
            return bool(answer.patch) and self._record.patch(webhook, answer.patch)
        failure = self._record.submission.request.failure
        if failure and failure.name == webhook.name:
            self._record.mark_reached(webhook)
            raise _Denied
        raise NotAsked("denied the replay, though it had not denied the server's request")
