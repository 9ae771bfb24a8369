"""Targets from a cluster: listed by kind, or fetched by name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.errors import ApiError, ClusterError
from kubectl_secaudit.kube.resources import Resource, builtin
from kubectl_secaudit.manifests.objects import ShapeError, conform
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Coverage, Gap, Subject
from kubectl_secaudit.workloads.kinds import (
    BUILTIN_KINDS,
    DEPLOYMENT,
    POD,
    REPLICA_SET,
    is_workload,
    kind_of,
    may_make_pods,
)
from kubectl_secaudit.workloads.owners import ObjectKey, Ownership, covered, key_of, owner_key
from kubectl_secaudit.workloads.workload import Targets, Workload, drop_bulk, shape_of

CONTROLLERS = tuple(builtin(kind.name) for kind in BUILTIN_KINDS if kind is not POD)
PODS = builtin(POD.name)
_DEPLOYMENTS, _REPLICA_SETS = builtin(DEPLOYMENT.name), builtin(REPLICA_SET.name)
# Beyond this, one list of the whole cluster is cheaper than one for each namespace.
FEW_NAMESPACES = 8


@dataclass
class _Found:
    """The result of one list or get."""

    workloads: list[tuple[Ownership, Workload]] = field(default_factory=list)
    without_template: list[Subject] = field(default_factory=list)
    # Objects that are checked through their owner. They may own others in turn.
    owned: set[ObjectKey] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    error: ClusterError | None = None

    def add(self, obj: Json) -> None:
        metadata = obj["metadata"]
        namespace = metadata.get("namespace", "")
        subject = Subject(namespace, obj["kind"], metadata["name"], obj["apiVersion"])
        if not (namespace and is_workload(obj)):
            if may_make_pods(obj):
                self.without_template.append(subject)
            self.notes.append(f"Left out {obj['kind']} objects that hold no pod template.")
            return
        phase = dig(obj, "status", "phase")
        drop_bulk(obj)
        if kind_of(obj) is POD and phase:
            obj["status"] = {"phase": phase}
        elif not kind_of(obj).is_builtin:
            # A CRD need not check its template.
            try:
                conform(obj, shape_of(obj))
            except ShapeError as error:
                self.gaps.append(Gap(f"{subject}: {error}.", ReasonCode.INVALID, namespace))
                return
        self.workloads.append((Ownership.of(obj), Workload.of(subject, obj, live=True)))


def list_workloads(
    cluster: Cluster,
    namespace: str | None,
    *,
    resources: Sequence[Resource] = CONTROLLERS,
    selector: str | None = None,
    running_pods: bool = False,
) -> Targets:
    """The top-most workloads in a namespace, or in all for None.

    With `running_pods`, also the pods that none of them owns. A kind that cannot be listed is a
    Gap. If no kind can be listed, the ClusterError is raised.
    """
    lister = _Lister(cluster, namespace, selector)
    kinds = [resource for resource in resources if resource != PODS]
    # Owners are listed first, so that what they own need not be kept.
    later = [_REPLICA_SETS] if {_DEPLOYMENTS, _REPLICA_SETS} <= set(kinds) else []
    lister.run([kind for kind in kinds if kind not in later])
    lister.run(later)
    lister.run([PODS] if running_pods else [])
    return lister.targets()


@dataclass
class _Lister:
    """Lists kinds in rounds, and keeps only objects whose owner no earlier round has found."""

    cluster: Cluster
    namespace: str | None
    selector: str | None
    _found: dict[Resource, _Found] = field(default_factory=dict)
    _keys: set[ObjectKey] = field(default_factory=set)
    _listed_kinds: set[tuple[str, str]] = field(default_factory=set)

    def run(self, resources: Sequence[Resource]) -> None:
        if not resources:
            return
        for resource, found in zip(resources, self.cluster.map(self._list, resources), strict=True):
            self._found[resource] = found
            self._keys.update(found.owned, (ownership.key for ownership, _ in found.workloads))
            if not found.error:
                self._listed_kinds.add((resource.group, resource.kind))
        errors = [found.error for found in self._found.values() if found.error]
        if not self._listed_kinds and all(e.reason_code != ReasonCode.FORBIDDEN for e in errors):
            raise errors[0]

    def targets(self) -> Targets:
        errors = {kind: found.error for kind, found in self._found.items() if found.error}
        if errors and not any(found.workloads or not found.error for found in self._found.values()):
            raise errors.get(_DEPLOYMENTS) or next(iter(errors.values()))
        listed = [pair for found in self._found.values() for pair in found.workloads]
        left_out = covered([ownership for ownership, _ in listed])
        workloads = [
            workload
            for ownership, workload in listed
            if ownership.key not in left_out and not self._owner_was_not_selected(ownership.owner)
        ]
        gaps = tuple(
            Gap(f"Could not list {kind.plural}. {error}", error.reason_code, self.namespace)
            for kind, error in errors.items()
        )
        namespaces = None if self.namespace is None else (self.namespace,)
        return _targets(workloads, self._found.values(), Coverage(gaps=gaps), namespaces)

    def _list(self, resource: Resource) -> _Found:
        found = _Found()
        try:
            for obj in self._objects(resource, found):
                if self._is_owned(obj):
                    found.owned.add(key_of(obj))
                else:
                    found.add(obj)
        except ClusterError as error:
            found.error = error
        return found

    def _objects(self, resource: Resource, found: _Found) -> Iterator[Json]:
        scopes = [self.namespace if resource.namespaced else None]
        if (
            resource == _REPLICA_SETS
            and (_DEPLOYMENTS.group, _DEPLOYMENTS.kind) in self._listed_kinds
        ):
            scopes = self._scopes_of_unowned(resource, found)
        for scope in scopes:
            yield from self.cluster.list(resource, scope, selector=self.selector)

    def _scopes_of_unowned(self, resource: Resource, found: _Found) -> list[str | None]:
        """The namespaces that hold objects with no listed owner, or [None] if there are many.

        A Deployment keeps ten old ReplicaSets, so this reads only metadata.
        """
        scopes: set[str] = set()
        for obj in self.cluster.list(
            resource, self.namespace, selector=self.selector, metadata_only=True
        ):
            if self._is_owned(obj):
                found.owned.add(key_of(obj))
            else:
                scopes.add(obj["metadata"]["namespace"])
        return [*sorted(scopes)] if len(scopes) <= FEW_NAMESPACES else [None]

    def _is_owned(self, obj: Json) -> bool:
        owner = owner_key(obj)
        return owner in self._keys or self._owner_was_not_selected(owner)

    def _owner_was_not_selected(self, owner: ObjectKey | None) -> bool:
        """Whether the selector left the owner out. Only the top owner's labels count."""
        if not self.selector or owner is None:
            return False
        return (owner.group, owner.kind) in self._listed_kinds and owner not in self._keys


