"""What each check is given, and what it gives back."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from kubectl_secaudit.admission.chain import Hook
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.diff.changes import RatedChange
from kubectl_secaudit.kube.errors import FAULT_CODES
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.field_path import (
    ABSENT,
    Path,
    children,
    is_container,
    overlap,
    starts_with,
    value_at,
)
from kubectl_secaudit.model.objects import CONTAINER_LISTS, Json
from kubectl_secaudit.model.reason_codes import AssumptionCode
from kubectl_secaudit.model.results import Assumption, Severity
from kubectl_secaudit.workloads.running import RunningPods
from kubectl_secaudit.workloads.workload import Workload

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Problem:
    """A reason why the admitted pod will not work as it was written."""

    check: ChangeCheck
    message: str
    # The fields that decide it. If admission changed none of them, it is the template's own.
    fields: Sequence[Path]
    # `low` where there is a reason to think that the pod works all the same.
    severity: Severity = "medium"

    def is_caused_by(self, change: RatedChange) -> bool:
        return any(_decides(change, path) for path in self.fields)


def _decides(change: RatedChange, path: Path) -> bool:
    # A default only follows from something else, as a request follows from a limit.
    if change.source.type == "builtin" and change.source.name == "defaults":
        return False
    is_new_toleration = change.op == "added" and change.path[1] == "tolerations"
    if change.op == "moved" or (is_new_toleration and len(change.path) < 4):
        return False
    if change.op == "added" and _lacks(change, path):
        return False
    # A container as a field means its being there, which no change inside it decides.
    return starts_with(path, change.path) if is_container(path) else overlap(path, change.path)


def _lacks(addition: RatedChange, path: Path) -> bool:
    """Whether a new list or map is only the place of a field that was missing before as well."""
    at = addition.path
    # A new container is the cause of what it lacks, such as a user of its own.
    is_new_container = len(at) <= 3 and at[1] in CONTAINER_LISTS
    if is_new_container or not starts_with(path, at):
        return False
    return value_at({at[-1]: addition.after}, path[len(at) - 1 :]) is ABSENT


@dataclass
class Pods:
    """One workload's pod as it was submitted and as it was admitted, in its cluster."""

    view: ClusterView
    workload: Workload
    submitted: Json
    admitted: Json
    # What mutators changed. Built-in plugins' changes are listed only once a problem is found.
    changes: Sequence[RatedChange]
    # The mutators that saw the pod.
    mutators: Sequence[Hook] = ()
    # Whether `admitted` is a pod that exists, and not a dry-run's.
    is_running: bool = False
    is_in_new_namespace: bool = False
    # What the checks wanted to read and could not.
    assumptions: list[Assumption] = field(default_factory=list)

    @property
    def spec(self) -> Json:
        """The admitted pod's."""
        spec: Json = self.admitted["spec"]
        return spec

    @property
    def namespace(self) -> str:
        return self.workload.subject.namespace

    @cached_property
    def containers(self) -> list[tuple[Path, Json]]:
        """The admitted pod's."""
        return containers_in(self.spec)

    def changes_at(self, path: Path) -> list[RatedChange]:
        return [change for change in self.changes if _decides(change, path)]

    def read(self, key: Hashable, read: Callable[[], T], right: str, doubt: str) -> T | None:
        """Read once in the run. Without the right, the result is approximate."""
        found = self.view.optional(key, read)
        error = self.view.error_of(key)
        if error and error.reason_code not in FAULT_CODES:
            message = f"You are not allowed to {right}, so it is not known {doubt}."
            self.assumptions.append(Assumption(AssumptionCode.EFFECT_UNKNOWN, message))
        return found

    def config_map(self, name: str, doubt: str) -> Json | None:
        """The input's ConfigMap, or the live one; {} if there is none. None if it is not known."""

        def read() -> Json:
            return self.view.get(builtin("ConfigMap"), name, self.namespace, keep=False) or {}

        planned = self.view.planned("ConfigMap", name, self.namespace)
        key = "ConfigMap", self.namespace, name
        return planned or self.read(key, read, "get configmaps", doubt)

    def existing_pods(self) -> list[Json]:
        """The workload's pods, finished ones too. They can only make a problem less likely."""
        view = self.view
        finder = view.once("running pods", lambda: RunningPods(view.cluster))
        key = "existing pods", self.workload.subject
        found = view.optional(key, lambda: finder.all_of(self.workload), is_needed=False)
        return [each.pod for each in found or ()]


def items(holder: Json, path: Path, list_name: str) -> Iterator[tuple[Path, Json]]:
    """Each item of a list in the object at `path`, with its own path."""
    at = (*path, list_name)
    for step, item in children(holder.get(list_name) or [], at):
        yield (*at, step), item


def containers_in(spec: Json) -> list[tuple[Path, Json]]:
    """The init containers and the containers, each with its path."""
    return [*items(spec, ("spec",), "initContainers"), *items(spec, ("spec",), "containers")]


def keeps_running(path: Path, container: Json) -> bool:
    """Whether it runs at the same time as the others, which a native sidecar does too."""
    return path[1] == "containers" or container.get("restartPolicy") == "Always"


def open_ports(spec: Json) -> Iterator[tuple[Path, Json]]:
    """The ports of the containers that run at the same time."""
    for path, container in containers_in(spec):
        if keeps_running(path, container):
            yield from items(container, path, "ports")
