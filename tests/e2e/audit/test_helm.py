"""The post-renderer, under real Helm."""

import json
import os

import pytest

from tests.builders import deployment, manifest, stream
from tests.e2e.audit.packs import ROOT
from tests.e2e.mutators import inject_agent
from tests.sandbox import tools
from tests.sandbox.commands import run

PLUGIN = ROOT / "deploy" / "helm" / "secaudit"


@pytest.fixture(params=[3, 4])
def helm(request, secaudit, cluster, namespace, tmp_path):
    """Run Helm on a chart. The kubeconfig's current context is one that does not exist."""
    program = tools.tool("helm", f"kubernetes-helm={request.param}")
    kubeconfig = json.loads(cluster.kubectl("config", "view", "--raw", "-o", "json").out)
    context, kubeconfig["current-context"] = kubeconfig["current-context"], "elsewhere"
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    os.chmod(tmp_path / "kubeconfig", 0o600)
    environment = secaudit.environment(tmp_path / "kubeconfig", {"HOME": tmp_path})
    if request.param == 4:
        assert run([program, "plugin", "install", PLUGIN], env=environment).code == 0
    renderer = "secaudit" if request.param == 4 else PLUGIN / "post-renderer.sh"

    chart = tmp_path / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("apiVersion: v2\nname: web\nversion: 1.0.0\n")
    web = deployment(app={"image": "registry.example.com/app:{{ .Values.tag }}"}, replicas=0)
    abroad = manifest("v1", "ConfigMap", namespace, metadata={"namespace": "default"})
    (chart / "templates" / "web.yaml").write_text(stream(web, abroad))

    def upgrade(tag, *arguments, **variables):
        target = ["-n", namespace, "--kube-context", context, "--set", f"tag={tag}"]
        gate = ["--post-renderer", renderer, *(f"--post-renderer-args={a}" for a in arguments)]
        command = [program, "upgrade", "--install", "web", chart, *target, *gate]
        return run(command, env=environment | variables)

    upgrade.context = context
    return upgrade


def release_state(cluster, namespace):
    web = cluster.get(f"/apis/apps/v1/namespaces/{namespace}/deployments/web")
    revisions = cluster.items(f"/api/v1/namespaces/{namespace}/secrets")
    return web["spec"]["template"]["spec"]["containers"][0]["image"], len(revisions)


@pytest.mark.slow
def test_a_failing_upgrade_leaves_the_release_unchanged(helm, cluster, namespace, webhooks):
    assert helm(1, "-n", namespace, f"--kube-context={helm.context}").code == 0
    assert release_state(cluster, namespace) == ("registry.example.com/app:1", 1)

    webhooks.mutating("injector", inject_agent)
    blocked = helm(2, HELM_NAMESPACE=namespace, HELM_KUBECONTEXT=helm.context)
    assert blocked.code != 0
    assert "baseline/privileged" in blocked.err
    assert "injector.example.com" in blocked.err
    assert release_state(cluster, namespace) == ("registry.example.com/app:1", 1)


@pytest.mark.slow
def test_the_namespace_must_be_given(helm, tmp_path):
    report = tmp_path / "report.txt"
    assert helm(1, f"--context={helm.context}", SECAUDIT_REPORT=str(report)).code != 0
    assert "needs the release's namespace" in report.read_text()
