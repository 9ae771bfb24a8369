"""Builders for storage, pods and workloads, and readers for an SELinuxReport."""

from itertools import combinations, product

from tests.sandbox.cluster import manifest

EBS, CEPHFS, EFS = "ebs.csi.aws.com", "cephfs.csi.ceph.com", "efs.csi.aws.com"
A, B, C = "s0:c1,c0", "s0:c2,c0", "s0:c3,c0"
RWX, RWO, RWOP = "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"
SIZE = {"storage": "1Gi"}


def csi_driver(name=CEPHFS, selinux_mount=True):
    return manifest("storage.k8s.io/v1", "CSIDriver", name, spec={"seLinuxMount": selinux_mount})


def storage_class(name, provisioner=CEPHFS, default=False, **fields):
    annotations = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
    metadata = {"annotations": annotations}
    return manifest(
        "storage.k8s.io/v1",
        "StorageClass",
        name,
        metadata=metadata,
        provisioner=provisioner,
        **fields,
    )


def csi(handle, driver=CEPHFS, **fields):
    return {"csi": {"driver": driver, "volumeHandle": handle, **fields}}


def volume(name, source, mode=RWX, **spec):
    spec = {"capacity": SIZE, "accessModes": [mode], **source, **spec}
    return manifest("v1", "PersistentVolume", name, spec=spec)


def claim(name="data", mode=RWX, **spec):
    spec = {"accessModes": [mode], "resources": {"requests": SIZE}, **spec}
    return manifest("v1", "PersistentVolumeClaim", name, spec=spec)


def bind(cluster, namespace, name="data", source=None, mode=RWX, **spec):
    """A claim that is bound to a new PersistentVolume, with no controller's help."""
    pv_name = f"{namespace}-{name}"
    made = cluster.create(claim(name, mode, volumeName=pv_name, storageClassName=""), namespace)
    reference = {"namespace": namespace, "name": name, "uid": made["metadata"]["uid"]}
    cluster.create(volume(pv_name, source or csi(pv_name), mode, claimRef=reference, **spec))
    path = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}/status"
    cluster.patch(path, {"status": {"phase": "Bound"}})


def options_of(label):
    """A level, or whole seLinuxOptions."""
    return {"seLinuxOptions": {"level": label} if isinstance(label, str) else label}


def container(name="app", label=None, privileged=False, volumes=("data",), env=(), **mount):
    context = {} if label is None else options_of(label)
    return {
        "name": name,
        "image": "app:1",
        "env": list(env),
        "securityContext": context | ({"privileged": True} if privileged else {}),
        "volumeMounts": [{"name": each, "mountPath": f"/{each}", **mount} for each in volumes],
    }


def spec(
    label=None,
    *,
    recursive=False,
    privileged=False,
    claims=("data",),
    read_only=False,
    mount=(),
    **fields,
):
    """A pod spec that mounts some claims."""
    context = {} if label is None else options_of(label)
    return {
        "securityContext": context | ({"seLinuxChangePolicy": "Recursive"} if recursive else {}),
        "containers": [container(privileged=privileged, volumes=claims, **dict(mount))],
        "volumes": [
            {"name": name, "persistentVolumeClaim": {"claimName": name, "readOnly": read_only}}
            for name in claims
        ],
        **fields,
    }


def pod(name, pod_spec, **metadata):
    return manifest(
        "v1", "Pod", name, metadata={"labels": {"app": name}, **metadata}, spec=pod_spec
    )


def workload(name, pod_spec, kind="Deployment", **fields):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec}
    body = {"selector": {"matchLabels": {"app": name}}, "template": template, **fields}
    return manifest("apps/v1", kind, name, spec=body)


def job(name, pod_spec, **fields):
    template = {"spec": {"restartPolicy": "Never", **pod_spec}}
    return manifest("batch/v1", "Job", name, spec={"template": template, **fields})


def cron_job(name, pod_spec, **fields):
    body = {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job(name, pod_spec)["spec"]}}
    return manifest("batch/v1", "CronJob", name, spec=body | fields)


def in_namespace(namespace, obj):
    return {**obj, "metadata": {**obj["metadata"], "namespace": namespace}}


def conflicts(report, kind=None):
    return [each for each in report["conflicts"] if kind in (None, each["type"])]


def pairs(report, kind, members="workloads"):
    """The conflicting pairs by bare name, as "a-b". A workload against itself is "a-a"."""
    found = set()
    for conflict in conflicts(report, kind):
        names = [[each.rpartition("/")[2] for each in g[members]] for g in conflict["groups"]]
        for i, j in conflict["pairs"]:
            among = list(combinations(names[i], 2)) or [(name, name) for name in names[i]]
            found.update(among if i == j else product(names[i], names[j]))
    return {"-".join(sorted(pair)) for pair in found}


def changed(conflict):
    """The names of the objects that a conflict's fix patches, and of those that it edits."""
    return tuple([each["name"] for each in conflict["fix"][key]] for key in ("patches", "edits"))
