"""`diff`: what admission does to each workload's pod, and who does it."""

from dataclasses import dataclass

from kubectl_secaudit.admission.admitter import Admitter
from kubectl_secaudit.admission.examined import Detail, Examined
from kubectl_secaudit.admission.examiner import Examiner
from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.admission.run import open_tools, run_batch
from kubectl_secaudit.admission.running import RunningExaminer
from kubectl_secaudit.diff.advice import Victim, advise, needs_advice
from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.parallel import Progress
from kubectl_secaudit.model.changes import Advice, DiffReport
from kubectl_secaudit.model.objects import labels_of
from kubectl_secaudit.model.results import Coverage
from kubectl_secaudit.workloads.workload import Targets


@dataclass(frozen=True, slots=True)
class Examination:
    workloads: tuple[Examined, ...]
    advice: tuple[Advice, ...]
    coverage: Coverage


def run_diff(
    cluster: Cluster,
    targets: Targets,
    options: AdmissionOptions,
    *,
    show_pod: bool = False,
    progress: Progress | None = None,
) -> DiffReport:
    detail = Detail(show_builtin=options.show_builtin, show_pod=show_pod)
    done = _examine(cluster, targets, options, detail, progress)
    return DiffReport(tuple(each.diff for each in done.workloads), done.advice, done.coverage)


def examine(
    cluster: Cluster,
    targets: Targets,
    options: AdmissionOptions,
    *,
    progress: Progress | None = None,
) -> Examination:
    """As `run_diff`, but keeping each pod for policies to judge."""
    detail = Detail(show_builtin=options.show_builtin, keep_pod=True)
    return _examine(cluster, targets, options, detail, progress)


def _examine(
    cluster: Cluster,
    targets: Targets,
    options: AdmissionOptions,
    detail: Detail,
    progress: Progress | None,
) -> Examination:
    admitter = Admitter(cluster, targets, options)
    with open_tools(admitter, options) as tools:
        if options.running:
            examined = cluster.map(
                RunningExaminer(tools, detail).examine, targets.workloads, progress
            )
        else:
            examined = run_batch(
                tools, admitter, Examiner(tools, detail).examine, targets.workloads, progress
            )
    victims = (_victim(each) for each in examined if any(map(needs_advice, each.diff.changes)))
    advice = advise(tools, victims)
    return Examination(tuple(examined), advice, targets.coverage + admitter.coverage())


def _victim(examined: Examined) -> Victim:
    diff, labels = examined.diff, labels_of(examined.workload.template())
    return Victim(diff.subject.namespace, labels, diff.changes, examined.newest_kept)
