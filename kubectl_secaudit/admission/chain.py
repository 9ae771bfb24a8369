"""The webhooks and policies that may change an object, and which of them select it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from kubectl_secaudit.admission.cluster_view import ClusterFacts
from kubectl_secaudit.apiserver.matching import rules_match
from kubectl_secaudit.apiserver.selectors import meets, requirements
from kubectl_secaudit.kube.resources import Resource
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.wellknown import NAMESPACE_NAME_LABEL

_GROUP = "admissionregistration.k8s.io"


@dataclass(frozen=True, slots=True)
class Mutator:
    """A webhook, or a policy under one binding."""

    type: Literal["webhook", "admission-policy"]
    name: str
    # The webhook's configuration, or the policy's binding.
    parent: str
    # The webhook's entry, or the policy's spec. Empty for one that is known only from a log.
    spec: Json = field(default_factory=dict, compare=False)
    binding: Json = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        return f"{'Webhook' if self.type == 'webhook' else 'Policy'} {self.name}"

    @property
    def filters(self) -> list[Json]:
        """Each set of rules and selectors that a request must meet."""
        if self.type == "webhook":
            return [self.spec]
        return [self.spec.get("matchConstraints") or {}, self.binding.get("matchResources") or {}]

    @property
    def conditions(self) -> list[Json]:
        return self.spec.get("matchConditions") or []

    @property
    def reinvoked(self) -> bool:
        return self.spec.get("reinvocationPolicy") == "IfNeeded"

    def requirements(self, selector: str) -> list[Json]:
        return [entry for match in self.filters for entry in requirements(match.get(selector))]

    def selects_object(self, *label_sets: Mapping[str, str]) -> bool:
        """Whether the objectSelector holds for these labels, or for some mix of them."""
        return all(
            any(meets(requirement, labels) for labels in label_sets)
            for requirement in self.requirements("objectSelector")
        )

    def selects_namespace(self, name: str, labels: Mapping[str, str] | None) -> bool | None:
        """None where the answer depends on labels that could not be read."""
        entries = self.requirements("namespaceSelector")
        if labels is not None:
            return all(meets(entry, labels) for entry in entries)
        by_name = [entry for entry in entries if entry.get("key") == NAMESPACE_NAME_LABEL]
        if not all(meets(entry, {NAMESPACE_NAME_LABEL: name}) for entry in by_name):
            return False
        return True if len(by_name) == len(entries) else None

    def handles(self, resource: Resource, operation: str = "CREATE") -> bool:
        """Whether its rules cover this resource, under at least one name."""

        def covered(rules: list[Json] | None, match: Json) -> bool:
            return rules_match(
                [{**rule, "resourceNames": None} for rule in rules or ()],
                group=resource.group,
                version=resource.version,
                resource=resource.plural,
                operation=operation,
                namespaced=True,
                equivalent=match.get("matchPolicy") != "Exact",
            )

        if self.type == "webhook":
            return covered(self.spec.get("rules"), self.spec)
        return all(
            (not match.get("resourceRules") or covered(match["resourceRules"], match))
            and not covered(_for_any_name(match.get("excludeResourceRules")), match)
            for match in self.filters
        )


def _for_any_name(rules: list[Json] | None) -> list[Json]:
    return [rule for rule in rules or () if not rule.get("resourceNames")]


@dataclass(frozen=True, slots=True)
class Chain:
    """The mutators whose rules and namespace selectors fit a request, in the server's order."""

    mutators: tuple[Mutator, ...]
    # Those whose namespace selectors could not be judged.
    doubtful: frozenset[Mutator]
    # Whether the lists of webhooks and of policies could be read.
    knows_webhooks: bool
    knows_policies: bool


class Mutators:
    def __init__(self, facts: ClusterFacts) -> None:
        self._facts = facts

    def webhooks(self, kind: str = "MutatingWebhookConfiguration") -> list[Mutator] | None:
        configurations = self._facts.all(kind)
        if configurations is None:
            return None
        return [
            Mutator("webhook", webhook["name"], configuration["metadata"]["name"], webhook)
            for configuration in sorted(configurations, key=lambda c: c["metadata"]["name"])
            for webhook in configuration.get("webhooks") or ()
        ]

    def policies(self, prefix: str = "mutating") -> list[Mutator] | None:
        cluster = self._facts.cluster

        def read() -> list[Mutator]:
            policy_resource = cluster.served(_GROUP, f"{prefix}admissionpolicies")
            binding_resource = cluster.served(_GROUP, f"{prefix}admissionpolicybindings")
            if not policy_resource or not binding_resource:
                return []
            specs = {p["metadata"]["name"]: p["spec"] for p in cluster.list(policy_resource)}
            return [
                Mutator("admission-policy", name, b["metadata"]["name"], specs[name], b["spec"])
                for b in cluster.list(binding_resource)
                if (name := b["spec"].get("policyName")) in specs
            ]

        cannot = f"list {prefix}admissionpolicies and their bindings, so none can be ruled out"
        return self._facts.optional(("policies", prefix), read, cannot)

    def named(self, name: str) -> list[Mutator]:
        """The webhooks and policies, validating ones included, that a refusal may be naming."""
        lists = (
            self.webhooks("ValidatingWebhookConfiguration"),
            self.policies("validating"),
            self.webhooks(),
            self.policies(),
        )
        return [entry for entries in lists for entry in entries or () if entry.name == name]

    def handling(self, resource: Resource, operation: str = "CREATE") -> list[Mutator]:
        """Every known mutator of a resource, in any namespace."""
        known = [*(self.policies() or ()), *(self.webhooks() or ())]
        return [mutator for mutator in known if mutator.handles(resource, operation)]

    def chain(self, resource: Resource, namespace: str) -> Chain:
        chain: Chain = self._facts.once.get(
            ("chain", resource, namespace), lambda: self._chain(resource, namespace)
        )
        return chain

    def _chain(self, resource: Resource, namespace: str) -> Chain:
        mutators = self.handling(resource)
        needs_labels = any(mutator.requirements("namespaceSelector") for mutator in mutators)
        labels = self._facts.namespace_labels(namespace) if needs_labels else {}
        verdicts = {mutator: mutator.selects_namespace(namespace, labels) for mutator in mutators}
        return Chain(
            tuple(mutator for mutator in mutators if verdicts[mutator] is not False),
            frozenset(mutator for mutator in mutators if verdicts[mutator] is None),
            knows_webhooks=self.webhooks() is not None,
            knows_policies=self.policies() is not None,
        )
