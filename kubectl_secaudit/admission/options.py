"""How a run submits pods and looks for who changed them."""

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
    # Also list the `info` changes.
    show_builtin: bool = False
