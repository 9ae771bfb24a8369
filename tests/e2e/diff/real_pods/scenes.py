"""Random workloads and random chains of webhooks. A seed decides everything in a round."""

import copy
import uuid
from dataclasses import dataclass
from random import Random

from tests.builders import container, workload
from tests.sandbox.webhooks import Deny

KINDS = ("Deployment", "StatefulSet", "DaemonSet", "Job", "IndexedJob", "CronJob", "ReplicaSet")
# `apply` updates an object that has a last-applied annotation, and `replace` one that has none.
ORIGINS = ("install", "apply", "replace", "live")
EVIDENCE = ("default", "replay", "audit-log")
RESOURCES = {
    "pod": ["pods"],
    "between": ["replicasets", "jobs"],
    "workload": ["deployments", "statefulsets", "daemonsets", "cronjobs"],
}
# Only a template with this annotation is edited in a Deployment's ReplicaSet, because the
# controller then creates ReplicaSets until the Deployment is deleted.
MAY_LOOP = "may-loop"
RANDOM_ANNOTATION, OWNER_ANNOTATION = "nonce", "owned-by"
# A webhook gives this label only to a pod with a certain name.
NAME_LABEL = "role"


@dataclass
class Scene:
    kind: str
    name: str
    origin: str
    # What is in the cluster before the run, and what the plugin is given as a file.
    live: dict | None
    file: dict | None

    @property
    def object(self) -> dict:
        return self.file or self.live


@dataclass(frozen=True)
class Hook:
    name: str
    configuration: str
    is_mutating: bool
    resources: list[str]
    operations: list[str]
    # What it does if the object's owner does not exist: "deny", "stall", or None for no lookup.
    without_owner: str | None
    is_down: bool
    fields: dict


@dataclass(frozen=True)
class Round:
    seed: int
    scenes: list[Scene]
    hooks: list[Hook]
    evidence: str
    is_admin: bool
    # Whether the live objects passed through these webhooks, or are older than them.
    is_chain_older: bool

    @property
    def is_healthy(self) -> bool:
        return not any(hook.is_down for hook in self.hooks)


def random_round(seed: int, size: int) -> Round:
    random = Random(seed)
    is_chain_older, is_healthy = random.random() < 0.4, random.random() < 0.65
    pairs = [(kind, origin) for kind in KINDS for origin in ORIGINS]
    random.shuffle(pairs)
    scenes = [
        _scene(random, f"w{number}", *pairs[number % len(pairs)], is_chain_older)
        for number in range(size)
    ]
    count = random.randint(1, 9)
    down = () if is_healthy else random.choices(range(count), k=2)
    hooks = [_hook(random, number, number in down) for number in range(count)]
    return Round(seed, scenes, hooks, EVIDENCE[seed % 3], seed % 4 != 0, is_chain_older)


# Workloads


def template_of(obj: dict) -> dict:
    """The pod template of a workload, or a pod itself."""
    if obj["kind"] == "Pod":
        return obj
    return obj["spec"].get("jobTemplate", obj)["spec"]["template"]


def _scene(random: Random, name: str, kind: str, origin: str, is_chain_older: bool) -> Scene:
    labels = {"tier": random.choice("ab"), "mesh": random.choice(["yes", "no"])}
    first = _workload(random, kind, name, labels)
    second = copy.deepcopy(first)
    # A Job's template is immutable, so most files leave it as it is.
    if random.random() < (0.2 if kind in ("Job", "IndexedJob") else 0.8):
        template_of(second).update(template_of(_workload(random, kind, name, labels)))
    # For a file with no change at all kubectl sends nothing, but the plugin tries the update.
    second["metadata"]["annotations"] = {"release": "2"}
    scene = Scene(
        kind,
        name,
        origin,
        live=None if origin == "install" else first,
        file=None if origin == "live" else second,
    )
    if kind == "Deployment" and random.random() < 0.3 and (scene.file or not is_chain_older):
        _metadata(template_of(scene.object), "annotations")[MAY_LOOP] = "yes"
    return scene


def _workload(random: Random, kind: str, name: str, labels: dict) -> dict:
    def some(**fields) -> dict:
        return {key: value for key, value in fields.items() if random.random() < 0.4}

    app = some(
        env=[{"name": key, "value": "0"} for key in random.sample("ABC", 2)],
        resources={"limits": {"cpu": random.choice(["0.5", "1"]), "memory": "64Mi"}},
        ports=[{"containerPort": 8080}],
        securityContext={"readOnlyRootFilesystem": True},
        image=f"registry.example.com/app:{random.choice(['2', 'latest'])}",
    )
    pod = some(
        annotations={random.choice("xy"): "0"},
        securityContext={"runAsUser": 1000, "runAsNonRoot": True},
        initContainers=[container("setup")],
        tolerations=[{"key": "spot", "operator": "Exists"}],
        volumes=[{"name": "scratch", "emptyDir": {}}],
        nodeSelector={"kubernetes.io/os": "linux"},
        automountServiceAccountToken=False,
    )
    spec = {
        "StatefulSet": {"serviceName": "peers"},
        "IndexedJob": {"completionMode": "Indexed", "completions": 1},
    }.get(kind, {})
    obj = workload(
        kind.removeprefix("Indexed"),
        name,
        pod={"app": app, "labels": labels, **pod},
        metadata={"labels": dict(labels)},
        **spec,
    )
    if kind == "CronJob":
        obj["spec"]["schedule"] = "0 0 1 1 *"
        obj["spec"]["jobTemplate"]["metadata"] = {"labels": dict(labels)}
    return obj


# Webhooks


