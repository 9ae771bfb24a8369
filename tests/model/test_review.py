from dataclasses import replace
from datetime import date

import pytest

from kubectl_secaudit.model.changes import DiffReport, WorkloadDiff
from kubectl_secaudit.model.exceptions import Entry, matches
from kubectl_secaudit.model.results import Coverage, Gap, Subject
from kubectl_secaudit.model.review import review_of
from kubectl_secaudit.model.violations import AuditedObject, AuditReport
from tests.report import samples
from tests.report.samples import ADMITTED, APPARMOR, DENIED, GRPC, INJECTED, UNCHECKED, WEB


def diff_of(outcome=ADMITTED, *changes):
    return DiffReport((WorkloadDiff(WEB, outcome, changes),))


def entry(**globs):
    return Entry(globs, "Accepted.")


@pytest.mark.parametrize(
    ("report", "fail_on", "code"),
    [
        (diff_of(), "low", 0),
        (diff_of(samples.STOOD_IN), "low", 0),
        (diff_of(ADMITTED, INJECTED), "medium", 0),
        (diff_of(ADMITTED, INJECTED), "low", 1),
        (diff_of(ADMITTED, replace(INJECTED, severity="info")), "low", 0),
        (diff_of(ADMITTED, GRPC), "medium", 1),
        (diff_of(ADMITTED, GRPC), "high", 0),
        (diff_of(ADMITTED, APPARMOR), "never", 0),
        (diff_of(DENIED), "never", 1),
        (diff_of(UNCHECKED, APPARMOR), "never", 2),
        (replace(diff_of(DENIED), coverage=Coverage(gaps=(Gap("No.", "forbidden"),))), "low", 2),
        (samples.SELINUX, "high", 1),
        (samples.AUDIT, "medium", 1),
        (replace(samples.AUDIT, workloads=()), "medium", 0),
    ],
)
def test_exit_code(report, fail_on, code):
    assert review_of(report, fail_on=fail_on).exit_code == code


@pytest.mark.parametrize(
    ("glob", "text", "expected"),
    [
        ("containers[app]", "containers[app]", True),
        ("containers[app]", "containersa", False),
        ("we?", "web", False),
        ("w.b", "web", False),
        ("web", "web-2", False),
        ("*", "a/b\n", True),
        ("a*b*c", "abc", True),
        ("ab*bc", "abc", False),
        ("a*c*c", "ac", False),
        ("*a" * 40 + "*b*", "a" * 200, False),
    ],
)
def test_only_a_star_is_special(glob, text, expected):
    assert matches(glob, text) is expected


@pytest.mark.parametrize(
    ("globs", "covers"),
    [
        ({"namespace": "shop"}, True),
        ({"namespace": "sh*", "workload": "w*"}, True),
        ({"workload": "Deployment/web"}, True),
        ({"workload": "deployment/*"}, True),
        ({"workload": "DaemonSet/web"}, False),
        ({"workload": "D*"}, False),
        ({"namespace": "blog", "workload": "web"}, False),
        ({"container": "agent"}, True),
        ({"container": "app"}, False),
        ({"path": "spec.containers[*].securityContext.privileged"}, True),
        ({"path": "spec.containers[agent]"}, False),
        ({"policy": "privileged"}, True),
        ({"policy": "baseline/*"}, True),
        ({"policy": "base*"}, False),
        ({"source": "agent.example.com"}, True),
        ({"message": "*must not be privileged"}, True),
        ({"volume": "*"}, False),
        ({"reasonCode": "*"}, False),
    ],
)
def test_matchers(globs, covers):
    review = review_of(replace(samples.AUDIT, objects=()), [entry(**globs)])
    assert review.exit_code == (0 if covers else 1)
    assert len(review.report.workloads[1].violations) == len(review.unused) == (not covers)


@pytest.mark.parametrize("glob", ["mesh.example.com", "*"])
def test_a_candidate_is_not_a_source(glob):
    assert review_of(diff_of(ADMITTED, GRPC), [entry(source=glob)]).exit_code == 1


@pytest.mark.parametrize(("outcome", "code"), [(UNCHECKED, 2), (DENIED, 1)])
def test_only_a_reason_code_excuses_a_pod_that_was_not_admitted(outcome, code):
    assert review_of(diff_of(outcome), [entry(namespace="*"), entry(policy="*")]).exit_code == code
    review = review_of(diff_of(outcome), [entry(reasonCode=outcome.reason_code)])
    assert (review.exit_code, review.report.workloads[0].outcome) == (0, outcome)


def test_a_gap_is_never_excused():
    report = DiffReport((), coverage=Coverage(gaps=(Gap("No.", "forbidden", "shop"),)))
    assert review_of(report, [entry(reasonCode="*")]).exit_code == 2


def test_a_conflict_stands_until_every_workload_is_covered():
    web, backup = entry(workload="web"), entry(workload="backup", volume="shop/data")
    partly = review_of(samples.SELINUX, [web])
    assert (partly.exit_code, partly.report, partly.unused) == (1, samples.SELINUX, ())
    wholly = review_of(samples.SELINUX, [web, backup])
    assert (wholly.exit_code, wholly.report.conflicts) == (0, ())


def test_a_bare_pod_in_a_conflict_needs_an_entry_too():
    first, second = samples.CONFLICT.groups
    groups = (replace(first, bare_pods=(Subject("shop", "Pod", "debug", "v1"),)), second)
    report = replace(samples.SELINUX, conflicts=(replace(samples.CONFLICT, groups=groups),))
    entries = [entry(workload="web"), entry(workload="backup")]
    assert review_of(report, entries).exit_code == 1
    assert review_of(report, [*entries, entry(workload="Pod/debug")]).exit_code == 0


def test_a_shared_change_is_lifted_only_where_it_is_covered():
    review = review_of(samples.DIFF, [entry(workload="web")])
    changes = {each.subject.name: each.changes for each in review.report.workloads}
    assert (changes["web"], changes["cart"]) == ((), (INJECTED,))


@pytest.mark.parametrize(
    ("audited", "code"),
    [
        (AuditedObject(WEB, ADMITTED, (replace(samples.PRIVILEGED, groups=("platform",)),)), 1),
        (AuditedObject(WEB, DENIED, groups=("platform",)), 1),
        (AuditedObject(WEB, UNCHECKED, groups=("platform",)), 2),
    ],
)
def test_nothing_that_a_policy_group_demands_is_excepted(audited, code):
    review = review_of(AuditReport((audited,)), [entry(namespace="*"), entry(reasonCode="*")])
    assert (review.exit_code, review.excepted, len(review.overruled)) == (code, (), 1)


def test_an_entry_holds_through_its_last_day():
    dated = Entry({"workload": "web"}, "For now.", date(2030, 1, 31))
    report = diff_of(ADMITTED, APPARMOR)
    assert review_of(report, [dated], today=date(2030, 1, 31)).exit_code == 0
    late = review_of(report, [dated], today=date(2030, 2, 1))
    assert (late.exit_code, late.expired, late.unused) == (1, (dated,), ())
