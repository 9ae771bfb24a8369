"""What a namespace's probe pods add up to."""

import pytest

from kubectl_secaudit.admission.failures import Failure
from kubectl_secaudit.admission.trace import Trace, outcome_of
from kubectl_secaudit.diff.explain import Explanation
from kubectl_secaudit.model.reason_codes import AssumptionCode, ReasonCode
from kubectl_secaudit.model.results import Assumption
from kubectl_secaudit.probe.results import FieldResults
from kubectl_secaudit.probe.samples import all_samples, pod_spec

DENIED = Failure("denied", ReasonCode.WEBHOOK_DENIED, "not this one")
FULL = Failure("unchecked", ReasonCode.QUOTA_FULL, "not this one")
DOWN = Failure("unchecked", ReasonCode.WEBHOOK_DOWN, "no answer")
BEYOND_PLAIN = [each for each in all_samples() if pod_spec([each], {}) != pod_spec([], {})]


def pod_result(failure=None, assumed=None):
    assumptions = [Assumption(AssumptionCode.CALLER_DIFFERS, assumed)] if assumed else []
    return Explanation(outcome_of(Trace("dry-run", failure=failure), assumptions))


@pytest.mark.parametrize(
    ("failure", "refused", "control", "reason_code"),
    [
        (DENIED, all_samples(), None, "probe-refused"),
        (FULL, all_samples(), None, "probe-refused"),
        (DENIED, BEYOND_PLAIN, None, "probe-refused"),
        (DENIED, BEYOND_PLAIN[1:], None, None),
        (DENIED, BEYOND_PLAIN[:1], DENIED, "probe-refused"),
        (DENIED, BEYOND_PLAIN[:1], DOWN, "webhook-down"),
    ],
)
def test_denials_count_as_untested_fields_only_if_other_pods_get_through(
    failure, refused, control, reason_code
):
    results = FieldResults("shop", pod_result())
    for sample in all_samples():
        results.record([sample], pod_result(failure if sample in refused else None))
    assert results.needs_control
    results.record_control(pod_result(control).outcome)
    assert results.outcome.reason_code == reason_code


def test_every_pods_assumptions_are_kept_once():
    results = FieldResults("shop", pod_result(assumed="first"))
    results.record(BEYOND_PLAIN[:2], pod_result(DENIED, "split"))
    results.record(BEYOND_PLAIN[:1], pod_result(assumed="admitted"))
    results.record(BEYOND_PLAIN[1:2], pod_result(assumed="first"))
    results.record(BEYOND_PLAIN[2:3], pod_result(DOWN, "unchecked"))
    assumed = [each.message for each in dict.fromkeys(results.assumptions)]
    assert assumed == ["first", "split", "admitted", "unchecked"]
