"""What fails comes first, and the rest fits on one screen."""

from dataclasses import replace

import pytest

from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.conflicts import Fix
from kubectl_secaudit.model.details import ViolationDetail
from kubectl_secaudit.model.report import AUDIT, Report
from kubectl_secaudit.model.results import Assumption, Outcome, Source
from kubectl_secaudit.report.formats import render
from kubectl_secaudit.report.text import Screen
from tests.report import samples
from tests.report.samples import APPARMOR, GRPC, MESH, MESH_CHANGES, meshed, show

NEVER_FINISHES = replace(
    MESH_CHANGES[2],
    severity="medium",
    change_check=ChangeCheck.FIELD_LOST,
    fix=Fix("Make it a native sidecar."),
)


def lines_of(report):
    return show("table", report, width=80).splitlines()


def audited(size, violations):
    workloads = (
        samples.checked(samples.deployment(f"web-{n}"), samples.ADMITTED, violations(n))
        for n in range(size)
    )
    return Report(AUDIT, tuple(workloads))


@pytest.mark.parametrize("output", ["table", "wide", "markdown"])
@pytest.mark.parametrize("fail_on", ["never", "medium", "low"])
def test_the_worst_comes_first_whatever_fail_on_says(output, fail_on):
    own = {20: [GRPC], 40: [APPARMOR]}
    failed = {45: samples.UNCHECKED, 50: samples.DENIED}
    report = meshed(
        60, lambda n: [*own.get(n, ()), *MESH_CHANGES], lambda n: failed.get(n, samples.ADMITTED)
    )
    text = show(output, replace(report, fail_on=fail_on))
    places = [text.index(word) for word in ("web-50", "web-45", "web-40", "web-20", "proxy-init")]
    assert places == sorted(places)
    assert APPARMOR.message in text
    assert ("spec.volumes[socket]" in text) == (output == "wide")


def test_low_changes_that_fail_are_still_summarised_but_name_workloads():
    lines = lines_of(replace(meshed(500), fail_on="low"))
    assert lines[0].startswith("Low changes, which fail with --fail-on low")
    assert "shop/web-0" in "".join(lines)
    assert len(lines) < 20
    assert lines[-1] == "500 workloads: 500 fail, 0 clean."


@pytest.mark.parametrize(("size", "is_listed"), [(1, True), (3, True), (300, False)])
def test_a_run_with_few_rows_lists_them(size, is_listed):
    assert ("spec.initContainers[certs]" in "".join(lines_of(meshed(size)))) == is_listed


def test_many_sources_notes_and_assumptions_still_fit():
    def changes(number):
        labeller = Source("webhook", f"labeller-{number % 60}.example.com", "replay")
        candidates = Source("webhook", None, "none", (f"a{number}", "b"), (f"Reason {number}.",))
        others = (replace(MESH_CHANGES[0], source=each) for each in (labeller, candidates))
        return [*MESH_CHANGES, *others]

    def outcome(number):
        codes = ("stand-in", "owner-missing", "fail-open-unverified")
        assumption = Assumption(codes[number % 3], f"Something {number} was not seen. " * 3)
        return Outcome("admitted", assumptions=(assumption,), notes=(f"Note {number}.",))

    report = meshed(300, changes, outcome)
    lines = lines_of(report)
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 80
    for word in ("NET_ADMIN", "hostPath:/run/mesh", "not proven", "[owner-missing]", "298 more"):
        assert word in " ".join(" ".join(lines).split())
    wide = show("wide", report)
    assert all(f"Something {n} " in wide and f"Note {n}." in wide for n in range(300))


def test_many_advisory_policies_still_fit():
    def violations(number):
        for policy in range(50):
            yield samples.violation("house", f"p{policy}", "advisory", None, f"Correct {number}.")

    lines = lines_of(audited(20, violations))
    assert len(lines) <= 40
    assert "house/p0 (20 objects): For example: Correct 0." in lines[1]


def test_a_violation_that_one_source_gives_many_workloads_is_said_once():
    def violations(number):
        own = samples.violation("house", "team", "mandatory", None, f"Correct {number}.")
        return [samples.PRIVILEGED, *[own][: number % 50 == 0]]

    table = show("table", audited(200, violations))
    assert table.count(samples.PRIVILEGED.message) == 1
    assert "200 workloads with the same result" in table
    assert table.count("Correct ") == 4


@pytest.mark.parametrize("output", ["table", "markdown"])
@pytest.mark.parametrize("source", [MESH, samples.UNPROVEN, Source("builtin", "Plugin", "server")])
def test_a_fix_and_a_check_id_are_given_once(output, source):
    finding = replace(NEVER_FINISHES, source=source)
    text = show(output, meshed(5, lambda n: [replace(finding, message=f"Job {n} hangs.")]))
    assert text.count(finding.fix.summary) == 1
    assert "check: field-lost" in text or "check `field-lost`" in text


def test_the_admission_pack_gives_the_next_step_of_its_kind_of_change():
    violation = replace(
        NEVER_FINISHES, fix=None, detail=ViolationDetail("mandatory", NEVER_FINISHES.detail)
    )
    assert f"Fix: {ChangeCheck.FIELD_LOST.next_step}" in show("table", samples.audit_of(violation))


def test_a_wide_row_is_one_line_in_a_pipe_and_is_folded_on_a_terminal():
    def row(screen):
        lines = render("wide", meshed(1), screen).splitlines()
        return next(line for line in lines if "[proxy-init]" in line)

    assert row(Screen(80, has_edge=False)).endswith(MESH.name)
    assert row(Screen(80)).endswith("[proxy-init]")
