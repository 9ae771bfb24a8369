"""Reads the server's version and feature gates. Each parser gives None for any other body."""

import re

from kubectl_secaudit.kube.bodies import json_object

_GATE = re.compile(rb'\nkubernetes_feature_enabled\{[^}\n]*?name="([^"]+)"[^}\n]*\} (\d)')


def parse_version(body: bytes) -> tuple[int, int] | None:
    """The emulated version where there is one, since that decides what the server accepts."""
    info = json_object(body) or {}
    spellings = (
        f"{info.get('emulationMajor')}.{info.get('emulationMinor')}",
        f"{info.get('major')}.{info.get('minor')}",
        str(info.get("gitVersion")),
    )
    for spelling in spellings:
        # Managed clusters append to the number, as in "31+".
        if match := re.match(r"v?(\d+)\.(\d+)", spelling):
            return int(match[1]), int(match[2])
    return None


def parse_feature_gates(body: bytes) -> dict[str, bool] | None:
    if not body.startswith(b"# "):
        return None
    return {name.decode(errors="replace"): value == b"1" for name, value in _GATE.findall(body)}
