from dataclasses import replace

import pytest

from kubectl_secaudit.exception_files.match import apply_exceptions
from kubectl_secaudit.model.exceptions import Entry
from kubectl_secaudit.report.summary import counts_of, summary_sentences
from tests.report import samples

FAILED = "(1 denied, 1 unchecked)"


@pytest.mark.parametrize(
    ("options", "failing", "rest"),
    [
        ({}, 3, f"{FAILED}, 2 have only low changes, 1 approximate"),
        ({"fail_on": "low"}, 5, f"{FAILED}, 1 approximate"),
        (
            {"fail_on": "never"},
            2,
            f"{FAILED}, 1 has changes that --fail-on never allows, 2 have only low changes, "
            "1 approximate",
        ),
        ({"strict": True}, 4, "(1 denied, 1 unchecked, 1 approximate), 2 have only low changes"),
    ],
)
def test_a_workload_fails_if_it_decides_the_exit_code(options, failing, rest):
    report = replace(samples.DIFF, **options)
    assert summary_sentences(report)[0] == f"7 workloads: {failing} fail {rest}, 1 clean."
    assert counts_of(report)["failing"] == failing


def test_what_is_excepted_neither_fails_nor_is_clean():
    entries = [Entry({"workload": "cilium"}, "Known."), Entry({"reasonCode": "quota-full"}, "Ok.")]
    assert summary_sentences(apply_exceptions(samples.DIFF, entries))[0] == (
        "7 workloads: 1 fails (1 denied), 2 have only low changes, 1 unchecked but excepted, "
        "1 accepted by exceptions, 1 approximate, 1 clean."
    )
