"""Build Kubernetes objects as plain dicts, for every test.

This module imports nothing from the package, so the product cannot shape its own test input.
"""

import json

API_VERSIONS = {
    "Pod": "v1",
    "ReplicationController": "v1",
    "Deployment": "apps/v1",
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "Job": "batch/v1",
    "CronJob": "batch/v1",
}
API_GROUPS = {
    "pods": "",
    "secrets": "",
    "services": "",
    "deployments": "apps",
    "rolebindings": "rbac.authorization.k8s.io",
}

ENFORCE = "pod-security.kubernetes.io/enforce"
# Fields of a container.
PRIVILEGED = {"securityContext": {"privileged": True}}
# Values for securityContext.
UNCONFINED = {"appArmorProfile": {"type": "Unconfined"}}
RESTRICTED_POD = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
RESTRICTED_CONTAINER = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}

EBS, CEPHFS, EFS = "ebs.csi.aws.com", "cephfs.csi.ceph.com", "efs.csi.aws.com"
RWX, RWO, RWOP = "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"
SIZE = {"storage": "1Gi"}


# Any object


def manifest(api_version, kind, name, **fields):
    metadata = {"name": name, **fields.pop("metadata", {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def in_namespace(namespace, obj):
    return {**obj, "metadata": {**obj["metadata"], "namespace": namespace}}


def owned_by(owner):
    """Return the metadata of an object that `owner` controls."""
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    name, uid = owner["metadata"]["name"], owner["metadata"].get("uid", "made-up")
    return {"ownerReferences": [{**reference, "name": name, "uid": uid, "controller": True}]}


def stream(*objects):
    """Return the objects as the text of one YAML file."""
    return "".join(f"---\n{json.dumps(each)}\n" for each in objects)


# Pods and workloads


def container(name="app", **fields):
    return {"name": name, "image": f"registry.example.com/{name}:1", **fields}


def template(name="web", *, app=None, labels=None, annotations=None, **spec):
    """Build a pod template with one container. `app` adds to that, and `spec` to the pod's spec."""
    metadata = {"labels": {"app": name, **(labels or {})}}
    if annotations:
        metadata["annotations"] = annotations
    return {"metadata": metadata, "spec": {"containers": [container(**(app or {}))], **spec}}


def pod(name="web", *, metadata=None, **options):
    """Build a Pod. It takes the options of `template`."""
    fields = template(name, **options)
    fields["metadata"].update(metadata or {})
    return manifest("v1", "Pod", name, **fields)


def workload(kind, name="web", *, pod=None, metadata=None, api_version=None, **spec):
    """Build a workload of any kind. A custom kind needs `api_version`.

    `pod` holds the options of `template`. Other keywords add to the workload's spec, or for a
    CronJob to its Job's.
    """
    # A label's value is limited to 63 characters, and some tests need a longer name.
    selected = {"app": name[:40]}
    pod_template = template(selected["app"], **(pod or {}))
    if kind == "Pod":
        metadata = {**pod_template["metadata"], **(metadata or {})}
        spec = pod_template["spec"]
    elif kind in ("Job", "CronJob"):
        pod_template["spec"].setdefault("restartPolicy", "Never")
        spec = {"template": pod_template, **spec}
    elif kind == "ReplicationController":
        spec = {"selector": selected, "template": pod_template, **spec}
    else:
        spec = {"selector": {"matchLabels": selected}, "template": pod_template, **spec}
    if kind == "CronJob":
        spec = {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": spec}}
    return manifest(
        api_version or API_VERSIONS[kind], kind, name, metadata=metadata or {}, spec=spec
    )


def deployment(name="web", *, replicas=0, namespace=None, **options):
    """Build a Deployment. It takes the options of `template`; `replicas=None` omits that field."""
    metadata = {"namespace": namespace} if namespace else {}
    spec = {} if replicas is None else {"replicas": replicas}
    return workload("Deployment", name, pod=options, metadata=metadata, **spec)


def cron_job(name="backup", *, pod=None, **spec):
    """Build a CronJob. Unlike in `workload`, other keywords add to the CronJob's own spec."""
    obj = workload("CronJob", name, pod=pod)
    obj["spec"].update(spec)
    return obj


# Storage


def csi_driver(name=CEPHFS, selinux_mount=True):
    return manifest("storage.k8s.io/v1", "CSIDriver", name, spec={"seLinuxMount": selinux_mount})


def storage_class(name, provisioner=CEPHFS, default=False, **fields):
    annotations = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
    fields = {"metadata": {"annotations": annotations}, "provisioner": provisioner, **fields}
    return manifest("storage.k8s.io/v1", "StorageClass", name, **fields)


def csi(handle, driver=CEPHFS, **fields):
    """Build the `source` of a CSI volume."""
    return {"csi": {"driver": driver, "volumeHandle": handle, **fields}}


def volume(name, source, mode=RWX, **spec):
    spec = {"capacity": SIZE, "accessModes": [mode], **source, **spec}
    return manifest("v1", "PersistentVolume", name, spec=spec)


def claim(name="data", mode=RWX, **spec):
    spec = {"accessModes": [mode], "resources": {"requests": SIZE}, **spec}
    return manifest("v1", "PersistentVolumeClaim", name, spec=spec)


def _selinux_context(label):
    if label is None:
        return {}
    return {"seLinuxOptions": {"level": label} if isinstance(label, str) else label}


def mounting_container(
    name="app", label=None, privileged=False, volumes=("data",), env=(), **mount
):
    """Build a container that mounts volumes. `label` is a level, or whole seLinuxOptions."""
    context = _selinux_context(label)
    if privileged:
        context["privileged"] = True
    mounts = [{"name": each, "mountPath": f"/{each}", **mount} for each in volumes]
    return container(name, env=list(env), securityContext=context, volumeMounts=mounts)


def mounting(
    label=None,
    *,
    recursive=False,
    privileged=False,
    claims=("data",),
    read_only=False,
    mount=(),
    **spec,
):
    """Build a pod spec that mounts claims. `mount` holds options of `mounting_container`."""
    context = _selinux_context(label)
    if recursive:
        context["seLinuxChangePolicy"] = "Recursive"
    return {
        "securityContext": context,
        "containers": [mounting_container(privileged=privileged, volumes=claims, **dict(mount))],
        "volumes": [
            {"name": name, "persistentVolumeClaim": {"claimName": name, "readOnly": read_only}}
            for name in claims
        ],
        **spec,
    }


# Policies and access


def validating_policy(
    name, expression, *, on=("pods",), operations=("CREATE",), message=None, match=None, **spec
):
    """Build a ValidatingAdmissionPolicy.

    `message` is its messageExpression, and `match` adds to its matchConstraints.
    """
    rules = [
        {
            "apiGroups": [API_GROUPS[resource]],
            "apiVersions": ["v1"],
            "operations": list(operations),
            "resources": [resource],
        }
        for resource in on
    ]
    validation = {"expression": expression}
    if message:
        validation["messageExpression"] = message
    constraints = {"resourceRules": rules, **(match or {})}
    spec = {"matchConstraints": constraints, "validations": [validation], **spec}
    return manifest("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", name, spec=spec)


def role_binding(role):
    """Bind a ClusterRole to the user `ci`."""
    return manifest(
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        role,
        roleRef={"kind": "ClusterRole", "name": role},
        subjects=[{"kind": "User", "name": "ci"}],
    )
