"""A model of the API server's defaults. It explains a difference; it never replaces a reply."""

import re
from fractions import Fraction
from typing import Any

from kubectl_secaudit.apiserver.quantity import canonical_quantity, parse_quantity
from kubectl_secaudit.model.field_path import Item, Path
from kubectl_secaudit.model.objects import CONTAINER_LISTS, PROBES, Json, clone, containers_of, dig

_SPEC_DEFAULTS: Json = {
    "dnsPolicy": "ClusterFirst",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "terminationGracePeriodSeconds": 30,
}
_CONTAINER_DEFAULTS: Json = {
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
}
_PROBE_DEFAULTS = {
    "timeoutSeconds": 1,
    "periodSeconds": 10,
    "successThreshold": 1,
    "failureThreshold": 3,
}
# By the name of the field that holds the object, or the list of such objects.
_DEFAULTS_BY_PARENT: dict[str, Json] = {
    **dict.fromkeys(PROBES, _PROBE_DEFAULTS),
    "azureDisk": {
        "cachingMode": "ReadWrite",
        "fsType": "ext4",
        "kind": "Shared",
        "readOnly": False,
    },
    "fieldRef": {"apiVersion": "v1"},
    "fileKeyRef": {"optional": False},
    "grpc": {"service": ""},
    "hostPath": {"type": ""},
    "httpGet": {"path": "/", "scheme": "HTTP"},
    "iscsi": {"iscsiInterface": "default"},
    "ports": {"protocol": "TCP"},
    "rbd": {"keyring": "/etc/ceph/keyring", "pool": "rbd", "user": "admin"},
    "resourceFieldRef": {"divisor": "0"},
    "scaleIO": {"fsType": "xfs", "storageMode": "ThinProvisioned"},
    "serviceAccountToken": {"expirationSeconds": 3600},
}
_FILE_VOLUMES = ("configMap", "downwardAPI", "projected", "secret")
_DEFAULT_MODE = 0o644

RESOURCE_LISTS = frozenset(("limits", "overhead", "requests"))
QUANTITY_FIELDS = frozenset(("divisor", "sizeLimit"))
_STRING_MAPS = frozenset(
    ("annotations", "labels", "matchLabels", "nodeSelector", "options", "volumeAttributes")
)
# Go leaves out the zero value of a field that is not a pointer. Most booleans and numbers are
# pointers and most strings are not, so each list holds the exceptions.
_PLAIN_BOOLEANS_AND_NUMBERS = frozenset(
    (
        *_PROBE_DEFAULTS,
        *("chapAuthDiscovery", "chapAuthSession", "hostIPC", "hostNetwork", "hostPID", "hostPort"),
        *("initialDelaySeconds", "lun", "partition", "readOnly", "sslEnabled"),
        *("stdin", "stdinOnce", "tty"),
    )
)
_POINTER_STRINGS = frozenset(
    (
        *("apiGroup", "cachingMode", "fsGroupChangePolicy", "gmsaCredentialSpec"),
        *("gmsaCredentialSpecName", "hostnameOverride", "initiatorName", "localhostProfile"),
        *("mountPropagation", "nodeAffinityPolicy", "nodeTaintsPolicy", "preemptionPolicy"),
        *("procMount", "recursiveReadOnly", "resourceClaimName", "resourceClaimTemplateName"),
        *("runAsUserName", "runtimeClassName", "seLinuxChangePolicy", "stopSignal"),
        *(
            "storageClassName",
            "supplementalGroupsPolicy",
            "volumeAttributesClassName",
            "volumeMode",
        ),
    )
)
# Fields that are pointers under one parent, and plain under others.
_POINTERS_IN = {
    **dict.fromkeys(CONTAINER_LISTS, ("restartPolicy",)),
    "azureDisk": ("fsType", "kind", "readOnly"),
    "clusterTrustBundle": ("name", "signerName"),
    "csi": ("fsType", "readOnly"),
    "dataSourceRef": ("namespace",),
    "fc": ("lun",),
    "grpc": ("service",),
    "hostPath": ("type",),
}
_IMAGE = re.compile(
    r"(?:[\w.-]+(?::\d+)?/)?[a-z0-9][a-z0-9._/-]*(?::(?P<tag>\w[\w.-]*))?(?P<digest>@\S+)?"
)


def vanishes(parent: str, key: str, value: Any) -> bool:
    """Whether the server stores this value as no value at all."""
    if value is None:
        return True
    if value or parent in _STRING_MAPS or parent in RESOURCE_LISTS:
        return False
    if key in _POINTERS_IN.get(parent, ()):
        return False
    if isinstance(value, dict):
        return key in _STRING_MAPS or key in RESOURCE_LISTS
    if isinstance(value, str):
        return key not in _POINTER_STRINGS
    return isinstance(value, list) or key in _PLAIN_BOOLEANS_AND_NUMBERS


