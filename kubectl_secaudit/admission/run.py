"""Sends a batch of workloads through admission and explains each reply."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext

from kubectl_secaudit.admission.admitter import Admission, Admitter
from kubectl_secaudit.admission.examined import Examined
from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.diff.blame.audit_log import AuditLog
from kubectl_secaudit.diff.blame.gates import Gates
from kubectl_secaudit.diff.blame.investigation import Tools
from kubectl_secaudit.kube.parallel import Progress
from kubectl_secaudit.workloads.workload import Workload


@contextmanager
def open_tools(admitter: Admitter, options: AdmissionOptions) -> Iterator[Tools]:
    facts, mutators = admitter.facts, admitter.mutators
    with closing(AuditLog(options.audit_log)) if options.audit_log else nullcontext() as log:
        yield Tools(facts, mutators, Gates(facts, mutators), options.replay, log)


def run_batch(
    tools: Tools,
    admitter: Admitter,
    examine: Callable[[Admission], Examined],
    workloads: Sequence[Workload],
    progress: Progress | None = None,
) -> list[Examined]:
    cluster = tools.facts.cluster
    if tools.log is None:
        return cluster.map(lambda workload: examine(admitter.admit(workload)), workloads, progress)
    # The log is read once, after the last dry-run.
    admissions = cluster.map(admitter.admit, workloads, progress)
    audit_ids = {
        attempt.audit_id
        for admission in admissions
        for attempt in (admission.attempt, admission.stored)
        if attempt
        and attempt.audit_id
        and admission.outcome.status != "unchecked"
        # Many audit policies log pods alone, so a workload's event is awaited only if it matters.
        and (
            attempt is admission.attempt
            or tools.mutators.chain(attempt.resource, attempt.namespace).mutators
        )
    }
    tools.log.collect(audit_ids)
    if any(tools.log.annotations(audit_id) is None for audit_id in audit_ids):
        tools.facts.note(tools.log.missing_note())
    return cluster.map(examine, admissions)