def get_workloads(
    cluster: Cluster, namespace: str, names: Sequence[tuple[Resource, str]], *, running_pods: bool
) -> Targets:
    """Each named object, whoever owns it."""

    def get(named: tuple[Resource, str]) -> _Found:
        resource, name = named
        found = _Found()
        try:
            found.add(cluster.get(resource, name, namespace if resource.namespaced else None))
        except ApiError as error:
            if error.status != 404:
                raise
            require_namespace(cluster, namespace)
            raise InputError(
                f"{resource.kind} {name} was not found in the namespace {namespace}. "
                "Check the name, or pass -n."
            ) from None
        if not (found.workloads or found.gaps):
            raise InputError(
                f"{resource.kind} {name} holds no pod template. Name the workload of its pods."
            )
        return found

    results = cluster.map(get, names)
    workloads = [workload for found in results for _, workload in found.workloads]
    notes = tuple(
        f"Left out {workload.subject}, which is already admitted. Name its workload instead."
        for workload in workloads
        if workload.is_running_pod and not running_pods
    )
    kept = [workload for workload in workloads if running_pods or not workload.is_running_pod]
    return _targets(kept, results, Coverage(notes), ())


def require_namespace(cluster: Cluster, namespace: str) -> None:
    """Raise an InputError if the namespace is missing, since its empty lists would look clean."""
    try:
        cluster.get(builtin("Namespace"), namespace)
    except ApiError as error:
        if error.status == 404:
            raise InputError(f"The namespace {namespace} was not found. Check -n.") from None
        if error.status != 403:
            raise


def _targets(
    workloads: Iterable[Workload],
    results: Iterable[_Found],
    coverage: Coverage,
    namespaces: tuple[str, ...] | None,
) -> Targets:
    for found in results:
        coverage += Coverage(tuple(found.notes), tuple(found.gaps), tuple(found.without_template))
    ordered = tuple(sorted(workloads, key=lambda workload: workload.subject))
    return Targets(ordered, coverage=coverage, namespaces=namespaces)
