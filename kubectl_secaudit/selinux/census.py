"""Finds everyone on the targets' volumes, and gets the admitted pod of each workload among them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from kubectl_secaudit.model.conflicts import VolumeUser
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Outcome, Subject
from kubectl_secaudit.selinux.consumers import Owner, User
from kubectl_secaudit.selinux.gather import Survey
from kubectl_secaudit.selinux.nodes import Nodes
from kubectl_secaudit.selinux.owners import Tenant
from kubectl_secaudit.selinux.pods import Footprint, upcoming_footprint
from kubectl_secaudit.selinux.volumes import Volume
from kubectl_secaudit.selinux.ways import UserBuilder, volumes_of
from kubectl_secaudit.workloads.workload import Workload

# For each workload, how far its next pod got, and that pod if it came back.
Admit = Callable[[Sequence[Workload]], list[tuple[Outcome, Json | None]]]

_EXISTS = Outcome("admitted")


class Census:
    """Follows shared volumes outward from the targets, as far as a fix could have an effect."""

    def __init__(
        self,
        survey: Survey,
        namespaces: Collection[str] | None,
        injected: Collection[Subject],
        admit: Admit,
        nodes: Nodes,
    ) -> None:
        """`injected` are the targets that mount storage only once admission has added it."""
        self._survey, self._admit = survey, admit
        self._sharers: dict[str, list[Tenant]] = defaultdict(list)
        self._volumes: dict[Tenant, list[Volume]] = {}
        self._outcomes: dict[Tenant, Outcome] = {}
        self._admitted: dict[Tenant, Footprint] = {}
        own = survey.own_tenants(namespaces, injected)
        self._index(own)
        mounting = (each for each in own if self._volumes[each] or each.owner.subject in injected)
        self._follow([each for each in mounting if each.owner.is_target])
        footprints = [each for tenant in self._outcomes for each in tenant.footprints()]
        self._builder = UserBuilder(
            self._survey.resolve, nodes, [*footprints, *self._admitted.values()]
        )
        self.users = [user for tenant in self._outcomes for user in self._users(tenant)]
        self.target_volumes = {user.volume.id for user in self.users if user.owner.is_target}
        self._tenants = {tenant.owner: tenant for tenant in self._outcomes}

    def outcomes(self) -> tuple[list[VolumeUser], list[str]]:
        """For the targets and their direct neighbours; a neighbour's refusal is only a note."""
        near = {user.owner for user in self.users if user.volume.id in self.target_volumes}
        listed, notes = [], []
        for tenant, outcome in self._outcomes.items():
            owner = tenant.owner
            is_refused = outcome.status == "denied" or outcome.reason_code == ReasonCode.FORBIDDEN
            if owner.is_target or (owner in near and not is_refused):
                listed += [VolumeUser(subject, outcome) for subject in owner.subjects]
            elif owner in near:
                basis = "by its existing pods" if tenant.records else "as written"
                notes.append(
                    f"{owner.subject} shares a volume and was judged {basis}, "
                    f"since its dry-run was refused: {outcome.reason}"
                )
        return sorted(listed, key=lambda user: user.subject), sorted(notes)

    def users_if(self, owner: Owner, workload: Workload, pod: Json) -> list[User]:
        """The owner's users once all its pods are like this one."""
        tenant = Tenant(owner, written=self._tenants[owner].written)
        return self._builder.users(tenant, upcoming_footprint(workload.object(), pod))

    def _index(self, tenants: Iterable[Tenant]) -> None:
        for tenant in tenants:
            self._volumes[tenant] = []
            self._note_volumes(tenant, tenant.footprints())

    def _note_volumes(self, tenant: Tenant, footprints: Iterable[Footprint]) -> None:
        for uses in {footprint.uses for footprint in footprints}:
            for volume, _ in volumes_of(tenant.owner, uses, self._survey.resolve):
                self._volumes[tenant].append(volume)
                self._sharers[volume.id].append(tenant)

    def _follow(self, tenants: list[Tenant]) -> None:
        followed: set[Volume] = set()
        while tenants:
            self._admit_all(tenants)
            volumes = {volume for each in tenants for volume in self._volumes[each]} - followed
            followed |= volumes
            ids = {volume.id for volume in volumes}
            if any(volume.in_tree for volume in volumes):
                self._index(self._survey.other_tenants(None))
            claiming = map(self._survey.storage.namespaces_claiming, ids)
            self._index(self._survey.other_tenants(set().union(*claiming)))
            sharers = {tenant for volume_id in ids for tenant in self._sharers[volume_id]}
            tenants = sorted(sharers - self._outcomes.keys(), key=lambda each: each.owner.subject)

    def _admit_all(self, tenants: list[Tenant]) -> None:
        self._outcomes.update(dict.fromkeys(tenants, _EXISTS))
        asked = {
            each: each.owner.workload for each in tenants if each.owner.workload and each.written
        }
        replies = self._admit(list(asked.values()))
        for (tenant, workload), (outcome, pod) in zip(asked.items(), replies, strict=True):
            self._outcomes[tenant] = outcome
            if pod is not None:
                self._admitted[tenant] = upcoming_footprint(workload.object(), pod)
                # Admission may have added a volume.
                self._note_volumes(tenant, [self._admitted[tenant]])

    def _users(self, tenant: Tenant) -> list[User]:
        if tenant in self._admitted:
            return self._builder.users(tenant, self._admitted[tenant])
        # Pods that admission has seen say more than a template that it has not.
        written = None if tenant.records and not tenant.owner.is_planned else tenant.written
        return self._builder.users(tenant, written, unadmitted=True)
