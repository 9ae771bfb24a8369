import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.field_path import ABSENT, Item
from kubectl_secaudit.model.objects import clone
from tests.paths import parse

POD = {
    "metadata": {"annotations": {"example.com/team": "shop", "": "blank"}},
    "spec": {
        "containers": [
            {
                "name": "app",
                "args": ["-v", "-q"],
                "env": [
                    {"name": "LEVEL", "value": "first"},
                    {"name": "LEVEL", "value": "second"},
                    {"name": "a.b", "value": None},
                ],
                "ports": [
                    {"containerPort": 53, "name": "tcp"},
                    {"containerPort": 53, "protocol": "UDP", "name": "udp"},
                ],
                "volumeMounts": [{"mountPath": "/var/run", "name": "run"}],
            }
        ],
        "tolerations": [{"key": "gpu"}],
    },
}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('metadata.annotations["example.com/team"]', "shop"),
        ('metadata.annotations[""]', "blank"),
        ("spec.containers[app].args[#1]", "-q"),
        ("spec.containers[app].env[LEVEL].value", "first"),
        ("spec.containers[app].env[LEVEL#2].value", "second"),
        ('spec.containers[app].env["a.b"].value', None),
        ("spec.containers[app].ports[53/TCP].name", "tcp"),
        ("spec.containers[app].ports[53/UDP].name", "udp"),
        ('spec.containers[app].volumeMounts["/var/run"].name', "run"),
        ("spec.tolerations[#0].key", "gpu"),
        ("spec.tolerations[#1]", ABSENT),
        ("spec.containers[other].name", ABSENT),
        ("spec.containers.app", ABSENT),
        ("spec.containers[app].name.deeper", ABSENT),
    ],
)
def test_a_path_finds_its_value(text, value):
    assert field_path.value_at(POD, parse(text)) == value
    assert field_path.render(parse(text)) == text


@pytest.mark.parametrize("text", ["a..b", "a[", "a[]", 'a["b]', "a]", r'a["\x"]', "a."])
def test_refuses_what_is_not_a_path(text):
    with pytest.raises(ValueError, match=r"not a path|escape"):
        parse(text)


def test_shape_leaves_out_the_keys():
    assert field_path.shape(parse("spec.containers[app].env[A]")) == "spec.containers[].env[]"


@pytest.mark.parametrize(
    ("one", "other", "overlap"),
    [("a.b", "a", True), ("a", "a[x].c", True), ("a.b", "a.bc", False), ("a[x]", "a[y]", False)],
)
def test_overlap_goes_by_whole_steps(one, other, overlap):
    assert field_path.overlap(parse(one), parse(other)) is overlap


def test_removing_an_absent_path_changes_nothing():
    pod = clone(POD)
    field_path.remove_at(pod, parse("spec.containers[app].env[OTHER]"))
    assert pod == POD


keys = st.text('ab./#2[]"\\ é\n', max_size=4)
leaves = st.dictionaries(keys, st.integers() | st.lists(st.integers(), max_size=2), max_size=3)
items = st.lists(st.fixed_dictionaries({"more": leaves}, optional={"name": keys}), max_size=4)
pods = st.fixed_dictionaries({"labels": leaves, "env": items, "unkeyed": items})


@given(pods)
def test_every_value_has_one_path_that_survives_printing(pod):
    found = list(field_path.descendants(pod))
    assert len({field_path.render(path) for path, _ in found}) == len(found)
    for path, value in found:
        parsed = parse(field_path.render(path))
        assert [(step, isinstance(step, Item)) for step in parsed] == [
            (step, isinstance(step, Item)) for step in path
        ]
        assert field_path.value_at(pod, parsed) is value


@given(pods, st.data())
def test_removing_a_path_takes_only_what_is_under_it(pod, data):
    before = list(field_path.descendants(pod))
    path, value = data.draw(st.sampled_from(before))
    removed = 1 + len(list(field_path.descendants(value)))
    field_path.remove_at(pod, path)
    assert len(list(field_path.descendants(pod))) == len(before) - removed


@given(st.text('ab.#2[]"\\', max_size=12))
def test_any_text_is_a_path_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        path = parse(text)
        assert parse(field_path.render(path)) == path
