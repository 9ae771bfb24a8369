"""Everything that we ask of the `kubernetes` package: settings, credentials and a transport.

Its typed models and API classes are never used, as they drop the fields that they don't know.
"""

from typing import Any

import urllib3

from kubectl_secaudit.kube.deferred import deferring
from kubectl_secaudit.kube.errors import config_error, excerpt
from kubectl_secaudit.model.objects import Json

# Three quarters of the package's import time goes to typed models and OAuth, which we never use.
with deferring(
    packages=("kubernetes", "kubernetes.utils", "oauthlib.oauth2"),
    callables={
        "kubernetes.client.api_client": ("ApiClient",),
        "requests_oauthlib": ("OAuth2Session",),
    },
):
    from kubernetes.client.configuration import Configuration
    from kubernetes.client.rest import RESTClientObject, should_bypass_proxies
    from kubernetes.config.config_exception import ConfigException
    from kubernetes.config.incluster_config import InClusterConfigLoader
    from kubernetes.config.kube_config import KubeConfigLoader


def load_settings(cluster: Json, user: Json | None = None) -> Any:
    """The client's Configuration for one cluster and user of a kubeconfig.

    Give it no `*-data` field, which it would copy to a temporary file.
    """
    kubeconfig = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user or {}}],
    }
    # An empty proxy keeps it from choosing one by Python's rules, which are not kubectl's.
    settings = Configuration(proxy="", no_proxy="")
    try:
        KubeConfigLoader(kubeconfig, config_persister=None).load_and_set(settings)
    except ConfigException as error:
        raise config_error(f"{excerpt(str(error))}; correct the kubeconfig or the flag.") from None
    return settings


def authorization(user: Json) -> str | None:
    """The header for a user's token, token file or password."""
    try:
        settings = load_settings({}, user)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", "it is not text")
        raise config_error(
            f"Cannot read the token file {user.get('tokenFile')}: {cause}; correct the kubeconfig."
        ) from None
    header = settings.auth_settings().get("BearerToken", {}).get("value")
    return str(header).strip() if header else None


def in_cluster_server(token_file: str, authority_file: str) -> str:
    settings = Configuration(proxy="", no_proxy="")
    try:
        InClusterConfigLoader(token_file, authority_file).load_and_set(settings)
    except (ConfigException, OSError) as error:
        raise config_error(
            f"Cannot use the pod's service account: {excerpt(str(error))}; "
            "mount its token, or pass --kubeconfig."
        ) from None
    return str(settings.host)


def pool_manager(settings: Any) -> urllib3.PoolManager:
    manager: urllib3.PoolManager = RESTClientObject(settings).pool_manager
    return manager


def bypasses_proxy(url: str, no_proxy: str) -> bool:
    return bool(should_bypass_proxies(url, no_proxy))
