"""Targets from a cluster: listed by kind, or fetched by name."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.errors import ApiError, ClusterError
from kubectl_secaudit.kube.resources import Resource, builtin
from kubectl_secaudit.manifests.objects import ShapeError, conform
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Coverage, Gap, Subject
from kubectl_secaudit.workloads.duplicates import without_duplicates
from kubectl_secaudit.workloads.kinds import (
    BUILTIN_KINDS,
    DEPLOYMENT,
    POD,
    REPLICA_SET,
    group_of,
    is_workload,
    kind_of,
    may_make_pods,
)
from kubectl_secaudit.workloads.left_out import POINTER, PodCensus
from kubectl_secaudit.workloads.operators import OPERATOR_PLACES, Places
from kubectl_secaudit.workloads.owners import (
    ObjectKey,
    Ownership,
    covered,
    key_of,
    key_of_subject,
    owner_key,
)
from kubectl_secaudit.workloads.templates import Templates, find_templates
from kubectl_secaudit.workloads.workload import (
    Manifest,
    Targets,
    Workload,
    drop_bulk,
    has_finished,
    shape_of,
    skipped_containers,
)

CONTROLLERS = tuple(builtin(kind.name) for kind in BUILTIN_KINDS if kind is not POD)
PODS = builtin(POD.name)
_DEPLOYMENTS, _REPLICA_SETS = builtin(DEPLOYMENT.name), builtin(REPLICA_SET.name)
# Beyond this, one list of the whole cluster is cheaper than one for each namespace.
FEW_NAMESPACES = 8


@dataclass
class _Found:
    """The result of one list or get."""

    places: Places
    workloads: list[tuple[Ownership, Workload]] = field(default_factory=list)
    # The objects that hold only nested templates.
    holders: list[Manifest] = field(default_factory=list)
    without_template: list[Subject] = field(default_factory=list)
    # Objects that are checked through their owner. They may own others in turn.
    owned: set[ObjectKey] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    error: ClusterError | None = None

    def add(self, obj: Json) -> None:
        metadata = obj["metadata"]
        namespace = metadata.get("namespace", "")
        subject = Subject(namespace, obj["kind"], metadata["name"], obj["apiVersion"])
        phase, is_finished = dig(obj, "status", "phase"), has_finished(obj)
        drop_bulk(obj)
        if kind_of(obj) is POD and phase:
            obj["status"] = {"phase": phase}
        try:
            if is_workload(obj) and not kind_of(obj).is_builtin:
                # A CRD need not check its template.
                conform(obj, shape_of(obj))
            templates = find_templates(obj, self.places) if namespace else Templates()
        except ShapeError as error:
            self.gaps.append(Gap(f"{subject}: {error}.", ReasonCode.INVALID, namespace or None))
            return
        if not (templates.sites or kind_of(obj).is_builtin):
            if may_make_pods(obj) or self.places.get((group_of(obj), obj["kind"])):
                self.without_template.append(subject)
            self.notes.append(f"Left out {obj['kind']} objects that hold no pod template.")
            return
        if templates.skipped:
            self.left_out += skipped_containers(subject, templates).left_out
        if not is_workload(obj):
            self.holders.append(Manifest(subject, obj, live=True))
        ownership = replace(Ownership.of(obj), is_finished=is_finished)
        for workload in Workload.all_of(subject, obj, templates.sites, live=True):
            self.workloads.append((ownership, workload))

    def add_failure(self, what: str, error: ClusterError, namespace: str | None) -> None:
        """Record a failed list that the caller did not ask for by name, and may not be allowed."""
        if error.reason_code == ReasonCode.FORBIDDEN:
            self.left_out.append(f"You are not allowed to list {what}.")
        else:
            self.gaps.append(Gap(f"Could not list {what}. {error}", error.reason_code, namespace))


def list_workloads(
    cluster: Cluster,
    namespace: str | None,
    *,
    resources: Sequence[Resource] = CONTROLLERS,
    selector: str | None = None,
    running_pods: bool = False,
    places: Places = OPERATOR_PLACES,
    operators: bool = False,
    count_pods: bool = False,
) -> Targets:
    """The top-most workloads in a namespace, or in all for None.

    `operators` adds the kinds in `places` that the cluster serves. The pods that no workload owns
    are added with `running_pods`, or counted as left out with `count_pods`. One of `resources` that
    cannot be listed is a Gap. If none can be listed, the ClusterError is raised.
    """
    lister = _Lister(cluster, namespace, selector, places)
    kinds = [resource for resource in resources if resource != PODS]
    # Owners are listed first, so that what they own need not be kept.
    later = [_REPLICA_SETS] if {_DEPLOYMENTS, _REPLICA_SETS} <= set(kinds) else []
    lister.run([kind for kind in kinds if kind not in later])
    extra = [lister.count_pods] if count_pods else []
    if operators:
        named = {(resource.group, resource.kind) for resource in resources}
        keys = [key for key in places if places[key] and key not in named]
        extra += [partial(lister.list_operator_kind, *key) for key in keys]
    lister.run(later, extra)
    lister.run([PODS] if running_pods else [])
    return lister.targets()


@dataclass
class _Lister:
    """Lists kinds in rounds, and keeps only objects whose owner no earlier round has found."""

    cluster: Cluster
    namespace: str | None
    selector: str | None
    places: Places
    _found: dict[Resource, _Found] = field(default_factory=dict)
    # The results of the lists that a run can do without.
    _extra: list[_Found] = field(default_factory=list)
    _census: PodCensus = field(default_factory=PodCensus)
    _keys: set[ObjectKey] = field(default_factory=set)
    _listed_kinds: set[tuple[str, str]] = field(default_factory=set)

    def run(
        self, resources: Sequence[Resource], extra: Sequence[Callable[[], _Found]] = ()
    ) -> None:
        if not (resources or extra):
            return
        lists: list[Callable[[], _Found]] = [partial(self._list, each) for each in resources]
        results = self.cluster.map(lambda each: each(), [*lists, *extra])
        self._extra += results[len(resources) :]
        for found in results:
            # A nested template does not stand for what its object owns.
            whole = (each.key for each, workload in found.workloads if not workload.is_nested)
            self._keys.update(found.owned, whole)
        for resource, found in zip(resources, results, strict=False):
            self._found[resource] = found
            if not found.error:
                self._listed_kinds.add((resource.group, resource.kind))
        errors = [found.error for found in self._found.values() if found.error]
        if not self._listed_kinds and all(e.reason_code != ReasonCode.FORBIDDEN for e in errors):
            raise errors[0]

    def targets(self) -> Targets:
        errors = {kind: found.error for kind, found in self._found.items() if found.error}
        if errors and not any(found.workloads or not found.error for found in self._found.values()):
            raise errors.get(_DEPLOYMENTS) or next(iter(errors.values()))
        results = [*self._found.values(), *self._extra]
        listed = [pair for found in results for pair in found.workloads]
        owned = covered([ownership for ownership, workload in listed if not workload.is_nested])
        workloads, coverage = without_duplicates(
            [
                (ownership, workload)
                for ownership, workload in listed
                if ownership.key not in owned and not self._owner_was_not_selected(ownership.owner)
            ]
        )
        gaps = tuple(
            Gap(f"Could not list {kind.plural}. {error}", error.reason_code, self.namespace)
            for kind, error in errors.items()
        )
        seen = self._keys | {ownership.key for ownership, _ in listed}
        failed = {(kind.group, kind.kind) for kind in errors}
        left_out = self._census.sentences(
            lambda owner: (
                owner in seen
                or (owner.group, owner.kind) in failed
                or self._owner_was_not_selected(owner)
            )
        )
        coverage += Coverage(gaps=gaps, left_out=tuple(left_out))
        namespaces = None if self.namespace is None else (self.namespace,)
        return _targets(workloads, results, coverage, namespaces, self.places)

    def count_pods(self) -> _Found:
        found = _Found(self.places)
        try:
            self._census.read(self.cluster, self.namespace, self.selector)
        except ClusterError as error:
            what = "pods, so those that have no pod template were not counted"
            found.add_failure(what, error, self.namespace)
        return found

    def list_operator_kind(self, group: str, kind: str) -> _Found:
        found = _Found(self.places)
        what = "the cluster's APIs, so no custom resource was checked"
        try:
            is_served = self.cluster.serves_group(group)
            what = f"{kind} objects of {group}, so their pod templates were not checked"
            if resource := self._resource(group, kind) if is_served else None:
                scope = self.namespace if resource.namespaced else None
                for obj in self.cluster.list(resource, scope, selector=self.selector):
                    found.add(obj)
            elif (group, kind) not in OPERATOR_PLACES:
                found.notes.append(
                    f"The cluster does not serve {kind} of {group}, which --workload-kinds names."
                )
        except ClusterError as error:
            found.add_failure(what, error, self.namespace)
        return found

    def _resource(self, group: str, kind: str) -> Resource | None:
        try:
            resource = self.cluster.resolve(f"{kind}.{group}")
        except InputError:
            return None
        return resource if resource.kind == kind else None

    def _list(self, resource: Resource) -> _Found:
        found = _Found(self.places)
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
    cluster: Cluster,
    namespace: str,
    names: Sequence[tuple[Resource, str]],
    *,
    running_pods: bool,
    places: Places,
) -> Targets:
    """Each named object, whoever owns it."""

    def get(named: tuple[Resource, str]) -> _Found:
        resource, name = named
        found = _Found(places)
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
    left_out = tuple(
        f"Left out {workload.subject}, which is already admitted. Name its workload instead. "
        f"{POINTER}"
        for workload in workloads
        if workload.is_running_pod and not running_pods
    )
    kept = [workload for workload in workloads if running_pods or not workload.is_running_pod]
    return _targets(kept, results, Coverage(left_out=left_out), (), places)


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
    results: Sequence[_Found],
    coverage: Coverage,
    namespaces: tuple[str, ...] | None,
    places: Places,
) -> Targets:
    for found in results:
        coverage += Coverage(
            tuple(found.notes),
            tuple(found.gaps),
            tuple(found.without_template),
            tuple(found.left_out),
        )
    ordered = tuple(sorted(workloads, key=lambda workload: workload.subject))
    checked = {key_of_subject(workload.subject) for workload in ordered if workload.is_nested}
    holders = (each for found in results for each in found.holders)
    return Targets(
        ordered,
        coverage=coverage,
        namespaces=namespaces,
        live_holders=tuple(each for each in holders if key_of(each.object) in checked),
        places=places,
    )
