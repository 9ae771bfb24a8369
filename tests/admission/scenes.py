"""Workloads and webhooks that the admission tests share."""

from tests.sandbox.cluster import manifest

UNCONFINED = {"appArmorProfile": {"type": "Unconfined"}}
APPARMOR = "spec.securityContext.appArmorProfile"
RESTRICTED_POD = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
RESTRICTED_CONTAINER = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
ENFORCE = "pod-security.kubernetes.io/enforce"


def container(name="app", **fields):
    return {"name": name, "image": f"example.com/{name}:1", **fields}


def deployment(name="web", *, app=None, labels=None, annotations=None, replicas=0, **spec):
    metadata = {"labels": {"app": name, **(labels or {})}, "annotations": annotations or {}}
    template = {"metadata": metadata, "spec": {"containers": [container(**(app or {}))], **spec}}
    selector = {"matchLabels": {"app": name}}
    spec = {"replicas": replicas, "selector": selector, "template": template}
    return manifest("apps/v1", "Deployment", name, spec=spec)


def strip(*keys):
    """A webhook that removes the field under these keys of the pod's spec."""

    def mutate(pod, _request):
        holder = pod["spec"]
        for key in keys[:-1]:
            holder = holder[key] if isinstance(key, int) else holder.get(key, {})
        holder.pop(keys[-1], None)

    return mutate


strip_apparmor = strip("securityContext", "appArmorProfile")


def annotate(key, value="yes"):
    return lambda pod, _request: pod["metadata"].setdefault("annotations", {}).update({key: value})


def label(key, value="yes"):
    return lambda pod, _request: pod["metadata"]["labels"].update({key: value})


def innocent(_pod, _request):
    pass


def only(result):
    """The one workload of a JSON report."""
    assert result.out, result.err
    (workload,) = result.json["workloads"]
    return workload


def changes(workload):
    return {change["path"]: change for change in workload["changes"]}


def rows(workload):
    """Each change as (severity, op, path, the proven name)."""
    return [(c["severity"], c["op"], c["path"], c["source"]["name"]) for c in workload["changes"]]
