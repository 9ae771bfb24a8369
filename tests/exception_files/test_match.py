from dataclasses import replace
from datetime import date

import pytest

from kubectl_secaudit.diff.effects import loss_sentence
from kubectl_secaudit.exception_files.globs import matches
from kubectl_secaudit.exception_files.match import apply_exceptions
from kubectl_secaudit.model.exceptions import Entry
from kubectl_secaudit.model.finding import conflict_finding
from kubectl_secaudit.model.results import Coverage, Gap, Subject
from tests.paths import parse
from tests.report import samples
from tests.report.samples import (
    APPARMOR,
    DENIED,
    GRPC,
    INJECTED,
    UNCHECKED,
    audit_of,
    diff_of,
)


def entry(**globs):
    return Entry(globs, "Accepted.")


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
    report = apply_exceptions(audit_of(samples.PRIVILEGED), [entry(**globs)])
    assert report.exit_code == (0 if covers else 1)
    assert len(report.standing()) == len(report.unused_entries) == (not covers)


@pytest.mark.parametrize("glob", ["mesh.example.com", "*"])
def test_a_candidate_is_not_a_source(glob):
    assert apply_exceptions(diff_of(GRPC), [entry(source=glob)]).exit_code == 1


@pytest.mark.parametrize(("outcome", "code"), [(UNCHECKED, 2), (DENIED, 1)])
def test_only_a_reason_code_excuses_a_pod_that_was_not_admitted(outcome, code):
    assert (
        apply_exceptions(
            diff_of(outcome=outcome), [entry(namespace="*"), entry(policy="*")]
        ).exit_code
        == code
    )
    report = apply_exceptions(diff_of(outcome=outcome), [entry(reasonCode=outcome.reason_code)])
    assert (report.exit_code, report.checked[0].outcome) == (0, outcome)


def test_a_gap_is_never_excused():
    report = replace(diff_of(), coverage=Coverage(gaps=(Gap("No.", "forbidden", "shop"),)))
    assert apply_exceptions(report, [entry(reasonCode="*")]).exit_code == 2


def test_an_entry_holds_through_its_last_day():
    dated = Entry({"workload": "web"}, "For now.", date(2030, 1, 31))
    report = diff_of(APPARMOR)
    assert apply_exceptions(report, [dated], today=date(2030, 1, 31)).exit_code == 0
    late = apply_exceptions(report, [dated], today=date(2030, 2, 1))
    assert (late.exit_code, late.expired_entries, late.unused_entries) == (1, (dated,), ())


def test_a_conflict_stands_until_every_workload_is_covered():
    web, backup = entry(workload="web"), entry(workload="backup", volume="shop/data")
    assert apply_exceptions(samples.SELINUX, [web]) == samples.SELINUX
    wholly = apply_exceptions(samples.SELINUX, [web, backup])
    assert (wholly.exit_code, wholly.standing()) == (0, [])


def test_a_bare_pod_in_a_conflict_needs_an_entry_too():
    first, second = samples.CONFLICT.groups
    groups = (replace(first, bare_pods=(Subject("shop", "Pod", "debug", "v1"),)), second)
    finding = conflict_finding(replace(samples.CONFLICT, groups=groups))
    report = replace(samples.SELINUX, shared_findings=(finding,))
    entries = [entry(workload="web"), entry(workload="backup")]
    assert apply_exceptions(report, entries).exit_code == 1
    assert apply_exceptions(report, [*entries, entry(workload="Pod/debug")]).exit_code == 0


def test_an_equal_change_is_excused_only_where_it_is_covered():
    report = apply_exceptions(samples.DIFF, [entry(workload="web")])
    messages = {c.subject.name: [f.message for f in c.standing] for c in report.checked}
    assert (messages["web"], messages["cart"]) == ([], [INJECTED.message])


@pytest.mark.parametrize(
    ("report", "code"),
    [
        (audit_of(replace(samples.PRIVILEGED, policy_groups=("platform",))), 1),
        (audit_of(outcome=DENIED, policy_groups=("platform",)), 1),
        (audit_of(outcome=UNCHECKED, policy_groups=("platform",)), 2),
    ],
)
def test_nothing_that_a_policy_group_demands_is_excepted(report, code):
    report = apply_exceptions(report, [entry(namespace="*"), entry(reasonCode="*")])
    assert (report.exit_code, report.excepted(), len(report.overruled_entries)) == (code, [], 1)


def test_an_entry_that_is_pinned_to_a_released_message_outlives_its_rewording():
    path = parse("spec.containers[app].securityContext.privileged")
    finding = replace(APPARMOR, message=loss_sentence(path, False))
    released = "That is the default too, but it is no longer demanded, as a policy may require."
    assert finding.message != released
    for message, code in ((released, 0), (finding.message, 0), (APPARMOR.message, 1)):
        assert apply_exceptions(diff_of(finding), [entry(message=message)]).exit_code == code


@pytest.mark.parametrize(
    ("globs", "covers"),
    [
        ({"source": "sgx.example.com"}, True),
        ({"source": "intel/sgx.example.com"}, True),
        ({"source": "intel/*"}, True),
        ({"source": "other/sgx.example.com"}, False),
        ({"source": "intel*"}, False),
        ({"workload": "web"}, True),
        ({"template": "head"}, True),
        ({"template": "workers"}, False),
    ],
)
def test_an_entry_can_name_a_configuration_or_a_template(globs, covers):
    change = replace(APPARMOR, source=replace(samples.SGX, parent="intel"))
    report = diff_of(change, subject=replace(samples.deployment("web"), template="head"))
    assert bool(apply_exceptions(report, [entry(**globs)]).excepted()) is covers
