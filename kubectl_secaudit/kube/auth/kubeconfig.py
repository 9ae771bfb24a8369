"""Merges kubeconfig files and selects a cluster, a user and a namespace, by kubectl's rules.

The `kubernetes` package's own merger is not used, because it lets the last `current-context` win
and rejects an empty file. No kubeconfig is ever written.
"""

import os
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import yaml

from kubectl_secaudit.kube.errors import ClusterError, config_error, excerpt
from kubectl_secaudit.kube.options import ConnectionOptions
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode

SERVICE_ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"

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
_TRUST_FIELDS = ("certificate-authority", "certificate-authority-data", "insecure-skip-tls-verify")
# A flag also displaces the kubeconfig's other ways to say the same thing.
_DISPLACES = {
    "server": ("tls-server-name",),
    "certificate-authority": _TRUST_FIELDS,
    "insecure-skip-tls-verify": _TRUST_FIELDS,
    "client-certificate": ("client-certificate-data",),
    "client-key": ("client-key-data",),
    "token": ("tokenFile", "auth-provider"),
}


class _KubeconfigLoader(yaml.CSafeLoader):
    """Leaves dates as text, as kubectl does."""


_KubeconfigLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _loader, node: node.value)


@dataclass
class Kubeconfig:
    """Entries by name. Their file paths are absolute, and their empty fields are left out."""

    current_context: str = ""
    contexts: dict[str, Json] = field(default_factory=dict)
    clusters: dict[str, Json] = field(default_factory=dict)
    users: dict[str, Json] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Profile:
    """The selected cluster and user: kubeconfig entries, with the flags applied to them."""

    cluster: Json
    user: Json = field(repr=False)
    context_namespace: str
    # None if no context is in use, as inside a pod.
    context: str | None


def select_profile(options: ConnectionOptions) -> Profile:
    config = load_kubeconfig(options.kubeconfig)
    context = _context(config, options)
    # kubectl refuses this even if flags or a pod's account would give it a server.
    if not options.context and config.current_context not in ("", *config.contexts):
        raise _undefined("context", config.current_context)
    cluster = _entry(config.clusters, "cluster", options.cluster, context)
    user = _entry(config.users, "user", options.user, context)
    if not (cluster.get("server") or options.server):
        # The pod's account replaces the context's user, but not one that impersonates another.
        if "as" in user or not _in_pod():
            raise _no_cluster(config, context)
        cluster, user = _service_account()
    cluster = _overlaid(cluster, _cluster_flags(options))
    cluster["server"] = _server_url(cluster["server"])
    name = (options.context or config.current_context) if context else None
    return Profile(cluster, _overlaid(user, _user_flags(options)), _namespace(context), name)


def context_namespace(options: ConnectionOptions) -> str:
    return _namespace(_context(load_kubeconfig(options.kubeconfig), options))


def load_kubeconfig(explicit_path: str | None) -> Kubeconfig:
    """Merge `--kubeconfig`, else `$KUBECONFIG`, else ~/.kube/config. The first definition wins."""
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
    """Check the type of a kubeconfig value. A null becomes that type's empty value."""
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
    try:
        with open(path, "rb") as file:
            document = next(yaml.load_all(file, _KubeconfigLoader), None)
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
    """Make paths relative to the kubeconfig's folder. A bare command is left for PATH."""
    for key in entry.keys() & _PATH_FIELDS:
        entry[key] = os.path.join(folder, entry[key])
    command = entry.get("exec", {}).get("command")
    if isinstance(command, str) and os.path.dirname(command):
        entry["exec"] = {**entry["exec"], "command": os.path.join(folder, command)}


def _context(config: Kubeconfig, options: ConnectionOptions) -> Json:
    if options.context and options.context not in config.contexts:
        raise _undefined("context", options.context)
    return config.contexts.get(options.context or config.current_context, {})


def _entry(entries: dict[str, Json], section: str, flag: str | None, context: Json) -> Json:
    if flag and flag not in entries:
        raise _undefined(section, flag)
    return entries.get(flag or context.get(section, ""), {})


def _undefined(section: str, name: str) -> ClusterError:
    return config_error(
        f'The kubeconfig has no {section} "{name}"; '
        f"`kubectl config get-{section}s` lists those that it has."
    )


def _no_cluster(config: Kubeconfig, context: Json) -> ClusterError:
    if context or config.current_context:
        return config_error(
            f'The kubeconfig gives no server for cluster "{context.get("cluster", "")}"; '
            "correct it, or choose another --context."
        )
    if config.contexts:
        return config_error("The kubeconfig has no current context; choose one with --context.")
    return ClusterError(
        "No cluster is configured: found no kubeconfig, --server or in-cluster service account; "
        "set $KUBECONFIG or pass --kubeconfig.",
        ReasonCode.NO_KUBECONFIG,
    )


def _account_file(name: str) -> str:
    return os.path.join(SERVICE_ACCOUNT_FOLDER, name)


def _in_pod() -> bool:
    address = os.getenv("KUBERNETES_SERVICE_HOST") and os.getenv("KUBERNETES_SERVICE_PORT")
    return bool(address) and os.path.isfile(_account_file("token"))


def _service_account() -> tuple[Json, Json]:
    """The cluster and the user of the pod that we run in."""
    # Imported here, because --offline and completion read the kubeconfig too.
    from kubernetes.client import Configuration
    from kubernetes.config import ConfigException
    from kubernetes.config.incluster_config import InClusterConfigLoader

    token_file = _account_file("token")
    settings = Configuration()
    try:
        InClusterConfigLoader(token_file, _account_file("ca.crt")).load_and_set(settings)
    except (ConfigException, OSError) as error:
        raise config_error(
            f"Cannot use the pod's service account: {excerpt(str(error))}; "
            "mount its token, or pass --kubeconfig."
        ) from None
    cluster = {"server": settings.host, "certificate-authority": settings.ssl_ca_cert}
    return cluster, {"tokenFile": token_file}


def _namespace(context: Json) -> str:
    name = context.get("namespace") or (_pod_namespace() if _in_pod() else "")
    return name or "default"


def _pod_namespace() -> str:
    if name := os.getenv("POD_NAMESPACE"):
        return name
    try:
        with open(_account_file("namespace"), encoding="utf-8") as file:
            return file.read().strip()
    except OSError:
        return ""


def _cluster_flags(options: ConnectionOptions) -> Json:
    return {
        "server": options.server,
        "certificate-authority": options.certificate_authority,
        "insecure-skip-tls-verify": options.insecure_skip_tls_verify,
        "tls-server-name": options.tls_server_name,
        "disable-compression": options.disable_compression,
    }


def _user_flags(options: ConnectionOptions) -> Json:
    return {
        "token": options.token,
        "client-certificate": options.client_certificate,
        "client-key": options.client_key,
        "username": options.username,
        "password": options.password,
        "as": options.as_user,
        "as-uid": options.as_uid,
        "as-groups": list(options.as_groups),
    }


def _overlaid(entry: Json, flags: Json) -> Json:
    given = {key: value for key, value in flags.items() if value}
    displaced = {other for key in given for other in _DISPLACES.get(key, ())}
    return {key: value for key, value in entry.items() if key not in displaced} | given


def _server_url(server: str) -> str:
    """The URL with its path prefix, and without a password that a message could repeat."""
    try:
        url = urlsplit(server if "://" in server else f"https://{server}")
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise config_error(
            "The server's address is not a URL such as https://host:6443; "
            "correct --server or the kubeconfig."
        )
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"
