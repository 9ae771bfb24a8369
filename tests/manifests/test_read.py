"""The reader, with real kubectl as the judge of what a file means."""

import json
import subprocess
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from kubectl_secaudit.manifests.document import MAX_DEPTH, MAX_FILE_BYTES
from kubectl_secaudit.manifests.read import read_documents, read_file
from kubectl_secaudit.model.errors import InputError
from tests.sandbox.commands import run

HEAD = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: a, annotations: {}}\n"
CLEAN = HEAD + "spec:\n  text: |\n    é one\n    two\n  list: [1, x]\n"
AS_JSON = json.dumps(yaml.safe_load(CLEAN), indent="\t")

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
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16 from PowerShell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "Latin-1": CLEAN.encode("latin-1"),
    "no last newline": HEAD + "spec: |\n  text",
    "empty documents": f"---\n# only this\n---\n\n--- # note\n{CLEAN}---\nnull\n---\n{CLEAN}---",
    "document end": f"{CLEAN}...\n---\n{CLEAN}...\n# note\n",
    "indented separator": HEAD + "spec: |\n  ---\n  text\n",
    "anchors": HEAD + "a: &x {k: [1]}\nb: *x\nc: &x 2\nd: *x\n&k e: 1\nf: *k\n",
    "merge keys": HEAD
    + "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nafter: {<<: *a, p: 0}\nbefore: {p: 0, <<: *a}\n"
    + "both: {<<: [*a, *b]}\ntwice: {<<: *a, <<: *b}\ninline: {<<: {z: 1}}\nquoted: {'<<': *a}\n",
    "duplicate key": HEAD + "spec: {a: 1}\nspec: {b: 2}\n",
    "JSON with tabs": AS_JSON,
    "JSON with a BOM": AS_JSON.encode("utf-8-sig"),
    "concatenated JSON": f"{AS_JSON}{AS_JSON}\n{AS_JSON}\n",
    "JSON between separators": f"---\n{AS_JSON}\n---\n{AS_JSON}\n",
    "JSON, then YAML": f"{AS_JSON}\n---\n{CLEAN}",
    "JSON oddities": AS_JSON[:-1]
    + ', "a": [1.0, 1e2, "\\ud83d\\ude00\\ud800\\/"], "b": 1, "b": 2}',
    "flow YAML": "{apiVersion: a.io/v1, kind: Sample, metadata: {name: a, annotations: {}},}",
}

# The text, the line at fault, and words of the error.
REFUSED = {
    "tab": (HEAD + "spec:\n\ta: 1\n", 5, "a tab indents"),
    "no-break space": ("kind:\xa0Sample\n" + HEAD, 1, "no-break space"),
    "code fence": (f"```yaml\n{HEAD}```\n", 1, "code fence"),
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
    "cut JSON": ('{\n"kind": "Sample",\n"a": ["hunter2"', 3, "not valid JSON"),
    "huge JSON number": (AS_JSON[:-1] + ', "a": 1e999}', 15, "out of range"),
    "NUL": (HEAD + "a: \0hunter2\n", 4, "save the file as UTF-8"),
}


def as_bytes(text):
    return text.encode() if isinstance(text, str) else text


def read(text, warn=lambda _: None):
    return read_documents(as_bytes(text), "in.yaml", warn)


def values(text):
    return [document.value for document in read(text)]


def ask(kubectl, text):
    command = [kubectl, "annotate", "--local", "-f", "-", "unused-", "-o", "json"]
    return run(command, stdin=as_bytes(text))


@pytest.mark.parametrize("case", READABLE)
def test_reads_what_kubectl_reads(kubectl, case):
    answer = ask(kubectl, READABLE[case])
    if case in ("JSON, then YAML", "flow YAML") and "json: offset" in answer.err:
        pytest.skip("this kubectl is too old to try YAML where JSON fails")
    assert answer.code == 0, answer
    expected = json.loads("[" + answer.out.replace("}\n{", "},{") + "]")
    # Compared as text, since True == 1 == 1.0.
    assert json.dumps(values(READABLE[case]), sort_keys=True, indent=1) == json.dumps(
        expected, sort_keys=True, indent=1
    )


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


@pytest.mark.parametrize(
    "text", ["a: 1\nb:\n  c: 1\n  c: 2\n", '{"a": 1,\n"b":\n{"c": 1,\n"\\u0063": 2}}']
)
def test_warns_once_of_a_duplicate_key(text):
    warnings = []
    (document,) = read(text, warnings.append)
    assert document.value == {"a": 1, "b": {"c": 2}}
    assert document.line(["b", "c"]) == 4
    assert warnings == ['in.yaml:4: duplicate key "c"; the last value wins.']


