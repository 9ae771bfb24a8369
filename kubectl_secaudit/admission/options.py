"""What every command's run is given: how to get pods, and where to say how it is going."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

ReplayMode = Literal["off", "proxy", "all"]


@dataclass(frozen=True, slots=True)
class AdmissionOptions:
    replay: ReplayMode = "proxy"
    audit_log: str | None = None
    as_controller: bool = False
    running: bool = False
    stand_ins: bool = True
    # None is the context's namespace.
    stand_in_namespace: str | None = None


@dataclass(frozen=True, slots=True)
class Listener:
    """Receives what a run says while it works. Its results are in its report."""

    warn: Callable[[str], None] = lambda message: None
    # Takes the number of workloads that are done, and their total.
    progress: Callable[[int, int], None] | None = None
