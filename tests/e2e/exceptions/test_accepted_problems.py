"""An exception for one reason why a pod will not work hides no other."""

import pytest

from tests.builders import container, deployment, manifest
from tests.e2e.results import only, only_workload


@pytest.fixture(params=["diff", "audit"])
def run(request, secaudit, namespace, tmp_path):
    packs = ["--policy-pack=admission"] if request.param == "audit" else []

    def with_file(flag, *objects):
        words = request.param, *packs, "-n", namespace, "-f", "-", "-o", "json"
        return secaudit.in_process(
            *words, flag, str(tmp_path / "accepted.yaml"), stdin=list(objects)
        )

    return with_file


def test_a_sidecar_that_causes_a_second_problem_fails_again(run, webhooks):
    proxy = container("proxy", ports=[{"containerPort": 80}])
    webhooks.mutating("mesh", lambda pod, _: pod["spec"]["containers"].append(proxy))
    web = deployment(app={"ports": [{"containerPort": 80}]})
    assert run("--write-exceptions", web).code == 1
    assert run("--exceptions", web).code == 0

    proxy["envFrom"] = [{"configMapRef": {"name": "gone"}}]
    result = run("--exceptions", web)
    found = only_workload(result)
    finding = only(found.get("changes") or found["violations"])
    assert result.code == 1
    assert (finding["check"], finding["otherChecks"]) == ("port-conflict", ["config-map-missing"])
    run("--write-exceptions", web)
    assert run("--exceptions", web).code == 0


def test_a_variable_that_was_harmless_fails_once_it_overrides(run, webhooks, tmp_path):
    env = [{"name": "A", "value": "injected"}, {"name": "DB_HOST", "value": "db"}]
    webhooks.mutating("agent", lambda pod, _: pod["spec"]["containers"][0].update(env=env))
    objects = (
        manifest("v1", "ConfigMap", "own", data={"A": "written", "DB_HOST": "db"}),
        deployment(app={"envFrom": [{"configMapRef": {"name": "own"}}]}),
    )
    assert run("--write-exceptions", *objects).code == 1
    assert run("--exceptions", *objects).code == 0
    env[1]["value"] = "elsewhere"
    assert run("--exceptions", *objects).code == 1

    env[1]["value"] = "db"
    (tmp_path / "accepted.yaml").write_text(
        "apiVersion: secaudit.dev/v1alpha1\n"
        "exceptions: [{check: env-from-overridden, reason: One entry covers the whole list.}]"
    )
    assert run("--exceptions", *objects).code == 0