def test_utf16_without_a_bom_is_read_as_the_clean_file():
    assert values(CLEAN.encode("utf-16-le")) == values(CLEAN)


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


def test_an_alias_is_a_copy():
    (value,) = values("a: &a {k: [1]}\nb: *a\n")
    value["a"]["k"].append(2)
    assert value["b"] == {"k": [1]}


@pytest.mark.parametrize(
    "text",
    [
        "first: 1\n---\n# note\nlist:\n- 1\n- key:\n    deep: 2\n",
        '{"first": "]\\"{"}\n\n{\n"list": [\n1,\n{"key": {\n"deep": 2}}]}',
    ],
)
def test_lines_count_from_the_top_of_the_file(text):
    line = read(text)[1].line
    assert [line(["list"]), line(["list", 0]), line(["list", 1, "key", "deep"])] == [4, 5, 7]
    assert line(["list", 1, "absent", "deeper"]) == 6


def laughs(leaf):
    rows = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
    return f"a0: &a0 {leaf}\n" + "".join(rows)


RUNAWAYS = {
    "flow nesting": (lambda: "[" * 1_000_000, "nested deeper"),
    "block nesting": (lambda: "- " * 1_000_000, "nested deeper"),
    "nesting under an anchor": (lambda: "&a " + "[" * 1_000_000, "nested deeper"),
    "YAML just too deep": (lambda: "[" * 101 + "1" + "]" * 101, "nested deeper"),
    "JSON nesting": (lambda: '{"a":' * 1_000_000, "nested deeper"),
    "JSON just too deep": (lambda: '{"a":' * 101 + "1" + "}" * 101, "nested deeper"),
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
UNDER_A_MEMORY_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (250 << 20, 250 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
from kubectl_secaudit.manifests.read import read_documents, read_stdin
read_documents(read_stdin(), "in.yaml", print)
"""


@pytest.mark.parametrize("case", RUNAWAYS)
def test_refuses_a_runaway_file_under_a_memory_cap(case):
    make, words = RUNAWAYS[case]
    result = run([sys.executable, "-c", UNDER_A_MEMORY_CAP], stdin=make())
    assert "InputError: in.yaml:" in result.err.splitlines()[-1]
    assert words in result.err.splitlines()[-1]


def test_refuses_endless_input_under_a_memory_cap():
    with open("/dev/zero", "rb") as endless:
        command = [sys.executable, "-c", UNDER_A_MEMORY_CAP]
        result = subprocess.run(command, stdin=endless, capture_output=True, text=True)
    assert "larger than the limit of 64 MiB" in result.stderr


def test_nesting_up_to_the_limit_is_read():
    text = "[" * MAX_DEPTH + "1" + "]" * MAX_DEPTH
    assert values(text) == values(f"&anchor {text}") == [json.loads(text)]


def test_read_file_names_the_cause(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_file(str(tmp_path / "absent"))
    with (tmp_path / "huge").open("wb") as huge:
        huge.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        read_file(huge.name)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)
FRAGMENTS = [
    *"{}[]:,-?&*!|>'\"#%@`\\\n\r\t \x85\ufeffa0.",
    *("\n---\n", "\n...\n", "<<: ", "&a ", "*a", ": ", "- ", "\n  ", "!!int ", "!!binary ", "{{"),
    *(
        '{"a":',
        "NaN",
        "!!merge ",
        "! ",
        "1e999",
        "1e9",
        "0x",
        "_",
        "null",
        "%YAML 1.1",
        '"\\ud800"',
        "!%ff",
        "1e39: ",
        "9" * 5000,
    ),
]


@given(st.dictionaries(st.text(), json_values, max_size=4))
def test_json_and_quoted_yaml_come_back_unchanged(value):
    assert values(json.dumps(value, indent=1)) == [value]
    assert values(yaml.safe_dump(value, default_style='"')) == [value]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join) | st.binary())
def test_any_input_gives_plain_json_or_an_error_with_a_line(text):
    try:
        documents = read(text)
    except InputError as error:
        assert str(error).split(":")[1].isdigit()  # noqa: PT017
        return
    for document in documents:
        encoded = json.dumps(document.value, allow_nan=False, ensure_ascii=False).encode()
        assert json.loads(encoded) == document.value
        assert document.line(["a", 0]) >= 1
