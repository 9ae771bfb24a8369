"""One sentence on what happens to a pod that has lost a field."""

import json
from typing import Any

from kubectl_secaudit.apiserver.pod_fields import consequence, fields_covering
from kubectl_secaudit.model.field_path import Path, descendants, is_container
from kubectl_secaudit.model.wellknown import APPARMOR_ANNOTATION

_DEFAULTS = {
    "allowPrivilegeEscalation": True,
    "appArmorProfile": {"type": "RuntimeDefault"},
    "hostProcess": False,
    "hostUsers": True,
    "privileged": False,
    "readOnlyRootFilesystem": False,
}


def brief(value: Any) -> str:
    if isinstance(value, dict) and "type" in value:
        return " ".join(str(value[key]) for key in ("type", "localhostProfile") if key in value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def loss_sentence(path: Path, value: Any) -> str:
    if is_container(path):
        return "The container is not started."
    if _DEFAULTS.get(path[-1]) == value:
        return "That is the default too, but it is no longer demanded, as a policy may require."
    is_annotation = path[-1].startswith(APPARMOR_ANNOTATION)
    sentence = consequence(("appArmorProfile",) if is_annotation else path)
    if not sentence and fields_covering(path, value):
        # It held nothing but one recent field, which tells the story.
        inner = ((consequence(at), part) for at, part in descendants(value, path))
        sentence, value = next(((text, part) for text, part in inner if text), (None, value))
    return (sentence or "The pod runs without it.").replace("{value}", brief(value))
