"""Manifests, policies and readers of reports that the audit's tests share."""

import json
import textwrap
from pathlib import Path

from tests.sandbox.cluster import manifest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples" / "policies"

PRIVILEGED = {"securityContext": {"privileged": True}}
HARDENED = {
    "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
}
HARDENED_POD = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
RESOURCES = {
    "pods": "",
    "secrets": "",
    "services": "",
    "deployments": "apps",
    "rolebindings": "rbac.authorization.k8s.io",
}


def deployment(name="web", *, container=None, namespace=None, replicas=None, **pod_spec):
    app = {"name": "app", "image": "registry.example.com/app:1", **(container or {})}
    labels = {"app": name}
    spec = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [app], **pod_spec}},
        **({} if replicas is None else {"replicas": replicas}),
    }
    metadata = {"namespace": namespace} if namespace else {}
    return manifest("apps/v1", "Deployment", name, metadata=metadata, spec=spec)


def role_binding(role):
    return manifest(
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        role,
        roleRef={"kind": "ClusterRole", "name": role},
        subjects=[{"kind": "User", "name": "ci"}],
    )


def policy(name, expression, *, on=("pods",), operations=("CREATE",), message=None, **spec):
    """A ValidatingAdmissionPolicy. `message` is its messageExpression."""
    rules = [
        {
            "apiGroups": [RESOURCES[resource]],
            "apiVersions": ["v1"],
            "operations": list(operations),
            "resources": [resource],
        }
        for resource in on
    ]
    validation = {"expression": expression, **({"messageExpression": message} if message else {})}
    constraints = {"resourceRules": rules, **spec.pop("match", {})}
    return manifest(
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicy",
        name,
        spec={"matchConstraints": constraints, "validations": [validation], **spec},
    )


def stream(*objects):
    return "".join(f"---\n{json.dumps(each)}\n" for each in objects)


def pack_flags(folder, *objects, config=None, name="team"):
    """Write a pack, and its config if it has one, and give the flags that name them."""
    path = folder / f"{name}.yaml"
    path.write_text(stream(*objects))
    return ["--policy-pack", path, *([] if config is None else config_flags(folder, config))]


def config_flags(folder, config):
    path = folder / f"config-{len(list(folder.glob('config-*')))}.json"
    path.write_text(json.dumps(config))
    return ["--policy-pack-config", path]


def inject_agent(pod, request):
    pod["spec"]["containers"].append({"name": "agent", "image": "vendor.example/a:1", **PRIVILEGED})


def only(items):
    assert len(items) == 1, items
    return items[0]


def workload(result):
    return only(result.json["workloads"])


def levels(audited):
    """Each violation as `level pack/policy`."""
    return [
        f"{each['enforcementLevel']} {each['pack']}/{each['policy']}"
        for each in audited["violations"]
    ]


_PULUMI_PRELUDE = """
import os, time
from pulumi_policy import *
with open("pids", "a") as pids:
    print(os.getpid(), file=pids)
print("starting up")

def on_resources(name, validate=None, **options):
    return ResourceValidationPolicy(name, f"About {name}.", validate, **options)

def objecting(args, report):
    report("no")
"""


def python_pack(folder, policies, *, code="", options=""):
    (folder / "PulumiPolicy.yaml").write_text("runtime: python\n")
    call = f"PolicyPack('team', [{policies}], EnforcementLevel.MANDATORY, {options})"
    (folder / "__main__.py").write_text(f"{_PULUMI_PRELUDE}{textwrap.dedent(code)}\n{call}\n")
    return ["--policy-pack", folder]
