"""TLS contexts from certificates held in memory. No key is left on a disk."""

import base64
import contextlib
import os
import ssl
import tempfile
from collections.abc import Iterator

import certifi

from kubectl_secaudit.kube.errors import config_error
from kubectl_secaudit.model.objects import Json


def read_pem(entry: Json, key: str) -> bytes | None:
    """A kubeconfig entry's `<key>-data`, or else the file that `<key>` names."""
    try:
        if f"{key}-data" in entry:
            return base64.b64decode(entry[f"{key}-data"])
        if key in entry:
            with open(entry[key], "rb") as file:
                return file.read()
    except OSError as error:
        raise config_error(
            f"Cannot read the {key} {entry[key]}: {error.strerror}; correct the path."
        ) from None
    except ValueError:
        raise config_error(f"The kubeconfig's {key}-data is not base64; correct it.") from None
    return None


def tls_context(cluster: Json, client_pem: bytes | None) -> ssl.SSLContext:
    """A context that trusts only the cluster's CA, or the system's CAs if the cluster has none."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.hostname_checks_common_name = False
    # As in Go, any certificate of the bundle is an anchor, a root or not.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    authority = read_pem(cluster, "certificate-authority")
    if cluster.get("insecure-skip-tls-verify"):
        if authority:
            raise config_error(
                "Both a certificate authority and insecure-skip-tls-verify are set; remove one."
            )
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority is None:
        _trust_system(context)
    else:
        _trust(context, authority)
    if client_pem:
        _present(context, client_pem)
    return context


def _trust_system(context: ssl.SSLContext) -> None:
    context.load_default_certs()
    paths = ssl.get_default_verify_paths()
    if os.name == "nt" or paths.cafile or paths.capath:
        return
    # A bundled OpenSSL looks for the store where the machine that built it had one.
    stores = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
    context.load_verify_locations(next(filter(os.path.isfile, stores), certifi.where()))


def _trust(context: ssl.SSLContext, authority: bytes) -> None:
    try:
        context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
    except (ssl.SSLError, ValueError):
        raise config_error(
            "The certificate authority holds no PEM certificate; correct it."
        ) from None


def _present(context: ssl.SSLContext, client_pem: bytes) -> None:
    try:
        with _as_file(client_pem) as path:
            # Without a password, OpenSSL would prompt for that of an encrypted key.
            context.load_cert_chain(path, password="")
    except ssl.SSLError:
        raise config_error(
            "The client certificate and key are not a matching, unencrypted PEM pair; "
            "correct them, or log in again."
        ) from None


@contextlib.contextmanager
def _as_file(secret: bytes) -> Iterator[str]:
    """Give a key a path, which `ssl` needs: in memory on Linux, else a short-lived private file."""
    if hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
        with open(os.memfd_create("client-key"), "wb", buffering=0) as file:
            file.write(secret)
            yield f"/proc/self/fd/{file.fileno()}"
        return
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "client.pem")
        with open(path, "wb") as private:
            private.write(secret)
        yield path
