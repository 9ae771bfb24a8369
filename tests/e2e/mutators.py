"""Functions for test webhooks. Each edits the pod in place."""

from tests.builders import PRIVILEGED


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


def inject_agent(pod, request):
    pod["spec"]["containers"].append({"name": "agent", "image": "vendor.example/a:1", **PRIVILEGED})
