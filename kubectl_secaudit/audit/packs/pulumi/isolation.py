"""Keeps one faulty policy from silencing the others: the SDKs fail a whole call for it."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from kubectl_secaudit.audit.packs.pulumi.errors import PolicyHung
from kubectl_secaudit.model.errors import SecauditError
from kubectl_secaudit.model.objects import Json

# A policy that has cost this many processes is not run again, which bounds the whole audit.
_MOST_HANGS = 2


@dataclass(slots=True)
class Answers:
    replies: list[Json] = field(default_factory=list)
    # Why a policy gave no verdict, by its name.
    failures: dict[str, SecauditError] = field(default_factory=dict)

    def items(self, key: str) -> list[Json]:
        return [item for reply in self.replies for item in reply.get(key, ())]


class Isolation:
    """Asks all policies at once, except those that have failed, which are asked one by one."""

    def __init__(self) -> None:
        self._suspects: set[str] = set()
        self._hangs: Counter[str] = Counter()

    def ask(self, names: Sequence[str], call: Callable[[Collection[str]], Json]) -> Answers:
        answers = Answers()
        together = [name for name in names if name not in self._suspects]
        alone = list(names)
        if len(together) > 1:
            try:
                answers.replies.append(call(together))
                alone = [name for name in names if name not in together]
            except SecauditError:
                pass  # Asked alone, each shows whether the fault was its own.
        for name in alone:
            self._ask_alone(name, call, answers)
        return answers

    def _ask_alone(
        self, name: str, call: Callable[[Collection[str]], Json], answers: Answers
    ) -> None:
        if self._hangs[name] >= _MOST_HANGS:
            answers.failures[name] = PolicyHung("it was given up after hanging or crashing twice")
            return
        try:
            answers.replies.append(call([name]))
        except SecauditError as error:
            answers.failures[name] = error
            self._suspects.add(name)
            self._hangs[name] += isinstance(error, PolicyHung)
