"""A workload: an object that holds a pod template, or a Pod, which is its own."""

from dataclasses import dataclass, field

from kubectl_secaudit.model.objects import Json, clone, dig, pack, unpack
from kubectl_secaudit.model.results import Coverage, Subject
from kubectl_secaudit.workloads.kinds import POD, WorkloadKind, kind_named


def template_keys(kind: str) -> tuple[str, ...]:
    """Where an object with this kind's name holds its pod template."""
    return kind_named("", kind).template_keys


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
