"""YAML in kubectl's dialect, with real kubectl as the judge of what a file means."""

import json

import pytest

from kubectl_secaudit.manifests.document import MAX_DEPTH
from kubectl_secaudit.model.errors import InputError
from tests.manifests.reading import (
    AS_JSON,
    CLEAN,
    HEAD,
    as_text,
    ask,
    error_under_a_memory_cap,
    objects_in,
    read,
    values,
)

SCALARS = """
    y Y yes Yes YES yEs n N no NO on On ON off OFF true True TRUE tRUE false ~ null Null NULL nULL
    0 -0 +1 007 0644 0o644 0O644 -0644 08 0999 0x1F 0X1f -0x1f 0xZ 0b101 -0b101 0b2 1_000 1__0 _1
    0_7 1. 1.0 1.50 .5 -.5 +.5 ._5 .5_0 1e3 1E3 1e-3 1.5e+3 1e 1e999 1.2.3 1,000 . -a +
    9223372036854775807 123456789012345678901234567890 1:30 190:20:30 1:30.5 22:22
    2024-01-02 2024-01-02T03:04:05Z 2024-1-2 = << inf nan .Infinity 500m 1Gi ١٢
    '1' "yes" '' "\\u00e9\\x41\\n"
""".split()  # noqa: SIM905
TAGGED_KEYS = [
    *("!!str 1", "!!str", "!!str null", "!!int '1'", "!!int 0x10", "!!float 1", "!!float 1000000"),
    *("!!bool yes", "!!bool 'on'", "!!binary aGk=", '!!binary "aG\\r\\nk="', "!!binary /w=="),
    *("!!timestamp 2024-01-02", "!!timestamp 2024-01-02T03:04:05Z", "!!merge a", "!!value ="),
    *("!own 1", "! 1", "! true", "! null", "! '1'", "!!map 1", "!!seq 1", "!!python/name:a 1"),
    *("!<tag:yaml.org,2002:int> '1'", "!<int> '1'", "&a !!str 1", "!!str &a 1"),
]
TAGGED_VALUES = [
    *TAGGED_KEYS,
    *("!!null ~", "!!null ''", "!!merge <<", "!!map {a: 1}", "!!seq [1]", "!!set {a, b}"),
    *("!!omap [a: 1]", "!!pairs [a: 1]", "!!str {a: 1}", "!!null [1]", "!own {a: 1}", "! [1]"),
]
MERGE_KEYS = [
    *("!!merge <<", "!!merge '<<'", "!<tag:yaml.org,2002:merge> <<", "! <<", "! '<<'", "&k <<"),
    # These are ordinary keys.
    *("*k ", "!!str <<", "!own <<", "!merge <<", "!!merge other", "!!binary PDw="),
]
KEYS = ["1", "0x10", "0644", "1.0", "1.5", "1e6", "1e-5", "0.1", "123456.7", "on", "n", "'y'"]

READABLE = {
    "scalars": HEAD + "spec:\n" + "".join(f"- {each}\n" for each in SCALARS + TAGGED_VALUES),
    "keys that are not text": HEAD + "spec:\n" + "".join(f"- {key}: x\n" for key in KEYS),
    "tagged keys": HEAD + "spec:\n" + "".join(f"- {key} : x\n" for key in TAGGED_KEYS),
    "tagged merge keys": HEAD + "spec:\n" + "".join(f"- {key}: {{a: 1}}\n" for key in MERGE_KEYS),
    "tagged merge values": HEAD + "a: {<<: !own {p: 1}}\nb: {<<: !!set [!!str {p: 1}]}\n",
    "no last newline": HEAD + "spec: |\n  text",
    "empty documents": f"---\n# only this\n---\n\n--- # note\n{CLEAN}---\nnull\n---\n{CLEAN}---",
    "document end": f"{CLEAN}...\n---\n{CLEAN}...\n# note\n",
    "indented separator": HEAD + "spec: |\n  ---\n  text\n",
    "anchors": HEAD + "a: &x {k: [1]}\nb: *x\nc: &x 2\nd: *x\n&k e: 1\nf: *k\n",
    "merge keys": HEAD
    + "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nafter: {<<: *a, p: 0}\nbefore: {p: 0, <<: *a}\n"
    + "both: {<<: [*a, *b]}\ntwice: {<<: *a, <<: *b}\ninline: {<<: {z: 1}}\nquoted: {'<<': *a}\n",
    "duplicate key": HEAD + "spec: {a: 1}\nspec: {b: 2}\n",
}

