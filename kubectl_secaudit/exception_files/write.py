"""`--write-exceptions`: the narrowest entries for today's findings, added to a file."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Sequence

from kubectl_secaudit.exception_files.editing import with_entries
from kubectl_secaudit.exception_files.match import EntryIndex, namespace_of
from kubectl_secaudit.exception_files.read import read_entries
from kubectl_secaudit.manifests.read import read_file
from kubectl_secaudit.model.details import ViolationDetail
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.exceptions import Entry
from kubectl_secaudit.model.finding import Finding
from kubectl_secaudit.model.masking import mask_glob
from kubectl_secaudit.model.results import Subject

_REASON = "Present when the exceptions were recorded; not yet reviewed."


def can_record(finding: Finding) -> bool:
    """What is unchecked is not recorded, or a brief failure would be excused for ever."""
    if finding.policy_groups or finding.status == "unchecked":
        return False
    if finding.status == "denied" and not finding.reason_code:
        return False
    # A `*` cannot be escaped, so the entry would cover other workloads as well.
    return not any("*" in f"{finding.check.id}{subject}" for subject in finding.subjects)


def read_existing(path: str) -> bytes:
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path} is not a regular file. Give --write-exceptions a file's name.")
    return read_file(path) if os.path.exists(path) else b""


def record(path: str, findings: Iterable[Finding]) -> int:
    """Add an entry for each finding that has none, and say how many that was.

    An expired entry counts as one, so that recording never renews it unseen.
    """
    data = read_existing(path)
    existing = read_entries(data, path, _ignore)
    index = EntryIndex(existing)
    wanted = (
        _globs_for(finding, subject)
        for finding in findings
        for subject in finding.subjects
        if not index.covering(finding, subject)
    )
    added = [Entry(dict(globs), _REASON) for globs in dict.fromkeys(wanted)]
    if added or not data:
        _replace(path, _edited(data, path, existing, added))
    return len(added)


def _globs_for(finding: Finding, subject: Subject) -> tuple[tuple[str, str], ...]:
    globs: dict[str, str | None] = {"namespace": namespace_of(subject)}
    globs["workload"] = f"{subject.kind}/{subject.name}"
    globs["template"] = subject.template
    globs["path"] = finding.path_text
    if finding.volume:
        # A claim keeps its name when it is bound; the volume's id does not.
        globs["volume"] = (*finding.volume.claims, finding.volume.id)[0]
    globs["policy"] = finding.check.id
    if finding.source and finding.source.has_shared_name:
        # Only then, since an entry with a source fails in a run that lacks the rights to prove it.
        globs["source"] = finding.source.qualified_name
    is_violation = isinstance(finding.detail, ViolationDetail)
    if is_violation and (not finding.path or finding.path[-1] == "add"):
        # Only the message tells this one from the next: another container, another capability.
        globs["message"] = mask_glob(finding.message.strip())
    globs["reasonCode"] = finding.reason_code and str(finding.reason_code)
    return tuple((matcher, glob) for matcher, glob in globs.items() if glob)


def _edited(data: bytes, path: str, existing: Sequence[Entry], added: Sequence[Entry]) -> bytes:
    def meaning(entries: Sequence[Entry]) -> list[object]:
        return [(entry.globs, entry.reason, entry.expires) for entry in entries]

    with contextlib.suppress(ValueError, InputError):
        edited = with_entries(data, added)
        if meaning(read_entries(edited, path, _ignore)) == meaning([*existing, *added]):
            return edited
    raise InputError(
        f"Entries cannot be added to {path} without harm to what it holds, so it is unchanged. "
        "Write them to a new file, and pass both with --exceptions."
    )


def _ignore(_warning: str) -> None:
    """The file's warnings were given when the run began."""


def _replace(path: str, data: bytes) -> None:
    """All or nothing, through a symbolic link, and with the file's mode kept."""
    target = os.path.realpath(path)
    draft = f"{target}.{os.getpid()}.tmp"
    exists = os.path.exists(target)
    if exists and not os.access(target, os.W_OK):
        raise InputError(f"{path} is read-only. Make it writable, or name another file.")
    try:
        with open(draft, "xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if exists:
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check its folder.") from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)
