"""What each mutator did to one object, in order, as a replay or the audit log shows it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from kubectl_secaudit.admission.chain import Hook
from kubectl_secaudit.admission.submission import Submission
from kubectl_secaudit.apiserver.patches import PatchError, apply_operation
from kubectl_secaudit.manifests.objects import ShapeError, conform
from kubectl_secaudit.model.objects import Json, clone, dig
from kubectl_secaudit.workloads.workload import shape_of

# The server's copy of these differs from ours, and none of them is compared.
_UNMODELLED = (
    "/metadata/creationTimestamp",
    "/metadata/managedFields",
    "/spec/jobTemplate/metadata/creationTimestamp",
    "/spec/jobTemplate/spec/template/metadata/creationTimestamp",
    "/spec/template/metadata/creationTimestamp",
    "/status",
)
_IDENTITY = (("apiVersion",), ("kind",), ("metadata", "namespace"))


@dataclass(frozen=True, slots=True)
class Mutation:
    mutator: Hook
    # The pod as it would be admitted if the chain ended here.
    pod: Json


@dataclass(slots=True)
class Mutations:
    evidence: Literal["replay", "audit-log"]
    submission: Submission
    # The object as the next mutator would see it.
    current: Json = field(init=False)
    # Only the steps that changed something.
    steps: list[Mutation] = field(default_factory=list)
    # Every mutator that saw the object or may have, in order.
    reached: list[Hook] = field(default_factory=list)
    # Those whose changes are not known, each with a sentence that says why.
    unobserved: dict[Hook, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.current = self.submission.before_mutators

    @property
    def final_pod(self) -> Json:
        return self.steps[-1].pod if self.steps else self.submission.expected

    def mark_reached(self, mutator: Hook) -> None:
        if mutator not in self.reached:
            self.reached.append(mutator)

    def mark_unobserved(self, mutator: Hook, reason: str) -> None:
        self.mark_reached(mutator)
        self.unobserved.setdefault(mutator, f"{mutator} {reason.rstrip('.')}.")

    def patch(self, mutator: Hook, operations: Any) -> bool:
        """Apply a webhook's patch, and say whether it changed anything. Raises PatchError."""
        if not isinstance(operations, list):
            raise PatchError("it is not a list of operations")
        obj = clone(self.current)
        for operation in operations:
            if not str(dig(operation, "path")).startswith(_UNMODELLED):
                obj = apply_operation(obj, operation)
        return self.advance(mutator, obj)

    def advance(self, mutator: Hook, obj: Any) -> bool:
        """Record a mutator's output, and say whether it changed anything. Raises PatchError."""
        try:
            conform(obj, shape_of(self.current))
        except ShapeError as error:
            raise PatchError(f"in its result, {error}") from None
        if any(dig(obj, *keys) != dig(self.current, *keys) for keys in _IDENTITY):
            raise PatchError("its result is another object")
        self.submission.set_defaults(obj)
        if obj == self.current:
            return False
        self.current = obj
        self.steps.append(
            Mutation(mutator, self.submission.pod_in(self.submission.after_builtins(obj)))
        )
        return True

    def rerun_builtins(self) -> bool:
        """Start the second round, and say whether the built-in plugins changed anything."""
        before, self.current = self.current, self.submission.after_builtins(self.current)
        return before != self.current
