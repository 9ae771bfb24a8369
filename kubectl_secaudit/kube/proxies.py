"""Which proxy a request goes through, by kubectl's rules."""

import contextlib
import ipaddress
import os
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

import urllib3

from kubectl_secaudit.kube.errors import config_error

_SCHEMES = ("http", "https", "socks5", "socks5h")


@dataclass(frozen=True)
class Proxy:
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    # Host and port alone, for messages.
    address: str


def proxy_for(url: str, proxy_url: str | None) -> Proxy | None:
    """The kubeconfig's `proxy-url`, else the environment's, which skips NO_PROXY and loopback."""
    if not proxy_url:
        proxy_url = _variable(f"{urlsplit(url).scheme}_proxy")
        exemptions = _variable("no_proxy").lower().split(",")
        if not proxy_url or is_loopback(url) or any(_exempts(e.strip(), url) for e in exemptions):
            return None
    return _parsed(proxy_url if "://" in proxy_url else f"http://{proxy_url}")


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _exempts(entry: str, url: str) -> bool:
    """Whether a NO_PROXY entry covers a URL. It is `*`, an IP range, or `domain[:port]`."""
    if entry == "*":
        return True
    parts = urlsplit(url)
    host = parts.hostname or ""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    domain = entry.removeprefix("*.").lstrip(".")
    if not domain:
        return False
    return any(f".{name}".endswith(f".{domain}") for name in (host, parts.netloc.lower()))


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name) or ""


def _parsed(proxy_url: str) -> Proxy:
    try:
        url = urlsplit(proxy_url)
        valid = url.scheme in _SCHEMES and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise config_error(
            "The proxy's address is not an http, https or socks5 URL; "
            "correct the kubeconfig's proxy-url or $HTTPS_PROXY."
        )
    login, _, address = url.netloc.rpartition("@")
    if url.scheme.startswith("socks5"):
        # Go leaves name resolution to the proxy, which is what a bastion needs.
        return Proxy(f"socks5h://{url.netloc}", {}, address)
    headers = urllib3.make_headers(proxy_basic_auth=unquote(login, "latin-1")) if login else {}
    return Proxy(f"{url.scheme}://{address}", headers, address)
