"""What --passthrough writes: the input as it was read, joined where there are several files."""

import codecs
from collections.abc import Sequence
from typing import Any

from kubectl_secaudit.manifests.read import read_documents
from kubectl_secaudit.model.errors import InputError


def one_stream(files: Sequence[bytes]) -> bytes:
    """Each file byte for byte, in a stream that holds just the objects that were audited."""
    if len(files) == 1:
        return files[0]
    # A byte order mark is only legal at the very start.
    parts = [data.removeprefix(codecs.BOM_UTF8) for data in files]
    is_json = [part.lstrip().startswith(b"{") for part in parts]
    ended = [part if part.endswith(b"\n") else part + b"\n" for part in parts]
    expected = [value for data in files for value in _values(data)]
    # kubectl takes a stream that starts with a brace for JSON, which has no separators.
    as_yaml = (b"---\n" if is_json[0] else b"") + b"---\n".join(ended)
    for stream in [b"".join(ended), as_yaml] if all(is_json) else [as_yaml]:
        try:
            if _values(stream) == expected:
                return stream
        except InputError:
            continue
    raise InputError(
        "--passthrough cannot join these files without changing what they mean. "
        "Save them all as UTF-8 YAML that ends in a newline, or pass them one at a time."
    )


def _values(data: bytes) -> list[Any]:
    return [document.value for document in read_documents(data, "the input", lambda _: None)]
