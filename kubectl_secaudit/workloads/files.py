"""Targets from manifests: which objects are workloads, and in which namespace each would land."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from kubectl_secaudit.kube.resources import guess
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json, dig, labels_of
from kubectl_secaudit.model.results import Coverage, Subject
from kubectl_secaudit.model.selectors import selects
from kubectl_secaudit.workloads.exported import make_as_written
from kubectl_secaudit.workloads.kinds import group_of, is_custom, is_workload, may_make_pods
from kubectl_secaudit.workloads.manifests import FileObject, read_objects
from kubectl_secaudit.workloads.ownership import Key, Member, covered, key_of
from kubectl_secaudit.workloads.workload import Manifest, Targets, Workload


def file_targets(
    inputs: Sequence[tuple[str, bytes]],
    *,
    namespace: str | None,
    default_namespace: str,
    selector: Json | None,
    warn: Callable[[str], None],
) -> Targets:
    """`namespace` is the -n flag, which the files may not contradict."""
    collector = _Collector(namespace or default_namespace, namespace is not None, selector, warn)
    for name, data in inputs:
        for found in read_objects(data, name, warn):
            collector.add(found)
    if not collector.objects_read:
        names = inputs[0][0] if len(inputs) == 1 else f"any of the {len(inputs)} files"
        raise InputError(
            f"There is no Kubernetes object in {names}. Check the path, or the command that wrote it."
        )
    return collector.targets(tuple(data for _, data in inputs))


@dataclass
class _Collector:
    namespace: str
    enforce_namespace: bool
    selector: Json | None
    warn: Callable[[str], None]
    objects_read: int = 0
    _assumed: int = 0
    _workloads: list[tuple[Member, Workload]] = field(default_factory=list)
    _first_copies: dict[Key, Workload] = field(default_factory=dict)
    # Their scope is settled last, since a CRD may follow its objects.
    _others: list[FileObject] = field(default_factory=list)
    _crd_scopes: dict[tuple[str, str], bool] = field(default_factory=dict)

    def add(self, found: FileObject) -> None:
        obj = found.value
        self.objects_read += 1
        if obj["kind"] == "CustomResourceDefinition":
            defined = str(dig(obj, "spec", "group")), str(dig(obj, "spec", "names", "kind"))
            self._crd_scopes[defined] = dig(obj, "spec", "scope") != "Cluster"
        if not selects(self.selector, labels_of(obj)):
            return
        if is_workload(obj):
            self._add_workload(found)
        else:
            self._others.append(found)

    def targets(self, raw_input: tuple[bytes, ...]) -> Targets:
        left_out = covered([member for member, _ in self._workloads])
        workloads = [each for member, each in self._workloads if member.key not in left_out]
        others = sorted(self._manifests(), key=lambda manifest: manifest.subject)
        coverage = Coverage(
            notes=tuple(self._notes(has_objects=bool(workloads or others))),
            without_template=tuple(each.subject for each in others if may_make_pods(each.object)),
        )
        workloads.sort(key=lambda workload: workload.subject)
        return Targets(tuple(workloads), tuple(others), coverage, raw_input=raw_input)

    def _add_workload(self, found: FileObject) -> None:
        obj = found.value
        self._assumed += not obj["metadata"].get("namespace")
        self._settle_namespace(found)
        member = Member.of(obj)
        make_as_written(obj)
        workload = Workload.of(_subject(found), obj, live=False)
        first = self._first_copies.setdefault(member.key, workload)
        if first is not workload and obj["metadata"].get("name"):
            if first.object() == obj:
                return
            # `kubectl apply` would send both, so each can reach the cluster.
            self._warn_of_repeat(found, first.subject)
        self._workloads.append((member, workload))

    def _manifests(self) -> Iterable[Manifest]:
        seen: dict[Key, list[Manifest]] = {}
        for found in self._others:
            obj = found.value
            if self._is_namespaced(obj):
                self._settle_namespace(found)
            else:
                obj["metadata"].pop("namespace", None)
            copies = seen.setdefault(key_of(obj), [])
            if copies and obj["metadata"].get("name"):
                if copies[-1].object == obj:
                    continue
                self._warn_of_repeat(found, copies[0].subject)
            copies.append(Manifest(_subject(found), obj))
            yield copies[-1]

    def _is_namespaced(self, obj: Json) -> bool:
        if (defined := self._crd_scopes.get((group_of(obj), obj["kind"]))) is not None:
            return defined
        # By convention, a ClusterIssuer or ClusterPolicy is the cluster-wide twin of a kind.
        is_twin = is_custom(obj) and obj["kind"].startswith("Cluster") and obj["kind"] != "Cluster"
        if is_twin and not obj["metadata"].get("namespace"):
            return False
        return guess(obj["apiVersion"], obj["kind"]).namespaced

    def _settle_namespace(self, found: FileObject) -> None:
        metadata = found.value["metadata"]
        own = metadata["namespace"] = metadata.get("namespace") or self.namespace
        if self.enforce_namespace and own != self.namespace:
            raise InputError(
                f"{found.place(['metadata', 'namespace'])}: the namespace of {_subject(found)} "
                f"does not match -n {self.namespace}; leave -n out, or pass -n {own}."
            )

    def _warn_of_repeat(self, found: FileObject, first: Subject) -> None:
        where = f"{first.origin.file}:{first.origin.line()}" if first.origin else "the input"
        self.warn(f"{found.place()}: {first} differs from its copy at {where}; both are checked.")

    def _notes(self, *, has_objects: bool) -> Iterable[str]:
        if self._assumed:
            subject = (
                "1 workload that names"
                if self._assumed == 1
                else f"{self._assumed} workloads that name"
            )
            yield f"Assumed the namespace {self.namespace} for {subject} none."
        if not has_objects:
            yield "No object in the input matches the selector."


def _subject(found: FileObject) -> Subject:
    obj, metadata = found.value, found.value["metadata"]
    name = metadata.get("name") or metadata["generateName"]
    namespace = metadata.get("namespace", "")
    return Subject(namespace, obj["kind"], name, obj["apiVersion"], found.origin())
