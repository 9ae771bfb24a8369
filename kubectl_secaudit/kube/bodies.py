"""JSON as it goes over the wire."""

import json

from kubectl_secaudit.model.objects import Json

_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)


def encode(value: Json) -> bytes:
    return _ENCODER.encode(value).encode()


def json_object(body: bytes) -> Json | None:
    """None for anything but one whole JSON object."""
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
