import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from kubectl_secaudit.model.exceptions import Entry
from kubectl_secaudit.model.results import Assumption, Coverage, Outcome, StandIn, Subject
from tests.report import samples, schemas
from tests.report.samples import INJECTED, REPORTS, diff_of, show

DOUBT = Assumption("fail-open-unverified", "The injector may have been skipped.")
APPROXIMATE = Outcome("admitted", assumptions=(DOUBT,))
DOUBTFUL = {
    "no finding": diff_of(outcome=APPROXIMATE),
    "a low finding": diff_of(INJECTED, outcome=APPROXIMATE),
    "denied": diff_of(outcome=samples.DENIED.with_assumptions(DOUBT)),
    "offline": diff_of(outcome=replace(APPROXIMATE, status="offline")),
    "no template": replace(
        diff_of(), coverage=Coverage(without_template=(Subject("shop", "HelmRelease", "db"),))
    ),
    "left out": replace(diff_of(), coverage=Coverage(left_out=("3 pods have no known owner.",))),
}


def crowd(command, assumption_of):
    first = REPORTS[command].checked[0]
    checked = (
        replace(
            first,
            subject=samples.deployment(f"web-{n}"),
            outcome=Outcome("admitted", assumptions=(assumption_of(n),)),
            findings=(),
        )
        for n in range(1000)
    )
    return replace(REPORTS[command], checked=tuple(checked), shared_findings=())


@pytest.mark.parametrize("case", DOUBTFUL)
def test_strict_exits_2_and_every_format_agrees(case):
    assert DOUBTFUL[case].exit_code == (case == "denied")
    report = replace(DOUBTFUL[case], strict=True)
    assert report.exit_code == 2
    for output in ("table", "json", "yaml", "sarif", "junit", "markdown"):
        assert "--strict gives exit 2: " in show(output, report)
    sarif = json.loads(show("sarif", report))
    schemas.validate_sarif(sarif)
    (run,) = sarif["runs"]
    assert run["invocations"][0].items() >= {"executionSuccessful": False, "exitCode": 2}.items()
    assert ("secaudit/approximate", "error") in {(r["ruleId"], r["level"]) for r in run["results"]}
    assert ElementTree.fromstring(show("junit", report)).get("errors") == "1"
    assert show("markdown", report).startswith("### kubectl secaudit diff: incomplete")


@pytest.mark.parametrize("outcome", [samples.ADMITTED, Outcome("offline")])
def test_strict_changes_nothing_without_a_doubt(outcome):
    report = replace(diff_of(INJECTED, outcome=outcome), strict=True)
    assert report.exit_code == 0
    assert show("sarif", report) == show("sarif", replace(report, strict=False))


def test_no_exception_excuses_an_assumption():
    report = replace(DOUBTFUL["a low finding"], strict=True)
    assert "incomplete" in show("markdown", report, [Entry({"workload": "web"}, "Known.")])


@pytest.mark.parametrize("case", ["no finding", "a low finding"])
def test_junit_shows_an_approximate_workload_as_skipped(case):
    (skipped,) = ElementTree.fromstring(show("junit", DOUBTFUL[case])).findall(".//skipped")
    assert DOUBT.message in skipped.text


def test_the_summary_counts_approximate_results_that_have_findings():
    report = DOUBTFUL["a low finding"]
    assert "In all, 1 result is approximate." in show("table", report)
    summary = json.loads(show("json", report))["summary"]
    assert (summary["changed"], summary["approximate"], summary["withAssumptions"]) == (1, 0, 1)


@pytest.mark.parametrize("output", ["table", "markdown", "sarif"])
@pytest.mark.parametrize("command", REPORTS)
def test_one_assumption_is_said_once_and_names_its_workloads(command, output):
    text = show(output, crowd(command, lambda _: DOUBT))
    assert text.count(DOUBT.message) == 1
    assert "/web-0" in text
    assert "/web-20" not in text


def stand_in(n):
    account = StandIn("ServiceAccount", f"account-{n}", "default")
    return Assumption("stand-in", account.sentence(), account)


@pytest.mark.parametrize(
    ("assumption_of", "rest"),
    [
        (lambda n: Assumption("owner-missing", f"No owner {n}."), "990 more assumptions"),
        (stand_in, "975 more."),
    ],
)
def test_assumptions_that_differ_for_each_workload_stay_short(assumption_of, rest):
    table = show("table", crowd("audit", assumption_of))
    assert rest in " ".join(table.split())
    assert len(table.splitlines()) < 35
