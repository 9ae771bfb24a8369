import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_secaudit.diff.compare import MOST_LISTED_MOVES, compare
from kubectl_secaudit.diff.severity import rate
from kubectl_secaudit.model.field_path import render

A, B, C = ({"key": key, "operator": "Exists"} for key in "abc")


def pod(app=None, metadata=None, **spec):
    return {
        "metadata": metadata or {},
        "spec": {"containers": [{"name": "app", **(app or {})}], **spec},
    }


def env(*names):
    return {"env": [{"name": name, "value": str(index)} for index, name in enumerate(names)]}


def secured(**settings):
    return {"securityContext": settings}


def mounted(**options):
    return {"volumeMounts": [{"name": "data", "mountPath": "/data", **options}]}


APP = "spec.containers[app]"
CASES = [
    (pod(hostPID=False), pod(), []),
    (
        pod({"livenessProbe": {"timeoutSeconds": 9}}),
        pod({"livenessProbe": {"timeoutSeconds": 1}}),
        [f"medium changed {APP}.livenessProbe.timeoutSeconds"],
    ),
    (pod(env("A")), pod(env("A", "A")), [f"medium added {APP}.env[A#2]"]),
    (
        pod(volumes=[{"name": "v", "persistentVolumeClaim": {"readOnly": True}}]),
        pod(volumes=[{"name": "v"}]),
        ["high removed spec.volumes[v].persistentVolumeClaim"],
    ),
    (
        pod({"lifecycle": {"preStop": {"httpGet": {"port": 80, "host": "a"}}}}),
        pod({"lifecycle": {"preStop": {"httpGet": {"port": 15020}}}}),
        [
            f"low removed {APP}.lifecycle.preStop.httpGet.host",
            f"low changed {APP}.lifecycle.preStop.httpGet.port",
        ],
    ),
    (
        pod({"resources": {"limits": {"cpu": "1000m"}}}),
        pod({"resources": {"limits": {"cpu": "1"}}}),
        [],
    ),
    (pod(tolerations=[A, B]), pod(tolerations=[B, A]), []),
    (pod(tolerations=[A, B, C]), pod(tolerations=[B, C]), ["medium removed spec.tolerations[#0]"]),
    (pod(tolerations=[A]), pod(tolerations=[C, A]), ["low added spec.tolerations[#0]"]),
    (pod(tolerations=[A, B]), pod(tolerations=[A, C]), ["low changed spec.tolerations[#1].key"]),
    (pod(tolerations=[A]), pod(), ["medium removed spec.tolerations"]),
    (
        pod(nodeSelector={"a": ""}),
        pod(nodeSelector={"b": ""}),
        ["low added spec.nodeSelector.b", "medium removed spec.nodeSelector.a"],
    ),
    (
        pod(metadata={"annotations": {"example.com/team": "a", "__b": "c"}}),
        pod(),
        [
            'medium removed metadata.annotations["example.com/team"]',
            "medium removed metadata.annotations.__b",
        ],
    ),
    (pod(env("A", "A")), pod(env("A")), [f"medium removed {APP}.env[A#2]"]),
    (
        pod({"ports": [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}]}),
        pod({"ports": [{"containerPort": 53}]}),
        [f"medium removed {APP}.ports[53/UDP]"],
    ),
    (pod({"args": ["a", "b"]}), pod({"args": ["b"]}), [f"medium removed {APP}.args[#0]"]),
    (pod({"image": "a"}), pod({"image": "b"}), [f"low changed {APP}.image"]),
    (pod(dnsPolicy="Default"), pod(dnsPolicy="ClusterFirst"), ["medium changed spec.dnsPolicy"]),
    (
        pod(secured(privileged=False, runAsUser=1)),
        pod(),
        [
            f"high removed {APP}.securityContext.privileged",
            f"high removed {APP}.securityContext.runAsUser",
        ],
    ),
    (pod(), pod(secured(runAsNonRoot=True)), [f"low added {APP}.securityContext.runAsNonRoot"]),
    (pod(), pod(secured(privileged=True)), [f"high added {APP}.securityContext.privileged"]),
    (
        pod(),
        pod(secured(capabilities={"drop": ["ALL"]})),
        [f"low added {APP}.securityContext.capabilities"],
    ),
    (
        pod(),
        pod(secured(capabilities={"add": ["BPF"]})),
        [f"high added {APP}.securityContext.capabilities"],
    ),
    (pod(), pod(hostNetwork=True), ["high added spec.hostNetwork"]),
    (
        pod(**secured(runAsUser=1)),
        pod(secured(runAsUser=2), **secured(runAsUser=1)),
        [f"high added {APP}.securityContext.runAsUser"],
    ),
    (pod(hostUsers=False), pod(), ["high removed spec.hostUsers"]),
    (pod(runtimeClassName="a"), pod(runtimeClassName="b"), ["high changed spec.runtimeClassName"]),
    (
        pod(mounted(readOnly=True)),
        pod(mounted()),
        [f'high removed {APP}.volumeMounts["/data"].readOnly'],
    ),
    (pod(mounted(readOnly=True)), pod(), [f"high removed {APP}.volumeMounts"]),
    (pod(mounted()), pod(), [f"medium removed {APP}.volumeMounts"]),
    (
        pod(),
        pod(initContainers=[{"name": "agent", **secured(privileged=True)}]),
        ["low added spec.initContainers"],
    ),
]


