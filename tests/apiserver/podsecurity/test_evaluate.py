import re

import pytest
import yaml

from kubectl_secaudit.apiserver.podsecurity.evaluate import checks, evaluate, parse_version
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.field_path import render

APP = "spec.containers[app]"
SECURITY = f"{APP}.securityContext"
HARDENED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}
APPARMOR = "container.apparmor.security.beta.kubernetes.io/app"
SECCOMP = "container.seccomp.security.alpha.kubernetes.io/app"


def pod(app=None, security=None, annotations=None, **spec):
    container = {"name": "app", "securityContext": HARDENED | (security or {}), **(app or {})}
    return {"metadata": {"annotations": annotations}, "spec": {"containers": [container], **spec}}


def secured(**security):
    return pod(security=security)


def sysctl(name):
    return pod(securityContext={"sysctls": [{"name": name, "value": "1"}]})


def failed(subject, level="restricted", minor=None):
    version = None if minor is None else (1, minor)
    return [failure.check for failure in evaluate(subject, level, version)]


# fmt: off
BASELINE_FAILURES = [
    (secured(appArmorProfile={"type": "Unconfined"}), "appArmorProfile",
     f"{SECURITY}.appArmorProfile.type",
     'container "app" must not set appArmorProfile.type to "Unconfined"'),
    (pod(annotations={APPARMOR: "unconfined"}), "appArmorProfile",
     f'metadata.annotations["{APPARMOR}"]',
     f'pod must not set the annotation {APPARMOR} to "unconfined"'),
    (secured(capabilities={"add": ["SYS_ADMIN", "CHOWN", "NET_RAW"]}), "capabilities_baseline",
     f"{SECURITY}.capabilities.add",
     'container "app" must not add the capability "NET_RAW" or "SYS_ADMIN"'),
    (pod(hostPID=True, hostIPC=False), "hostNamespaces",
     "spec.hostPID", "pod must not set hostPID to true"),
    (pod(volumes=[{"name": "root", "hostPath": {}}]), "hostPathVolumes",
     "spec.volumes[root].hostPath", 'volume "root" must not be of type hostPath'),
    (pod({"ports": [{"containerPort": 80, "hostPort": 8080}]}), "hostPorts",
     f"{APP}.ports[80/TCP].hostPort", 'container "app" must not use host port 8080'),
    (pod({"lifecycle": {"preStop": {"httpGet": {"host": "db"}}}}), "hostProbesAndHostLifecycle",
     f"{APP}.lifecycle.preStop.httpGet.host",
     'container "app" must not set lifecycle.preStop.httpGet.host to "db"'),
    (pod(ephemeralContainers=[{"name": "sh", "securityContext": {"privileged": True}}]),
     "privileged", "spec.ephemeralContainers[sh].securityContext.privileged",
     'container "sh" must not set privileged to true'),
    (secured(procMount="Unmasked"), "procMount",
     f"{SECURITY}.procMount", 'container "app" must not set procMount to "Unmasked"'),
    (pod(securityContext={"seLinuxOptions": {"type": "spc_t", "level": "s0"}}), "seLinuxOptions",
     "spec.securityContext.seLinuxOptions.type", 'pod must not set seLinuxOptions.type to "spc_t"'),
    (secured(seccompProfile={"type": "Unconfined"}), "seccompProfile_baseline",
     f"{SECURITY}.seccompProfile.type",
     'container "app" must not set seccompProfile.type to "Unconfined"'),
    (sysctl("kernel.msgmax"), "sysctls",
     "spec.securityContext.sysctls[#0]", 'pod must not set the sysctl "kernel.msgmax"'),
    (secured(windowsOptions={"hostProcess": True}), "windowsHostProcess",
     f"{SECURITY}.windowsOptions.hostProcess",
     'container "app" must not set windowsOptions.hostProcess to true'),
]
RESTRICTED_FAILURES = [
    (secured(allowPrivilegeEscalation=None), "allowPrivilegeEscalation",
     f"{SECURITY}.allowPrivilegeEscalation",
     'container "app" must set allowPrivilegeEscalation to false'),
    (secured(capabilities={"drop": ["all"]}), "capabilities_restricted",
     f"{SECURITY}.capabilities.drop", 'container "app" must drop the capability "ALL"'),
    (secured(capabilities={"drop": ["ALL"], "add": ["CHOWN"]}), "capabilities_restricted",
     f"{SECURITY}.capabilities.add", 'container "app" must not add the capability "CHOWN"'),
    (pod(security={"procMount": "Unmasked"}, hostUsers=False), "procMount_restricted",
     f"{SECURITY}.procMount", 'container "app" must not set procMount to "Unmasked"'),
    (pod(volumes=[{"name": "root", "hostPath": {}}]), "restrictedVolumes",
     "spec.volumes[root].hostPath", 'volume "root" must not be of type hostPath'),
    (secured(runAsNonRoot=None), "runAsNonRoot",
     f"{SECURITY}.runAsNonRoot", 'container "app" or the pod must set runAsNonRoot to true'),
    (pod(securityContext={"runAsNonRoot": False}), "runAsNonRoot",
     "spec.securityContext.runAsNonRoot", "pod must not set runAsNonRoot to false"),
    (secured(runAsUser=0), "runAsUser",
     f"{SECURITY}.runAsUser", 'container "app" must not set runAsUser to 0'),
    (secured(seccompProfile=None), "seccompProfile_restricted", f"{SECURITY}.seccompProfile.type",
     'container "app" or the pod must set seccompProfile.type to "RuntimeDefault" or "Localhost"'),
]
# fmt: on


