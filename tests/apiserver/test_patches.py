import jsonpatch
import jsonpointer
import pytest

from kubectl_secaudit.apiserver.patches import PatchError, apply_operation


def pod():
    return {"spec": {"-": 1, "a/b": 2, "volumes": [{"name": "data"}], "hostname": "web"}}


@pytest.mark.parametrize(
    "pointer",
    [
        *("", "/spec", "/spec/new", "/spec/-", "/spec/a~1b", "/spec/volumes/-", "/spec/volumes/0"),
        *("/spec/volumes/1", "/spec/volumes/2", "/spec/gone/new", "/spec/hostname/-", "spec"),
    ],
)
def test_an_addition_is_as_the_standard_says(pointer):
    operation = {"op": "add", "path": pointer, "value": {"name": "new"}}
    try:
        expected = jsonpatch.apply_patch(pod(), [operation])
    except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError):
        with pytest.raises(PatchError):
            apply_operation(pod(), operation)
    else:
        assert apply_operation(pod(), operation) == expected


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "add", "path": "/spec/new"},
        {"op": "replace", "path": "/spec/volumes/-", "value": {}},
        {"op": "add", "path": 1, "value": 1},
    ],
)
def test_a_malformed_operation_does_not_apply(operation):
    with pytest.raises(PatchError):
        apply_operation(pod(), operation)


def test_replace_creates_a_missing_key_and_shares_nothing_with_the_patch():
    operation = {"op": "replace", "path": "/spec/new", "value": {"a": []}}
    apply_operation(pod(), operation)["spec"]["new"]["a"].append(1)
    assert operation["value"] == {"a": []}