@pytest.mark.parametrize(("written", "admitted", "expected"), CASES)
def test_paths_and_severities(written, admitted, expected):
    found = [
        f"{rate(d, written, admitted).severity} {d.op} {render(d.path)}"
        for d in compare(written, admitted)
    ]
    assert sorted(found) == sorted(expected)


words = st.lists(st.sampled_from("abcd"), min_size=1, max_size=6)


@given(words, words)
def test_arguments_differ_exactly_when_a_difference_is_found(old, new):
    assert bool(compare(pod({"args": old}), pod({"args": new}))) == (old != new)


@given(words, words)
def test_unordered_items_differ_exactly_when_their_sets_do(old, new):
    before, after = (pod(secured(capabilities={"drop": names})) for names in (old, new))
    assert bool(compare(before, after)) == (set(old) != set(new))


def test_lists_are_keyed_at_every_depth_and_the_pods_stay_as_they_are():
    def both():
        sidecar = {"name": "agent"}
        return pod(env("A", "B")), pod(containers=[sidecar, {"name": "app", **env("B", "A")}])

    before, after = both()
    assert sorted(f"{each.op} {render(each.path)}" for each in compare(before, after)) == [
        "added spec.containers[agent]",
        "changed spec.containers[app].env[A].value",
        "changed spec.containers[app].env[B].value",
        "moved spec.containers[app].env[A]",
    ]
    assert (before, after) == both()


def test_equal_pods_do_not_need_deepdiff(monkeypatch):
    monkeypatch.setitem(sys.modules, "deepdiff", None)
    assert compare(pod(env("A")), pod(env("A"))) == []


def variables(numbers):
    return pod({"env": [{"name": f"V{number}", "value": "x"} for number in numbers]})


@pytest.mark.parametrize("count", [1, MOST_LISTED_MOVES])
def test_a_few_moved_items_each_have_their_own_change(count):
    last = list(range(20, 20 * count + 1, 20))
    order = [number for number in range(800) if number not in last] + last
    found = compare(variables(range(800)), variables(order))
    assert [(render(c.path), c.op, c.before) for c in found] == [
        (f"{APP}.env[V{number}]", "moved", number) for number in last
    ]


@pytest.mark.parametrize("order", [[*range(100, 800), *range(100)], [*range(799, -1, -1)]])
def test_many_moved_items_are_one_change_of_the_list(order):
    written, admitted = variables(range(800)), variables([*order, 800])
    added, moved = compare(written, admitted)
    assert (added.op, render(moved.path), moved.op) == ("added", f"{APP}.env", "moved")
    assert (moved.before, moved.after) == ([f"V{n}" for n in range(800)], [f"V{n}" for n in order])
    assert rate(moved, written, admitted).severity == "low"


def test_many_moved_init_containers_are_one_medium_change():
    containers = [{"name": f"step-{number}"} for number in range(20)]
    written, admitted = pod(initContainers=containers), pod(initContainers=containers[::-1])
    (moved,) = compare(written, admitted)
    assert render(moved.path) == "spec.initContainers"
    assert rate(moved, written, admitted).severity == "medium"
