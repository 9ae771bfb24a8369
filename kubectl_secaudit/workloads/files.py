"""Targets from manifests: which objects are workloads, and in which namespace each would land."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from kubectl_secaudit.apiserver.selectors import selects
from kubectl_secaudit.kube.resources import Resource, guess
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json, dig, labels_of
from kubectl_secaudit.model.results import Coverage, Subject
from kubectl_secaudit.workloads.exported import has_finished, make_as_written
from kubectl_secaudit.workloads.file_objects import FileObject, read_objects
from kubectl_secaudit.workloads.kinds import group_of, is_custom, is_workload, may_make_pods
from kubectl_secaudit.workloads.owners import ObjectKey, Ownership, covered, key_of
from kubectl_secaudit.workloads.workload import Manifest, Targets, Workload

# The cluster's resource for an apiVersion and a kind, if it has one.
Served = Callable[[str, str], Resource | None]


def file_targets(
    inputs: Sequence[tuple[str, bytes]],
    *,
    namespace: str | None,
    default_namespace: str,
    selector: Json | None,
    warn: Callable[[str], None],
    keep_owned: bool = False,
    served: Served | None = None,
) -> Targets:
    """`namespace` is the -n flag, which the files may not contradict."""
    collector = _Collector(
        namespace or default_namespace,
        namespace is not None,
        selector,
        warn,
        not keep_owned,
        served,
    )
    for name, data in inputs:
        for found in read_objects(data, name, warn):
            collector.add(found)
    if not collector.objects_read:
        names = inputs[0][0] if len(inputs) == 1 else f"any of the {len(inputs)} files"
        raise InputError(
            f"There is no Kubernetes object in {names}. Check the path, or what wrote it."
        )
    if not keep_owned:
        collector.drop_owned()
    return collector.targets(tuple(data for _, data in inputs))


@dataclass
class _Collector:
    namespace: str
    enforce_namespace: bool
    selector: Json | None
    warn: Callable[[str], None]
    # A gate may not, since `kubectl apply` ignores a status.
    trust_status: bool
    served: Served | None = None
    objects_read: int = 0
    _assumed: int = 0
    _workloads: list[tuple[Ownership, Workload]] = field(default_factory=list)
    # A digest of each version of an object, with the place where it stands.
    _versions: dict[ObjectKey, dict[bytes, str]] = field(default_factory=dict)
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

    def drop_owned(self) -> None:
        """`kubectl get all -o yaml` saves a Deployment with its ReplicaSets and pods."""
        left_out = covered([ownership for ownership, _ in self._workloads])
        kept = [(m, each) for m, each in self._workloads if not (m.owner and m.key in left_out)]
        if count := len(self._workloads) - len(kept):
            self.warn(f"Left out {count} of the saved objects, which their owners stand for.")
        self._workloads = kept

    def targets(self, raw_input: tuple[bytes, ...]) -> Targets:
        workloads = [workload for _, workload in self._workloads]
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
        ownership = Ownership.of(obj)
        if "uid" not in obj["metadata"]:
            # Someone wrote it, so its owner's template says nothing about it.
            ownership = replace(ownership, owner=None)
        finished = self.trust_status and has_finished(obj)
        make_as_written(obj)
        if self._is_new(found):
            workload = Workload.of(_subject(found), obj, live=False)
            self._workloads.append((ownership, replace(workload, saved_finished=finished)))

    def _manifests(self) -> Iterable[Manifest]:
        for found in self._others:
            if self._is_namespaced(found.value):
                self._settle_namespace(found)
            else:
                found.value["metadata"].pop("namespace", None)
            if self._is_new(found):
                yield Manifest(_subject(found), found.value)

    def _is_new(self, found: FileObject) -> bool:
        """`kubectl apply` sends every version of an object, so only exact copies are dropped."""
        if not found.value["metadata"].get("name"):
            return True
        versions = self._versions.setdefault(key_of(found.value), {})
        digest = hashlib.sha256(json.dumps(found.value, sort_keys=True).encode()).digest()
        if digest in versions:
            return False
        if first := next(iter(versions.values()), None):
            self.warn(
                f"{found.place()}: {_subject(found)} differs from its copy at {first}; "
                "both are checked."
            )
        versions[digest] = found.place()
        return True

    def _is_namespaced(self, obj: Json) -> bool:
        guessed = guess(obj["apiVersion"], obj["kind"]).namespaced
        if not is_custom(obj):
            return guessed
        # By convention, a ClusterIssuer or ClusterPolicy is the cluster-wide twin of a kind.
        is_twin = obj["kind"].startswith("Cluster") and obj["kind"] != "Cluster"
        likely = guessed and not (is_twin and not obj["metadata"].get("namespace"))
        claimed = self._crd_scopes.get((group_of(obj), obj["kind"]), likely)
        # Only the cluster's word may take an object out of its namespace and its PolicyGroups.
        if guessed and not claimed and self.served:
            resource = self.served(obj["apiVersion"], obj["kind"])
            return resource is not None and resource.namespaced
        return claimed

    def _settle_namespace(self, found: FileObject) -> None:
        metadata = found.value["metadata"]
        own = metadata["namespace"] = metadata.get("namespace") or self.namespace
        if self.enforce_namespace and own != self.namespace:
            raise InputError(
                f"{found.place(['metadata', 'namespace'])}: the namespace of {_subject(found)} "
                f"does not match -n {self.namespace}; leave -n out, or pass -n {own}."
            )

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
