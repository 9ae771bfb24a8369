"""Checks for what keeps a pod off the nodes that its template allows. Spare capacity is ignored."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

from kubectl_secaudit.apiserver.nodes import (
    HOSTNAME,
    NODE_NAME,
    REQUIRED,
    Node,
    Requirement,
    Term,
    affinity_terms,
    is_satisfiable,
    selector_term,
)
from kubectl_secaudit.apiserver.pod_resources import added, amount, pod_total
from kubectl_secaudit.apiserver.selectors import selects
from kubectl_secaudit.diff.checks.pods import (
    Pods,
    Problem,
    containers_in,
    items,
    keeps_running,
    open_ports,
)
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.field_path import Path, value_at
from kubectl_secaudit.model.objects import Json, annotations_of, dig, labels_of
from kubectl_secaudit.model.phrases import first_of

_AFFINITY = ("spec", "affinity", "nodeAffinity", REQUIRED)
_NAMESPACE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"
_MOST_NODES_NAMED = 3


class _Mismatch(NamedTuple):
    """Why a pod cannot run on a node."""

    # It follows "the pod".
    reason: str
    fields: tuple[Path, ...]


class _Share(NamedTuple):
    """What one field requests."""

    amount: Fraction
    # False for an ordinary init container, which runs alone, and for the pod's own request.
    is_added: bool


@dataclass(frozen=True, slots=True)
class _Needs:
    """What a pod demands of its node."""

    # Each with the field that it comes from.
    labels: dict[Requirement, Path]
    affinity: tuple[Term, ...]
    tolerations: list[Json]
    requests: Json
    # The fields that add up to `requests`.
    shares: dict[Path, _Share]
    # For each share that has grown, what the pod would request if no other had.
    growth: dict[Path, Fraction] = field(default_factory=dict)

    @classmethod
    def of(cls, spec: Json, *, without_node: bool) -> "_Needs":
        """`without_node` leaves out which one node a DaemonSet's pod is for."""
        labels: dict[Requirement, Path] = {
            need: ("spec", "nodeSelector", need.key) for need in selector_term(spec)
        }
        if system := dig(spec, "os", "name"):
            labels[Requirement("kubernetes.io/os", "In", (system,))] = ("spec", "os")
        if spec.get("nodeName") and not without_node:
            labels[Requirement(NODE_NAME, "In", (spec["nodeName"],))] = ("spec", "nodeName")
        for path, spread in items(spec, ("spec",), "topologySpreadConstraints"):
            if spread.get("whenUnsatisfiable") == "DoNotSchedule":
                labels[Requirement(spread["topologyKey"], "Exists", ())] = path
        affinity = tuple(
            tuple(need for need in term if need.key != NODE_NAME or not without_node)
            for term in affinity_terms(spec)
        )
        shares = {
            (*path, "resources", "requests", resource): _Share(
                amount(quantity), holder is not spec and keeps_running(path, holder)
            )
            for path, holder in ((("spec",), spec), *containers_in(spec))
            for resource, quantity in (dig(holder, "resources", "requests") or {}).items()
        }
        overhead = spec.get("overhead") or {}
        shares |= {
            ("spec", "overhead", resource): _Share(amount(each), True)
            for resource, each in overhead.items()
        }
        return cls(
            labels,
            affinity,
            spec.get("tolerations") or [],
            added(pod_total(spec, "requests"), overhead),
            shares,
        )

    def since(self, before: "_Needs") -> "_Needs":
        """A copy that knows which shares have grown, since only they are to blame."""
        growth = {}
        for path, share in self.shares.items():
            was = before.shares[path].amount if path in before.shares else 0
            if share.amount > was:
                rest = amount(before.requests.get(path[-1])) - was if share.is_added else 0
                growth[path] = rest + share.amount
        return replace(self, growth=growth)

    def is_within(self, other: "_Needs") -> bool:
        """Whether every node that suits the other pod suits this one, as far as that is plain."""
        return (
            self.labels.keys() <= other.labels.keys()
            and set(other.affinity) <= set(self.affinity)
            and all(toleration in self.tolerations for toleration in other.tolerations)
            and all(amount(v) <= amount(other.requests.get(k)) for k, v in self.requests.items())
        )

    def is_possible(self) -> bool:
        return any(is_satisfiable((*self.labels, *term)) for term in self.affinity)

    def suits(self, node: Node) -> bool:
        return next(self.mismatches(node), None) is None

    def mismatches(self, node: Node) -> Iterator[_Mismatch]:
        for need, path in self.labels.items():
            if not need.holds(node.labels):
                wanted = "=".join((need.key, *need.values))
                is_name = need.key == NODE_NAME
                reason = f"is for node {need.values[0]}" if is_name else f"needs the label {wanted}"
                yield _Mismatch(reason, (path,))
        if not node.meets_any(self.affinity):
            yield _Mismatch("has a required node affinity that is not met", (_AFFINITY,))
        for taint in node.untolerated(self.tolerations):
            reason = f"does not tolerate the taint {taint['key']}"
            yield _Mismatch(reason, (("spec", "tolerations"),))
        for resource, quantity in self.requests.items():
            if node.is_too_small(resource, amount(quantity)):
                reason = f"requests {quantity} of {resource}, which is more than is allocatable"
                yield _Mismatch(reason, self._excess(node, resource))

    def _excess(self, node: Node, resource: str) -> tuple[Path, ...]:
        """The shares that are too much by themselves, or else all that are too much together."""
        grown = tuple(path for path in self.growth if path[-1] == resource)
        return tuple(at for at in grown if node.is_too_small(resource, self.growth[at])) or grown


