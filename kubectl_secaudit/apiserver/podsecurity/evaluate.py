"""The Pod Security checks of each level and version, and their evaluation on a pod."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial

from kubectl_secaudit.apiserver.podsecurity import baseline, restricted
from kubectl_secaudit.apiserver.podsecurity.pod import FailedField, PodParts, PodRule
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.field_path import Path
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.wellknown import POD_SECURITY_LABEL_PREFIX

Version = tuple[int, int]

_ENFORCE_LABEL = f"{POD_SECURITY_LABEL_PREFIX}enforce"


@dataclass(frozen=True)
class PodSecurityCheck:
    id: str
    description: str
    # By the minor version from which each applies.
    rules: Mapping[int, PodRule]
    # The baseline check that this stricter one makes redundant.
    replaces: str | None = None


def _unless_windows(rule: PodRule) -> PodRule:
    return lambda pod: () if pod.is_windows else rule(pod)


def _unless_user_namespace(rule: PodRule) -> PodRule:
    return lambda pod: () if pod.has_user_namespace else rule(pod)


_CAPABILITIES = frozenset(
    {
        "AUDIT_WRITE",
        "CHOWN",
        "DAC_OVERRIDE",
        "FOWNER",
        "FSETID",
        "KILL",
        "MKNOD",
        "NET_BIND_SERVICE",
        "SETFCAP",
        "SETGID",
        "SETPCAP",
        "SETUID",
        "SYS_CHROOT",
    }
)
_SELINUX_TYPES_SINCE = {
    "container_t": 0,
    "container_init_t": 0,
    "container_kvm_t": 0,
    "container_engine_t": 31,
}
SAFE_SYSCTLS_SINCE = {
    "kernel.shm_rmid_forced": 0,
    "net.ipv4.ip_local_port_range": 0,
    "net.ipv4.ip_unprivileged_port_start": 0,
    "net.ipv4.ping_group_range": 0,
    "net.ipv4.tcp_syncookies": 0,
    "net.ipv4.ip_local_reserved_ports": 27,
    "net.ipv4.tcp_fin_timeout": 29,
    "net.ipv4.tcp_keepalive_intvl": 29,
    "net.ipv4.tcp_keepalive_probes": 29,
    "net.ipv4.tcp_keepalive_time": 29,
    "net.ipv4.tcp_rmem": 32,
    "net.ipv4.tcp_wmem": 32,
    "net.ipv4.tcp_notsent_lowat": 37,
    "net.ipv4.tcp_slow_start_after_idle": 37,
}


def _rules_by_version(
    rule: Callable[..., Iterable[FailedField]], since: Mapping[str, int]
) -> dict[int, PodRule]:
    """Make one revision of a rule for each version that allowed more values."""
    return {
        minor: partial(rule, allowed={name for name, first in since.items() if first <= minor})
        for minor in since.values()
    }


BASELINE = (
    PodSecurityCheck(
        "appArmorProfile",
        "An AppArmor profile, where one is set, is the runtime's default or a local one.",
        {0: baseline.app_armor_profile},
    ),
    PodSecurityCheck(
        "capabilities_baseline",
        "Containers add no capabilities beyond the usual default set, less NET_RAW.",
        {0: partial(baseline.added_capabilities, allowed=_CAPABILITIES)},
    ),
    PodSecurityCheck(
        "hostNamespaces",
        "The pod does not share the host's network, process or IPC namespace.",
        {0: baseline.host_namespaces},
    ),
    PodSecurityCheck(
        "hostPathVolumes", "No volume is a hostPath.", {0: baseline.host_path_volumes}
    ),
    PodSecurityCheck("hostPorts", "Containers use no host ports.", {0: baseline.host_ports}),
    PodSecurityCheck(
        "hostProbesAndHostLifecycle",
        "Probes and lifecycle hooks name no host.",
        {34: baseline.probe_hosts},
    ),
    PodSecurityCheck("privileged", "No container is privileged.", {0: baseline.privileged}),
    PodSecurityCheck(
        "procMount",
        "/proc keeps its default masks. From 1.35, pods in a user namespace are exempt.",
        {0: baseline.proc_mount, 35: _unless_user_namespace(baseline.proc_mount)},
    ),
    PodSecurityCheck(
        "seLinuxOptions",
        "SELinux options set no user or role, and only a standard container type.",
        _rules_by_version(baseline.selinux_options, _SELINUX_TYPES_SINCE),
    ),
    PodSecurityCheck(
        "seccompProfile_baseline",
        "A seccomp profile, where one is set, is the runtime's default or a local one.",
        {0: baseline.seccomp_annotations, 19: baseline.seccomp_profile},
    ),
    PodSecurityCheck(
        "sysctls",
        "The pod sets only sysctls that are isolated from other pods.",
        _rules_by_version(baseline.sysctls, SAFE_SYSCTLS_SINCE),
    ),
    PodSecurityCheck(
        "windowsHostProcess",
        "No container is a Windows host process.",
        {0: baseline.windows_host_process},
    ),
)

RESTRICTED = (
    PodSecurityCheck(
        "allowPrivilegeEscalation",
        "Every container sets allowPrivilegeEscalation to false.",
        {
            8: restricted.allow_privilege_escalation,
            25: _unless_windows(restricted.allow_privilege_escalation),
        },
    ),
    PodSecurityCheck(
        "capabilities_restricted",
        "Every container drops ALL capabilities, and adds at most NET_BIND_SERVICE.",
        {22: restricted.capabilities, 25: _unless_windows(restricted.capabilities)},
        replaces="capabilities_baseline",
    ),
    PodSecurityCheck(
        "procMount_restricted",
        "/proc keeps its default masks, even in a user namespace.",
        {35: baseline.proc_mount},
        replaces="procMount",
    ),
    PodSecurityCheck(
        "restrictedVolumes",
        "Volumes are claims, CSI, images, scratch space or projections of API objects.",
        {0: restricted.volume_types},
        replaces="hostPathVolumes",
    ),
    PodSecurityCheck(
        "runAsNonRoot",
        "Every container sets or inherits runAsNonRoot: true.",
        {0: restricted.run_as_non_root, 35: _unless_user_namespace(restricted.run_as_non_root)},
    ),
    PodSecurityCheck(
        "runAsUser",
        "Neither the pod nor a container sets runAsUser to 0.",
        {23: restricted.run_as_user, 35: _unless_user_namespace(restricted.run_as_user)},
    ),
    PodSecurityCheck(
        "seccompProfile_restricted",
        "Every container sets or inherits a RuntimeDefault or Localhost seccomp profile.",
        {19: restricted.seccomp_profile, 25: _unless_windows(restricted.seccomp_profile)},
        replaces="seccompProfile_baseline",
    ),
)


_LEVELS = {"privileged": (), "baseline": BASELINE, "restricted": BASELINE + RESTRICTED}


@dataclass(frozen=True)
class FailedCheck:
    check: str
    # The field that fails, or the place where a missing one should be set.
    path: Path
    message: str
    # Other fields that decide the result, such as the pod's setting that a container inherits.
    related: tuple[Path, ...] = ()


def parse_version(text: str) -> Version | None:
    """Parse `v1.30` or `latest`, as in a namespace's labels. None means the latest."""
    if text == "latest":
        return None
    if match := re.fullmatch(r"v1\.(0|[1-9][0-9]{0,3})", text):
        return 1, int(match[1])
    raise InputError(f"{text!r} is not a Pod Security version. Use `latest` or one like v1.30.")


