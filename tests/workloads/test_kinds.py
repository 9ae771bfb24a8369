import pytest

from kubectl_secaudit.workloads import kinds


@pytest.mark.parametrize("kind", [*kinds.BUILTIN_KINDS, *kinds.CUSTOM_KINDS], ids=lambda k: k.name)
def test_an_object_gets_the_entry_of_its_kind(kind):
    assert kinds.kind_of({"apiVersion": kind.api_version, "kind": kind.name}) is kind


def test_a_custom_entry_covers_every_version():
    assert kinds.kind_named("argoproj.io/v2", "Rollout") is kinds.ARGO_ROLLOUT


@pytest.mark.parametrize("namesake", kinds.BUILTIN_KINDS, ids=lambda kind: kind.name)
def test_another_projects_kind_shares_only_the_place_of_the_template(namesake):
    kind = kinds.kind_named("example.com/v1", namesake.name)
    assert kind.template_keys == namesake.template_keys
    assert not kind.is_builtin
    assert not kind.has_server_defaults
    assert kind.controller_account is None


def test_pods_are_created_by_the_controller_of_the_intermediate_kind():
    account = "system:serviceaccount:kube-system:replicaset-controller"
    assert kinds.DEPLOYMENT.controller_account == kinds.ARGO_ROLLOUT.controller_account == account
    assert kinds.POD.controller_account is None
