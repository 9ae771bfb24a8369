"""Sharpens a failure whose message names no webhook, from the hooks that match the request."""

from collections.abc import Sequence

from kubectl_secaudit.admission.chain import Hook
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest
from kubectl_secaudit.admission.failures import Failure


def refined(view: ClusterView, request: WriteRequest, hooks: Sequence[Hook]) -> Failure | None:
    """A better account of the request's failure, or None if there is none."""
    return None