# The text, the line at fault, and words of the error.
REFUSED = {
    "tab": (HEAD + "spec:\n\ta: 1\n", 5, "a tab indents"),
    "no-break space": ("kind:\xa0Sample\n" + HEAD, 1, "no-break space"),
    "code fence": (f"```yaml\n{HEAD}```\n", 1, "code fence"),
    "directive": (f"%YAML 1.1\n---\n{HEAD}", 1, "%YAML directive; remove it"),
    "directive of 1.2": (f"# a\n%YAML 1.2\n# b\n\n# c\n---\n{HEAD}", 2, "%YAML directive"),
    "tag directive": (f"%TAG ! tag:a,2000:\n---\n{HEAD}", 1, "%TAG directive"),
    "JSON with a comment": ("// hunter2\n" + AS_JSON, 1, "comment"),
    "open quote": (HEAD + 'spec: "hunter2\nmore: 1\n', 4, "not valid YAML"),
    "no colon": (HEAD + "hunter2\nmore: 1\n", 4, "not valid YAML"),
    "later document": (f"{HEAD}---\n{HEAD}a: hunter2: c\n", 8, "not valid YAML"),
    "control character": (HEAD + "a: ééééé\nb: \x07hunter2\n", 5, "control character"),
    "Helm value": (HEAD + "spec: {{ .Values.hunter2 }}\n", 4, "unrendered Helm"),
    "Helm block": (HEAD + "{{- if .Values.a }}\nspec: 1\n{{- end }}\n", 4, "unrendered Helm"),
    "Helm at the top": ("{{- if .Values.a }}\n" + HEAD + "{{- end }}\n", 1, "unrendered Helm"),
    "Helm include": (HEAD + 'a:\n  {{- include "x" . | nindent 2 }}\n', 5, "unrendered Helm"),
    "unknown alias": (HEAD + "password: *hunter2\n", 4, "no anchor"),
    "alias to itself": (HEAD + "a: &a [*a]\n", 4, "no anchor"),
    "alias to another document": (f"{HEAD}a: &a 1\n---\n{HEAD}b: *a\n", 9, "no anchor"),
    "merge of a scalar": (HEAD + "a: {<<: hunter2}\n", 4, "merge only maps"),
    "null key": (HEAD + "~: 1\n", 4, "keys must be text"),
    "list as a key": (HEAD + "[a]: 1\n", 4, "keys must be text"),
    "infinity": (HEAD + "a: .inf\n", 4, "infinite"),
    "wrong tag": (HEAD + "a: !!int hunter2\n", 4, "!!int"),
    "wrong tag on a key": (HEAD + "!!bool hunter2: 1\n", 4, "!!bool"),
    "fraction as an integer": (HEAD + "a: !!int 1.0\n", 4, "!!int"),
    "text as null": (HEAD + "a: !!null hunter2\n", 4, "!!null"),
    "text as a time": (HEAD + "a: !!timestamp hunter2\n", 4, "!!timestamp"),
    "tagged null key": (HEAD + "!!null '': 1\n", 4, "keys must be text"),
    "tagged merge of a scalar": (HEAD + "a: {!!merge <<: hunter2}\n", 4, "merge only maps"),
    "undefined tag handle": (HEAD + "a: !x!y hunter2\n", 4, "not valid YAML"),
    "bad base64": (HEAD + "a: !!binary hunter2\n", 4, "base64"),
    "text after a separator": (f"{HEAD}--- hunter2\n", 4, "only a comment"),
}


