"""A recorded file accepts an injector as it is today, in `diff` and in `audit`."""

import pytest
import yaml

from tests.builders import container, deployment, validating_policy
from tests.e2e.audit.packs import pack_flags, python_pack
from tests.exception_files.injected import HARDENED, HARMFUL, HARMLESS, mesh, setting

POD_SECURITY = ["--policy-pack=baseline", "--policy-pack=restricted"]
ALL_CONTAINERS = "(object.spec.containers + object.spec.?initContainers.orValue([]))"


def hardened(name="web", **options):
    return deployment(name, app={"securityContext": HARDENED}, **options)


def secrets(pod, _request):
    agent = container("secrets", securityContext=HARDENED)
    pod["spec"].setdefault("initContainers", []).append(agent)
    pod["spec"]["containers"][0].setdefault("env", []).append({"name": "SECRETS", "value": "/s"})


class Scene:
    """A mesh, which the test upgrades by setting `change`."""

    def __init__(self, secaudit, namespace, webhooks, file):
        self.secaudit, self.namespace, self.file = secaudit, namespace, file
        self.change = HARMLESS["nothing"]
        webhooks.mutating("mesh", self._inject)

    def _inject(self, pod, _request):
        mesh(pod)
        self.change(pod)

    def run(self, command, *flags, objects=None):
        targets = ["-f-"] if objects else []
        arguments = (command, "-n", self.namespace, "-ojson", *targets, *flags)
        result = self.secaudit.in_process(*arguments, stdin=objects)
        assert result.code in (0, 1), result
        return result

    def record(self, *arguments, **options):
        self.run(*arguments, f"--write-exceptions={self.file}", **options)
        return yaml.safe_load(self.file.read_text())["exceptions"]

    def passes(self, command, *flags, **options):
        flags += ("--fail-on=low",) if command == "diff" else ()
        return self.run(command, *flags, f"--exceptions={self.file}", **options).code == 0


@pytest.fixture
def scene(secaudit, namespace, webhooks, tmp_path):
    return Scene(secaudit, namespace, webhooks, tmp_path / "exceptions.yaml")


@pytest.mark.parametrize(
    ("recorder", "checker"), [("all", "off"), pytest.param("off", "all", marks=pytest.mark.slow)]
)
def test_a_file_holds_with_or_without_replay(scene, webhooks, recorder, checker):
    webhooks.mutating("secrets", secrets)
    packs = [*POD_SECURITY, "--policy-pack=admission"]
    entries = scene.record("audit", *packs, f"--replay={recorder}", objects=[hardened()])
    assert not any("workload" in each for each in entries)
    new = [hardened("new")]
    assert scene.passes("diff", f"--replay={checker}", objects=new)
    assert scene.passes("audit", *packs, f"--replay={checker}", objects=new)
    scene.change = HARMFUL["privileged"]
    assert not scene.passes("diff", f"--replay={checker}", objects=new)
    assert not scene.passes("audit", *packs, f"--replay={checker}", objects=new)


@pytest.mark.slow
def test_every_later_version_of_the_injector(scene):
    scene.record("audit", *POD_SECURITY, "--policy-pack=admission", objects=[hardened()])
    new = [hardened("new")]
    results = {}
    for name, scene.change in {**HARMLESS, **HARMFUL}.items():
        results[name] = (
            scene.passes("diff", objects=new),
            scene.passes("audit", *POD_SECURITY, objects=new),
        )
    assert results == {name: (name in HARMLESS,) * 2 for name in results}


def test_the_same_container_in_a_template_is_not_covered(scene, webhooks):
    scene.record("audit", *POD_SECURITY, objects=[hardened()])
    webhooks.clear()
    written = hardened()
    mesh(written["spec"]["template"])
    result = scene.run("audit", *POD_SECURITY, f"--exceptions={scene.file}", objects=[written])
    assert (result.code, result.json["summary"]["excepted"]) == (1, 0)


@pytest.mark.slow
def test_a_violation_that_a_removal_causes_is_not_covered(scene):
    scene.record("audit", *POD_SECURITY, objects=[hardened()])
    inheriting = [hardened(securityContext={"runAsNonRoot": True})]
    assert scene.passes("audit", *POD_SECURITY, objects=inheriting)
    scene.change = lambda pod: pod["spec"]["securityContext"].clear()
    assert not scene.passes("audit", *POD_SECURITY, objects=inheriting)


@pytest.mark.slow
def test_a_cel_policy_is_accepted_for_the_container_that_breaks_it(scene, tmp_path):
    def policy(name, rule):
        message = f"'Pod ' + object.metadata.name + ' breaks {name}'"
        return validating_policy(name, f"{ALL_CONTAINERS}.all(c, {rule})", message=message)

    scratch = "!has(object.spec.volumes) || object.spec.volumes.all(v, !has(v.emptyDir))"
    pack = pack_flags(
        tmp_path,
        policy("no-arguments", "!has(c.args)"),
        policy("no-terminal", "!has(c.tty)"),
        validating_policy("no-scratch", scratch),
    )
    scene.change = with_arguments = setting("mesh-init", args=["a"])
    entries = scene.record("audit", *pack, objects=[hardened(), hardened("api")])
    assert [(each["check"], each.get("container") or each["path"]) for each in entries] == [
        ("team/no-arguments", "mesh-init"),
        ("team/no-scratch", "spec.volumes[identity]"),
    ]
    assert scene.passes("audit", *pack, objects=[hardened("new")])
    assert not scene.passes("audit", *pack, objects=[deployment(app={"args": ["a"]})])
    for later in (
        setting("mesh-proxy", args=["a"]),
        setting("mesh-init", tty=True),
        setting("app", args=["a"]),
        HARMFUL["another registry"],
    ):
        scene.change = lambda pod, later=later: (with_arguments(pod), later(pod))
        assert not scene.passes("audit", *pack, objects=[hardened()])


@pytest.mark.slow
def test_a_pulumi_policy_is_accepted_for_the_container_that_breaks_it(scene, tmp_path):
    code = """
        def own_registry(args, report):
            for each in args.props["spec"].get("containers", []):
                if not each["image"].startswith("registry.example.com/"):
                    report(f"{args.name} runs {each['image']}")
    """
    pack = python_pack(tmp_path, "on_resources('registry', own_registry)", code=code)
    (entry,) = scene.record("audit", *pack, objects=[hardened()])
    assert (entry["container"], entry["message"]) == (
        "mesh-proxy",
        "* runs mesh.example.com/proxy*",
    )
    scene.change = setting("mesh-proxy", image="mesh.example.com/proxy:2")
    assert scene.passes("audit", *pack, objects=[hardened("new")])
    scene.change = setting("mesh-proxy", image="mesh.example.com/proxy-2:2")
    assert not scene.passes("audit", *pack, objects=[hardened()])


@pytest.mark.slow
def test_no_running_pod_hides_behind_its_siblings(scene, cluster, namespace):
    scene.record("audit", *POD_SECURITY, "--policy-pack=admission", objects=[hardened()])
    cluster.apply(hardened(replicas=3), namespace)
    pods = cluster.pods(namespace, "app=web", at_least=3)
    assert scene.passes("diff", "--running")
    assert scene.passes("audit", "--running", *POD_SECURITY)
    last = max(each["metadata"]["name"] for each in pods)
    image = [{"op": "replace", "path": "/spec/initContainers/0/image", "value": "other.io/init"}]
    cluster.patch(f"/api/v1/namespaces/{namespace}/pods/{last}", image, type="json")
    assert not scene.passes("diff", "--running")
    assert not scene.passes("audit", "--running", *POD_SECURITY)
