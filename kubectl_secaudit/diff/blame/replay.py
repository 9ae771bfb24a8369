"""Walks the server's chain again, one mutator at a time, to see what each does."""

from collections.abc import Iterable

from kubectl_secaudit.admission.chain import Chain, Mutator
from kubectl_secaudit.admission.submission import Submission
from kubectl_secaudit.apiserver.patches import PatchError
from kubectl_secaudit.diff.blame.calls import Caller, NoAnswer, NotAsked
from kubectl_secaudit.diff.blame.trail import Trail
from kubectl_secaudit.model.objects import clone, labels_of


class _Denied(Exception):
    """A mutating webhook refused the object, which ends the chain."""


def replay(submission: Submission, chain: Chain, caller: Caller) -> Trail:
    trail = Trail("replay", submission)
    walk = _Walk(trail, chain, caller)
    try:
        walk.round(chain.mutators)
        if trail.steps:
            if trail.rerun_builtins():
                walk.changed()
            # Lazily, since a change in this round can make a later webhook due.
            walk.round(mutator for mutator in chain.mutators if mutator in walk.due)
    except _Denied:
        pass
    return trail


def run_policies(trail: Trail, chain: Chain, caller: Caller) -> None:
    """Policies leave no record, so a trail from the audit log starts with them too."""
    _Walk(trail, chain, caller).round(m for m in chain.mutators if m.type == "admission-policy")


class _Walk:
    def __init__(self, trail: Trail, chain: Chain, caller: Caller) -> None:
        self._trail = trail
        self._chain = chain
        self._caller = caller
        # IfNeeded mutators that have run, and those of them whose output has changed since.
        self._invoked: set[Mutator] = set()
        self.due: set[Mutator] = set()

    def changed(self) -> None:
        self.due |= self._invoked

    def round(self, mutators: Iterable[Mutator]) -> None:
        for mutator in mutators:
            if not mutator.selects_object(labels_of(self._trail.current)):
                continue
            try:
                self._invoke(mutator)
            except PatchError as error:
                self._trail.miss(mutator, f"gave a patch that cannot be used: {error}")
            except NotAsked as error:
                self._trail.miss(mutator, str(error))
                if isinstance(error, NoAnswer) and mutator.spec.get("failurePolicy") == "Ignore":
                    self._trail.notes.append(
                        f"{mutator} seems to be down. Its failurePolicy is Ignore, so pods made "
                        "meanwhile, and this dry-run, may lack its changes."
                    )

    def _invoke(self, mutator: Mutator) -> None:
        trail = self._trail
        if mutator in self._chain.doubtful:
            raise NotAsked("selects by namespace labels, which cannot be read")
        if mutator.type == "admission-policy":
            output = self._caller.apply_policy(mutator, trail.current)
            if output is None:
                return
            did_change = trail.advance(mutator, clone(output))
        else:
            if not self._caller.conditions_hold(mutator, trail.current):
                return
            did_change = self._call(mutator)
        trail.reach(mutator)
        if did_change:
            self.changed()
        if mutator.reinvoked:
            self._invoked.add(mutator)

    def _call(self, webhook: Mutator) -> bool:
        answer = self._caller.ask(webhook, self._trail.current)
        if answer.allowed:
            return bool(answer.patch) and self._trail.patch(webhook, answer.patch)
        refusal = self._trail.submission.attempt.refusal
        if refusal and refusal.name == webhook.name:
            self._trail.reach(webhook)
            raise _Denied
        raise NotAsked("refused the replay, though it had not refused the server")
