"""Who uses a volume. Pods that are alike are one user, which keeps the work linear in pods."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from kubectl_secaudit.model.results import Subject
from kubectl_secaudit.selinux.nodes import Nodes
from kubectl_secaudit.selinux.placement import Placement
from kubectl_secaudit.selinux.rollout import Rollout
from kubectl_secaudit.selinux.usage import Usage
from kubectl_secaudit.selinux.volumes import Volume
from kubectl_secaudit.workloads.owners import Key
from kubectl_secaudit.workloads.workload import Workload

_MOST_NAMES = 3


@dataclass(frozen=True, slots=True, eq=False)
class Owner:
    """What a fix would change: a top-most workload, or like pods with no template above them."""

    # The workload, or each pod.
    subjects: tuple[Subject, ...]
    workload: Workload | None = None
    rollout: Rollout = field(default_factory=Rollout)
    # What manages it and would undo a patch, such as "MariaDB db".
    operator: str | None = None
    is_target: bool = True
    # A file changes the template of a live workload, whose pods will all be replaced.
    is_update: bool = False
    # The same for each differing copy of one object in the files. Only one can be in force.
    identity: Key | None = None

    @property
    def subject(self) -> Subject:
        return self.subjects[0]

    @property
    def is_planned(self) -> bool:
        return self.workload is not None and not self.workload.live

    @property
    def can_be_patched(self) -> bool:
        """Jobs and Pods refuse a patch. An operator, or a file's next apply, would undo one."""
        subject = self.subject
        is_fixed = (subject.api_version, subject.kind) in (("v1", "Pod"), ("batch/v1", "Job"))
        return not (is_fixed or self.is_planned or self.operator)


@dataclass(frozen=True, slots=True)
class User:
    """The pods of one owner, present and to come, that use one volume in one way."""

    owner: Owner
    volume: Volume
    usage: Usage
    placements: frozenset[Placement]
    # The pods that exist, as `namespace/name`.
    pods: tuple[str, ...] = ()
    # The nodes that they are on, with "" for none yet.
    nodes: frozenset[str] = frozenset()
    # The owner's next pod is like this.
    upcoming: bool = False
    # That pod was judged as written, since admission did not return it.
    unadmitted: bool = False
    # The owner's next pod is not like this.
    outdated: bool = False
    # And applying the input files is about to replace these pods.
    retiring: bool = False
    # Two of these pods run at once. None where they only may.
    several: bool | None = False
    # The volume is one ordinal's, which a StatefulSet gives to one pod at a time.
    one_at_a_time: bool = False

    @property
    def meets_successor(self) -> bool | None:
        """Whether applying the files starts a new pod beside one of these."""
        return self.owner.rollout.overlaps if self.owner.is_update and self.pods else False


@dataclass(frozen=True, slots=True)
class Setting:
    """What the rules need to know of the cluster."""

    selinux_mount: bool
    nodes: Nodes = field(default_factory=Nodes)


def by_volume(users: Iterable[User]) -> dict[str, list[User]]:
    grouped = defaultdict(list)
    for user in users:
        grouped[user.volume.id].append(user)
    return dict(grouped)


def names_of(owners: Iterable[Owner]) -> str:
    """The first few by name, and the rest by number."""
    subjects = list(dict.fromkeys(subject for owner in owners for subject in owner.subjects))
    names = [str(subject) for subject in subjects[:_MOST_NAMES]]
    if len(subjects) > _MOST_NAMES:
        names.append(f"{len(subjects) - _MOST_NAMES} more")
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
