"""The names that completion looks up: in the kubeconfig, and in a cluster that may be slow."""

import contextlib
import dataclasses
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from kubectl_secaudit.kube.options import ConnectionOptions

if TYPE_CHECKING:
    from kubectl_secaudit.kube.cluster import Cluster

# With the time to start and to stop, the prompt is back within two seconds.
_PATIENCE = 1.4
_CONNECTION_FIELDS = {field.name for field in dataclasses.fields(ConnectionOptions)} - {"verbose"}
# No shell has expanded the words yet.
_PATH_FIELDS = ("kubeconfig", "client_certificate", "client_key", "certificate_authority")


def kubeconfig_entries(section: str, typed: dict[str, Any]) -> list[str]:
    """`section` is context, cluster or user."""
    from kubectl_secaudit.kube.auth.kubeconfig import load_kubeconfig

    return sorted(getattr(load_kubeconfig(_connection(typed).kubeconfig), f"{section}s"))


def policy_packs() -> list[str]:
    from kubectl_secaudit.audit.library import BUILT_IN

    return sorted(BUILT_IN)


def workload_types(partial: str) -> list[str]:
    """Plural names, and a short name where no plural starts as it does."""
    from kubectl_secaudit.kube.resources import builtin
    from kubectl_secaudit.workloads.kinds import WORKLOAD_VERSIONS

    resources = [builtin(kind) for kind in WORKLOAD_VERSIONS]
    return sorted(
        name
        for each in resources
        for name in ((each.plural,) if each.plural.startswith(partial) else each.aliases)
    )


def namespaces(typed: dict[str, Any]) -> list[str]:
    return objects(["namespaces"], typed)


def objects(types: Sequence[str], typed: dict[str, Any]) -> list[str]:
    def names(cluster: "Cluster") -> Iterable[str]:
        for type_name in types:
            resource = cluster.resolve(type_name)
            for item in cluster.list(resource, cluster.namespace, metadata_only=True):
                yield item["metadata"]["name"]

    return _in_time(names, _connection(typed))


def _connection(typed: dict[str, Any]) -> ConnectionOptions:
    values = {name: typed[name] for name in typed.keys() & _CONNECTION_FIELDS}
    for name in values.keys() & _PATH_FIELDS:
        values[name] = os.path.expanduser(os.path.expandvars(values[name]))
    return ConnectionOptions(**values, interactive=False)


def _in_time(names: Callable[["Cluster"], Iterable[str]], options: ConnectionOptions) -> list[str]:
    """Nothing, when the cluster, its DNS name or a credential plugin is slow or fails."""
    found: list[str] = []

    def look_up() -> None:
        from kubectl_secaudit.kube.cluster import connect

        with contextlib.suppress(Exception):
            found.extend(sorted(set(names(connect(options)))))

    thread = threading.Thread(target=look_up, daemon=True)
    thread.start()
    thread.join(_PATIENCE)
    return list(found)
