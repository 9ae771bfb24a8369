"""Finds misspelt names in a policy's rules. The server accepts them, and they match nothing."""

import difflib
import re
from collections.abc import Iterator, Sequence

from kubectl_secaudit.apiserver.matching import Attributes, Matcher
from kubectl_secaudit.audit.config import nearest
from kubectl_secaudit.kube.resources import BUILTINS, Resource, find_named, guess
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json

_GROUPS = sorted({"extensions", *(resource.group for resource in BUILTINS)})
# These groups have only v1, and BUILTINS has all their resources. The others still grow.
_CLOSED_GROUPS = {"", "apps", "batch"}
# A custom group must be a domain name with a dot.
_CUSTOM_GROUP = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)+")
_CLOSE = 0.85


def check_rules(name: str, constraints: Json) -> None:
    """Raise InputError, with the right spelling, if a rule misses what it was meant to match."""
    for field in ("resourceRules", "excludeResourceRules"):
        rules = constraints.get(field) or ()
        for index, rule in enumerate(rules):
            for mistake in (*_group_mistakes(rule), *_resource_mistakes(rule, rules)):
                raise InputError(
                    f"The ValidatingAdmissionPolicy {name} has a rule that cannot match: "
                    f"spec.matchConstraints.{field}[{index}] {mistake}"
                )


def singular_mistake(constraints: Json, resource: Resource) -> str | None:
    """A sentence, if a rule names this resource by its kind. Custom kinds are known only late."""
    rules, singular = constraints["resourceRules"], resource.kind.lower()
    for rule in rules:
        is_meant = singular in rule["resources"] and {"*", resource.group} & {*rule["apiGroups"]}
        if is_meant and singular != resource.plural and not _is_covered(resource, rule, rules):
            return (
                f'its rule names the resource "{singular}", but that of {resource.kind} is '
                f'"{resource.plural}"; correct the rule, or add the kind\'s CRD to the input'
            )
    return None


def _group_mistakes(rule: Json) -> Iterator[str]:
    groups = rule["apiGroups"]
    for group in groups:
        if group == "*" or group in _GROUPS or _CUSTOM_GROUP.fullmatch(group):
            continue
        meant = _meant_group(group)
        if meant not in groups and "*" not in groups:
            yield f'names the group "{group}". Did you mean {_quoted(meant)}?'


def _meant_group(group: str) -> str:
    word = group.strip().lower().partition("/")[0]
    if word in ("", "core", "v1", "api"):
        return ""
    return word if _CUSTOM_GROUP.fullmatch(word) else nearest(word, filter(None, _GROUPS))


def _resource_mistakes(rule: Json, rules: Sequence[Json]) -> Iterator[str]:
    groups, versions = rule["apiGroups"], rule["apiVersions"]
    for entry in rule["resources"]:
        word, slash, subresource = entry.partition("/")
        meant = None if word == "*" else _meant_resource(word, groups)
        if meant is None:
            if word != word.lower():
                plural = word.lower() if word.endswith("s") else guess("v1", word).plural
                yield f'names the resource "{word}". Did you mean "{plural}"?'
        elif _is_covered(meant, rule, rules, slash + subresource):
            continue
        elif word != meant.plural:
            yield f'names the resource "{word}". Did you mean "{meant.plural}"?'
        elif not {"*", meant.group} & {*groups}:
            yield f'names "{word}" without its group. Did you mean {_quoted(meant.group)}?'
        elif meant.group in _CLOSED_GROUPS and not {"*", meant.version} & {*versions}:
            yield f'names the version "{versions[0]}" of "{word}". Did you mean "{meant.version}"?'


def _meant_resource(word: str, groups: Sequence[str]) -> Resource | None:
    """The built-in resource that a word stands for. None if it may be one that we do not know."""
    listed = [each for each in BUILTINS if each.group in groups or "*" in groups]
    if named := find_named(word, listed):
        return named
    custom = [group for group in groups if group not in _GROUPS]
    named = find_named(word, BUILTINS)
    if named and all(difflib.get_close_matches(each, [named.group], 1, _CLOSE) for each in custom):
        return named
    plurals = [each.plural for each in listed]
    if _CLOSED_GROUPS.issuperset(groups):
        return find_named(nearest(word, plurals), listed)
    close = [] if custom else difflib.get_close_matches(word.lower(), plurals, 1, _CLOSE)
    return find_named(close[0], listed) if close else None


def _is_covered(resource: Resource, rule: Json, rules: Sequence[Json], suffix: str = "") -> bool:
    """Whether the rules match what this one is for, so that a spare name in it does no harm."""
    matcher = Matcher.of_policy({"resourceRules": rules})
    target = resource.group, resource.version, resource.plural + suffix
    return all(
        matcher.covers(Attributes(*target, operation, resource.namespaced))
        for operation in rule["operations"]
    )


def _quoted(group: str) -> str:
    return f'"{group}"' if group else '"" (the core group)'
