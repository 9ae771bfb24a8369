"""What `check`, `addedByAdmission` and `value` cover in an entry that someone wrote."""

import json

import pytest

from kubectl_secaudit.exception_files.match import apply_exceptions
from kubectl_secaudit.exception_files.read import read_entries
from tests.exception_files.injected import HARMFUL, UNPROVEN, diffed, mesh, report_of
from tests.report import samples

INIT, PROXY = "spec.initContainers", "spec.containers[mesh-proxy]"
ADDED = {"addedByAdmission": True}


def excused(report, *items):
    entries = [{**item, "reason": "Accepted."} for item in items]
    text = json.dumps({"apiVersion": "secaudit.dev/v1alpha1", "exceptions": entries})
    report = apply_exceptions(report, read_entries(text.encode(), "x.json", pytest.fail))
    return {each.path_text for each in report.excepted()}


@pytest.mark.parametrize(
    ("value", "paths"),
    [
        ({"imageRepository": "mesh.example.com/*"}, {INIT, PROXY}),
        ({"imageRepository": ["a", "mesh.example.com/init"]}, {INIT}),
        ({"privileges": "NET_ADMIN"}, {PROXY}),
        ({"privileges": ["NET_*", "root"]}, {INIT, PROXY}),
        ({"hostPath": []}, {INIT}),
        ({"hostPath": "/var"}, {INIT}),
        ({"hostPath": "/var/log/"}, {INIT, PROXY}),
        ({"hostPath": ["/var/*:ro"]}, {INIT, PROXY}),
        ({"hardening": "drop-all"}, {PROXY}),
    ],
)
def test_each_fact(value, paths):
    assert excused(report_of(diffed(mesh)), {"container": "mesh-*", "value": value}) == paths


def test_every_addition_of_a_finding_needs_an_entry():
    report = report_of(diffed(mesh, HARMFUL["a new init container"]))
    one, other = ({"container": name, **ADDED} for name in ("mesh-init", "x"))
    assert excused(report, one) == set()
    assert excused(report, one, other) == {INIT}


def test_an_entry_with_no_new_key_does_not_look_into_a_list():
    report = report_of(diffed(mesh))
    assert excused(report, {"container": "mesh-init"}, {"path": f"{INIT}[mesh-init]"}) == set()
    assert excused(report, {"container": "mesh-init", "check": "container-injected"}) == {INIT}


def test_a_high_change_needs_its_check_or_policy_named():
    report = report_of(diffed(HARMFUL["a privilege for the author's container"]))
    assert not excused(report, {"source": "mesh/mesh.example.com", **ADDED})
    assert excused(report, {"check": "privilege-gained", **ADDED})
    assert excused(report, {"policy": "security-setting-changed", **ADDED})


def test_what_was_removed_or_written_is_not_added():
    for report in (samples.diff_of(samples.APPARMOR), samples.audit_of(samples.PRIVILEGED)):
        assert excused(report, {"policy": "*"})
        assert not excused(report, {"policy": "*", **ADDED})
        assert not excused(report, {"policy": "*", "value": {"privileges": "*"}})


def test_a_possible_source_fails_only_against_proof():
    proven, unproven = (report_of(diffed(mesh)), report_of(diffed(mesh, source=UNPROVEN)))
    assert excused(proven, {"possibleSource": "mesh/mesh.example.com"})
    assert not excused(proven, {"possibleSource": "other/mesh.example.com"})
    assert excused(unproven, {"possibleSource": "mesh/mesh.example.com"})
    assert not excused(unproven, {"source": "mesh.example.com", **ADDED})
