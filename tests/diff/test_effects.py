"""What a change's sentence says when a container loses a setting that the pod has too."""

import pytest

from kubectl_secaudit.diff.compare import compare
from kubectl_secaudit.diff.severity import rate

DEFAULT, UNCONFINED = {"type": "RuntimeDefault"}, {"type": "Unconfined"}
ANNOTATION = "container.apparmor.security.beta.kubernetes.io/app"


def pod(shared, own=None, annotations=None):
    container = {"name": "app"} if own is None else {"name": "app", "securityContext": own}
    spec = {"securityContext": shared, "containers": [container]}
    return {"metadata": {"annotations": annotations or {}}, "spec": spec}


def sentence(submitted, admitted):
    (change,) = compare(submitted, admitted)
    _, severity, text, _ = rate(change, submitted, admitted)
    assert severity == "high"
    return text


@pytest.mark.parametrize("left", [None, {}], ids=["no securityContext", "an empty one"])
@pytest.mark.parametrize(
    ("field", "own", "shared", "inherited"),
    [
        ("appArmorProfile", DEFAULT, UNCONFINED, "Unconfined"),
        ("appArmorProfile", DEFAULT, DEFAULT, "the same value"),
        ("seccompProfile", DEFAULT, UNCONFINED, "Unconfined"),
        ("runAsUser", 1000, 0, "0"),
        ("runAsGroup", 1000, 0, "0"),
        ("runAsNonRoot", True, False, "false"),
        ("seLinuxOptions", {"level": "s0:c1"}, {"type": "spc_t"}, '{"type": "spc_t"}'),
        ("windowsOptions", {"hostProcess": False}, {"hostProcess": True}, '{"hostProcess": true}'),
    ],
)
def test_it_says_what_the_container_inherits(field, own, shared, inherited, left):
    text = sentence(pod({field: shared}, {field: own}), pod({field: shared}, left))
    assert text.endswith(f"and now inherits {inherited} from the pod.")


@pytest.mark.parametrize(
    ("field", "lost", "kept", "inherits"),
    [
        ("windowsOptions", "runAsUserName", "gmsaCredentialSpecName", True),
        ("seLinuxOptions", "level", "type", False),
    ],
)
def test_only_windows_options_are_inherited_one_by_one(field, lost, kept, inherits):
    shared = {field: {lost: "shared"}}
    submitted = pod(shared, {field: {lost: "own", kept: "a"}})
    assert ("inherits" in sentence(submitted, pod(shared, {field: {kept: "a"}}))) == inherits


@pytest.mark.parametrize(("own", "inherits"), [({}, True), ({"appArmorProfile": DEFAULT}, False)])
def test_a_lost_annotation_gives_way_to_the_pod_unless_the_container_has_a_profile(own, inherits):
    shared = {"appArmorProfile": UNCONFINED}
    submitted = pod(shared, own, {ANNOTATION: "runtime/default"})
    assert ("inherits Unconfined" in sentence(submitted, pod(shared, own))) == inherits


def test_a_removed_default_changes_nothing_if_the_pod_has_no_such_field():
    submitted = pod({"runAsUser": 1}, {"appArmorProfile": DEFAULT})
    assert "behaves the same" in sentence(submitted, pod({"runAsUser": 1}, {}))
