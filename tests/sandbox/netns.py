"""A private network namespace, for Service webhooks.

The API server's proxy refuses endpoints on loopback addresses. In a namespace of its own, a test
can put another address on the loopback device, and still no packet can leave the machine.

    python -m tests.sandbox.netns pytest -m netns
"""

import fcntl
import os
import socket
import struct
import sys

from tests.sandbox import oldwebhook, tools
from tests.sandbox.cluster import Sandbox, manifest

_ADDRESS = "192.0.2.10"  # Reserved for documentation: RFC 5737.
_INSIDE = "SANDBOX_NETNS"
_SIOCSIFFLAGS, _SIOCSIFADDR, _IFF_UP = 0x8914, 0x8916, 1


def inside() -> bool:
    return os.environ.get(_INSIDE) == _current()


def address() -> str:
    assert inside(), "a Service webhook needs @pytest.mark.netns"
    return _ADDRESS


def expose(cluster: Sandbox, namespace: str, name: str, port: int) -> list[dict]:
    """Make a Service whose port 443 leads to `port`, and return the objects that it took."""
    ip = address()
    cluster.prepare_namespace(namespace)
    # The proxy only dials an address that a Pod claims.
    spec = {"containers": [{"name": "webhook", "image": "webhook"}]}
    pod = cluster.create(manifest("v1", "Pod", name, spec=spec), namespace)
    cluster.set_status(pod, {"podIP": ip, "podIPs": [{"ip": ip}]})
    target = {"kind": "Pod", "namespace": namespace, "name": name}
    subset = {"addresses": [{"ip": ip, "targetRef": target}], "ports": [{"port": port}]}
    objects = [
        manifest("v1", "Service", name, spec={"ports": [{"port": 443, "targetPort": port}]}),
        manifest("v1", "Endpoints", name, subsets=[subset]),
        manifest(
            "discovery.k8s.io/v1",
            "EndpointSlice",
            name,
            metadata={"labels": {"kubernetes.io/service-name": name}},
            addressType="IPv4",
            endpoints=[{"addresses": [ip], "conditions": {"ready": True}}],
            ports=[{"name": "", "port": port}],
        ),
    ]
    return [pod, *(cluster.create(obj, namespace) for obj in objects)]


def _current() -> str:
    return os.readlink("/proc/self/ns/net")


def _enter(command: list[str]) -> None:
    # Nothing can be downloaded from inside.
    tools.control_plane()
    oldwebhook.build()
    again = [sys.executable, "-m", __spec__.name, "--from", _current(), *command]
    os.execvp("unshare", ["unshare", "--user", "--map-root-user", "--net", *again])


def _configure_and_run(outer: str, command: list[str]) -> None:
    assert _current() != outer, "still in the machine's own network namespace"
    # What `ip link` and `ip address` do, without needing iproute2.
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        alias = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(_ADDRESS))
        fcntl.ioctl(control, _SIOCSIFADDR, alias)
    os.execvpe(command[0], command, os.environ | {_INSIDE: _current()})


if __name__ == "__main__":
    if sys.argv[1] == "--from":
        _configure_and_run(sys.argv[2], sys.argv[3:])
    else:
        _enter(sys.argv[1:])
