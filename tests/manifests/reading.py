"""Sample files, and ways to read one here and with kubectl."""

import json
import sys

import yaml

from kubectl_secaudit.manifests.read import read_documents
from tests.sandbox.commands import run

HEAD = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: a, annotations: {}}\n"
CLEAN = HEAD + "spec:\n  text: |\n    é one\n    two\n  list: [1, x]\n"
AS_JSON = json.dumps(yaml.safe_load(CLEAN), indent="\t")

UNDER_A_MEMORY_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (250 << 20, 250 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
from kubectl_secaudit.manifests.read import read_documents, read_stdin
read_documents(read_stdin(), "in.yaml", print)
"""


def as_bytes(text):
    return text.encode() if isinstance(text, str) else text


def read(text, warn=lambda _: None):
    return read_documents(as_bytes(text), "in.yaml", warn)


def values(text):
    return [document.value for document in read(text)]


def ask(kubectl, text):
    command = [kubectl, "annotate", "--local", "-f", "-", "unused-", "-o", "json"]
    return run(command, stdin=as_bytes(text))


def objects_in(answer):
    assert answer.code == 0, answer
    return json.loads("[" + answer.out.replace("}\n{", "},{") + "]")


def as_text(objects):
    """Objects are compared as text, since True == 1 == 1.0."""
    return json.dumps(objects, sort_keys=True, indent=1)


def error_under_a_memory_cap(text):
    error = run([sys.executable, "-c", UNDER_A_MEMORY_CAP], stdin=text).err.splitlines()[-1]
    assert "InputError: in.yaml:" in error
    return error
