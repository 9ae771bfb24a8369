"""Which source is named for a violation, given what each webhook did. No server runs."""

from dataclasses import replace

import pytest

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest
from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.admission.result import AdmissionResult
from kubectl_secaudit.admission.sources import PodSource
from kubectl_secaudit.admission.submission import PodSubmission
from kubectl_secaudit.admission.trace import Step, Trace
from kubectl_secaudit.apiserver.defaults import with_defaults
from kubectl_secaudit.audit.audited import AuditedObject, AuditedPod, Observation
from kubectl_secaudit.audit.introduced_by import introduced_by
from kubectl_secaudit.diff.explain import Explainer
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.results import Subject
from kubectl_secaudit.workloads.workload import Workload
from tests.builders import container, pod
from tests.fake_cluster import FakeCluster

PASSWORD = "first-Passw0rd"


class LocalSource(PodSource):
    """Admits a Pod by running the webhooks' functions in order, with defaults after each."""

    basis = "dry-run"

    def __init__(self, webhooks):
        cluster = FakeCluster()
        for name, mutate in webhooks.items():
            cluster.add_webhook(name, mutate)
        super().__init__(ClusterView(cluster))
        self._webhooks = webhooks

    def result(self, workload):
        request = WriteRequest(builtin("Pod"), "shop", workload.object())
        admitted = PodSubmission(self.view, request).before_mutators
        for mutate in self._webhooks.values():
            mutate(admitted, None)
            admitted = with_defaults(admitted)
        trace = Trace("dry-run", (Step(replace(request, reply=admitted)),))
        return AdmissionResult(workload, trace, (admitted,))

    def each(self, workloads, read, progress=None):
        return [read(self.result(workload)) for workload in workloads]


def source_of(fails, *mutators, fields=(), replay="proxy", **spec):
    """Admit a pod through the webhooks a, b and c, and ask who made it fail."""
    source = LocalSource(dict(zip("abc", mutators, strict=False)))
    # The real server would also mount the token in each injected container.
    written = pod(metadata={"namespace": "shop"}, automountServiceAccountToken=False, **spec)
    workload = Workload.of(Subject("shop", "Pod", "web", "v1"), written, live=False)
    with Explainer(source.view, AdmissionOptions(replay=replay)) as explainer:
        (explanation,) = explainer.each(source, [workload], lambda _, explained: explained)
    observations = (Observation(workload, source, explanation),)
    (admitted,) = AuditedObject(workload, explanation.outcome, observations).pods()
    assert fails(admitted.pod)
    return introduced_by(admitted, fails, fields)


def sets(**fields):
    return lambda pod, request: pod["spec"].update(fields)


def removes(field):
    return lambda pod, request: pod["spec"].pop(field, None)


def injects(name, **fields):
    return lambda pod, request: pod["spec"]["containers"].append(container(name, **fields))


def edits_last_container(**fields):
    return lambda pod, request: pod["spec"]["containers"][-1].update(fields)


def has_all(*fields):
    return lambda pod: all(pod["spec"].get(field) for field in fields)


def has_any(*fields):
    return lambda pod: any(pod["spec"].get(field) for field in fields)


def has_tty(pod):
    return any(each.get("tty") for each in pod["spec"]["containers"])


def password(value):
    return [{"name": "DB_PASSWORD", "value": value}]


def has_other_password(pod):
    return any(
        each.get("env") not in (None, password(PASSWORD)) for each in pod["spec"]["containers"]
    )


PID, IPC = sets(hostPID=True), sets(hostIPC=True)
NAMED = {
    "the one whose change fails": (has_all("hostPID"), [IPC, PID], {}, "b"),
    "the one that changed the policy's field": (
        has_any("hostPID", "hostIPC"),
        [IPC, PID],
        {"fields": [("spec", "hostPID")]},
        "b",
    ),
    "the one that removed a required field": (
        lambda pod: "hostname" not in pod["spec"],
        [removes("hostname"), PID],
        {"hostname": "web"},
        "a",
    ),
    "the one that replaced a value": (
        lambda pod: pod["spec"]["hostname"] != "web",
        [PID, sets(hostname="other")],
        {"hostname": "web"},
        "b",
    ),
    "the injector of a failing container": (
        has_tty,
        [injects("agent", tty=True), injects("proxy")],
        {},
        "a",
    ),
    "the injector, though a later webhook edits its container": (
        has_tty,
        [injects("agent", tty=True), edits_last_container(workingDir="/srv")],
        {},
        "a",
    ),
    "a later webhook that makes an injected container fail": (
        has_tty,
        [injects("agent"), edits_last_container(tty=True)],
        {},
        "b",
    ),
    # If undoing b's change put back the masked value, the pod would still fail, and a be named.
    "a later webhook that replaces a secret in an injected container": (
        has_other_password,
        [injects("agent", env=password(PASSWORD)), edits_last_container(env=password("other"))],
        {},
        "b",
    ),
}


@pytest.mark.parametrize(("fails", "mutators", "options", "name"), NAMED.values(), ids=NAMED)
def test_one_source_is_named(fails, mutators, options, name):
    source = source_of(fails, *mutators, **options)
    assert (source.name, source.candidates) == (name, ())


@pytest.mark.parametrize(
    ("fails", "options", "candidates"),
    [
        (has_all("hostPID", "hostIPC"), {}, ("a", "b")),
        (has_any("hostPID", "hostIPC"), {}, ("a", "b", "c")),
        (has_all("hostPID"), {"replay": "off"}, ("a", "b", "c")),
    ],
    ids=["both changes are needed", "either change is enough", "the change has no proven source"],
)
def test_without_one_proven_source_there_are_only_candidates(fails, options, candidates):
    source = source_of(fails, PID, IPC, sets(hostname="web"), **options)
    webhooks = tuple(name for name in source.candidates if name in ("a", "b", "c"))
    assert (source.name, webhooks) == (None, candidates)


def test_nobody_is_named_if_the_template_fails_too():
    assert source_of(has_any("hostPID", "hostIPC"), IPC, hostPID=True) is None


def test_nobody_is_named_if_admission_returned_no_pod():
    assert introduced_by(AuditedPod(pod(hostPID=True)), has_all("hostPID")) is None
