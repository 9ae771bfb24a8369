"""Runs the server's chain again, one mutator at a time, to see what each does."""

from collections.abc import Iterable

from kubectl_secaudit.admission.calls import Caller, NoAnswer, NotAsked
from kubectl_secaudit.admission.chain import Chain, Hook
from kubectl_secaudit.admission.submission import Submission
from kubectl_secaudit.apiserver.patches import PatchError
from kubectl_secaudit.diff.blame.mutations import Mutations
from kubectl_secaudit.model.objects import clone, labels_of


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
        for mutator in mutators:
            if not mutator.selects_object(labels_of(self._record.current)):
                continue
            try:
                self._invoke(mutator)
            except PatchError as error:
                self._record.mark_unobserved(mutator, f"gave a patch that cannot be used: {error}")
            except NotAsked as error:
                self._record.mark_unobserved(mutator, str(error))
                if isinstance(error, NoAnswer) and mutator.fails_open:
                    self._record.notes.append(
                        f"{mutator} seems to be down. Its failurePolicy is Ignore, so pods made "
                        "meanwhile, and this dry-run, may lack its changes."
                    )

    def _invoke(self, mutator: Hook) -> None:
        mutations = self._record
        if mutator in self._chain.doubtful:
            raise NotAsked("selects by namespace labels, which cannot be read")
        if mutator.type == "admission-policy":
            output = self._caller.apply_policy(mutator, mutations.current)
            if output is None:
                return
            did_change = mutations.advance(mutator, clone(output))
        else:
            if not self._caller.conditions_hold(mutator, mutations.current):
                return
            did_change = self._call(mutator)
        mutations.mark_reached(mutator)
        if did_change:
            self.changed()
        if mutator.is_reinvoked:
            self._invoked.add(mutator)

    def _call(self, webhook: Hook) -> bool:
        answer = self._caller.ask(webhook, self._record.current)
        if answer.allowed:
            return bool(answer.patch) and self._record.patch(webhook, answer.patch)
        failure = self._record.submission.request.failure
        if failure and failure.name == webhook.name:
            self._record.mark_reached(webhook)
            raise _Denied
        raise NotAsked("denied the replay, though it had not denied the server's request")