def _needs(pods: Pods) -> tuple[_Needs, _Needs] | None:
    """What the submitted and the admitted pod need. None if it is not ours to judge."""
    is_daemon = pods.workload.kind.has_one_pod_per_node
    is_placed = pods.is_running and pods.spec.get("nodeName") and not is_daemon
    # Another scheduler has rules, and sometimes nodes, of its own.
    if is_placed or pods.spec.get("schedulerName", "default-scheduler") != "default-scheduler":
        return None
    before = _Needs.of(_with_default_requests(pods.submitted["spec"]), without_node=is_daemon)
    return before, _Needs.of(pods.spec, without_node=is_daemon).since(before)


def _with_default_requests(spec: Json) -> Json:
    """A limit without a request is a request too."""

    def filled(container: Json) -> Json:
        resources = container.get("resources") or {}
        requests = {**(resources.get("limits") or {}), **(resources.get("requests") or {})}
        return {**container, "resources": {"requests": requests}}

    lists = ("initContainers", "containers")
    return {**spec, **{name: [filled(each) for each in spec.get(name) or ()] for name in lists}}


def _nodes(pods: Pods) -> list[Node]:
    def read() -> list[Node]:
        return [Node.of(node) for node in pods.view.stream(builtin("Node"))]

    doubt = "whether the pod still fits its nodes after admission's changes"
    return pods.read("nodes to schedule on", read, "list nodes", doubt) or []


def daemon_set_nodes(pods: Pods) -> Iterator[Problem]:
    needs = _needs(pods) if pods.workload.kind.has_one_pod_per_node else None
    if needs is None or needs[1].is_within(needs[0]):
        return
    before, after = needs
    # The controller chooses nodes by the template, and then replaces its affinity.
    template = pods.workload.template()["spec"]
    chosen = affinity_terms(template)
    wanted = [
        node
        for node in _nodes(pods)
        if node.meets_any(chosen)
        and template.get("nodeName", node.name) == node.name
        and before.suits(node)
    ]
    for mismatch, names in _by_mismatch(after, wanted).items():
        message = (
            f"The DaemonSet's pod cannot run on {len(names)} of its {len(wanted)} nodes "
            f"({first_of(names, _MOST_NODES_NAMED)}), because it {mismatch.reason}."
            f"{_namespace_sentence(pods, mismatch)}"
        )
        yield Problem(ChangeCheck.DAEMON_SET_NODES, message, _with_limits(pods, mismatch.fields))


def no_node(pods: Pods) -> Iterator[Problem]:
    needs = None if pods.workload.kind.has_one_pod_per_node else _needs(pods)
    if needs is None or needs[1].is_within(needs[0]):
        return
    before, after = needs
    if before.is_possible() and not after.is_possible():
        reason = "its constraints contradict each other"
        if not after.affinity:
            reason = "each term of its required node affinity is empty"
        message = f"No node can ever suit the pod, because {reason}."
        yield Problem(ChangeCheck.NO_NODE, message, _contradicting(after))
        return
    nodes = _nodes(pods)
    if any(map(after.suits, nodes)):
        return
    wanted = list(filter(before.suits, nodes))
    may_grow = any(node.has_provider for node in nodes) and not pods.spec.get("nodeName")
    for mismatch in _by_mismatch(after, wanted):
        message = (
            f"No node suits the pod, because it {mismatch.reason}."
            f"{_namespace_sentence(pods, mismatch)}"
        )
        if may_grow:
            message += " It stays Pending unless an autoscaler adds such a node."
        fields = _with_limits(pods, mismatch.fields)
        yield Problem(ChangeCheck.NO_NODE, message, fields, "low" if may_grow else "medium")


