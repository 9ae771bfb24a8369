"""Widens a change's path into a glob that fits the same change in any workload."""

from kubectl_secaudit.model.field_path import Item, Path, is_container, render

_ANY_CONTAINER = "spec.*[*]"
_ANY_PROBE = f"{_ANY_CONTAINER}.*Probe*"
# An addition to these is known by its name. Any other field is accepted as a whole.
_NAMED_PARTS = ("annotations", "env", "labels", "securityContext", "volumeMounts", "volumes")
# Kubernetes acts on keys in its own domains, so each of those is accepted by its whole name.
_KUBERNETES_DOMAINS = (".k8s.io", ".kubernetes.io")


def path_glob(path: Path) -> str:
    """Such as `spec.*[*].env[OTEL_SERVICE_NAME]` or `spec.tolerations*`.

    It does not depend on whether the template has the field's list or map, nor on how several
    sources share it.
    """
    if is_container(path[:3]) and len(path) > 3:
        start, steps = _ANY_CONTAINER, path[3:]
    else:
        start, steps = path[0], path[1:]
    if not steps or steps[0] not in _NAMED_PARTS or len(steps) == 1:
        return _ANY_PROBE if is_probe(path) else f"{start}.{render(steps[:1])}*"
    if start == "metadata":
        domain, slash, _ = steps[1].partition("/")
        is_vendor = slash and not f".{domain}".endswith(_KUBERNETES_DOMAINS)
        return render((start, steps[0], f"{domain}/*" if is_vendor else steps[1]))
    if steps[0] == "env":
        return f"{start}.{render(steps[:2])}{'.*' if len(steps) > 2 else ''}"
    if isinstance(steps[1], Item):
        return f"{start}.{render(steps[:3])}{'*' if len(steps) > 2 else ''}"
    return f"{start}.{render(steps[:2])}*"


def is_probe(path: Path) -> bool:
    return len(path) > 3 and is_container(path[:3]) and path[3].endswith("Probe")