def _hook(random: Random, number: int, is_down: bool) -> Hook:
    pick = random.choice
    steps = pick([["pod"]] * 5 + [["between"], ["workload"], ["workload", "between"], [*RESOURCES]])
    both = ["CREATE", "UPDATE"]
    operations = pick([["CREATE"], both] if "pod" in steps else [["CREATE"], ["UPDATE"], both])
    without_owner = pick([None] * 8 + ["deny", "deny", "stall"]) if steps == ["pod"] else None
    fields = {"failurePolicy": pick(["Fail", "Ignore"])}
    if without_owner == "stall":
        fields = {"failurePolicy": "Ignore", "timeoutSeconds": 3}
    if is_down and fields["failurePolicy"] == "Fail" and "pod" in steps:
        operations = ["CREATE"]  # The test must be able to take a pod from its Job.
    is_mutating = random.random() < 0.75 or without_owner == "stall"
    if is_mutating:
        fields["reinvocationPolicy"] = pick(["Never", "IfNeeded"])
    if is_down or random.random() < 0.4:
        fields |= pick(_SELECTORS)
    # Kueue and OpenTelemetry have the same name, in different configurations.
    name = pick(["mpod.kb.io"] + [f"hook{number}.example.com"] * 4)
    resources = [resource for step in steps for resource in RESOURCES[step]]
    return Hook(
        name, f"chain-{number}", is_mutating, resources, operations, without_owner, is_down, fields
    )


_SELECTORS = (
    {"objectSelector": {"matchLabels": {"mesh": "yes"}}},
    {"objectSelector": {"matchLabels": {"tier": "a"}}},
    {
        "objectSelector": {
            "matchExpressions": [{"key": "mesh", "operator": "NotIn", "values": ["yes"]}]
        }
    },
    {
        "matchConditions": [
            {"name": "tier", "expression": "object.metadata.labels['tier'] == 'b'"},
        ]
    },
)


def behaviour(seed: int, hook: Hook, scene_name: str):
    """What a webhook does to one workload's template or pod. It differs between workloads."""
    random = Random(f"{seed}/{hook.configuration}/{scene_name}")
    return _mutation(random) if hook.is_mutating else _validation(random)


def _metadata(pod: dict, name: str) -> dict:
    return pod["metadata"].setdefault(name, {})


def _app(pod: dict) -> dict:
    return next(each for each in pod["spec"]["containers"] if each["name"] == "app")


def _put(items: list, new: dict, key: str = "name", at: int = 99) -> None:
    old = next((each for each in items if each.get(key) == new[key]), None)
    if old is None:
        items.insert(at, dict(new))
    else:
        old.update(new)


def _mutation(random: Random):
    pick = random.choice
    key, value, variable, at = pick("xy"), pick("12"), pick("AB"), pick([0, 99])
    sidecar, mesh = container(pick(["proxy", "agent"])), pick(["yes", "no"])

    def mark_leader(pod: dict) -> None:
        if pod["metadata"].get("name", "").endswith("-0"):
            _metadata(pod, "labels")[NAME_LABEL] = "leader"

    def add_nonce(pod: dict) -> None:
        _metadata(pod, "annotations").setdefault(RANDOM_ANNOTATION, str(uuid.uuid4()))

    def add(name: str, item: dict, key: str = "name"):
        return lambda pod: _put(pod["spec"].setdefault(name, []), item, key)

    return pick(
        [
            *[lambda pod: None] * 6,
            mark_leader,
            add_nonce,
            lambda pod: _metadata(pod, "annotations").update({key: value}),
            lambda pod: _metadata(pod, "labels").update(mesh=mesh),
            lambda pod: _metadata(pod, "labels").pop("mesh", None),
            lambda pod: pod["spec"]["securityContext"].pop("runAsNonRoot", None),
            lambda pod: pod["spec"]["securityContext"].update(runAsUser=int(value)),
            lambda pod: _app(pod).pop("securityContext", None),
            lambda pod: _app(pod).update(image=f"mirror.example.com/app:{value}"),
            lambda pod: _put(_app(pod).setdefault("env", []), {"name": variable, "value": value}),
            lambda pod: _put(pod["spec"]["containers"], sidecar, at=at),
            add("initContainers", container("certificates")),
            add("volumes", {"name": "cache", "emptyDir": {}}),
            add("tolerations", {"key": "gpu", "operator": "Exists"}, "key"),
        ]
    )


# Everything that a mutation can change, as a report writes it.
MUTATED_PATHS = (
    *(f"metadata.labels.{key}" for key in ("mesh", NAME_LABEL)),
    *(f"metadata.annotations.{key}" for key in ("x", "y", RANDOM_ANNOTATION)),
    *(f"spec.securityContext.{key}" for key in ("runAsNonRoot", "runAsUser")),
    *(f"spec.containers[app].{key}" for key in ("securityContext", "image", "env[A]", "env[B]")),
    "spec.containers[proxy].name",
    "spec.containers[agent].name",
    "spec.initContainers[certificates].name",
    "spec.volumes[cache].name",
)


def _validation(random: Random):
    is_allowed = random.choice(
        [
            *[lambda pod: True] * 6,
            lambda pod: len(pod["spec"]["containers"]) == 1,
            lambda pod: pod["spec"]["securityContext"].get("runAsNonRoot"),
            lambda pod: _metadata(pod, "labels").get("mesh") == "yes",
            lambda pod: _app(pod)["image"].startswith("registry."),
        ]
    )

    def validate(pod: dict) -> None:
        if not is_allowed(copy.deepcopy(pod)):
            raise Deny("against the rules")

    return validate
