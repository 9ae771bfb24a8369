"""One workload after `diff` has looked at it, for the report and for `audit` to build on."""

from dataclasses import dataclass, field

from kubectl_secaudit.apiserver.defaults import with_defaults
from kubectl_secaudit.model.changes import Change, WorkloadDiff
from kubectl_secaudit.model.field_path import overlap, parse
from kubectl_secaudit.model.objects import Json, pack, unpack
from kubectl_secaudit.model.results import Source
from kubectl_secaudit.workloads.controllers import controller_pod
from kubectl_secaudit.workloads.workload import Workload

_NOTHING = pack(None)


@dataclass(frozen=True, slots=True)
class Detail:
    """What to keep of each workload, beyond its findings."""

    show_builtin: bool = False
    show_pod: bool = False
    keep_pod: bool = False


@dataclass(frozen=True, slots=True)
class Examined:
    workload: Workload
    diff: WorkloadDiff
    # The newest k8s.io/api release whose fields came through, which no older build would allow.
    newest_kept: int = 0
    packed_pods: tuple[bytes, ...] = field(default=(), repr=False)
    packed_stored: bytes = field(default=_NOTHING, repr=False)
    # What later mutators did inside an injected container or volume.
    inner_changes: tuple[Change, ...] = ()

    def stored(self) -> Json | None:
        """A file's workload as the server would store it, where that could be dry-run."""
        stored: Json | None = unpack(self.packed_stored)
        return stored

    def pods(self) -> list[Json]:
        """The admitted pod, the running pods, or a refused pod that could be rebuilt."""
        return [unpack(packed) for packed in self.packed_pods]

    def written(self) -> Json:
        """The controller's pod from the template as written, with the server's defaults."""
        return with_defaults(controller_pod(self.workload))

    def sources_of(self, path: str) -> set[Source]:
        """All who changed this path, or a parent or a child of it."""
        wanted = parse(path)
        changes = (*self.diff.changes, *self.inner_changes)
        return {change.source for change in changes if overlap(parse(change.path), wanted)}
