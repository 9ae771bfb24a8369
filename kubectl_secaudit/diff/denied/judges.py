"""Puts another pod to whatever denied the real one."""

import json
import re
from functools import cache, partial

from kubectl_secaudit.admission.chain import Hook, hooks_named
from kubectl_secaudit.admission.failures import Failure
from kubectl_secaudit.apiserver.cel.review import Review
from kubectl_secaudit.apiserver.cel.validating import Decision, ValidatingPolicy
from kubectl_secaudit.apiserver.limit_ranger import broken_bounds
from kubectl_secaudit.diff.blame.attribute import Blame
from kubectl_secaudit.diff.denied.undo import Complaints, Judge
from kubectl_secaudit.model.errors import SecauditError
from kubectl_secaudit.model.objects import Json, containers_of, dig, labels_of
from kubectl_secaudit.model.reason_codes import ReasonCode

_QUOTA_DEMAND = re.compile(r"(?:(limits|requests)\.)?([\w-]+) for: ")


def judge_for(blame: Blame, failure: Failure) -> Judge | None:
    """None where there is no model of the denier, and it cannot be asked."""
    if failure.code == ReasonCode.LIMIT_RANGE:
        limit_ranges = blame.view.find_all("LimitRange", blame.submission.request.namespace)
        return partial(_out_of_bounds, limit_ranges)
    if failure.code == ReasonCode.QUOTA_DENIED:
        return partial(_unmet_demands, failure.reason)
    if failure.code not in (ReasonCode.WEBHOOK_DENIED, ReasonCode.POLICY_DENIED):
        return None

    @cache
    def ask(text: str) -> Complaints:
        obj = _whole(blame, json.loads(text))
        answers = {_accepts(blame, hook, obj) for hook in hooks_named(blame.view, failure.name)}
        if len(answers) != 1 or None in answers:
            return None
        return {} if answers.pop() else {failure.name: "denies it"}

    return lambda pod: ask(json.dumps(pod, sort_keys=True))


def _out_of_bounds(limit_ranges: list[Json] | None, pod: Json) -> Complaints:
    if limit_ranges is None:
        return None
    complaints: dict[str, str] = {}
    for message in broken_bounds(pod["spec"], limit_ranges):
        rule, _, found = message.partition(", but ")
        if found.startswith("no "):
            rule = message
        complaints[rule] = f"{complaints.get(rule, '')} {found}"
    return complaints


def _unmet_demands(server_message: str, pod: Json) -> Complaints:
    """The containers that do not set what the quota says is missing."""
    demands = _QUOTA_DEMAND.findall(server_message)
    if not demands:
        return None
    return {
        f"{container.get('name')} {section}.{resource}": "is not set"
        for section, resource in demands
        for _, container in containers_of(pod["spec"])
        if not dig(container, "resources", section or "requests", resource)
    }


def _whole(blame: Blame, pod: Json) -> Json:
    """The compared parts of a pod, with its type and name around them."""
    obj, compared = blame.submission.before_mutators, blame.submission.expected["metadata"]
    identity = {key: value for key, value in obj["metadata"].items() if key not in compared}
    return {**obj, "metadata": {**identity, **pod["metadata"]}, "spec": pod["spec"]}


def _accepts(blame: Blame, hook: Hook, obj: Json) -> bool | None:
    caller = blame.caller
    try:
        if not hook.selects_object(labels_of(obj)):
            return True
        if hook.type == "webhook":
            return not caller.conditions_hold(hook, obj) or caller.ask(hook, obj).allowed
        policy = ValidatingPolicy({"metadata": {"name": hook.name}, "spec": hook.spec})
        namespace = blame.view.find("Namespace", blame.submission.request.namespace)
        review = Review(obj, caller.admission_request(obj), namespace)
        decisions = {policy.judge(review, params).outcome for params in caller.parameters(hook)}
    except SecauditError:
        return None
    if Decision.FAILED in decisions:
        return False
    return None if Decision.ERROR in decisions or not decisions else True
