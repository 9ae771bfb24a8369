from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest
from kubectl_secaudit.admission.result import AdmissionResult
from kubectl_secaudit.admission.sources import PodSource, SharedSource
from kubectl_secaudit.admission.trace import Step, Trace
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.results import Subject
from kubectl_secaudit.workloads.workload import Workload
from tests.builders import deployment, pod


class CountingSource(PodSource):
    basis = "dry-run"
    calls = 0

    def result(self, workload):
        self.calls += 1
        request = WriteRequest(
            builtin("Pod"), "shop", pod(), reply=pod(hostPID=True), warnings=("!",)
        )
        return AdmissionResult(workload, Trace("dry-run", (Step(request),)), (request.reply,))


def web(origin=None):
    return Workload.of(
        Subject("shop", "Deployment", "web", "apps/v1", origin), deployment(), live=False
    )


def test_a_shared_source_asks_once_and_gives_each_reader_its_own_copy():
    inner = CountingSource(ClusterView(None))
    shared = SharedSource(inner)
    shared.result(web()).pods[0]["spec"].clear()
    again = shared.result(web())
    assert inner.calls == 1
    assert again == inner.result(web())


def test_equal_workloads_from_two_files_keep_their_own_origin():
    shared = SharedSource(CountingSource(ClusterView(None)))
    assert [shared.result(web(file)).workload.subject.origin for file in "ab"] == ["a", "b"]
