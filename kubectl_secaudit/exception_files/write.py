"""`--write-exceptions`: entries for today's findings, added to a file."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Sequence

from kubectl_secaudit.exception_files.broad import broad_entries, is_routine
from kubectl_secaudit.exception_files.editing import with_entries
from kubectl_secaudit.exception_files.facts import facts_of, facts_of_replacement
from kubectl_secaudit.exception_files.match import EntryIndex, parts_of
from kubectl_secaudit.exception_files.narrow import narrow_entry
from kubectl_secaudit.exception_files.read import read_entries
from kubectl_secaudit.manifests.read import read_file
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.exceptions import Entry
from kubectl_secaudit.model.finding import Finding
from kubectl_secaudit.model.masking import mask_text


def can_record(finding: Finding) -> bool:
    """What is unchecked is not recorded, or a brief failure would be excused for ever."""
    if finding.policy_groups or finding.status == "unchecked":
        return False
    if finding.status == "denied" and not finding.reason_code:
        return False
    facts = [*map(facts_of, finding.additions), facts_of_replacement(finding) or {}]
    names = [name for each in facts for names in each.values() for name in names]
    names += (f"{finding.check.id}{subject}" for subject in finding.subjects)
    # A `*` cannot be escaped, so the entry would cover other workloads or values as well.
    return not any("*" in name for name in names)


def read_existing(path: str) -> bytes:
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path} is not a regular file. Give --write-exceptions a file's name.")
    return read_file(path) if os.path.exists(path) else b""


def record(path: str, findings: Iterable[Finding]) -> int:
    """Add entries for the findings that have none, and say how many entries that was.

    An expired entry counts as one, so that recording never renews it unseen. Findings that are
    excepted already get none, but they show what is usual in the cluster.
    """
    data = read_existing(path)
    existing = read_entries(data, path, _ignore)
    index = EntryIndex(existing)
    parts = [part for finding in findings for part in parts_of(finding)]
    routine = []
    narrow: dict[str, Entry] = {}
    for part in parts:
        if part.finding.excepted or index.covering(part):
            continue
        if is_routine(part):
            routine.append(part)
        else:
            entry = narrow_entry(part)
            narrow.setdefault(str(entry.matchers()), entry)
    added = [*broad_entries(routine, parts), *narrow.values()]
    if added or not data:
        _replace(path, _edited(data, path, existing, added))
    return len(added)


def _edited(data: bytes, path: str, existing: Sequence[Entry], added: Sequence[Entry]) -> bytes:
    def meaning(entries: Sequence[Entry]) -> list[object]:
        return [(entry.matchers(), mask_text(entry.reason), entry.expires) for entry in entries]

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
