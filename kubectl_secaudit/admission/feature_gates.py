"""The one way to ask whether one of the API server's feature gates is on."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from kubectl_secaudit.admission.cluster_view import ClusterView


class GateState(NamedTuple):
    is_on: bool
    evidence: Literal["metrics", "dry-run", "version"]


def gate_state(
    view: ClusterView,
    gate: str,
    *,
    experiment: Callable[[], bool | None] = lambda: None,
    on_since: int | None = None,
    off_before: int = 0,
) -> GateState | None:
    """Ask the server's metrics, then a dry-run, then its version. None if none of them tells.

    `experiment` makes the dry-run, and gives None if that shows nothing. From the minor release
    `on_since` the gate is taken to be on, and before `off_before` it is taken to be off.
    """
    wanted = "read /metrics, so feature gates are found by a second dry-run"
    reported = view.optional("gates", view.cluster.feature_gates, wanted, is_needed=False)
    if reported is not None:
        if gate in reported:
            return GateState(reported[gate], "metrics")
        # The server lists no gate that it has retired, and none that came after it.
        release = view.release() if off_before else 0
        if release is not None:
            return GateState(release >= off_before, "metrics")
    if (is_on := experiment()) is not None:
        return GateState(is_on, "dry-run")
    release = None if on_since is None else view.release()
    if on_since is None or release is None or off_before <= release < on_since:
        return None
    return GateState(release >= on_since, "version")


def gate_is_on(view: ClusterView, gate: str) -> bool | None:
    """What the server's metrics say, with no dry-run."""
    state = gate_state(view, gate)
    return state.is_on if state else None