def is_fixed_default(path: Path, value: Any) -> bool:
    """Whether the server gives this value to the field when it is missing, whatever else is set."""
    parent = next(step for step in reversed(path[:-1]) if not isinstance(step, Item))
    defaults = {
        "spec": {**_SPEC_DEFAULTS, "enableServiceLinks": True},
        **dict.fromkeys(CONTAINER_LISTS, _CONTAINER_DEFAULTS),
        **{source: {"defaultMode": _DEFAULT_MODE} for source in _FILE_VOLUMES},
        **_DEFAULTS_BY_PARENT,
    }.get(parent, {})
    return path[-1] in defaults and bool(defaults[path[-1]] == value)


def with_defaults(pod: Json) -> Json:
    """A copy of a pod with the defaults that it has when admission begins."""
    pod = clone(pod)
    set_template_defaults(pod)
    set_pod_defaults(pod)
    return pod


def set_template_defaults(template: Json) -> None:
    """Make a pod or pod template what the server would store."""
    _normalise(template.setdefault("metadata", {}), "metadata")
    spec = template.setdefault("spec", {})
    _normalise(spec, "spec")
    _fill(spec, {**_SPEC_DEFAULTS, "securityContext": {}})
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account
    for _, container in containers_of(spec):
        _fill(container, {**_CONTAINER_DEFAULTS, "resources": {}})
        container.setdefault("imagePullPolicy", _pull_policy(container.get("image", "")))
    for volume in spec.get("volumes", ()):
        _set_volume_defaults(volume)


def set_pod_defaults(pod: Json) -> None:
    """Add the defaults that a pod gets and a template does not."""
    spec = pod["spec"]
    spec.setdefault("enableServiceLinks", True)
    for _, container in containers_of(spec):
        if limits := dig(container, "resources", "limits"):
            _fill(container["resources"].setdefault("requests", {}), limits)
        if spec.get("hostNetwork"):
            for port in container.get("ports", ()):
                port.setdefault("hostPort", port.get("containerPort"))
    if spec.get("resources"):
        _set_pod_level_resources(spec)


def _set_pod_level_resources(spec: Json) -> None:
    resources = spec["resources"]
    limited = (dig(container, "resources", "limits") or () for _, container in containers_of(spec))
    for name in {name for limits in limited for name in limits if name.startswith("hugepages-")}:
        if name not in resources.get("requests", ()):
            resources.setdefault("limits", {}).setdefault(name, _peak(spec, "limits", name))
    if limits := resources.get("limits"):
        requests = resources.setdefault("requests", {})
        for name in ("cpu", "memory"):
            if (total := _peak(spec, "requests", name)) != "0":
                requests.setdefault(name, total)
        _fill(requests, limits)


def _fill(target: Json, defaults: Json) -> None:
    for key, value in defaults.items():
        target.setdefault(key, value)


def _normalise(obj: Json, name: str) -> None:
    """Drop zero values, rewrite quantities and add the defaults that go by field name."""
    for key, value in list(obj.items()):
        if isinstance(value, dict):
            _normalise(value, key)
        elif isinstance(value, list):
            for item in value:
                if isinstance(item, dict):
                    _normalise(item, key)
        elif value is not None and (name in RESOURCE_LISTS or key in QUANTITY_FIELDS):
            obj[key] = value = _canonical(value, precision=3 if name in RESOURCE_LISTS else 9)
        if not value and vanishes(name, key, value):
            del obj[key]
    if name in _DEFAULTS_BY_PARENT:
        _fill(obj, _DEFAULTS_BY_PARENT[name])


def _canonical(quantity: Any, *, precision: int) -> Any:
    try:
        return canonical_quantity(quantity, precision=precision)
    except ValueError:
        return quantity


def _pull_policy(image: str) -> str:
    parts = _IMAGE.fullmatch(image)
    floating = parts and (parts["tag"] == "latest" or not (parts["tag"] or parts["digest"]))
    return "Always" if floating else "IfNotPresent"


def _set_volume_defaults(volume: Json) -> None:
    if volume.keys() <= {"name"}:
        volume["emptyDir"] = {}
    for source in _FILE_VOLUMES:
        if source in volume:
            volume[source].setdefault("defaultMode", _DEFAULT_MODE)
    if "image" in volume:
        volume["image"].setdefault("pullPolicy", _pull_policy(volume["image"].get("reference", "")))
    if (claim := dig(volume, "ephemeral", "volumeClaimTemplate")) is not None:
        claim.setdefault("metadata", {})
        _fill(claim.setdefault("spec", {}), {"resources": {}, "volumeMode": "Filesystem"})


def _peak(spec: Json, section: str, resource: str) -> str:
    """The most that the containers' requests or limits add up to at any one time."""

    def request(container: Json) -> Fraction:
        try:
            return parse_quantity(dig(container, "resources", section, resource) or 0)
        except ValueError:
            return Fraction()

    sidecars = peak = Fraction()
    for container in spec.get("initContainers", ()):
        peak = max(peak, sidecars + request(container))
        if container.get("restartPolicy") == "Always":
            sidecars += request(container)
    peak = max(peak, sidecars + sum(map(request, spec.get("containers", ()))))
    return canonical_quantity(f"{int(peak * 1000)}m")