@pytest.mark.parametrize(
    ("level", "subject", "check", "path", "message"),
    [("baseline", *row) for row in BASELINE_FAILURES]
    + [("restricted", *row) for row in RESTRICTED_FAILURES],
)
def test_a_failure_names_its_check_field_and_fault(level, subject, check, path, message):
    (failure,) = evaluate(subject, level, None)
    assert (failure.check, render(failure.path), failure.message) == (check, path, message)


def test_every_check_has_a_row_above():
    every = {check.id for level in ("baseline", "restricted") for check in checks(level, None)}
    assert {row[1] for row in BASELINE_FAILURES + RESTRICTED_FAILURES} == every


def windows(**security):
    return pod(security=security, os={"name": "windows"})


@pytest.mark.parametrize(
    ("subject", "level", "minor", "before", "after"),
    [
        (secured(allowPrivilegeEscalation=True), "restricted", 8, [], ["allowPrivilegeEscalation"]),
        (pod(annotations={SECCOMP: "unconfined"}), "baseline", 19, ["seccompProfile_baseline"], []),
        (secured(seccompProfile=None), "restricted", 19, [], ["seccompProfile_restricted"]),
        (secured(capabilities=None), "restricted", 22, [], ["capabilities_restricted"]),
        (secured(runAsUser=0), "restricted", 23, [], ["runAsUser"]),
        (windows(capabilities=None), "restricted", 25, ["capabilities_restricted"], []),
        (windows(seccompProfile=None), "restricted", 25, ["seccompProfile_restricted"], []),
        (sysctl("net.ipv4.ip_local_reserved_ports"), "baseline", 27, ["sysctls"], []),
        (sysctl("net.ipv4.tcp_keepalive_time"), "baseline", 29, ["sysctls"], []),
        (
            secured(seLinuxOptions={"type": "container_engine_t"}),
            "baseline",
            31,
            ["seLinuxOptions"],
            [],
        ),
        (sysctl("net.ipv4.tcp_rmem"), "baseline", 32, ["sysctls"], []),
        (
            pod({"startupProbe": {"tcpSocket": {"host": "a"}}}),
            "baseline",
            34,
            [],
            ["hostProbesAndHostLifecycle"],
        ),
        (
            pod(security={"procMount": "Unmasked"}, hostUsers=False),
            "baseline",
            35,
            ["procMount"],
            [],
        ),
        (pod(security={"runAsUser": 0}, hostUsers=False), "restricted", 35, ["runAsUser"], []),
        (
            pod(security={"runAsNonRoot": False}, hostUsers=False),
            "restricted",
            35,
            ["runAsNonRoot"],
            [],
        ),
        (sysctl("net.ipv4.tcp_notsent_lowat"), "baseline", 37, ["sysctls"], []),
    ],
)
def test_a_check_changes_at_its_version(subject, level, minor, before, after):
    assert failed(subject, level, minor - 1) == before
    assert failed(subject, level, minor) == failed(subject, level, 99) == after


def test_a_template_is_judged_as_the_pod_that_the_server_makes_of_it():
    assert failed(pod(volumes=[{"name": "a"}, {"name": "b", "nfs": None}])) == []
    on_host = pod({"ports": [{"containerPort": 80}]}, hostNetwork=True)
    assert failed(on_host) == ["hostNamespaces", "hostPorts"]


def test_a_missing_setting_points_to_the_pods_as_well():
    (failure,) = evaluate(secured(runAsNonRoot=None), "restricted", None)
    assert [render(path) for path in failure.related] == ["spec.securityContext.runAsNonRoot"]


def test_versions_and_levels_are_checked():
    assert (parse_version("latest"), parse_version("v1.30")) == (None, (1, 30))
    for text in ("1.30", "v1.30.1", "v2.0", "v1.030", ""):
        with pytest.raises(InputError, match=r"like v1\.30"):
            parse_version(text)
    with pytest.raises(InputError, match="baseline, restricted"):
        checks("strict", None)


def test_upstreams_fixtures_get_upstreams_results(shared_data):
    paths = sorted((shared_data / "pod-security").glob("*/*/*/*.yaml"))
    assert len(paths) > 300
    for path in paths:
        level, version, expected = path.parts[-4:-1]
        subject = yaml.load(path.read_text(), yaml.CSafeLoader)
        found = {f.check.lower() for f in evaluate(subject, level, parse_version(version))}
        if expected == "pass":
            assert not found, path
            continue
        # A fixture keeps its baseline name where a restricted check has replaced that one.
        named = re.sub(r"\d+$", "", path.stem)
        in_force = checks(level, parse_version(version))
        heirs = {check.id.lower() for check in in_force if (check.replaces or "").lower() == named}
        assert found & {named, *heirs}, path
