"""Reading replies, with no server."""

import json

import pytest

from kubectl_secaudit.kube import replies
from kubectl_secaudit.kube.errors import ApiError
from kubectl_secaudit.kube.replies import Reply

SERVER = "https://cluster.test"


@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"a": 1', b"{} {}", b"\xff", b"[" * 100_000], ids=range(6)
)
def test_only_one_whole_object_is_parsed(body):
    assert replies.json_object(body) is None


def test_each_warning_is_unquoted():
    header = r'299 - "one, \"two\"", 299 - "three", 110 cache "stale"'
    assert replies.warnings_of(Reply(201, {"Warning": header}, b"")) == ('one, "two"', "three")


@pytest.mark.parametrize(
    ("status", "body", "is_the_servers", "code"),
    [
        (403, json.dumps({"kind": "Status", "message": "no"}), True, "forbidden"),
        (403, "<html>", False, "server-error"),
        (404, "404 page not found\n", True, "not-found"),
        (404, "Not Found", False, "server-error"),
        (401, "Unauthorized", True, "unauthorized"),
        (429, "Too many requests", True, "throttled"),
        (200, json.dumps({"kind": "Status"}), False, "server-error"),
    ],
)
def test_only_the_servers_own_reply_is_an_api_error(status, body, is_the_servers, code):
    error = replies.error_for(Reply(status, {}, body.encode()), SERVER, None)
    assert (isinstance(error, ApiError), error.reason_code) == (is_the_servers, code)
