"""The one cluster, user and namespace that the kubeconfig and the flags select, as in kubectl."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from kubectl_secaudit.kube.auth.kubeconfig import Kubeconfig, load_kubeconfig
from kubectl_secaudit.kube.errors import ClusterError, config_error
from kubectl_secaudit.kube.options import ConnectionOptions
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode

SERVICE_ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"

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


@dataclass(frozen=True)
class Profile:
    """`cluster` and `user` are kubeconfig entries with the flags laid over them."""

    cluster: Json
    user: Json = field(repr=False)
    context_namespace: str


def select_profile(options: ConnectionOptions) -> Profile:
    config = load_kubeconfig(options.kubeconfig)
    context = _context(config, options)
    cluster = _entry(config.clusters, "cluster", options.cluster, context)
    user = _entry(config.users, "user", options.user, context)
    if not (cluster.get("server") or options.server):
        if context or not _in_pod():
            raise _no_cluster(config, context)
        cluster, user = _service_account()
    cluster = _overlaid(cluster, _cluster_flags(options))
    cluster["server"] = _server_url(cluster["server"])
    return Profile(cluster, _overlaid(user, _user_flags(options)), _namespace(context))


def context_namespace(options: ConnectionOptions) -> str:
    return _namespace(_context(load_kubeconfig(options.kubeconfig), options))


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
    if context:
        return config_error(
            f'The kubeconfig gives no server for cluster "{context.get("cluster", "")}"; '
            "correct it, or choose another --context."
        )
    if config.current_context:
        return _undefined("context", config.current_context)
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
    from kubectl_secaudit.kube import library

    token, authority = _account_file("token"), _account_file("ca.crt")
    server = library.in_cluster_server(token, authority)
    return {"server": server, "certificate-authority": authority}, {"tokenFile": token}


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
