"""The kubeconfig's older `auth-provider` login, of which kubectl still supports only `oidc`.

Its token is used but never refreshed. Many issuers revoke a refresh token when it is used, and
as we never write the kubeconfig, the user's own kubectl would be left with a dead one.
"""

import base64
import time

from kubectl_secaudit.kube.bodies import json_object
from kubectl_secaudit.kube.errors import ClusterError, config_error
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.reason_codes import ReasonCode


def id_token(provider: Json) -> str:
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
    """A token that we cannot read is for the server to judge."""
    try:
        claims = json_object(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    except (IndexError, ValueError):
        return False
    expiry = dig(claims, "exp")
    return isinstance(expiry, int | float) and expiry <= time.time()