@pytest.mark.parametrize("case", READABLE)
def test_reads_what_kubectl_reads(kubectl, case):
    answer = ask(kubectl, READABLE[case])
    assert as_text(values(READABLE[case])) == as_text(objects_in(answer))


@pytest.mark.parametrize("case", REFUSED)
def test_refuses_what_kubectl_refuses_with_the_line_and_no_value(kubectl, case):
    text, line, words = REFUSED[case]
    assert ask(kubectl, text).code != 0
    with pytest.raises(InputError, match=rf"^in\.yaml:{line}: .*{words}") as raised:
        read(text)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{HEAD}...\n{HEAD}", ":4: text follows the end"),
        (f"{HEAD}---\n{HEAD}".replace("\n", "\r"), ":1: lines end in a lone carriage return"),
    ],
)
def test_refuses_a_document_that_kubectl_would_drop_silently(kubectl, text, words):
    assert ask(kubectl, text).out.count('"Sample"') == 1
    with pytest.raises(InputError, match=words):
        read(text)


def test_a_duplicate_key_under_an_anchor_is_reported_once():
    warnings = []
    read("a: &a {k: 1, k: 2}\nb: *a\n", warnings.append)
    assert warnings == ['in.yaml:1: duplicate key "k"; the last value wins.']


def test_an_alias_has_its_own_line_and_its_fields_have_the_anchors():
    (document,) = read("a: &a\n  k: 1\nb:\n- *a\n- <<: *a\n")
    assert [document.line(["b", 0]), document.line(["b", 0, "k"])] == [4, 2]
    assert [document.line(["b", 1]), document.line(["b", 1, "k"])] == [5, 2]


def test_overriding_a_merged_key_is_no_duplicate():
    warnings = []
    read("a: &a {k: 1}\nb: {<<: *a, k: 2}\n", warnings.append)
    assert warnings == []


def test_an_anchor_that_is_redefined_inside_itself_names_the_inner_node(kubectl):
    text = HEAD + "outer: &a {privileged: false, b: &a {privileged: true}, c: *a}\nused: *a\n"
    (value,) = values(text)
    assert value["used"] == value["outer"]["c"] == {"privileged": True}
    assert [value] == objects_in(ask(kubectl, text))


def test_an_alias_is_a_copy():
    (value,) = values("a: &a {k: [1]}\nb: *a\n")
    value["a"]["k"].append(2)
    assert value["b"] == {"k": [1]}


def test_nesting_up_to_the_limit_is_read():
    text = "[" * MAX_DEPTH + "1" + "]" * MAX_DEPTH
    assert values(text) == values(f"&anchor {text}") == [json.loads(text)]


def laughs(leaf):
    rows = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
    return f"a0: &a0 {leaf}\n" + "".join(rows)


RUNAWAYS = {
    "flow nesting": (lambda: "[" * 1_000_000, "nested deeper"),
    "block nesting": (lambda: "- " * 1_000_000, "nested deeper"),
    "nesting under an anchor": (lambda: "&a " + "[" * 1_000_000, "nested deeper"),
    "YAML just too deep": (lambda: "[" * 101 + "1" + "]" * 101, "nested deeper"),
    "nesting by alias": (
        lambda: "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(5000)),
        "nested deeper",
    ),
    "aliases of maps": (lambda: laughs("{}"), "aliases expand"),
    "aliases over many documents": (
        lambda: f"a: &a {'x' * 1000}\nb: [{'*a, ' * 1000}]\n---\n" * 20,
        "aliases expand",
    ),
    "aliases of long text": (lambda: laughs("x" * 100_000), "aliases expand"),
}


@pytest.mark.parametrize("case", RUNAWAYS)
def test_refuses_a_runaway_file_under_a_memory_cap(case):
    make, words = RUNAWAYS[case]
    assert words in error_under_a_memory_cap(make())
