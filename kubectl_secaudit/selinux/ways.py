"""Turns a tenant's pods into users: one for each way in which it uses each volume."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from itertools import chain

from kubectl_secaudit.selinux.consumers import Owner, User
from kubectl_secaudit.selinux.nodes import Nodes
from kubectl_secaudit.selinux.owners import Tenant
from kubectl_secaudit.selinux.placement import Placement
from kubectl_secaudit.selinux.pods import (
    Footprint,
    PodRecord,
    Use,
)
from kubectl_secaudit.selinux.rules import any_of
from kubectl_secaudit.selinux.storage import Source
from kubectl_secaudit.selinux.usage import Usage
from kubectl_secaudit.selinux.volumes import Volume

Resolve = Callable[[Source], Volume | None]


@dataclass(slots=True)
class _Way:
    """One way of using one volume, while its pods are being collected."""

    records: list[PodRecord] = field(default_factory=list)
    upcoming: Placement | None = None


class UserBuilder:
    def __init__(self, resolve: Resolve, nodes: Nodes, footprints: Iterable[Footprint]) -> None:
        """`footprints` are all those of the run."""
        self._resolve, self._nodes = resolve, nodes
        # Only labels that some anti-affinity selects on may tell pods apart.
        self._label_keys = {
            need.key
            for footprint in footprints
            for repulsion in footprint.placement.repulsions
            for need in repulsion.selector
        }
        self._only_plain: dict[Hashable, bool] = {}

    def users(
        self, tenant: Tenant, upcoming: Footprint | None, *, unadmitted: bool = False
    ) -> list[User]:
        owner = tenant.owner
        ways: dict[tuple[Volume, Usage], _Way] = defaultdict(_Way)
        by_uses: dict[tuple[Use, ...], list[PodRecord]] = defaultdict(list)
        for record in tenant.records:
            if record.node not in self._nodes.plain:
                by_uses[record.footprint.uses].append(record)
        for uses, records in by_uses.items():
            if running := [r for r in records if r.node or self._may_see_selinux(r.footprint)]:
                for way in volumes_of(owner, uses, self._resolve):
                    ways[way].records += running
        if upcoming and self._may_see_selinux(upcoming):
            for way in volumes_of(owner, upcoming.uses, self._resolve):
                ways[way].upcoming = self._reduced(upcoming.placement)
        ordinals = {
            f"{use.source.namespace}/{use.source.name}"
            for use in (tenant.written.uses if tenant.written else ())
            if use.per_ordinal
        }
        # The next pod will have another ephemeral volume, but may use it in the same way.
        lasting = {
            usage for (volume, usage), way in ways.items() if way.upcoming and volume.per_pod
        }
        return [
            replace(
                self._user(tenant, volume, usage, way),
                unadmitted=unadmitted and not way.records,
                outdated=upcoming is not None and not way.upcoming and usage not in lasting,
                retiring=owner.is_planned and not way.upcoming,
                one_at_a_time=volume.claim in ordinals,
            )
            for (volume, usage), way in ways.items()
        ]

    def _user(self, tenant: Tenant, volume: Volume, usage: Usage, way: _Way) -> User:
        owner, namespace = tenant.owner, tenant.owner.subject.namespace
        # A file sets the number of pods anew, and if it changes their template, their nodes too.
        staying = [] if owner.is_planned and way.upcoming else way.records
        placed = staying if owner.is_update else way.records
        placements = {self._existing(tenant, each) for each in {r.footprint for r in staying}}
        active = sum(not record.terminating for record in staying)
        return User(
            owner,
            volume,
            usage,
            frozenset(chain(placements, [way.upcoming] if way.upcoming else ())),
            pods=tuple(f"{namespace}/{record.name}" for record in way.records),
            nodes=frozenset(record.node for record in placed),
            upcoming=way.upcoming is not None,
            several=any_of((active > 1, way.upcoming is not None and owner.rollout.several)),
        )

    def _existing(self, tenant: Tenant, footprint: Footprint) -> Placement:
        """A pod's own spec does not show a template's nodeName, nor a DaemonSet's affinity."""
        placement, written = self._reduced(footprint.placement), tenant.written
        if written is None or tenant.owner.is_planned:
            return placement
        if tenant.owner.rollout.one_per_node or written.placement.is_one_node:
            return placement._replace(terms=written.placement.terms)
        return placement

    def _reduced(self, placement: Placement) -> Placement:
        labels = tuple(label for label in placement.labels if label[0] in self._label_keys)
        return placement._replace(labels=labels)

    def _may_see_selinux(self, footprint: Footprint) -> bool:
        terms = footprint.placement.terms
        if terms not in self._only_plain:
            self._only_plain[terms] = self._nodes.only_plain(footprint.placement)
        return not self._only_plain[terms]


def volumes_of(owner: Owner, uses: Iterable[Use], resolve: Resolve) -> list[tuple[Volume, Usage]]:
    """Each volume once, even where the pod lists it under two names."""
    found: dict[Volume, Usage] = {}
    for source, usage, _ in uses:
        if source.per_pod:
            name = f"{owner.subject.kind}/{owner.subject.name}/{source.name}"
            source = source._replace(name=name)
        if volume := resolve(source):
            earlier = found.get(volume)
            found[volume] = (
                replace(usage, mounts=usage.mounts | earlier.mounts) if earlier else usage
            )
    return list(found.items())
