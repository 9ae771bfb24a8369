from datetime import date
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_secaudit.exception_files.match import apply_exceptions
from kubectl_secaudit.exception_files.read import read_entries
from kubectl_secaudit.manifests.read import read_documents
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.exceptions import MATCHERS
from tests.report import samples, schemas

V1ALPHA1 = Path(__file__).with_name("data") / "v1alpha1.yaml"
HEAD = "apiVersion: secaudit.dev/v1alpha1\nkind: Exceptions\nexceptions:\n"


def read(text):
    return read_entries(text.encode(), "x.yaml", lambda _: None)


def validate(text):
    (document,) = read_documents(text.encode(), "x.yaml", pytest.fail)
    jsonschema.validate(document.value, schemas.published("exceptions"))


def test_a_v1alpha1_file_keeps_its_meaning():
    entries = read(V1ALPHA1.read_text())
    validate(V1ALPHA1.read_text())
    later = {"template", "check", "possibleSource"}
    assert {matcher for entry in entries for matcher in entry.globs} == set(MATCHERS) - later
    assert (entries[0].line, entries[0].expires) == (5, date(2099, 1, 31))
    for report in samples.REPORTS.values():
        assert len(apply_exceptions(report, entries).excepted()) == 1


@pytest.mark.parametrize("text", ["", "# nothing yet\n", HEAD, HEAD + "  []"])
def test_a_file_may_hold_no_entry(text):
    assert read(text) == []


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (HEAD + "- reason: r", "x.yaml:4: this entry has no matcher"),
        (HEAD + "- workload: web", "x.yaml:4: this entry has no `reason`"),
        (HEAD + "- workload: web\n  reason: ' '", "x.yaml:5: `reason` is empty"),
        (HEAD + "- namespace:\n  workload: web\n  reason: r", "x.yaml:4: `namespace` is empty"),
        (HEAD + "- reason: r\n  namspace: a", "x.yaml:5: unknown key 'namspace' (did you mean `na"),
        (HEAD + "- {namespace: no, reason: r}", "must be text; put it in quotes"),
        (HEAD + "- {namespace: [a, b], reason: r}", "takes one text"),
        (HEAD + "- {reasonCode: a, path: b, reason: r}", "write two entries"),
        (HEAD + "- {path: a, reason: r, expires: 01/02/2030}", "as YYYY-MM-DD"),
        (HEAD + "- {path: a, reason: r, expires: 20300102}", "as YYYY-MM-DD"),
        (HEAD + "- web", "must be a mapping"),
        (HEAD + "  workload: web", "must be a list"),
        (HEAD + "exclusions: []", "x.yaml:4: unknown key 'exclusions'"),
        (HEAD.replace("v1alpha1", "v2"), "upgrade the plugin"),
        (HEAD.replace("Exceptions", "Pod"), "x.yaml:2: an exceptions file has the kind Exceptions"),
        ("- workload: web", "no exceptions file"),
    ],
)
def test_reader_and_schema_refuse_a_wrong_file(text, error):
    with pytest.raises(InputError) as raised:
        read(text)
    assert error in str(raised.value)
    with pytest.raises(jsonschema.ValidationError):
        validate(text)


VALUES = st.sampled_from(
    ["a", "1", "''", "null", "yes", "[a]", "{a: b}", "2030-02-30", "2030-01-01"]
)


@given(st.dictionaries(st.sampled_from([*MATCHERS, "reason", "expires", "1", "y"]), VALUES))
def test_any_entry_is_read_or_refused_with_its_line(item):
    body = ", ".join(f"{key}: {value}" for key, value in item.items())
    try:
        (entry,) = read(f"{HEAD}- {{{body}}}")
    except InputError as error:
        place = str(error).partition(" ")[0]
    else:
        assert entry.globs.keys() == item.keys() - {"reason", "expires"}
        place = f"{entry.file}:{entry.line}:"
    assert place == "x.yaml:4:"
