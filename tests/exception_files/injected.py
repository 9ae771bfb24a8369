"""A mesh like Linkerd, and the reports that `diff` would give for it, with no server."""

from kubectl_secaudit.diff.changes import Rater
from kubectl_secaudit.diff.compare import compare
from kubectl_secaudit.model.objects import clone
from kubectl_secaudit.model.report import DIFF, Report
from kubectl_secaudit.model.results import Source
from tests.builders import pod
from tests.report import samples

MESH = Source("webhook", "mesh.example.com", "replay", parent="mesh")
UNPROVEN = Source("unknown", candidates=("mesh.example.com", "other.example.com"))
HARDENED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def mesh(admitted, _request=None):
    spec = admitted["spec"]
    admitted["metadata"]["labels"]["mesh.example.com/workload"] = "yes"
    for own in spec["containers"]:
        own.setdefault("env", []).append({"name": "MESH_PORT", "value": "4143"})
    spec.setdefault("volumes", []).extend(
        [{"name": "identity", "emptyDir": {}}, {"name": "logs", "hostPath": {"path": "/var/log"}}]
    )
    spec.setdefault("initContainers", []).append(
        {
            "name": "mesh-init",
            "image": "mesh.example.com/init:1",
            "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
        }
    )
    spec["containers"].append(
        {
            "name": "mesh-proxy",
            "image": "mesh.example.com/proxy:1",
            "securityContext": clone(HARDENED),
            "volumeMounts": [{"name": "logs", "mountPath": "/logs", "readOnly": True}],
        }
    )


def named(admitted, name):
    spec = admitted["spec"]
    parts = [*spec["containers"], *spec.get("initContainers", ()), *spec.get("volumes", ())]
    return next(each for each in parts if each["name"] == name)


def setting(name, **fields):
    return lambda admitted: named(admitted, name).update(clone(fields))


def securing(name, **fields):
    """Change a container's securityContext. None removes a field."""

    def change(admitted):
        context = {**named(admitted, name).get("securityContext", {}), **clone(fields)}
        named(admitted, name)["securityContext"] = {
            key: value for key, value in context.items() if value is not None
        }

    return change


def appending(field, item):
    return lambda admitted: admitted["spec"][field].append(clone(item))


HARMLESS = {
    "nothing": lambda admitted: None,
    "a new tag": setting("mesh-init", image="mesh.example.com/init:2"),
    "a digest": setting("mesh-init", image=f"mesh.example.com/init:2@sha256:{'0' * 64}"),
    "fewer capabilities": securing("mesh-init", capabilities={"add": ["NET_ADMIN"]}),
    "more hardening": securing("mesh-init", allowPrivilegeEscalation=False),
    "no host mount": setting("mesh-proxy", volumeMounts=[]),
    "a new argument": setting("mesh-proxy", args=["--verbose"]),
}
HARMFUL = {
    "privileged": securing("mesh-init", privileged=True),
    "another registry": setting("mesh-init", image="other.example.com/init:1"),
    "a longer repository": setting("mesh-init", image="mesh.example.com/init/x:1"),
    "a new capability": securing("mesh-init", capabilities={"add": ["NET_ADMIN", "SYS_ADMIN"]}),
    "its neighbour's capability": securing(
        "mesh-proxy", capabilities={"add": ["NET_ADMIN"], "drop": ["ALL"]}
    ),
    "root": securing("mesh-init", runAsUser=0),
    "escalation allowed": securing("mesh-init", allowPrivilegeEscalation=True),
    "escalation no longer denied": securing("mesh-proxy", allowPrivilegeEscalation=None),
    "runAsNonRoot lost": securing("mesh-proxy", runAsNonRoot=None),
    "runAsNonRoot turned off": securing("mesh-init", runAsNonRoot=False),
    "drop ALL lost": securing("mesh-proxy", capabilities=None),
    "an SELinux type": securing("mesh-init", seLinuxOptions={"type": "unconfined_t"}),
    "a host port": setting("mesh-proxy", ports=[{"containerPort": 80, "hostPort": 80}]),
    "another host path": setting("logs", hostPath={"path": "/"}),
    "a writable mount": setting("mesh-proxy", volumeMounts=[{"name": "logs", "mountPath": "/l"}]),
    "a new host mount": setting(
        "mesh-init", volumeMounts=[{"name": "logs", "mountPath": "/l", "readOnly": True}]
    ),
    "a scratch volume on the host": setting("identity", emptyDir=None, hostPath={"path": "/etc"}),
    "a new container": appending("containers", {"name": "x", "image": "mesh.example.com/init:1"}),
    "a new init container": appending(
        "initContainers", {"name": "x", "image": "mesh.example.com/init:1"}
    ),
    "a privilege for the author's container": securing("app", privileged=True),
}


def diffed(*mutators, name="web", source=MESH, **template):
    """One workload's result, after the mutators have changed its pod."""
    submitted = pod(name, **template)
    admitted = clone(submitted)
    for mutate in mutators:
        mutate(admitted)
    subject, rater = samples.deployment(name, f"of-{name}"), Rater(submitted, admitted)
    changes = [rater.rated(change, source) for change in compare(submitted, admitted)]
    return samples.diffed(subject, samples.ADMITTED, [each.finding(subject) for each in changes])


def report_of(*workloads):
    return Report(DIFF, workloads, fail_on="low")
