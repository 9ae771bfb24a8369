"""The `admission` pack: the findings of `diff`, one policy to a severity."""

from collections.abc import Iterator, Sequence

from kubectl_secaudit.model.results import Severity
from kubectl_secaudit.model.rules import CHANGE_RULES
from kubectl_secaudit.policy.cases import Case
from kubectl_secaudit.policy.config import Level, Policy, Settings
from kubectl_secaudit.policy.context import Context
from kubectl_secaudit.policy.pack import Breach, Pack

_LEVELS: dict[Severity, Level] = {"high": "mandatory", "medium": "mandatory", "low": "advisory"}


class AdmissionPack(Pack):
    name = "admission"
    policies = tuple(
        Policy(CHANGE_RULES[severity].name, CHANGE_RULES[severity].description, level)
        for severity, level in _LEVELS.items()
    )

    def judge(
        self, cases: Sequence[Case], settings: Settings, context: Context
    ) -> Iterator[Breach]:
        for case in cases:
            for change in case.changes():
                if (policy := CHANGE_RULES[change.severity].name) in settings:
                    yield Breach(case, policy, change.message, change.path, change.source)
