"""The status that follows from a trace. No server runs."""

import ast
from dataclasses import replace
from pathlib import Path

import pytest

import kubectl_secaudit
from kubectl_secaudit.admission.chain import Hook
from kubectl_secaudit.admission.dry_run import WriteRequest
from kubectl_secaudit.admission.failures import Failure
from kubectl_secaudit.admission.trace import Call, Step, Trace, outcome_of
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Assumption, StandIn, Subject
from kubectl_secaudit.workloads.workload import Workload
from tests.builders import pod

DENIED = Failure("denied", ReasonCode.WEBHOOK_DENIED, "No.")
QUOTA_FULL = Failure("unchecked", ReasonCode.QUOTA_FULL, "Full.")
NO_PODS = Failure("unchecked", ReasonCode.NO_RUNNING_PODS, "None.")
MESH = Hook("webhook", "mesh.example.com", "mesh")


def step(kind="Pod", failure=None, call=None, sent=None):
    calls = (Call(MESH, call),) if call else ()
    holder = None if kind == "Pod" else Workload.of(Subject("shop", kind, "web"), {}, live=False)
    return Step(WriteRequest(builtin(kind), "shop", sent or pod()), calls, failure, holder)


def dry_run(*steps):
    return Trace("dry-run", steps)


@pytest.mark.parametrize(
    ("trace", "status", "code"),
    [
        (dry_run(step()), "admitted", None),
        (dry_run(step("Deployment"), step(call="ran")), "admitted", None),
        (dry_run(step(call="unknown")), "admitted", None),
        (Trace("running", (step(), step())), "admitted", None),
        (Trace("template"), "offline", None),
        (dry_run(step(failure=DENIED)), "denied", "webhook-denied"),
        (dry_run(step(failure=QUOTA_FULL)), "unchecked", "quota-full"),
        (dry_run(step("Deployment", DENIED), step()), "denied", "webhook-denied"),
        (dry_run(step("Deployment", DENIED), step(failure=QUOTA_FULL)), "unchecked", "quota-full"),
        (dry_run(step(call="skipped")), "unchecked", "webhook-skipped"),
        (dry_run(step("Deployment", call="skipped"), step()), "unchecked", "webhook-skipped"),
        (Trace("running", failure=NO_PODS), "unchecked", "no-running-pods"),
        (Trace("running", (step(),), NO_PODS), "unchecked", "no-running-pods"),
    ],
)
def test_status(trace, status, code):
    outcome = outcome_of(trace)
    assert (outcome.status, outcome.reason_code) == (status, code)
    assert (outcome.reason is None) == (code is None)


@pytest.mark.parametrize("failure", [None, DENIED])
def test_assumptions_and_notes_survive_any_status(failure):
    stand_in = StandIn("ServiceAccount", "worker", "default")
    assumption = Assumption("stand-in", stand_in.sentence(), stand_in)
    outcome = outcome_of(dry_run(step(failure=failure)), [assumption], ["Once.", "Once."])
    assert (outcome.stand_ins, outcome.notes) == ((stand_in,), ("Once.",))


def test_a_reason_holds_no_secret_and_no_random_name():
    env = [{"name": "DB_PASSWORD", "value": "correct-horse"}]
    sent = pod(app={"env": env}, metadata={"generateName": "web-"})
    failure = replace(DENIED, reason='pods "web-x7k2p" has correct-horse')
    assert outcome_of(dry_run(step(failure=failure, sent=sent))).reason == 'pods "web-*" has ***'


def test_no_other_module_makes_an_outcome():
    package = Path(kubectl_secaudit.__file__).parent
    makers = {
        file.relative_to(package).as_posix()
        for file in package.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Outcome"
    }
    assert makers == {"admission/trace.py"}
