"""The record of a pod's way through admission, and the status that follows from it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from kubectl_secaudit.admission.chain import Hook
from kubectl_secaudit.admission.dry_run import WriteRequest
from kubectl_secaudit.admission.failures import Failure
from kubectl_secaudit.apiserver.generated_names import stable_text
from kubectl_secaudit.model.masking import Secrets
from kubectl_secaudit.model.objects import dig
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Assumption, Outcome, Status

# How the pod was obtained. With `template`, admission was not seen at all.
Basis = Literal["dry-run", "running", "template"]


@dataclass(frozen=True, slots=True)
class Call:
    """A webhook or policy that matches a step, and whether the server is known to have run it."""

    hook: Hook
    outcome: Literal["ran", "skipped", "unknown"] = "unknown"
    # The evidence for `skipped`, as a sentence.
    why: str = ""


@dataclass(frozen=True, slots=True)
class Step:
    """One object that passes admission: the workload itself, a ReplicaSet or Job, or the pod."""

    request: WriteRequest
    calls: tuple[Call, ...] = ()
    # What this step means for the real pod. It can differ from the request's own failure: a
    # stand-in may have caused that, or the caller's rights may have hidden one.
    failure: Failure | None = None


@dataclass(frozen=True, slots=True)
class Trace:
    basis: Basis
    # In the order in which they happen. With the basis `running`, there is one for each pod.
    steps: tuple[Step, ...] = ()
    # Why steps that should be here are missing.
    failure: Failure | None = None


def outcome_of(
    trace: Trace, assumptions: Iterable[Assumption] = (), notes: Iterable[str] = ()
) -> Outcome:
    """Derive the status. Nothing else may decide that a pod is admitted."""
    assumed, noted = tuple(assumptions), tuple(dict.fromkeys(notes))
    failure = next(_failures(trace), None)
    if failure is None:
        status: Status = "offline" if trace.basis == "template" else "admitted"
        return Outcome(status, assumptions=assumed, notes=noted)
    reason = failure.reason
    if trace.basis == "dry-run" and trace.steps:
        # The server's message may quote a secret, and the name that it drew at random.
        pod = trace.steps[-1].request.sent
        reason = stable_text(Secrets(pod).scrub(reason), dig(pod, "metadata", "generateName"))
    return Outcome(failure.status, reason, failure.code, assumed, noted)


def _failures(trace: Trace) -> Iterator[Failure]:
    """Everything that keeps a trace from passing. The first is the one to report."""
    if trace.failure:
        yield trace.failure
    # The pod's own failure says more than that of the workload that holds its template.
    yield from (step.failure for step in reversed(trace.steps) if step.failure)
    for call in (call for step in trace.steps for call in step.calls):
        if call.outcome == "skipped":
            reason = f"{call.hook} was skipped, so the pod may lack its changes. {call.why}"
            yield Failure("unchecked", ReasonCode.WEBHOOK_SKIPPED, reason.strip())
