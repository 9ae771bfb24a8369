"""Will this pod work? Rates changes by their effect on the admitted pod as a whole.

Each check is a function from `Pods` to `Problem`s, with the name of its id.
"""

from collections.abc import Sequence
from dataclasses import replace

from kubectl_secaudit.admission.submission import Submission
from kubectl_secaudit.apiserver.generated_names import stable_path
from kubectl_secaudit.apiserver.limit_ranger import LIMIT_RANGER_ANNOTATION
from kubectl_secaudit.diff.changes import RatedChange, builtin_changes
from kubectl_secaudit.diff.checks import controller, kubelet, references, scheduler
from kubectl_secaudit.diff.checks.pods import Pods, Problem
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.field_path import overlap
from kubectl_secaudit.model.finding import Cause
from kubectl_secaudit.model.objects import Json, annotations_of
from kubectl_secaudit.model.results import SEVERITY_RANK

_CHECKS = (
    kubelet.root_forbidden,
    kubelet.sysctl_forbidden,
    kubelet.port_conflict,
    kubelet.port_name_missing,
    kubelet.sub_path_unexpanded,
    kubelet.memory_limit_too_small,
    kubelet.deadline_added,
    references.config_map_missing,
    references.claim_missing,
    references.env_from_overridden,
    references.pull_secrets_lost,
    scheduler.daemon_set_nodes,
    scheduler.no_node,
    scheduler.too_few_nodes,
    controller.job_sidecar,
    controller.job_restarts,
    controller.selector_unmet,
)
# The sentence of such a change says nothing that a problem's does not.
_PLAIN = (ChangeCheck.BUILTIN_CHANGE, ChangeCheck.FIELD_ADDED, ChangeCheck.VALUE_REPLACED)


def may_have_problems(pod: Json, changes: Sequence[RatedChange]) -> bool:
    """False for most pods of a cluster with no mutators, which saves running the checks."""
    is_limited = LIMIT_RANGER_ANNOTATION in annotations_of(pod)
    return bool(changes or is_limited or pod["spec"].get("runtimeClassName"))


def problems_of(pods: Pods) -> list[Problem]:
    return [problem for check in _CHECKS for problem in check(pods)]


def with_problems(
    changes: Sequence[RatedChange], problems: Sequence[Problem], submission: Submission
) -> list[RatedChange]:
    """The changes, rated again where they cause a problem; and the built-in ones that cause one."""
    known = {change.path for change in changes}
    builtin = [
        change
        for change in (builtin_changes(submission) if problems else ())
        if change.path not in known and any(each.is_caused_by(change) for each in problems)
    ]
    return [_rated(change, problems) for change in (*changes, *builtin)]


def _rated(change: RatedChange, problems: Sequence[Problem]) -> RatedChange:
    caused = [problem for problem in problems if problem.is_caused_by(change)]
    if not caused:
        return change
    worst = max(caused, key=lambda problem: SEVERITY_RANK[problem.severity])
    sentences = [] if change.check in _PLAIN else [change.message]
    sentences += dict.fromkeys(problem.message for problem in caused)
    is_worse = SEVERITY_RANK[worst.severity] >= SEVERITY_RANK[change.severity]
    check = worst.check if is_worse else change.check
    causes = [cause for each in caused if each.severity != "low" for cause in _causes(change, each)]
    if causes and change.severity in ("high", "medium"):
        # It was serious already, so none of its additions is known to be harmless.
        causes.insert(0, Cause(check, None))
    return replace(
        change,
        check=check,
        causes=tuple(dict.fromkeys(causes)),
        severity=worst.severity if is_worse else change.severity,
        message=" ".join(sentences),
        former_message=change.former_message or change.message,
    )


def _causes(change: RatedChange, problem: Problem) -> list[Cause]:
    fields = [stable_path(path) for path in problem.fields]
    paths = [each.path for each in change.additions if any(overlap(each.path, f) for f in fields)]
    return [Cause(problem.check, path) for path in paths] or [Cause(problem.check, None)]
