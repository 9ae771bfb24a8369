import contextlib
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_secaudit.apiserver.selectors import parse_selector, selects

LABEL_SETS = {
    "none": {},
    "web": {"a": "web"},
    "blank": {"a": ""},
    "both": {"a": "db", "x.io/b": "5"},
    "number": {"a": "10"},
}
SELECTORS = [
    *("", " ", "a", "!a", "! a", "a=web", "a==web", "a = web", "a!=web", "a=", "a!=", "a>5", "a<5"),
    *("a in (web, db)", "a in(web)", "a notin (web)", "a in ()", "a in (web,)", "a=db,x.io/b=5"),
    *("a in (web,db),!x.io/b", " a , x.io/b ", "a=,a", "in", "a=in"),
    *(
        "=a",
        "a,",
        ",a",
        "a=b=c",
        "a in web",
        "a in (web",
        "a b",
        "!a=b",
        "a>x",
        "a>",
        "a=-",
        "a=w b",
    ),
    *("X.io/b", "a/b/c", "a:b", "a" * 64, "a=" + "v" * 64),
]


@pytest.fixture(scope="module")
def server_selects(cluster):
    """The names that the server lists for a selector, or None if it refuses it."""
    path = f"/api/v1/namespaces/{cluster.make_namespace()}/secrets"
    for name, labels in LABEL_SETS.items():
        cluster.request("POST", path, {"metadata": {"name": name, "labels": labels}})

    def ask(text):
        reply = cluster.request("GET", f"{path}?labelSelector={quote(text)}", check=False)
        return {item["metadata"]["name"] for item in reply.json["items"]} if reply.ok else None

    return ask


def we_select(text):
    try:
        selector = parse_selector(text)
    except ValueError:
        return None
    return {name for name, labels in LABEL_SETS.items() if selects(selector, labels)}


@pytest.mark.parametrize("text", SELECTORS)
def test_selects_what_the_server_selects(server_selects, text):
    assert we_select(text) == server_selects(text)


WORDS = ["a", "x.io/b", "web", "5", "=", "!=", "!", ",", " in (", " notin (", ")", ">", " "]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(WORDS), max_size=6).map("".join))
def test_any_mix_of_words_means_what_it_does_to_the_server(server_selects, text):
    assert we_select(text) == server_selects(text)


@given(st.text(max_size=20))
def test_any_text_is_a_selector_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        assert bool(parse_selector(text)["matchExpressions"]) == bool(text.strip())


@pytest.mark.parametrize(
    ("selector", "selected"),
    [
        (None, True),
        ({}, True),
        ({"matchLabels": None, "matchExpressions": None}, True),
        ({"matchLabels": {"a": "web"}}, True),
        ({"matchLabels": {"a": "web", "b": ""}}, False),
        ({"matchExpressions": [{"key": "b", "operator": "NotIn", "values": ["x"]}]}, True),
        ({"matchExpressions": [{"key": "a", "operator": "Resembles"}]}, False),
        (
            {
                "matchLabels": {"a": "web"},
                "matchExpressions": [{"key": "a", "operator": "DoesNotExist"}],
            },
            False,
        ),
    ],
)
def test_a_label_selector_needs_all_of_its_parts(selector, selected):
    assert selects(selector, {"a": "web"}) is selected
