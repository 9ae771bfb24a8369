"""Which nodes a pod can run on: by its selectors, required affinity, tolerations and requests."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from kubectl_secaudit.apiserver.pod_resources import amount
from kubectl_secaudit.apiserver.selectors import meets, requirements
from kubectl_secaudit.model.objects import Json, dig, labels_of

# The key under which a node's name is kept among its labels.
NODE_NAME = "metadata.name"
HOSTNAME = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# Taints that Kubernetes sets for a passing condition, such as a node that is not ready.
_CONDITION_TAINTS = "node.kubernetes.io/"


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]

    @classmethod
    def of(cls, expression: Json) -> "Requirement":
        values = tuple(map(str, expression.get("values") or ()))
        return cls(str(expression.get("key")), str(expression.get("operator")), values)

    def holds(self, labels: Mapping[str, str]) -> bool:
        return meets(self._asdict(), labels)


# All of its requirements must hold.
Term = tuple[Requirement, ...]


def term_of(expressions: Iterable[Json] | None) -> Term:
    return tuple(map(Requirement.of, expressions or ()))


def selector_term(spec: Json) -> Term:
    return term_of(requirements({"matchLabels": spec.get("nodeSelector")}))


def affinity_terms(spec: Json) -> tuple[Term, ...]:
    """A node must meet one of these. A term that is written empty matches no node."""
    choices = dig(spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
    if not choices:
        return ((),)
    terms = (term_of(c.get("matchExpressions")) + term_of(c.get("matchFields")) for c in choices)
    return tuple(filter(None, terms))


def is_satisfiable(term: Term) -> bool:
    """Whether any node could meet the term, one that joins tomorrow included."""
    by_key: dict[str, list[Requirement]] = defaultdict(list)
    for need in term:
        by_key[need.key].append(need)
    return all(
        any(all(need.holds(labels) for need in needs) for labels in _sample_labels(key, needs))
        for key, needs in by_key.items()
    )


def _sample_labels(key: str, needs: list[Requirement]) -> Iterator[dict[str, str]]:
    yield {}
    yield {key: "\0any other value"}
    named = [value for need in needs for value in need.values]
    for value in named:
        yield {key: value}
        if value.isdecimal() and len(value) < 20:
            yield from ({key: str(int(value) + step)} for step in (-1, 1))


@dataclass(frozen=True, slots=True)
class Node:
    """The lasting facts of a Node that decide whether a pod can run on it."""

    name: str
    # With its name, under NODE_NAME.
    labels: Mapping[str, str]
    # Those that keep pods away.
    taints: tuple[Json, ...]
    # Empty if its kubelet has not reported yet.
    allocatable: Mapping[str, Fraction]
    # Node autoscalers need a provider, so without one no node is added on demand.
    has_provider: bool

    @classmethod
    def of(cls, node: Json) -> "Node":
        name = node["metadata"]["name"]
        taints = tuple(
            taint
            for taint in dig(node, "spec", "taints") or ()
            if taint.get("effect") != "PreferNoSchedule"
            and not taint["key"].startswith(_CONDITION_TAINTS)
        )
        allocatable = dig(node, "status", "allocatable") or {}
        return cls(
            name,
            {**labels_of(node), NODE_NAME: name},
            taints,
            {resource: amount(value) for resource, value in allocatable.items()},
            bool(dig(node, "spec", "providerID")),
        )

    def meets_any(self, terms: Iterable[Term]) -> bool:
        return any(all(need.holds(self.labels) for need in term) for term in terms)

    def untolerated(self, tolerations: list[Json]) -> list[Json]:
        return [
            taint
            for taint in self.taints
            if not any(_tolerates(toleration, taint) for toleration in tolerations)
        ]

    def is_too_small(self, resource: str, wanted: Fraction) -> bool:
        """Whether it could not give this much even if it ran nothing else."""
        return bool(self.allocatable) and wanted > self.allocatable.get(resource, 0)


def _tolerates(toleration: Json, taint: Json) -> bool:
    if any(toleration.get(field) not in (None, "", taint[field]) for field in ("key", "effect")):
        return False
    operator = toleration.get("operator") or "Equal"
    if operator in ("Gt", "Lt"):
        need = Requirement("value", operator, (toleration.get("value", ""),))
        return need.holds(taint)
    return operator == "Exists" or toleration.get("value", "") == taint.get("value", "")
