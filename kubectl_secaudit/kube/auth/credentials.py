"""Who a request is sent as: a credential that is renewed in mid-run, and impersonation."""

import base64
import threading
import time
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from kubectl_secaudit.kube.auth.exec_plugin import Credential, ExecPlugin
from kubectl_secaudit.kube.auth.kubeconfig import Profile, expect
from kubectl_secaudit.kube.auth.tls import read_pem
from kubectl_secaudit.kube.errors import ClusterError, config_error
from kubectl_secaudit.kube.options import ConnectionOptions
from kubectl_secaudit.kube.replies import json_object
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.reason_codes import ReasonCode

# A plugin whose credentials have already expired is not run again for every request.
_SHORTEST_LIFE = 1.0
_TOKEN_FILE_LIFE = 60.0
# Renewals in a row that the server may reject before we stop asking for another.
_MOST_REJECTED_RENEWALS = 2


class Credentials:
    """Holds the current credential. One thread renews it while the others wait.

    A failure to renew is final.
    """

    def __init__(self, profile: Profile, options: ConnectionOptions) -> None:
        self._cluster = profile.cluster
        # As in kubectl, no credential goes over plain HTTP.
        self._user = profile.user if profile.cluster["server"].startswith("https:") else {}
        self._options = options
        self._lock = threading.Lock()
        self._current: Credential | None = None
        self._failure: ClusterError | None = None
        self._rejected_renewals = 0

    def current(self) -> Credential:
        with self._lock:
            held = self._current
            if held is None or (held.expires is not None and held.expires <= time.time()):
                return self._renew()
            return held

    def accepted(self) -> None:
        self._rejected_renewals = 0

    def replace_rejected(self, rejected: Credential) -> bool:
        """Renew a credential that got a 401. Return whether there is a different one to try."""
        with self._lock:
            if self._current is not rejected:
                return True
            if self._rejected_renewals >= _MOST_REJECTED_RENEWALS:
                return False
            self._rejected_renewals += 1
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
    """The Authorization header for a user's token file, token or password."""
    if "tokenFile" in user:
        # As in kubectl, the file wins over an inline token.
        try:
            return f"Bearer {_read_token_file(user['tokenFile'])}"
        except ClusterError:
            if "token" not in user:
                raise
    if "token" in user:
        return f"Bearer {user['token'].strip()}"
    if "auth-provider" in user:
        return f"Bearer {_oidc_token(user['auth-provider']).strip()}"
    if "username" in user:
        login = f"{user['username']}:{user.get('password', '')}"
        return f"Basic {base64.b64encode(login.encode(errors='surrogateescape')).decode()}"
    return None


def _read_token_file(path: str) -> str:
    try:
        token = Path(path).read_text(encoding="utf-8").strip()
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not text"
        raise config_error(
            f"Cannot read the token file {path}: {cause}; correct the kubeconfig."
        ) from None
    # To go on anonymously would hide the cause.
    if not token:
        raise config_error(f"The token file {path} is empty; log in again.")
    return token


def _oidc_token(provider: Json) -> str:
    """The stored token of an `auth-provider`. kubectl supports only the `oidc` provider.

    The token is never refreshed. Many issuers revoke a refresh token when it is used, and we
    cannot save the new one, so the user's own kubectl would stop working.
    """
    if provider.get("name") != "oidc":
        raise config_error(
            f'kubectl no longer supports the auth-provider "{provider.get("name")}"; '
            "generate the kubeconfig again, with an exec credential plugin."
        )
    token = dig(provider, "config", "id-token")
    if not isinstance(token, str) or not token or _has_expired(token):
        raise ClusterError(
            "The kubeconfig's OIDC id-token is missing or has expired; "
            "run `kubectl version` to refresh it, then try again.",
            ReasonCode.UNAUTHORIZED,
        )
    return token


def _has_expired(token: str) -> bool:
    """Whether a JWT has expired. A token that we cannot parse is left to the server."""
    try:
        claims = json_object(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    except (IndexError, ValueError):
        return False
    expiry = dig(claims, "exp")
    return isinstance(expiry, int | float) and expiry <= time.time()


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
