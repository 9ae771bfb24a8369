"""`ip()`, `cidr()` and their methods."""

import re
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Any

from kubectl_secaudit.apiserver.cel.library.values import Function, accepts, expect, tagged
from kubectl_secaudit.model.objects import Json


def _parse_ip(text: str) -> Json:
    address = ip_address(text)
    if isinstance(address, IPv6Address) and (address.scope_id or address.ipv4_mapped):
        raise ValueError(f"{text!r} has a zone or is an IPv4-mapped address")
    return tagged("ip", text=str(address))


def _parse_cidr(text: str) -> Json:
    address, _, bits = text.rpartition("/")
    if not re.fullmatch("0|[1-9][0-9]{0,2}", bits):
        raise ValueError(f"{text!r} is not a CIDR, such as 10.0.0.0/8")
    cidr = tagged("cidr", text=f"{_parse_ip(address)['text']}/{bits}")
    _network(cidr)  # Refuses a prefix longer than the address.
    return cidr


def _address(ip: Json | str) -> IPv4Address | IPv6Address:
    return ip_address(expect("ip", _parse_ip(ip) if isinstance(ip, str) else ip)["text"])


def _network(cidr: Json | str) -> IPv4Network | IPv6Network:
    parsed = _parse_cidr(cidr) if isinstance(cidr, str) else cidr
    return ip_network(expect("cidr", parsed)["text"], strict=False)


def _contains_ip(cidr: Json, ip: Json | str) -> bool:
    return _address(ip) in _network(cidr)


def _contains_cidr(cidr: Json, other: Json | str) -> bool:
    outer, inner = _network(cidr), _network(other)
    return inner.network_address in outer and outer.prefixlen <= inner.prefixlen


def _is_link_local_multicast(ip: Json) -> bool:
    octets = _address(ip).packed
    if len(octets) == 4:
        return octets[:3] == bytes((224, 0, 0))
    return octets[0] == 0xFF and octets[1] & 0x0F == 2


def _is_global_unicast(ip: Json) -> bool:
    """As Go defines it, which counts private addresses in."""
    address = _address(ip)
    special = address.is_unspecified or address.is_loopback or address.is_multicast
    return not (special or address.is_link_local or str(address) == "255.255.255.255")


def _ip_of(cidr: Json) -> Json:
    return _parse_ip(expect("cidr", cidr)["text"].partition("/")[0])


def _printable(value: Any) -> Any:
    is_address = isinstance(value, dict) and value.get("@type") in ("ip", "cidr")
    return value["text"] if is_address else value


FUNCTIONS = (
    Function("ip(string) map", _parse_ip),
    Function("isIP(string) bool", accepts(_parse_ip)),
    Function("ip.isCanonical(string) bool", lambda text: _parse_ip(text)["text"] == text),
    Function("map.family() int", lambda ip: _address(ip).version),
    Function("map.isUnspecified() bool", lambda ip: _address(ip).is_unspecified),
    Function("map.isLoopback() bool", lambda ip: _address(ip).is_loopback),
    Function("map.isLinkLocalUnicast() bool", lambda ip: _address(ip).is_link_local),
    Function("map.isLinkLocalMulticast() bool", _is_link_local_multicast),
    Function("map.isGlobalUnicast() bool", _is_global_unicast),
    Function("cidr(string) map", _parse_cidr),
    Function("isCIDR(string) bool", accepts(_parse_cidr)),
    Function("map.containsIP(map) bool", _contains_ip),
    Function("map.containsIP(string) bool", _contains_ip),
    Function("map.containsCIDR(map) bool", _contains_cidr),
    Function("map.containsCIDR(string) bool", _contains_cidr),
    Function("map.ip() map", _ip_of),
    Function("map.masked() map", lambda cidr: tagged("cidr", text=str(_network(cidr)))),
    Function("map.prefixLength() int", lambda cidr: _network(cidr).prefixlen),
    Function("_printable(any) dyn", _printable),
)
