"""A workload: an object that holds a pod template, or a Pod, which is its own template."""

from dataclasses import dataclass, field

from kubectl_secaudit.manifests.objects import Record
from kubectl_secaudit.manifests.schema import CUSTOM_WORKLOAD, shape_of_kind
from kubectl_secaudit.model.objects import Json, clone, dig, pack, unpack
from kubectl_secaudit.model.results import Coverage, Subject
from kubectl_secaudit.model.wellknown import LAST_APPLIED
from kubectl_secaudit.workloads.kinds import (
    CRON_JOB,
    JOB,
    POD,
    WorkloadKind,
    builtin_named,
    is_workload,
    kind_named,
    kind_of,
)


@dataclass(frozen=True, slots=True)
class Workload:
    subject: Subject
    # Read from the cluster, and so already given the server's defaults.
    live: bool
    # Packed, since a run may hold ten thousand.
    _packed: bytes = field(repr=False)
    # A Pod or Job that had finished when it was saved to its file.
    saved_finished: bool = False

    @classmethod
    def of(cls, subject: Subject, obj: Json, *, live: bool) -> "Workload":
        return cls(subject, live, pack(obj))

    @property
    def kind(self) -> WorkloadKind:
        return kind_named(self.subject.api_version, self.subject.kind)

    @property
    def is_running_pod(self) -> bool:
        """A live pod with no template above it, which admission has already seen."""
        return self.live and self.kind is POD

    def object(self) -> Json:
        """The whole object, as a copy that the caller may change."""
        obj: Json = unpack(self._packed)
        return obj

    def template(self) -> Json:
        """The pod template's `metadata` and `spec`, as a copy that the caller may change."""
        template: Json = dig(self.object(), *self.kind.template_keys)
        return template

    def with_template(self, template: Json) -> "Workload":
        obj = self.object()
        holder = dig(obj, *self.kind.template_keys)
        holder.update(metadata=clone(template.get("metadata") or {}), spec=clone(template["spec"]))
        return Workload.of(self.subject, obj, live=self.live)


@dataclass(frozen=True, slots=True)
class Manifest:
    """An object from the input files that is not a workload."""

    subject: Subject
    object: Json


@dataclass(frozen=True, slots=True)
class Targets:
    """What a command was asked to check."""

    workloads: tuple[Workload, ...] = ()
    others: tuple[Manifest, ...] = ()
    coverage: Coverage = field(default_factory=Coverage)
    # The namespaces that a live listing covered; None for all of them. Empty for files.
    namespaces: tuple[str, ...] | None = ()
    # The input as it was read, one entry a file, for --passthrough.
    raw_input: tuple[bytes, ...] = ()


def shape_of(obj: Json) -> Record:
    """The shape to check an object against. Its apiVersion and kind must be text."""
    kind = kind_of(obj)
    if kind.is_builtin or not is_workload(obj):
        return shape_of_kind(obj["apiVersion"], obj["kind"])
    # A custom Pod or CronJob holds its template where the built-in one does.
    namesake = builtin_named(kind.name)
    if namesake and namesake in (POD, CRON_JOB):
        return shape_of_kind(namesake.api_version, namesake.name)
    return CUSTOM_WORKLOAD


def has_finished(obj: Json) -> bool:
    """Whether a Pod's or a Job's status says that it will run no more."""
    if kind_of(obj) is POD:
        return dig(obj, "status", "phase") in ("Succeeded", "Failed")
    conditions = dig(obj, "status", "conditions") if kind_of(obj) is JOB else None
    return isinstance(conditions, list) and any(
        dig(each, "type") in ("Complete", "Failed") and dig(each, "status") == "True"
        for each in conditions
    )


def drop_bulk(obj: Json) -> None:
    """Remove the large fields that say nothing about the next pod."""
    obj.pop("status", None)
    obj["metadata"].pop("managedFields", None)
    drop_entries(obj["metadata"], "annotations", (LAST_APPLIED,))


def drop_entries(metadata: Json, map_name: str, keys: tuple[str, ...]) -> None:
    """Remove some labels or annotations, and their map if that leaves it empty."""
    entries = metadata.get(map_name)
    if entries:
        for key in keys:
            entries.pop(key, None)
        if not entries:
            del metadata[map_name]
