"""`url()` and its methods. URLs are split as Go splits them, which urllib.parse does not do."""

import re
from ipaddress import IPv6Address
from urllib.parse import quote, unquote_plus, unquote_to_bytes

from kubectl_secaudit.apiserver.cel.errors import CelError
from kubectl_secaudit.apiserver.cel.library.values import Function, accepts, expect, tagged
from kubectl_secaudit.model.objects import Json

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*):")
_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_USER = re.compile(r"[\w.:~!$&'()*+,;=%@-]*", re.ASCII)
_NOT_IN_HOST = re.compile(r"[ #/?@\\^`{|}]")
_ESCAPED_PATH = re.compile(r"[\w.~/!$&'()*+,;=:@\[\]%-]*", re.ASCII)
_HOST_AND_PORT = re.compile(r"(?:\[(.*)\]|([^:]*))(?::([0-9]*))?")


def _split(text: str, *, in_request: bool) -> Json:
    """In a request, `//a` is a path and not a host."""
    named = _SCHEME.match(text)
    scheme, rest = (named[1].lower(), text[named.end() :]) if named else ("", text)
    path, _, query = rest.partition("?")
    user = host = opaque = ""
    if _CONTROL.search(text) or not (scheme or path.startswith("/") or text == "*"):
        raise ValueError(f"{text!r} is neither an absolute URL nor an absolute path")
    if scheme and not path.startswith("/"):
        opaque, path = path, ""
    elif path.startswith("//") and (scheme or not (in_request or path.startswith("///"))):
        authority, slash, tail = path[2:].partition("/")
        user, _, host = authority.rpartition("@")
        path = slash + tail
        _host_and_port(host)
    if not _USER.fullmatch(user) or _BAD_ESCAPE.search(user) or _BAD_ESCAPE.search(path):
        raise ValueError(f"{text!r} has a character that must be escaped")
    if not _ESCAPED_PATH.fullmatch(path):
        path = quote(unquote_to_bytes(path), safe="$&+,/:;=@")
    return tagged("url", scheme=scheme, opaque=opaque, user=user, host=host, path=path, query=query)


def _host_and_port(host: str) -> tuple[str, str]:
    if _NOT_IN_HOST.search(host) or re.search(r":[0-9]*[^0-9:\]][^:\]]*$", host):
        raise ValueError(f"{host!r} is not a host")
    match = _HOST_AND_PORT.fullmatch(host)
    if not match or "%" in host or (match[1] is not None and not accepts(IPv6Address)(match[1])):
        # Not a ValueError, so that isURL() gives no answer either.
        raise CelError(f"whether {host!r} is a host depends on the server's version")
    return match[1] or match[2], match[3] or ""


def check_url(text: str) -> None:
    _split(text, in_request=True)


def _parse(text: str) -> Json:
    check_url(text)
    rest, _, fragment = text.partition("#")
    if _BAD_ESCAPE.search(fragment):
        raise ValueError(f"{text!r} has a character that must be escaped")
    return {**_split(rest, in_request=False), "fragment": fragment}


def _query(url: Json) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for pair in expect("url", url)["query"].split("&"):
        if pair and ";" not in pair and not _BAD_ESCAPE.search(pair):
            key, _, value = pair.partition("=")
            values.setdefault(unquote_plus(key), []).append(unquote_plus(value))
    return values


FUNCTIONS = (
    Function("url(string) map", _parse),
    Function("isURL(string) bool", accepts(check_url)),
    Function("map.getScheme() string", lambda url: expect("url", url)["scheme"]),
    Function("map.getHost() string", lambda url: expect("url", url)["host"]),
    Function("map.getHostname() string", lambda url: _host_and_port(expect("url", url)["host"])[0]),
    Function("map.getPort() string", lambda url: _host_and_port(expect("url", url)["host"])[1]),
    Function("map.getEscapedPath() string", lambda url: expect("url", url)["path"]),
    Function("map.getQuery() map", _query),
)