def checks(level: str, version: Version | None) -> list[PodSecurityCheck]:
    """List the checks in force, without the baseline ones that a restricted one replaces."""
    return [check for check, _ in _rules(level, version)]


def evaluate(pod: Json, level: str, version: Version | None) -> list[FailedCheck]:
    """List the failed checks of a pod or a template, with or without the server's defaults."""
    parts = PodParts(pod)
    return [
        FailedCheck(check.id, *failed)
        for check, rule in _rules(level, version)
        for failed in rule(parts)
    ]


@cache
def _rules(level: str, version: Version | None) -> tuple[tuple[PodSecurityCheck, PodRule], ...]:
    if level not in _LEVELS:
        raise InputError(f"{level!r} is not a Pod Security level. Use one of {', '.join(_LEVELS)}.")
    in_force = []
    for check in _LEVELS[level]:
        if started := [minor for minor in check.rules if version is None or (1, minor) <= version]:
            in_force.append((check, check.rules[max(started)]))
    replaced = {check.replaces for check, _ in in_force}
    return tuple((check, rule) for check, rule in in_force if check.id not in replaced)


def enforced_level(labels: Mapping[str, str], release: int | None) -> tuple[str, str]:
    """The level and version that a namespace's labels enforce on a server of this minor release."""
    level = labels.get(_ENFORCE_LABEL, "privileged")
    version = labels.get(f"{_ENFORCE_LABEL}-version", "latest")
    if version == "latest" and release is not None:
        version = f"v1.{release}"
    # The server takes a level that it does not know for the strictest.
    return level if level in ("privileged", "baseline") else "restricted", version


def failed_checks(pod: Json, level: str, version: str) -> list[FailedCheck]:
    """Evaluate a pod at a level and version that come from a namespace's labels or a denial."""
    if level not in ("baseline", "restricted"):
        return []
    try:
        pinned = parse_version(version)
    except InputError:
        pinned = None  # The server also reads a label that it cannot parse as `latest`.
    return evaluate(pod, level, pinned)
