"""Finds and merges kubeconfig files by kubectl's rules. It never writes one.

The Python client's merger lets the last `current-context` win and refuses an empty file, and
loading it would make completion and `--offline` slow.
"""

import os
from dataclasses import dataclass, field
from typing import Any

from kubectl_secaudit.kube.errors import config_error
from kubectl_secaudit.model.objects import Json

_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_TEXT_FIELDS = """server certificate-authority-data tls-server-name proxy-url token username
    password client-certificate-data client-key-data as as-uid cluster user namespace"""
_FIELD_TYPES: dict[str, type] = {
    **dict.fromkeys((*_PATH_FIELDS, *_TEXT_FIELDS.split()), str),
    **dict.fromkeys(("insecure-skip-tls-verify", "disable-compression"), bool),
    **dict.fromkeys(("exec", "auth-provider", "as-user-extra"), dict),
    **dict.fromkeys(("as-groups", "extensions"), list),
}
_TYPE_NAMES = {str: "a string", bool: "true or false", dict: "a mapping", list: "a list"}


@dataclass
class Kubeconfig:
    """Entries by name. Their file paths are absolute, and their empty fields are left out."""

    current_context: str = ""
    contexts: dict[str, Json] = field(default_factory=dict)
    clusters: dict[str, Json] = field(default_factory=dict)
    users: dict[str, Json] = field(default_factory=dict, repr=False)


def load_kubeconfig(explicit_path: str | None) -> Kubeconfig:
    """Merge `--kubeconfig`, else `$KUBECONFIG`, else ~/.kube/config. The first to speak wins."""
    merged = Kubeconfig()
    for path in [explicit_path] if explicit_path else _default_paths():
        document = _read(path)
        current = expect(document.get("current-context"), str, f"current-context in {path}")
        merged.current_context = merged.current_context or current
        merged.contexts = _entries(document, "context", path) | merged.contexts
        merged.clusters = _entries(document, "cluster", path) | merged.clusters
        merged.users = _entries(document, "user", path) | merged.users
    return merged


def expect(value: Any, kind: type, what: str) -> Any:
    """A kubeconfig's value if it is of the right type; for null, that type's empty value."""
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise config_error(f"The kubeconfig's {what} must be {_TYPE_NAMES[kind]}; correct it.")
    return value


def _default_paths() -> list[str]:
    listed = os.environ.get("KUBECONFIG")
    paths = listed.split(os.pathsep) if listed else [os.path.expanduser("~/.kube/config")]
    return [path for path in dict.fromkeys(paths) if os.path.exists(path)]


def _read(path: str) -> Json:
    import yaml

    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        """Leaves dates as text, as kubectl does."""

    Loader.add_constructor("tag:yaml.org,2002:timestamp", Loader.construct_scalar)
    try:
        with open(path, "rb") as file:
            document = next(yaml.load_all(file, Loader), None)
    except OSError as error:
        raise config_error(
            f"Cannot read the kubeconfig {path}: {error.strerror}; "
            "check --kubeconfig and $KUBECONFIG."
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # The parser's own text quotes the line, which may hold a credential.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise config_error(f"The kubeconfig {path} is not valid YAML{where}; correct it.") from None
    return dict(expect(document, dict, f"top level in {path}"))


def _entries(document: Json, section: str, path: str) -> dict[str, Json]:
    entries: dict[str, Json] = {}
    for item in expect(document.get(f"{section}s"), list, f"{section}s in {path}"):
        named = expect(item, dict, f"{section} in {path}")
        name = expect(named.get("name"), str, f"{section} name in {path}")
        what = f'{section} "{name}" in {path}'
        if name in entries:
            raise config_error(f"The kubeconfig's {what} is defined twice; remove one.")
        fields = expect(named.get(section), dict, what)
        entry = {
            key: value
            for key, kind in _FIELD_TYPES.items()
            if (value := expect(fields.get(key), kind, f"{key} of {what}"))
        }
        _anchor_paths(entry, os.path.dirname(os.path.abspath(path)))
        entries[name] = entry
    return entries


def _anchor_paths(entry: Json, folder: str) -> None:
    """A relative path starts at the file that holds it; a bare command is looked up in PATH."""
    for key in entry.keys() & _PATH_FIELDS:
        entry[key] = os.path.join(folder, entry[key])
    command = entry.get("exec", {}).get("command")
    if isinstance(command, str) and os.path.dirname(command):
        entry["exec"] = {**entry["exec"], "command": os.path.join(folder, command)}
