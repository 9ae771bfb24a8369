"""An entry of an exceptions file: findings that a team has accepted."""

from dataclasses import dataclass
from datetime import date

API_VERSION = "secaudit.dev/v1alpha1"
KIND = "Exceptions"
MATCHERS = (
    "namespace",
    "workload",
    "template",
    "container",
    "path",
    "volume",
    "policy",
    "source",
    "message",
    "reasonCode",
)


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    """It covers a finding when every one of its globs matches."""

    # By the names in MATCHERS.
    globs: dict[str, str]
    reason: str
    # The last day on which it holds.
    expires: date | None = None
    file: str = ""
    line: int = 0

    def has_expired(self, today: date) -> bool:
        return self.expires is not None and self.expires < today
