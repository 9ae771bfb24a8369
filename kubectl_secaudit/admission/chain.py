"""The cluster's admission webhooks and policies, and which of them select an object."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest
from kubectl_secaudit.apiserver.matching import Attributes, Matcher
from kubectl_secaudit.kube.resources import Resource
from kubectl_secaudit.model.objects import Json, labels_of

_GROUP = "admissionregistration.k8s.io"


@dataclass(frozen=True, slots=True)
class Hook:
    """A webhook, or an admission policy under one binding. A mutating one is a mutator."""

    type: Literal["webhook", "admission-policy"]
    name: str
    # The webhook's configuration, or the policy's binding.
    parent: str
    # The webhook's entry, or the policy's spec. Empty for one that is known only from a log.
    spec: Json = field(default_factory=dict, compare=False)
    # A request must meet every one of these.
    matchers: tuple[Matcher, ...] = field(default=(), compare=False)
    param_ref: Json | None = field(default=None, compare=False)

    @classmethod
    def of_webhook(cls, configuration: str, webhook: Json) -> "Hook":
        return cls(
            "webhook", webhook["name"], configuration, webhook, (Matcher.of_webhook(webhook),)
        )

    @classmethod
    def of_policy(cls, policy: Json, binding: Json) -> "Hook":
        spec, bound = policy["spec"], binding["spec"]
        matches = (spec.get("matchConstraints"), bound.get("matchResources"))
        return cls(
            "admission-policy",
            policy["metadata"]["name"],
            binding["metadata"]["name"],
            spec,
            tuple(map(Matcher.of_policy, matches)),
            bound.get("paramRef"),
        )

    def __str__(self) -> str:
        return f"{'Webhook' if self.type == 'webhook' else 'Policy'} {self.name}"

    @property
    def conditions(self) -> list[Json]:
        return self.spec.get("matchConditions") or []

    @property
    def is_reinvoked(self) -> bool:
        return self.spec.get("reinvocationPolicy") == "IfNeeded"

    @property
    def fails_open(self) -> bool:
        """Whether this is a webhook that the server skips when it does not answer."""
        return self.type == "webhook" and self.spec.get("failurePolicy") == "Ignore"

    def handles(self, resource: Resource, operation: str = "CREATE") -> bool:
        """Whether its rules cover this resource, under at least one name."""
        request = Attributes(resource.group, resource.version, resource.plural, operation)
        return all(matcher.covers(request) for matcher in self.matchers)

    def selects_object(self, *label_sets: Mapping[str, str]) -> bool:
        return all(matcher.selects_object(*label_sets) for matcher in self.matchers)

    def selects_namespace(self, name: str, labels: Mapping[str, str] | None) -> bool | None:
        """None where the answer depends on labels that could not be read."""
        answers = [matcher.selects_namespace(name, labels) for matcher in self.matchers]
        if False in answers:
            return False
        return None if None in answers else True


@dataclass(frozen=True, slots=True)
class Chain:
    """The mutators whose rules and namespace selectors fit a request, in the server's order."""

    mutators: tuple[Hook, ...]
    # Those whose namespace selectors could not be judged.
    doubtful: frozenset[Hook]
    # Whether the lists of webhooks and of policies could be read.
    knows_webhooks: bool
    knows_policies: bool


def webhooks(view: ClusterView, *, mutating: bool = True) -> list[Hook] | None:
    """In the order in which the server calls them. None if they cannot be listed."""
    configurations = view.find_all(
        f"{'Mutating' if mutating else 'Validating'}WebhookConfiguration"
    )
    if configurations is None:
        return None
    return view.once(
        ("webhooks", mutating),
        lambda: [
            Hook.of_webhook(configuration["metadata"]["name"], webhook)
            for configuration in sorted(configurations, key=lambda c: c["metadata"]["name"])
            for webhook in configuration.get("webhooks") or ()
        ],
    )


def policies(view: ClusterView, *, mutating: bool = True) -> list[Hook] | None:
    """Each policy once for each of its bindings. None if they cannot be listed."""
    prefix = "mutating" if mutating else "validating"

    def read() -> list[Hook]:
        policy_resource = view.cluster.served(_GROUP, f"{prefix}admissionpolicies")
        binding_resource = view.cluster.served(_GROUP, f"{prefix}admissionpolicybindings")
        if not policy_resource or not binding_resource:
            return []
        by_name = {policy["metadata"]["name"]: policy for policy in view.items(policy_resource)}
        return [
            Hook.of_policy(policy, binding)
            for binding in view.items(binding_resource)
            if (policy := by_name.get(binding["spec"].get("policyName")))
        ]

    wanted = f"list {prefix}admissionpolicies and their bindings, so none can be ruled out"
    return view.optional(("policies", mutating), read, wanted)


def hooks_named(view: ClusterView, name: str) -> list[Hook]:
    """The webhooks and policies, mutating or validating, that a denial may be naming."""
    lists = (read(view, mutating=each) for each in (False, True) for read in (webhooks, policies))
    return [hook for hooks in lists for hook in hooks or () if hook.name == name]


def mutators_of(view: ClusterView, resource: Resource, operation: str = "CREATE") -> list[Hook]:
    """Every known mutator of a resource, in any namespace."""
    known = [*(policies(view) or ()), *(webhooks(view) or ())]
    return [mutator for mutator in known if mutator.handles(resource, operation)]


def chain_of(view: ClusterView, resource: Resource, namespace: str) -> Chain:
    def build() -> Chain:
        mutators = mutators_of(view, resource)
        needs_labels = any(m.namespace_selector for each in mutators for m in each.matchers)
        labels = view.namespace_labels(namespace) if needs_labels else {}
        answers = {mutator: mutator.selects_namespace(namespace, labels) for mutator in mutators}
        return Chain(
            tuple(mutator for mutator in mutators if answers[mutator] is not False),
            frozenset(mutator for mutator in mutators if answers[mutator] is None),
            knows_webhooks=webhooks(view) is not None,
            knows_policies=policies(view) is not None,
        )

    return view.once(("chain", resource, namespace), build)


def selecting(view: ClusterView, request: WriteRequest) -> list[Hook]:
    """The mutators whose rules and selectors fit the object as it was sent or as admitted."""
    labels = labels_of(request.sent), labels_of(request.reply or request.sent)
    chain = chain_of(view, request.resource, request.namespace)
    return [mutator for mutator in chain.mutators if mutator.selects_object(*labels)]
