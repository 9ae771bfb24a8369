import pytest

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.feature_gates import gate_state
from tests.fake_cluster import FakeCluster

NEW_IN_37 = {"on_since": 37, "off_before": 37}


@pytest.mark.parametrize(
    ("metrics", "dry_run", "release", "known", "expected"),
    [
        ({"Gate": False}, True, 34, {"on_since": 30}, (False, "metrics")),
        ({"Other": False}, None, 34, {}, (True, "metrics")),
        ({"Other": True}, None, 29, NEW_IN_37, (False, "metrics")),
        (None, False, 34, {"on_since": 30}, (False, "dry-run")),
        (None, None, 34, {"on_since": 30}, (True, "version")),
        (None, None, 29, {"on_since": 30}, None),
        (None, None, 34, {}, None),
        (None, None, 36, NEW_IN_37, (False, "version")),
        (None, None, 37, NEW_IN_37, (True, "version")),
    ],
)
def test_metrics_come_first_then_a_dry_run_then_the_version(
    metrics, dry_run, release, known, expected
):
    view = ClusterView(FakeCluster(gates=metrics, release=release))
    assert gate_state(view, "Gate", experiment=lambda: dry_run, **known) == expected


def test_no_dry_run_is_made_when_the_metrics_tell():
    view = ClusterView(FakeCluster(gates={"Gate": True}))
    assert gate_state(view, "Gate", experiment=pytest.fail).is_on
