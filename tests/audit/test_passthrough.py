"""Several input files are joined into one stream that kubectl can read."""

import json

import pytest

from kubectl_secaudit.audit.passthrough import one_stream
from kubectl_secaudit.model.errors import InputError
from tests.builders import manifest


def as_json(name):
    return json.dumps(manifest("v1", "ConfigMap", name), indent="\t").encode()


def as_yaml(name):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}".encode()


@pytest.mark.parametrize(
    "files",
    [
        [as_yaml("a"), b"\xef\xbb\xbf" + as_yaml("b")],
        [as_yaml("a"), as_yaml("b").decode().encode("utf-16")],
        [as_json("a"), as_json("b")],
        [as_json("a"), as_yaml("b")],
        [as_yaml("a") + b"\n---\n", as_json("b")],
    ],
)
def test_kubectl_reads_several_files_as_one_stream(cluster, files):
    arguments = ("create", "--dry-run=client", "--validate=false", "-o", "name", "-f", "-")
    created = cluster.kubectl(*arguments, stdin=one_stream(files))
    assert created.out.split() == ["configmap/a", "configmap/b"]


def test_files_that_cannot_be_joined_are_refused():
    with pytest.raises(InputError, match="cannot join"):
        one_stream([as_yaml("a"), as_json("b") + as_json("c")])


def test_bytes_that_are_not_utf8_are_joined_as_they_are():
    latin = as_yaml("b") + b"\ndata: {k: caf\xe9}\n"
    assert one_stream([as_yaml("a"), latin]) == as_yaml("a") + b"\n---\n" + latin


def test_broken_utf16_is_not_joined():
    cut_short = (as_yaml("b").decode() + " # note").encode("utf-16")[:-1]
    with pytest.raises(InputError, match="not valid UTF-16"):
        one_stream([as_yaml("a"), cut_short])
