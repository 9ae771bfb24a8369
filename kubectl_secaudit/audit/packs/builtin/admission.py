"""The `admission` pack: the findings of `diff`, one policy to a severity."""

from collections.abc import Iterator, Sequence

from kubectl_secaudit.audit.cases import Case
from kubectl_secaudit.audit.config import Level, Policy, Settings
from kubectl_secaudit.audit.context import Context
from kubectl_secaudit.audit.pack import Breach, Pack, Undecided, Verdict, reported_level
from kubectl_secaudit.model.checks import CHANGE_RULES
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Severity

_LEVELS: dict[Severity, Level] = {"high": "mandatory", "medium": "mandatory", "low": "advisory"}
_NEEDS_REPLAY = (
    "A PolicyGroup forbids lost fields, and only a replay shows one that a webhook adds and "
    "another removes. Leave out --replay off."
)


class AdmissionPack(Pack):
    name = "admission"
    policies = tuple(
        Policy(CHANGE_RULES[severity].name, CHANGE_RULES[severity].description, level)
        for severity, level in _LEVELS.items()
    )

    def __init__(self, *, for_group: bool) -> None:
        self._for_group = for_group

    def judge(
        self, cases: Sequence[Case], settings: Settings, context: Context
    ) -> Iterator[Verdict]:
        mandatory = {name for name in settings if reported_level(settings[name]) == "mandatory"}
        is_blinded = (
            self._for_group
            and context.options.admission.replay == "off"
            and CHANGE_RULES["medium"].name in mandatory
        )
        for case in cases:
            breaches = [
                Breach(case, policy, change.message, change.path, change.source)
                for change in case.changes()
                if (policy := CHANGE_RULES[change.severity].name) in settings
            ]
            yield from breaches
            passes = not any(breach.policy in mandatory for breach in breaches)
            if is_blinded and passes and _has_several_mutators(case):
                yield Undecided(case, _NEEDS_REPLAY, ReasonCode.REPLAY_OFF)


def _has_several_mutators(case: Case) -> bool:
    return any(len(change.source.candidates) > 1 for change in case.changes())
