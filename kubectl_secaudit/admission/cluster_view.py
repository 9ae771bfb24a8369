"""The cluster's objects that explain a dry-run. Each is read once, and none is essential."""

from collections.abc import Callable
from typing import TypeVar

from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.errors import ApiError, ClusterError
from kubectl_secaudit.kube.once import Once
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.objects import Json, labels_of

T = TypeVar("T")

_WITHOUT_PLUGIN_INPUT = "what the API server takes from it may be listed as a change"
_WITHOUT = {
    "LimitRange": "its defaults are recognised by the pod's annotation alone",
    "MutatingWebhookConfiguration": "webhooks are not matched or replayed",
    "Namespace": "namespace selectors are judged by the namespace's name alone",
    "Node": "DaemonSet pods are aimed at a made-up node",
    "PriorityClass": _WITHOUT_PLUGIN_INPUT,
    "RuntimeClass": _WITHOUT_PLUGIN_INPUT,
    "ServiceAccount": _WITHOUT_PLUGIN_INPUT,
    "ValidatingWebhookConfiguration": "validating webhooks are left out of the explanation",
}


class ClusterFacts:
    """Every method gives None for what cannot be read, and leaves a note that says why."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.once = Once()
        self._notes: dict[str, set[str]] = {}

    def note(self, text: str, *names: str) -> None:
        """Say something once for the whole run. All the names given with it follow it."""
        self._notes.setdefault(text, set()).update(names)

    def notes(self) -> tuple[str, ...]:
        return tuple(
            f"{text} {', '.join(sorted(names))}." if names else text
            for text, names in sorted(self._notes.items())
        )

    def optional(self, key: tuple[object, ...], read: Callable[[], T], cannot: str) -> T | None:
        """Read once. `cannot` says what was wanted and what is done without it."""

        def attempt() -> T | None:
            try:
                return read()
            except ClusterError as error:
                if not (isinstance(error, ApiError) and error.status == 404):
                    self.note(f"Cannot {cannot} ({error.reason_code}).")
                return None

        result: T | None = self.once.get(key, attempt)
        return result

    def get(self, kind: str, name: str, namespace: str | None = None) -> Json | None:
        resource = builtin(kind)
        return self.optional(
            ("get", kind, namespace, name),
            lambda: self.cluster.get(resource, name, namespace),
            f"get {resource.plural}, so {_WITHOUT[kind]}",
        )

    def all(self, kind: str, namespace: str | None = None) -> list[Json] | None:
        resource = builtin(kind)
        return self.optional(
            ("list", kind, namespace),
            lambda: list(self.cluster.list(resource, namespace)),
            f"list {resource.plural}, so {_WITHOUT[kind]}",
        )

    def namespace_labels(self, name: str) -> dict[str, str] | None:
        namespace = self.get("Namespace", name)
        return None if namespace is None else labels_of(namespace)

    def node_labels(self) -> dict[str, dict[str, str]]:
        def read() -> dict[str, dict[str, str]]:
            nodes = self.cluster.list(builtin("Node"), metadata_only=True)
            return {node["metadata"]["name"]: labels_of(node) for node in nodes}

        return self.optional(("nodes",), read, f"list nodes, so {_WITHOUT['Node']}") or {}

    def release(self) -> int | None:
        """The server's minor version."""
        cannot = "read the server's version, so feature gates are judged without it"
        return self.optional(("release",), lambda: self.cluster.version()[1], cannot)
