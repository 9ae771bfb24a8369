import pytest

from kubectl_secaudit.exception_files.globs import matches
from kubectl_secaudit.exception_files.path_globs import path_glob
from tests.paths import parse


@pytest.mark.parametrize(
    ("path", "glob"),
    [
        ("spec.containers[app].env[A]", "spec.*[*].env[A]"),
        ("spec.initContainers[app].env[A].value", "spec.*[*].env[A].*"),
        ('spec.containers[app].volumeMounts["/a"]', 'spec.*[*].volumeMounts["/a"]'),
        ("spec.containers[app].resources.limits.cpu", "spec.*[*].resources*"),
        ("spec.containers[app].startupProbe.httpGet", "spec.*[*].*Probe*"),
        ("spec.containers[a].securityContext.runAsUser", "spec.*[*].securityContext.runAsUser*"),
        ("spec.securityContext.seccompProfile.type", "spec.securityContext.seccompProfile*"),
        ("spec.volumes[a]", "spec.volumes[a]"),
        ("spec.volumes[a].hostPath", "spec.volumes[a].hostPath*"),
        ("spec.tolerations[#2]", "spec.tolerations*"),
        ("spec.nodeSelector", "spec.nodeSelector*"),
        ("metadata.finalizers", "metadata.finalizers*"),
        ("metadata.labels.owner", "metadata.labels.owner"),
        ('metadata.labels["linkerd.io/inject"]', 'metadata.labels["linkerd.io/*"]'),
        ('metadata.labels["app.kubernetes.io/name"]', 'metadata.labels["app.kubernetes.io/name"]'),
    ],
)
def test_a_glob_fits_its_own_path(path, glob):
    assert path_glob(parse(path)) == glob
    assert matches(glob, path)
