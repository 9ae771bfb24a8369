"""An exception that is pinned to a message of the release matches today's message."""

from dataclasses import replace
from functools import partial

import pytest

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest
from kubectl_secaudit.admission.failures import classify
from kubectl_secaudit.admission.openshift import SCC_ANNOTATION, borrowed_constraint
from kubectl_secaudit.admission.trace import Trace, outcome_of
from kubectl_secaudit.audit.groups import pack_reference
from kubectl_secaudit.audit.pack import PackUnavailable
from kubectl_secaudit.audit.plan import PackLoader
from kubectl_secaudit.diff.compare import compare
from kubectl_secaudit.diff.explain import Explanation
from kubectl_secaudit.diff.severity import rate
from kubectl_secaudit.exception_files.match import apply_exceptions
from kubectl_secaudit.kube.errors import ApiError
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.exceptions import Entry
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.probe.results import FieldResults
from tests.fake_cluster import FakeCluster
from tests.report.samples import APPARMOR, diff_of

DOWN = 'Internal error occurred: failed calling webhook "a.example.com": connection refused'
FULL = 'pods "web" is forbidden: exceeded quota: team, requested: pods=1, used: pods=4'
TERMINATING = "unable to create new content in namespace shop because it is being terminated"
TOKEN_VOLUME = {"volumes": [{"name": "kube-api-access-abcde", "projected": {}}]}


class OpenShift(FakeCluster):
    def serves_group(self, group):
        return True

    def allowed(self, *_review, **_subject):
        return False


def change_message(before, after):
    submitted, admitted = ({"spec": {"containers": [], **spec}} for spec in (before, after))
    (change,) = compare(submitted, admitted)
    return rate(change, submitted, admitted).message


def app(**settings):
    return {"containers": [{"name": "app", "securityContext": settings}]}


def inheriting(field, own, shared):
    """The message for a container that loses a field which the pod sets too."""
    pod = {"securityContext": {field: shared}}
    return partial(change_message, app(**{field: own}) | pod, app() | pod)


def probe_message():
    outcome = outcome_of(Trace("dry-run")).unchecked(ReasonCode.NAMESPACE_MISSING, "")
    return FieldResults("shop", Explanation(outcome)).outcome.reason


def failure_message(status, server_message):
    return classify(ApiError(status, "", server_message)).reason


def constraint_message():
    pod = {"metadata": {"annotations": {SCC_ANNOTATION: "anyuid"}}, "spec": {}}
    request = WriteRequest(builtin("Pod"), "shop", pod, reply=pod)
    return borrowed_constraint(ClusterView(OpenShift()), request).reason


def config_map_message():
    reference = pack_reference({"name": "team", "configMapRef": {"name": "rules"}})
    with pytest.raises(PackUnavailable) as raised:
        PackLoader(ClusterView(FakeCluster()), 1, print).load_for_group("shop", reference)
    return str(raised.value)


# How today's message is made, and what the release wrote in its place.
MESSAGES = {
    "a removed default": (
        partial(change_message, app(privileged=False), app()),
        "That is the default too, but it is no longer demanded, as a policy may require.",
    ),
    "a default that the pod overrides": (
        inheriting("appArmorProfile", {"type": "RuntimeDefault"}, {"type": "Unconfined"}),
        "That is the default too, but it is no longer demanded, as a policy may require.",
    ),
    "an inherited profile": (
        inheriting("appArmorProfile", {"type": "Unconfined"}, {"type": "RuntimeDefault"}),
        "The runtime's default AppArmor profile applies instead of Unconfined.",
    ),
    "an inherited user": (
        inheriting("runAsUser", 1000, 1000),
        "The process runs as the pod's or the image's user, which may be root, instead of 1000.",
    ),
    "a missing namespace to probe": (
        probe_message,
        'namespaces "shop" not found. '
        "Create it; for files, --stand-in-namespace can name one to stand in for it.",
    ),
    "a token that stays": (
        partial(
            change_message, TOKEN_VOLUME, {**TOKEN_VOLUME, "automountServiceAccountToken": False}
        ),
        "The token is mounted all the same: the API server added its volume before this was set.",
    ),
    "a webhook that is down": (
        partial(failure_message, 500, DOWN),
        f"{DOWN}. Real pods are refused too until that webhook answers; mend it and run again.",
    ),
    "a full quota": (
        partial(failure_message, 403, FULL),
        f"{FULL}. This says nothing of the template; free or raise the quota, and run again.",
    ),
    "a terminating namespace": (
        partial(failure_message, 403, TERMINATING),
        f"{TERMINATING}. Run again once the namespace is gone or made anew.",
    ),
    "the caller's constraint": (
        constraint_message,
        "The pod was admitted under the SCC anyuid, which its account default cannot use, "
        "so the controller's pod may fare differently. Add --as-controller.",
    ),
    "a missing ConfigMap": (
        config_map_message,
        'The API server answered 404: configmaps "rules" not found; '
        "check the name, the namespace and the context.",
    ),
}


@pytest.mark.parametrize("case", MESSAGES)
def test_an_entry_pinned_to_the_released_message_matches(case):
    make, released = MESSAGES[case]
    report = diff_of(replace(APPARMOR, message=make()))
    for pinned, code in ((released, 0), (make(), 0), ("Another message.", 1)):
        assert apply_exceptions(report, [Entry({"message": pinned}, "Accepted.")]).exit_code == code
