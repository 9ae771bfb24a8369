from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_secaudit.apiserver.selectors import meets, parse_selector
from kubectl_secaudit.probe.labels import labels_to_meet


@pytest.mark.parametrize(
    ("selector", "fixed", "added"),
    [
        ("mesh=on,tier in (a,b)", {}, {"mesh": "on", "tier": "a"}),
        ("mesh in (false,true)", {}, {"mesh": "true"}),
        ("mesh", {}, {"mesh": "true"}),
        ("mesh,mesh notin (true,probe-1)", {}, {"mesh": "probe-2"}),
        ("mesh in (a,b),mesh!=a", {}, {"mesh": "b"}),
        ("!skip,mesh!=off", {}, {}),
        ("mesh in (a,b),tier", {"mesh": "b"}, {"tier": "true"}),
        ("mesh=on", {"mesh": "off"}, None),
        ("!skip", {"skip": ""}, None),
        ("mesh=on,!mesh", {}, None),
    ],
)
def test_the_fewest_labels_are_added(selector, fixed, added):
    found = labels_to_meet(parse_selector(selector)["matchExpressions"], fixed)
    assert (None if found is None else dict(found)) == added


keys, values = st.sampled_from("ab"), st.sampled_from(["x", "true", ""])
requirements = st.fixed_dictionaries(
    {"key": keys, "operator": st.sampled_from(["Exists", "DoesNotExist"])}
) | st.fixed_dictionaries(
    {
        "key": keys,
        "operator": st.sampled_from(["In", "NotIn"]),
        "values": st.lists(values, min_size=1),
    }
)


@given(st.lists(requirements, max_size=4), st.dictionaries(keys, values))
def test_labels_are_found_whenever_there_are_any(selector, fixed):
    def holds(added):
        return all(meets(each, {**added, **fixed}) for each in selector)

    found = labels_to_meet(selector, fixed)
    choices = product([None, "x", "true", "", "other"], repeat=2)
    every = ({k: v for k, v in zip("ab", each, strict=True) if v is not None} for each in choices)
    assert (found is not None) == any(map(holds, every))
    assert found is None or holds(dict(found))
