"""A private network namespace, for Service webhooks.

The API server's proxy refuses endpoints on loopback addresses. In a namespace of its own, a test
can put another address on the loopback device, and still no packet can leave the machine.
"""

import os

from tests.sandbox.cluster import Sandbox, manifest

_ADDRESS = "192.0.2.10"  # Reserved for documentation: RFC 5737.
_INSIDE = "SANDBOX_NETNS"


def inside() -> bool:
    return os.environ.get(_INSIDE) == os.readlink("/proc/self/ns/net")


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
