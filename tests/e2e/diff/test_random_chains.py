"""In random chains of webhooks, replay never contradicts the server's audit log."""

import copy
import json
import random
import uuid

import jsonpatch
import pytest

from kubectl_secaudit.model import field_path
from tests.builders import UNCONFINED, container, deployment
from tests.e2e.mutators import annotate, innocent, label, strip
from tests.paths import parse

HOOKS, WORKLOADS = 7, 40


def inject(name):
    def mutate(pod, _request):
        if name not in [each["name"] for each in pod["spec"]["containers"]]:
            pod["spec"]["containers"].insert(0, container(name))

    return mutate


def set_env(name, value):
    def mutate(pod, _request):
        app = next(each for each in pod["spec"]["containers"] if each["name"] == "app")
        env = app.setdefault("env", [])
        variable = next((each for each in env if each["name"] == name), None)
        variable.update(value=value) if variable else env.append({"name": name, "value": value})

    return mutate


def run_as(user):
    return lambda pod, _: pod["spec"]["securityContext"].update(runAsUser=user)


def random_action(generator):
    pick = generator.choice
    return pick(
        [
            innocent,
            annotate(pick("xy"), pick("12")),
            annotate(pick("xy"), pick("12")),
            lambda pod, request: annotate("y", str(uuid.uuid4()))(pod, request),
            label("mesh", pick(["yes", "no"])),
            lambda pod, _: pod["metadata"]["labels"].pop("mesh", None),
            strip("securityContext", pick(["appArmorProfile", "runAsUser"])),
            run_as(pick([1, 2])),
            inject(pick(["proxy", "agent"])),
            set_env(pick("AB"), pick("12")),
        ]
    )


def logged_steps(cluster, namespace):
    """From the audit log, each workload's pod as sent and its webhooks' patches in order."""
    steps = {}
    for line in cluster.audit_log.read_text().splitlines():
        event = json.loads(line) if namespace in line and line.endswith("}") else {}
        sent = event.get("requestObject") or {}
        if sent.get("kind") == "Pod" and event["stage"] == "ResponseComplete":
            annotations = event.get("annotations", {})
            keys = [key for key in annotations if key.startswith("patch.webhook.")]
            keys.sort(key=lambda key: [int(word) for word in key.split("_")[1::2]])
            patches = [json.loads(annotations[key]) for key in keys]
            steps[sent["metadata"]["labels"]["app"]] = patches
    return steps


def true_author(patches, inputs, path):
    """The last webhook whose logged patch changed the path, in the pod that it was sent."""
    author = None
    is_container = path[1] == "containers" and len(path) == 3
    for logged, before in zip(patches, inputs, strict=True):
        after = jsonpatch.apply_patch(before, logged["patch"])
        was, now = field_path.value_at(before, path), field_path.value_at(after, path)
        if was != now and (was is field_path.ABSENT or not is_container):
            author = logged["webhook"]
    return author


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 7))
def test_replay_gives_no_wrong_name(cluster, namespace, webhooks, diff, seed):
    generator = random.Random(seed)
    actions = {f"w{n}": [random_action(generator) for _ in range(HOOKS)] for n in range(WORKLOADS)}
    down = generator.randrange(HOOKS)
    inputs = {name: [] for name in actions}
    for index in range(HOOKS):
        options = {"reinvocationPolicy": generator.choice(["Never", "IfNeeded"])}
        if generator.random() < 0.3:
            options["objectSelector"] = {"matchLabels": {"mesh": "yes"}}
        if index == down:
            options |= {"down": True, "failurePolicy": "Ignore"}

        def act(pod, request, index=index):
            name, before = pod["metadata"]["labels"]["app"], copy.deepcopy(pod)
            actions[name][index](pod, request)
            # Only the server's own calls carry managedFields.
            if pod != before and "managedFields" in pod["metadata"]:
                inputs[name].append(before)

        webhooks.mutating(f"hook{index}", act, **options)
    context = {**UNCONFINED, "runAsUser": 1}
    workloads = [
        deployment(name, securityContext=context, labels={"mesh": generator.choice(["yes", "no"])})
        for name in actions
    ]
    report = diff(*workloads, "--replay=all").json
    steps = cluster.wait_for(
        lambda: len(found := logged_steps(cluster, namespace)) == WORKLOADS and found
    )

    named = total = 0
    for workload in report["workloads"]:
        name = workload["name"]
        for change in workload["changes"]:
            # A webhook that is down makes the plugin try each pod again.
            last_try = inputs[name][-len(steps[name]) :]
            author = true_author(steps[name], last_try, parse(change["path"]))
            source = change["source"]
            total += 1
            named += source["name"] is not None
            assert author in ([source["name"]] if source["name"] else source["candidates"]), (
                name,
                change,
            )
    print(f"seed {seed}: replay named {named} of {total} changes")
    assert named > total * 0.7
