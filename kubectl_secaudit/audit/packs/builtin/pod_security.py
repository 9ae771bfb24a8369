"""The `baseline` and `restricted` packs: the Pod Security checks, under upstream's ids."""

from collections.abc import Iterator, Sequence
from functools import partial

from kubectl_secaudit.apiserver.podsecurity.evaluate import FailedCheck, Version, checks, evaluate
from kubectl_secaudit.audit.audited import AuditedObject
from kubectl_secaudit.audit.config import Policy, Settings
from kubectl_secaudit.audit.introduced_by import introduced_by
from kubectl_secaudit.audit.pack import Context, Pack, Violation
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
        self, audited_objects: Sequence[AuditedObject], settings: Settings, context: Context
    ) -> Iterator[Violation]:
        for audited in audited_objects:
            for judged in audited.pods(need_defaults=False):
                for failure in self._failures(judged.pod, settings):
                    path, fields = failure.path, [failure.path, *failure.related]
                    source = introduced_by(judged, partial(self._has, failure, settings), fields)
                    yield Violation(audited, failure.check, failure.message, path, source, path)

    def _failures(self, pod: Json, settings: Settings) -> list[FailedCheck]:
        failures = evaluate(pod, self.name, self._version)
        if replaced := settings.keys() & self.dormant:
            failures += [f for f in evaluate(pod, "baseline", self._version) if f.check in replaced]
        return [failure for failure in failures if failure.check in settings]

    def _has(self, failure: FailedCheck, settings: Settings, pod: Json) -> bool:
        return any(
            (other.check, other.path) == (failure.check, failure.path)
            for other in self._failures(pod, settings)
        )
