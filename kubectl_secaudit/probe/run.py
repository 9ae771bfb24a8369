"""`probe`: dry-runs small pods in each namespace, and splits those that are refused."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from kubectl_secaudit.admission.admitter import Admitter
from kubectl_secaudit.admission.dry_run import DryRun
from kubectl_secaudit.admission.examined import Detail
from kubectl_secaudit.admission.examiner import Examiner
from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.admission.plugins import BuiltinPlugins
from kubectl_secaudit.admission.run import open_tools, run_batch
from kubectl_secaudit.admission.submission import PodSubmission
from kubectl_secaudit.apiserver.defaults import set_template_defaults
from kubectl_secaudit.diff.advice import Victim, advise
from kubectl_secaudit.diff.blame.investigation import Investigation, Tools
from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.parallel import Progress
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.changes import ProbeReport
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Subject
from kubectl_secaudit.probe.findings import Findings, gate_is_off
from kubectl_secaudit.probe.samples import BASE, Sample, all_samples, naming, pod_spec
from kubectl_secaudit.workloads.controllers import controller_pod
from kubectl_secaudit.workloads.workload import Targets, Workload

_NAME = "secaudit-probe"
# For a namespace whose quota or LimitRange demands them.
_SMALL_RESOURCES = {"limits": {"cpu": "10m", "memory": "16Mi", "ephemeral-storage": "16Mi"}}


@dataclass(frozen=True, slots=True)
class ProbePods:
    """What every probe pod carries, to meet selectors and policies."""

    image: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class _Trial:
    findings: Findings
    samples: Sequence[Sample]
    with_resources: bool = False


def run_probe(
    cluster: Cluster,
    options: AdmissionOptions,
    pods: ProbePods,
    *,
    all_namespaces: bool,
    progress: Progress | None = None,
) -> ProbeReport:
    admitter = Admitter(cluster, Targets(), options)
    names = _namespaces(admitter) if all_namespaces else [cluster.namespace]
    namespaces = [Findings(name) for name in names]
    with open_tools(admitter, options) as tools:
        prober = _Prober(tools, admitter, pods)
        trials = [_Trial(findings, [BASE]) for findings in namespaces]
        while trials:
            trials = list(prober.run(trials, progress))
    victims = (
        Victim(each.namespace, {}, list(each.lost.values()), each.newest_kept)
        for each in namespaces
    )
    results = tuple(each.result(prober.unmet_webhooks(each.namespace)) for each in namespaces)
    return ProbeReport(results, advise(tools, victims), admitter.coverage())


def _namespaces(admitter: Admitter) -> list[str]:
    names = []
    for namespace in admitter.facts.cluster.list(builtin("Namespace")):
        name = namespace["metadata"]["name"]
        if dig(namespace, "status", "phase") == "Terminating":
            admitter.facts.note(f"Namespace {name} is being deleted, and takes no new pods.")
        else:
            names.append(name)
    return sorted(names)


class _Prober:
    def __init__(self, tools: Tools, admitter: Admitter, pods: ProbePods) -> None:
        self._tools = tools
        self._admitter = admitter
        self._pods = pods
        self._examiner = Examiner(tools, Detail())

    def run(self, trials: Sequence[_Trial], progress: Progress | None) -> Iterator[_Trial]:
        """Send one round of pods, and give those of the next."""
        workloads = [self._workload(trial) for trial in trials]
        results = run_batch(
            self._tools, self._admitter, self._examiner.examine, workloads, progress
        )
        for trial, examined in zip(trials, results, strict=True):
            findings, samples = trial.findings, trial.samples
            is_base = samples[0] is BASE
            needs_resources = examined.diff.outcome.reason_code in (
                ReasonCode.QUOTA_DENIED,
                ReasonCode.LIMIT_RANGE,
            )
            if is_base and needs_resources and not trial.with_resources:
                yield _Trial(findings, samples, with_resources=True)
            elif not findings.take(samples, examined):
                middle = len(samples) // 2
                for half in (samples[:middle], samples[middle:]):
                    yield _Trial(findings, half, trial.with_resources)
            elif is_base and not findings.failure:
                for _, group in groupby(self._supported(findings), key=lambda sample: sample.group):
                    yield _Trial(findings, list(group), trial.with_resources)

    def _workload(self, trial: _Trial) -> Workload:
        container: Json = {"image": self._pods.image}
        if trial.with_resources:
            container["resources"] = _SMALL_RESOURCES
        metadata = {"labels": dict(self._pods.labels), "annotations": dict(self._pods.annotations)}
        template = {"metadata": metadata, "spec": pod_spec(trial.samples, container)}
        set_template_defaults(template)
        namespace = trial.findings.namespace
        deployment = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": _NAME, "namespace": namespace},
            "spec": {"template": template},
        }
        # As if live, so that only its pod is sent: the probe is about what pods lose.
        return Workload.of(
            Subject(namespace, "Deployment", _NAME, "apps/v1"), deployment, live=True
        )

    def _supported(self, findings: Findings) -> Iterator[Sample]:
        release = self._tools.facts.release()
        for sample in all_samples():
            fields = sample.fields()
            if release is not None and any(field.since > release for field in fields):
                findings.skip(sample.tested, f"It is newer than this server (1.{release}).")
            elif off := [
                f.gate for f in fields if f.gate and self._tools.gates.reported(f.gate) is False
            ]:
                findings.skip(sample.tested, gate_is_off(off[0]))
            else:
                yield sample
        yield from self._naming(findings, "runtimeClassName", "RuntimeClass", None)
        yield from self._naming(
            findings, "serviceAccountName", "ServiceAccount", findings.namespace
        )

    def _naming(
        self, findings: Findings, field: str, kind: str, namespace: str | None
    ) -> Iterator[Sample]:
        """The loss of `default` would not show, so the field needs an object of another name."""
        facts, resource = self._tools.facts, builtin(kind)

        def first_name() -> str | None:
            found = facts.cluster.list(resource, namespace, metadata_only=True)
            return next((n for each in found if (n := each["metadata"]["name"]) != "default"), None)

        cannot = f"list {resource.plural}, so {field} is not tried"
        if name := facts.optional(("probe", kind, namespace), first_name, cannot):
            yield naming(field, name)
        else:
            findings.skip([("spec", field)], f"No {kind} was found to try it with.")

    def unmet_webhooks(self, namespace: str) -> tuple[str, ...]:
        """Pod webhooks whose selectors or conditions keep the probe pods away."""
        pod = controller_pod(self._workload(_Trial(Findings(namespace), [BASE])))
        attempt = DryRun(builtin("Pod"), namespace, pod, as_user=None)
        plugins = BuiltinPlugins(self._tools.facts, namespace, reply=None)
        submission = PodSubmission(attempt, plugins, was_stored=True)
        met = {mutator.name for mutator in Investigation(self._tools, submission).suspects()}
        known = self._tools.mutators.handling(builtin("Pod"))
        return tuple(sorted({each.name for each in known if each.type == "webhook"} - met))
