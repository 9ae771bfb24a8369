from dataclasses import replace

import pytest

from kubectl_secaudit.model.exceptions import Entry
from kubectl_secaudit.model.results import Coverage, Gap, Outcome
from tests.report import samples
from tests.report.samples import APPARMOR, DENIED, GRPC, INJECTED, STOOD_IN, UNCHECKED, diff_of


@pytest.mark.parametrize(
    ("report", "fail_on", "code"),
    [
        (diff_of(), "low", 0),
        (diff_of(outcome=STOOD_IN), "low", 0),
        (diff_of(INJECTED), "medium", 0),
        (diff_of(INJECTED), "low", 1),
        (diff_of(replace(INJECTED, severity="info")), "low", 0),
        (diff_of(GRPC), "medium", 1),
        (diff_of(GRPC), "high", 0),
        (diff_of(APPARMOR), "never", 0),
        (diff_of(outcome=DENIED), "never", 1),
        (diff_of(APPARMOR, outcome=UNCHECKED), "never", 2),
        (
            replace(diff_of(outcome=DENIED), coverage=Coverage(gaps=(Gap("No.", "forbidden"),))),
            "low",
            2,
        ),
        (samples.SELINUX, "high", 1),
        (samples.AUDIT, "medium", 1),
        (samples.audit_of(samples.UNLABELLED), "medium", 0),
    ],
)
def test_exit_code(report, fail_on, code):
    assert replace(report, fail_on=fail_on).exit_code == code


EXCUSED = replace(APPARMOR, excepted=(Entry({"workload": "web"}, "Known."),))


@pytest.mark.parametrize(
    ("report", "state"),
    [
        (diff_of(), "clean"),
        (diff_of(replace(INJECTED, severity="info")), "clean"),
        (diff_of(INJECTED), "findings"),
        (diff_of(EXCUSED), "accepted"),
        (diff_of(EXCUSED, INJECTED), "findings"),
        (diff_of(outcome=STOOD_IN), "approximate"),
        (diff_of(EXCUSED, outcome=STOOD_IN), "approximate"),
        (diff_of(outcome=Outcome("offline")), "offline"),
        (diff_of(APPARMOR, outcome=DENIED), "denied"),
        (diff_of(outcome=UNCHECKED), "unchecked"),
    ],
)
def test_only_a_pod_with_no_finding_and_no_doubt_is_clean(report, state):
    assert report.states() == [state]


def test_a_shared_finding_counts_for_each_of_its_subjects():
    assert samples.SELINUX.states() == ["findings", "findings"]
