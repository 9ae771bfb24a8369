"""The `baseline` and `restricted` packs: the Pod Security checks, under upstream's ids."""

from collections.abc import Iterator, Sequence
from functools import partial

from kubectl_secaudit.apiserver.podsecurity.evaluate import Failure, Version, checks, evaluate
from kubectl_secaudit.audit.cases import Case
from kubectl_secaudit.audit.config import Policy, Settings
from kubectl_secaudit.audit.context import Context
from kubectl_secaudit.audit.introduced_by import introduced_by
from kubectl_secaudit.audit.pack import Breach, Pack
from kubectl_secaudit.model.field_path import render
from kubectl_secaudit.model.objects import Json


class PodSecurityPack(Pack):
    def __init__(self, level: str, version: Version | None) -> None:
        self.name = level
        self._version = version
        self.policies = [
            Policy(check.id, check.description, "mandatory") for check in checks(level, version)
        ]
        # One config should serve clusters of every version, so it may name a check that comes
        # later, which does nothing yet, or one that a stricter check replaced, which then runs.
        ever = {check.id for either in ("baseline", level) for check in checks(either, None)}
        self.dormant = ever - {policy.name for policy in self.policies}

    def judge(
        self, cases: Sequence[Case], settings: Settings, context: Context
    ) -> Iterator[Breach]:
        for case in cases:
            for judged in case.pods(need_defaults=False):
                for failure in self._failures(judged.pod, settings):
                    path = render(failure.path)
                    fields = [path, *map(render, failure.related)]
                    source = introduced_by(judged, partial(self._has, failure, settings), fields)
                    yield Breach(case, failure.check, failure.message, path, source, path)

    def _failures(self, pod: Json, settings: Settings) -> list[Failure]:
        failures = evaluate(pod, self.name, self._version)
        if replaced := settings.keys() & self.dormant:
            failures += [f for f in evaluate(pod, "baseline", self._version) if f.check in replaced]
        return [failure for failure in failures if failure.check in settings]

    def _has(self, failure: Failure, settings: Settings, pod: Json) -> bool:
        return any(
            (other.check, other.path) == (failure.check, failure.path)
            for other in self._failures(pod, settings)
        )