def _with_limits(pods: Pods, fields: Sequence[Path]) -> list[Path]:
    """Add the limit behind each request that no mutator set, since it is that request's default."""
    limits = (
        (at, (*at[:-2], "limits", at[-1]))
        for at in fields
        if at[-3:-1] == ("resources", "requests") and not pods.changes_at(at)
    )
    pod = pods.admitted
    return [*fields, *(limit for at, limit in limits if value_at(pod, limit) == value_at(pod, at))]


def _contradicting(needs: _Needs) -> list[Path]:
    """The fields that constrain a label which some other field constrains too."""
    in_affinity = {need.key for term in needs.affinity for need in term}
    keys = [need.key for need in needs.labels]
    shared = (
        at
        for need, at in needs.labels.items()
        if need.key in in_affinity or keys.count(need.key) > 1
    )
    return [_AFFINITY, *shared]


def too_few_nodes(pods: Pods) -> Iterator[Problem]:
    exclusive = _one_per_node(pods.admitted)
    if not exclusive or _one_per_node(pods.submitted) or (needs := _needs(pods)) is None:
        return
    replicas = dig(pods.workload.object(), "spec", "replicas")
    if not isinstance(replicas, int) or replicas < 2 or not pods.workload.kind.is_builtin:
        return
    nodes = _nodes(pods)
    if 0 < (suitable := sum(map(needs[1].suits, nodes))) < replicas:
        may_grow = any(node.has_provider for node in nodes)
        for mismatch in exclusive:
            message = (
                f"The pod {mismatch.reason}, so a node can run only one replica. "
                f"Of the {replicas} replicas, {replicas - suitable} would stay Pending"
                f"{' until an autoscaler adds nodes' if may_grow else ''}."
            )
            check = ChangeCheck.TOO_FEW_NODES
            yield Problem(check, message, mismatch.fields, "low" if may_grow else "medium")


def _one_per_node(pod: Json) -> list[_Mismatch]:
    """What keeps two of these pods from sharing a node."""
    spec, found = pod["spec"], []
    for path, port in open_ports(spec):
        key = "containerPort" if spec.get("hostNetwork") else "hostPort"
        if number := port.get(key):
            fields = (*path, key), ("spec", "hostNetwork")
            found.append(_Mismatch(f"takes the node's port {number}", fields))
    anti_affinity = ("spec", "affinity", "podAntiAffinity")
    for path, term in items(dig(pod, *anti_affinity) or {}, anti_affinity, REQUIRED):
        is_own_namespace = not (term.get("namespaces") or term.get("namespaceSelector"))
        selector = term.get("labelSelector")
        is_self = is_own_namespace and selector is not None and selects(selector, labels_of(pod))
        if is_self and term.get("topologyKey") == HOSTNAME:
            found.append(_Mismatch("must avoid the other replicas", (path,)))
    return found


def _by_mismatch(needs: _Needs, nodes: Iterable[Node]) -> dict[_Mismatch, Sequence[str]]:
    names = defaultdict(list)
    for node in nodes:
        for mismatch in needs.mismatches(node):
            names[mismatch].append(node.name)
    return dict(names)


def _namespace_sentence(pods: Pods, mismatch: _Mismatch) -> str:
    """Name the namespace's annotation, if it has the node selector that is not met."""
    path = next((path for path in mismatch.fields if path[1] == "nodeSelector"), None)
    if path is None:
        return ""
    annotations = annotations_of(pods.view.find("Namespace", pods.namespace) or {})
    pairs = annotations.get(_NAMESPACE_SELECTOR, "").replace(" ", "").split(",")
    if f"{path[2]}={pods.spec['nodeSelector'][path[2]]}" not in pairs:
        return ""
    return f" Namespace {pods.namespace} asks for that in its annotation {_NAMESPACE_SELECTOR}."
