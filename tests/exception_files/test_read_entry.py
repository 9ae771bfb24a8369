import jsonschema
import pytest
import yaml

from kubectl_secaudit.diff.hardening import HARDENING
from kubectl_secaudit.exception_files.read import read_entries
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.exceptions import FACTS, MATCHERS
from tests.report import samples, schemas

HEAD = "apiVersion: secaudit.dev/v1alpha1\nexceptions:\n- reason: r\n"


def file_with(lines):
    return HEAD + "".join(f"  {line}\n" for line in lines.split("; "))


def refusal(lines):
    with pytest.raises(InputError) as raised:
        read_entries(file_with(lines).encode(), "x.yaml", pytest.fail)
    return str(raised.value)


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        ("addedByAdmission: false", "x.yaml:4: `addedByAdmission` can only be true"),
        ("addedByAdmission: 'true'", "can only be true, with no quotes"),
        ("addedByAdmission: 1", "can only be true"),
        ("addedbyadmission: true", "did you mean `addedByAdmission`"),
        ("value: NET_ADMIN", "`value` must be a mapping"),
        ("value: {}", "`value` must be a mapping"),
        ("value:; privileges: []", "x.yaml:5: `privileges` belongs under `value`"),
        ("value:;   hostPaths: /a", "x.yaml:5: unknown key 'hostPaths' (did you mean `hostPath`)"),
        ("value:;   privileges:", "write [] for none"),
        ("value: {privileges: [1]}", "`privileges` must be text"),
        ("value: {privileges: [{hostPort: 80}]}", "takes a text or a list of texts"),
        ("value: {imageRepository: []}", "`imageRepository` is empty"),
        ("value: {hardening: dropall}", "did you mean `drop-all`"),
        ("check: []", "`check` is empty"),
        ("path: [a, '']", "`path` is empty"),
        ("reasonCode: invalid; addedByAdmission: true", "write two entries"),
        ("volume: a; value: {hostPath: /a}", "write two entries"),
    ],
)
def test_reader_and_schema_refuse_a_wrong_entry(lines, error):
    assert error in refusal(lines)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(file_with(lines)), schemas.published("exceptions"))


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        ("check: container-inject", "did you mean `container-injected`"),
        ("check: [field-added, zzz]", "unknown check 'zzz' (use the `check` that -o json gives"),
        ("check: privileged", "did you mean `baseline/privileged`"),
        ("check: restricted/runasnonroot", "did you mean `restricted/runAsNonRoot`"),
        ("check: admission/field-lost", "write `policy: admission/field-lost`"),
        ("check: field-lost; addedByAdmission: true", "never reports an addition"),
        ("check: field-lost; reasonCode: invalid", "`reasonCode` goes with"),
        ("check: secaudit/denied", "`reasonCode` goes with"),
        ("check: field-added; value: {imageRepository: a}", "only a container has"),
        ("value: {imageRepository: 'a.io:5000/b:1'}", "no tag or digest; write a.io:5000/b"),
        ("value: {imageRepository: 'a.io/b:*'}", "no tag or digest; write a.io/b"),
        ("value:;   privileges: NET_ADMIN, NET_RAW", "write [NET_ADMIN, NET_RAW]"),
    ],
)
def test_an_entry_that_can_never_match_is_refused(lines, error):
    assert error in refusal(lines)


@pytest.mark.parametrize(
    "lines",
    [
        "addedByAdmission: true",
        "check: team/no-latest",
        "check: ['restricted/*', '*-injected']",
        "check: secaudit/denied; reasonCode: invalid",
        "value: {imageRepository: 'localhost:5000/*', privileges: [], hostPath: [/a]}",
    ],
)
def test_a_report_shows_an_entry_as_it_was_written(lines):
    text = file_with(lines)
    jsonschema.validate(yaml.safe_load(text), schemas.published("exceptions"))
    entries = read_entries(text.encode(), "x.yaml", pytest.fail)
    report = yaml.safe_load(samples.show("json", samples.diff_of(), entries))
    jsonschema.validate(report, schemas.published("diff-report"))
    (shown,) = report["exceptions"]["unused"]
    assert [{**shown["match"], "reason": "r"}] == yaml.safe_load(text)["exceptions"]


def test_the_schema_has_every_name():
    parts = schemas.published("exceptions")["$defs"]
    assert parts["entry"]["properties"].keys() >= set(MATCHERS)
    assert tuple(parts["value"]["properties"]) == FACTS
    assert parts["hardening"]["enum"] == list(HARDENING)
