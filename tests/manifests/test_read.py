"""Encodings, JSON and limits, with real kubectl as the judge of what a file means."""

import json
import subprocess
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from kubectl_secaudit.manifests.document import MAX_FILE_BYTES
from kubectl_secaudit.manifests.read import read_file
from kubectl_secaudit.model.errors import InputError
from tests.manifests.reading import (
    AS_JSON,
    CLEAN,
    HEAD,
    UNDER_A_MEMORY_CAP,
    as_text,
    ask,
    error_under_a_memory_cap,
    objects_in,
    read,
    values,
)

READABLE = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16 from PowerShell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "Latin-1": CLEAN.encode("latin-1"),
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
    "cut JSON": ('{\n"kind": "Sample",\n"a": ["hunter2"', 3, "not valid JSON"),
    "huge JSON number": (AS_JSON[:-1] + ', "a": 1e999}', 15, "out of range"),
    "NUL": (HEAD + "a: \0hunter2\n", 4, "save the file as UTF-8"),
    **{
        f"{encoding} without a BOM": (CLEAN.encode(encoding), 1, "UTF-16 with a BOM")
        for encoding in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
    },
    **{
        f"{encoding} with a BOM": (f"\ufeff{CLEAN}".encode(encoding), 1, "UTF-16 with a BOM")
        for encoding in ("utf-32-le", "utf-32-be")
    },
    "JSON in UTF-16 without a BOM": (AS_JSON.encode("utf-16-le"), 1, "UTF-16 with a BOM"),
    "two bytes of UTF-16": (b"#\0", 1, "UTF-16 with a BOM"),
}


@pytest.mark.parametrize("case", READABLE)
def test_reads_what_kubectl_reads(kubectl, case):
    answer = ask(kubectl, READABLE[case])
    if case in ("JSON, then YAML", "flow YAML") and "json: offset" in answer.err:
        pytest.skip("this kubectl is too old to try YAML where JSON fails")
    assert as_text(values(READABLE[case])) == as_text(objects_in(answer))


@pytest.mark.parametrize("case", REFUSED)
def test_refuses_what_kubectl_refuses_with_the_line_and_no_value(kubectl, case):
    text, line, words = REFUSED[case]
    assert ask(kubectl, text).code != 0
    with pytest.raises(InputError, match=rf"^in\.yaml:{line}: .*{words}") as raised:
        read(text)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "text", ["a: 1\nb:\n  c: 1\n  c: 2\n", '{"a": 1,\n"b":\n{"c": 1,\n"\\u0063": 2}}']
)
def test_warns_once_of_a_duplicate_key(text):
    warnings = []
    (document,) = read(text, warnings.append)
    assert document.value == {"a": 1, "b": {"c": 2}}
    assert document.line(["b", "c"]) == 4
    assert warnings == ['in.yaml:4: duplicate key "c"; the last value wins.']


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


RUNAWAYS = {
    "JSON nesting": (lambda: '{"a":' * 1_000_000, "nested deeper"),
    "JSON just too deep": (lambda: '{"a":' * 101 + "1" + "}" * 101, "nested deeper"),
}


@pytest.mark.parametrize("case", RUNAWAYS)
def test_refuses_a_runaway_file_under_a_memory_cap(case):
    make, words = RUNAWAYS[case]
    assert words in error_under_a_memory_cap(make())


def test_refuses_endless_input_under_a_memory_cap():
    with open("/dev/zero", "rb") as endless:
        command = [sys.executable, "-c", UNDER_A_MEMORY_CAP]
        result = subprocess.run(command, stdin=endless, capture_output=True, text=True)
    assert "larger than the limit of 64 MiB" in result.stderr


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
