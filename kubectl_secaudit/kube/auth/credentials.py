"""Who a request is sent as: a credential that is renewed in mid-run, and impersonation."""

import threading
import time
from dataclasses import replace
from urllib.parse import quote

from kubectl_secaudit.kube import library
from kubectl_secaudit.kube.auth.exec_plugin import Credential, ExecPlugin
from kubectl_secaudit.kube.auth.kubeconfig import expect
from kubectl_secaudit.kube.auth.tls import read_pem
from kubectl_secaudit.kube.auth_provider import id_token
from kubectl_secaudit.kube.errors import ClusterError, config_error
from kubectl_secaudit.kube.options import ConnectionOptions
from kubectl_secaudit.kube.profile import Profile
from kubectl_secaudit.model.objects import Json

# A plugin whose credentials are born expired is not run again for every request.
_SHORTEST_LIFE = 1.0
_TOKEN_FILE_LIFE = 60.0
# Renewals in a row that the server may refuse before we stop asking for another.
_FRUITLESS_RENEWALS = 2


class Credentials:
    """Thread-safe: one thread renews while the others wait. A failure to renew is final."""

    def __init__(self, profile: Profile, options: ConnectionOptions) -> None:
        self._cluster = profile.cluster
        # As in kubectl, no credential goes over plain HTTP.
        self._user = profile.user if profile.cluster["server"].startswith("https:") else {}
        self._options = options
        self._lock = threading.Lock()
        self._current: Credential | None = None
        self._failure: ClusterError | None = None
        self._fruitless = 0

    def current(self) -> Credential:
        with self._lock:
            held = self._current
            if held is None or (held.expires is not None and held.expires <= time.time()):
                return self._renew()
            return held

    def accepted(self) -> None:
        self._fruitless = 0

    def replace_rejected(self, rejected: Credential) -> bool:
        """After a 401: whether there now is another credential to try."""
        with self._lock:
            if self._current is not rejected:
                return True
            if self._fruitless >= _FRUITLESS_RENEWALS:
                return False
            self._fruitless += 1
            new = self._renew()
        same_header = new.authorization == rejected.authorization
        return not (same_header and new.client_pem == rejected.client_pem)

    def _renew(self) -> Credential:
        if self._failure:
            raise self._failure.with_traceback(None)
        try:
            new = self._load()
        except ClusterError as error:
            self._failure = error
            raise
        if new.expires is not None:
            new = replace(new, expires=max(new.expires, time.time() + _SHORTEST_LIFE))
        self._current = new
        return new

    def _load(self) -> Credential:
        user = self._user
        expires = time.time() + _TOKEN_FILE_LIFE if "tokenFile" in user else None
        credential = Credential(_authorization(user), _client_pem(user), expires)
        if "exec" in user and not (credential.authorization or credential.client_pem):
            credential = ExecPlugin(user["exec"], self._cluster, self._options).fetch()
        header = credential.authorization or ""
        if not (header.isascii() and header.isprintable()):
            raise config_error("The token holds a character that HTTP cannot carry; correct it.")
        return credential


def _authorization(user: Json) -> str | None:
    if "tokenFile" in user:
        # The file outranks an inline token in kubectl; in the Python client it is the reverse.
        try:
            return _from_token_file(user["tokenFile"])
        except ClusterError:
            if "token" not in user:
                raise
    if "token" in user or "auth-provider" in user:
        return library.authorization(
            {"token": user.get("token") or id_token(user["auth-provider"])}
        )
    if "username" in user:
        return library.authorization(
            {"username": user["username"], "password": user.get("password", "")}
        )
    return None


def _from_token_file(path: str) -> str | None:
    header = library.authorization({"tokenFile": path})
    # The Python client would go on anonymously, which hides the cause.
    if header in (None, "Bearer"):
        raise config_error(f"The token file {path} is empty; log in again.")
    return header


def _client_pem(user: Json) -> bytes | None:
    certificate = read_pem(user, "client-certificate")
    if certificate is None:
        return None
    key = read_pem(user, "client-key")
    if key is None:
        raise config_error("The client certificate has no key; add client-key or --client-key.")
    return certificate + b"\n" + key


def impersonation_headers(user: Json) -> list[tuple[str, str]]:
    """The headers for a kubeconfig user's `as*` fields. A name may repeat."""
    headers = [("Impersonate-Group", str(group)) for group in user.get("as-groups", ())]
    if "as-uid" in user:
        headers.append(("Impersonate-Uid", user["as-uid"]))
    for key, values in user.get("as-user-extra", {}).items():
        name = "Impersonate-Extra-" + quote(str(key), safe="")
        headers += [(name, str(value)) for value in expect(values, list, "as-user-extra")]
    if "as" in user:
        headers.append(("Impersonate-User", user["as"]))
    elif headers:
        raise config_error("Impersonating a group, uid or extra needs a user too; add --as.")
    if not all(value.isprintable() for _, value in headers):
        raise config_error("A name to impersonate holds a control character; correct it.")
    # http.client encodes a header as Latin-1, and the server reads it as UTF-8.
    return [(name, value.encode().decode("latin-1")) for name, value in headers]
