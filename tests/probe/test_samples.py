"""The samples cover every field in the table of pod fields."""

from kubectl_secaudit.apiserver.pod_fields import consequence, pod_fields
from kubectl_secaudit.model import field_path
from kubectl_secaudit.probe.samples import all_samples
from tests.paths import parse


def test_every_row_has_a_sample_unless_validation_always_refuses_it():
    tried = {field_path.shape(path) for sample in all_samples() for path in sample.tested}
    assert pod_fields().keys() - tried == {
        f"spec.{kind}[].readinessProbe.terminationGracePeriodSeconds"
        for kind in ("containers", "initContainers")
    }


def test_every_row_and_security_setting_says_what_happens_without_it():
    tried = [path for sample in all_samples() for path in sample.tested]
    rows = [parse(shape.replace("[]", "[x]")) for shape in pod_fields()]
    assert [path for path in (*tried, *rows) if not consequence(path)] == []
