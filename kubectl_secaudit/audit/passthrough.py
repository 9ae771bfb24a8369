"""Builds what --passthrough writes: the input as it was read, with several files joined."""

from collections.abc import Sequence
from typing import Any

from kubectl_secaudit.manifests.read import decode, read_documents
from kubectl_secaudit.model.errors import InputError


def one_stream(files: Sequence[bytes]) -> bytes:
    """Return one file byte for byte, or several as one UTF-8 stream with the same objects."""
    if len(files) == 1:
        return files[0]
    parts = [_as_utf8(data) for data in files]
    is_json = [part.lstrip().startswith(b"{") for part in parts]
    ended = [part if part.endswith(b"\n") else part + b"\n" for part in parts]
    expected = [value for data in files for value in _values(data)]
    # kubectl reads a stream that starts with a brace as JSON, which has no separators.
    as_yaml = (b"---\n" if is_json[0] else b"") + b"---\n".join(ended)
    for stream in [b"".join(ended), as_yaml] if all(is_json) else [as_yaml]:
        try:
            if _values(stream) == expected:
                return stream
        except InputError:
            continue
    raise InputError(
        "--passthrough cannot join these files without changing what they mean. "
        "Save them all as YAML, or pass them one at a time."
    )


def _as_utf8(data: bytes) -> bytes:
    """Drop the BOM and convert UTF-16. Bytes that are not valid UTF-8 stay as they are."""
    try:
        return decode(data, "surrogateescape").encode(errors="surrogateescape")
    except UnicodeError:
        raise InputError(
            "--passthrough cannot join these files, because one is not valid UTF-16. "
            "Save it as UTF-8, or pass them one at a time."
        ) from None


def _values(data: bytes) -> list[Any]:
    return [document.value for document in read_documents(data, "the input", lambda _: None)]
