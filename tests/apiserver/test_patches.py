import random
from copy import deepcopy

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


def test_replace_creates_a_missing_key():
    operation = {"op": "replace", "path": "/spec/new", "value": 1}
    assert apply_operation(pod(), operation)["spec"]["new"] == 1


def random_operation(draw):
    steps = ("volumes", "0", "1", "-", "name", "hostname", "a~1b")

    def pointer():
        return "/".join(("/spec", *draw.choices(steps, k=draw.randint(0, 3))))

    op = draw.choice(("add", "replace", "remove", "copy", "test"))
    value = draw.choice(("web", [{"name": "new"}], {"name": "data"}))
    return {"op": op, "path": pointer(), "from": pointer(), "value": value}


def by_the_library(obj, operation):
    parent = jsonpointer.resolve_pointer(obj, operation["path"].rpartition("/")[0])
    if operation["op"] == "replace" and isinstance(parent, dict):
        operation = {**operation, "op": "add"}
    return jsonpatch.apply_patch(obj, [operation])


@pytest.mark.parametrize("seed", range(3))
def test_random_operations_agree_with_the_library_and_leave_their_input_alone(seed):
    draw, applied = random.Random(seed), 0
    for _ in range(300):
        obj = pod()
        for operation in (random_operation(draw) for _ in range(8)):
            given, before = obj, deepcopy(obj)
            try:
                expected = by_the_library(before, operation)
            except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError):
                with pytest.raises(PatchError):
                    apply_operation(given, operation)
            else:
                obj, applied = apply_operation(given, operation), applied + 1
                assert obj == expected
            assert given == before
    assert applied > 300
