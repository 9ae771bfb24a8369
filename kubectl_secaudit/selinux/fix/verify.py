"""Chooses, for each volume, the smallest plan that is safe and that admission lets through."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kubectl_secaudit.selinux.consumers import Owner, Setting, User, by_volume
from kubectl_secaudit.selinux.fix.search import Change, Plan, Planner

# Each owner's users with its change as admitted, or why there are none. An owner that could not
# be tried is left out.
Trial = Callable[[Mapping[Owner, Change]], Mapping[Owner, list[User] | str]]


@dataclass(slots=True, eq=False)
class Solution:
    """Changes that only work together, and the volumes that they clear."""

    changes: dict[Owner, Change] = field(default_factory=dict)
    volumes: set[str] = field(default_factory=set)
    untried: set[Owner] = field(default_factory=set)


class Solver:
    def __init__(
        self,
        users: Sequence[User],
        setting: Setting,
        trial: Trial,
        namespace_level: Callable[[str], str | None],
        *,
        opt_out: bool,
    ) -> None:
        """`opt_out` is whether new pods keep `Recursive`."""
        self._planner, self._users = Planner(users, setting), by_volume(users)
        self._trial, self._namespace_level, self._opt_out = trial, namespace_level, opt_out
        self._solutions: dict[str, Solution] = {}
        self._changes: dict[Owner, Change] = {}

    def solve(self, volumes: Iterable[str]) -> dict[str, Solution | str]:
        """For each volume its solution, or why none is safe. They can all be applied together."""
        reasons = {volume: self._solve(volume) for volume in volumes}
        return {v: self._solutions.get(v) or reason or "" for v, reason in reasons.items()}

    def _solve(self, volume: str) -> str | None:
        if volume in self._solutions:
            return None
        namespaces = sorted({user.owner.subject.namespace for user in self._users[volume]})
        level = self._namespace_level(namespaces[0]) if len(namespaces) == 1 else None
        plans = self._planner.plans(volume, level, opt_out=self._opt_out)
        safe = [plan for plan in plans if not self._planner.joins_namespaces(plan)]
        refusals = []
        for plan in safe:
            refusal = self._adopt(plan)
            if refusal is None:
                return None
            refusals.append(refusal)
        if refusals:
            return f"No fix passed its dry-run. {refusals[0]}"
        return self._across_namespaces(plans[0]) if plans else self._without_a_plan()

    def _adopt(self, plan: Plan) -> str | None:
        """Take the plan on, or say what stopped it."""
        changes = {
            owner: self._changes.get(owner, Change()) | change
            for owner, change in plan.changes.items()
        }
        tried = self._trial(changes)
        after = {}
        for owner, change in changes.items():
            users = tried[owner] if owner in tried else self._planner.changed(owner, change)
            if isinstance(users, str):
                return f"With {describe(change)}, {owner.subject} {users}"
            after[owner] = users
        if self._planner.clashes(plan.volumes, after):
            return self._undone(changes, after)
        for owner, users in after.items():
            self._planner.settle(owner, users)
        self._changes.update(changes)
        self._record(Solution(changes, set(plan.volumes), changes.keys() - tried.keys()))
        return None

    def _record(self, solution: Solution) -> None:
        for earlier in {self._solutions[v] for v in solution.volumes if v in self._solutions}:
            solution.changes = earlier.changes | solution.changes
            solution.volumes |= earlier.volumes
            solution.untried |= earlier.untried
        self._solutions.update(dict.fromkeys(solution.volumes, solution))

    def _undone(self, changes: Mapping[Owner, Change], after: Mapping[Owner, list[User]]) -> str:
        for owner, change in changes.items():
            if any(change.applied_to(user.usage) != user.usage for user in after[owner]):
                return (
                    f"Admission undoes {describe(change)} on the pods of {owner.subject}; "
                    "`kubectl secaudit diff` can name who does."
                )
        return "The pods still conflict as admitted."

    def _across_namespaces(self, plan: Plan) -> str:
        names = sorted({u.owner.subject.namespace for v in plan.volumes for u in self._users[v]})
        return (
            f"Only a level shared across the namespaces {', '.join(names)} would end this, and it "
            "would open each one's files to the others' pods. Give each namespace a volume of its "
            "own, or move these workloads into one."
        )

    def _without_a_plan(self) -> str:
        dropped = "" if self._opt_out else ", and admission drops Recursive on this cluster"
        return (
            "The labels differ in user, role or type, which cannot be changed without changing "
            f"what a container may do{dropped}. Make them alike, or stop sharing the volume."
        )


def describe(change: Change) -> str:
    parts = [f"the level {change.level}"] if change.level else []
    if change.recursive is not None:
        parts.append("Recursive" if change.recursive else "the default seLinuxChangePolicy")
    return " and ".join(parts)
