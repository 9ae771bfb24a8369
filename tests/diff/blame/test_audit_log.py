"""The log is read while the server writes it."""

import json
import threading

import pytest

from kubectl_secaudit.diff.blame.audit_log import AuditLog
from kubectl_secaudit.model.errors import InputError

RECORD = {"mutation.webhook.admission.k8s.io/round_0_index_0": "{}"}


def event(audit_id, stage="ResponseComplete"):
    annotations = RECORD if stage == "ResponseComplete" else {}
    return (
        json.dumps({"auditID": audit_id, "stage": stage, "annotations": annotations}).encode()
        + b"\n"
    )


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "audit.log"
    path.write_bytes(event("earlier") * 100)
    return path


@pytest.fixture
def log(path):
    log = AuditLog(str(path))
    yield log
    log.close()


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def test_a_line_that_is_still_being_written_is_awaited(path, log):
    append(
        path,
        event("ours", "RequestReceived") + b'\xff{"auditID":"ours" junk\n' + event("ours")[:30],
    )
    threading.Timer(0.1, append, (path, event("ours")[30:])).start()
    log.collect({"ours"})
    assert log.annotations("ours") == RECORD


@pytest.mark.parametrize("by_copy", [False, True])
def test_a_rotated_log_is_followed(path, log, by_copy):
    if not by_copy:
        path.rename(path.with_suffix(".1"))
    path.write_bytes(event("ours"))
    log.collect({"ours"})
    assert log.annotations("ours") == RECORD


def test_an_event_that_never_comes_is_given_up(path, log):
    log._patience = 0.05
    append(path, event("first"))
    log.collect({"first", "lost"})
    assert (log.annotations("first"), log.annotations("lost")) == (RECORD, None)


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a file"):
        AuditLog(str(tmp_path))
