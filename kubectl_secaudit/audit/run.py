"""`audit`: runs the caller's packs and each namespace's groups on the admitted pods."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from kubectl_secaudit.audit.cases import Case
from kubectl_secaudit.audit.config import Config
from kubectl_secaudit.audit.context import AuditOptions, Context
from kubectl_secaudit.audit.examination import cases_of, outcome_of_objects
from kubectl_secaudit.audit.groups import Listing, read_groups
from kubectl_secaudit.audit.library import BUILT_IN, Library
from kubectl_secaudit.audit.pack import Undecided
from kubectl_secaudit.audit.plan import Obstacle, PackChoice, Scope, plan
from kubectl_secaudit.audit.tally import Tally
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.model.results import Coverage, Gap
from kubectl_secaudit.model.violations import AuditReport, PolicyInfo
from kubectl_secaudit.workloads.workload import Targets

if TYPE_CHECKING:
    from kubectl_secaudit.kube.cluster import Cluster
    from kubectl_secaudit.kube.parallel import Progress

# Stands for the groups that a namespace may have, when they cannot be read.
_UNKNOWN_GROUPS = ("*",)


def run_audit(
    cluster: Cluster | None,
    targets: Targets,
    library: Library,
    choices: Sequence[PackChoice],
    options: AuditOptions,
    *,
    progress: Progress | None = None,
) -> AuditReport:
    groups: dict[str, Listing] = {}
    if cluster:
        # With no connection, fail once here and not again for every object.
        cluster.version()
        groups = read_groups(cluster, _namespaces(targets))
    steps = plan(library, choices, groups, offline=cluster is None)
    tally = Tally(_group_names(groups))
    context = Context(cluster, targets, options, tally.cover, progress)
    cases = cases_of(context, groups)
    by_namespace = defaultdict(list)
    for case in cases:
        by_namespace[case.subject.namespace].append(case)

    for step in steps:
        in_scope = _in_scope(step.scope, cases, by_namespace)
        if isinstance(step, Obstacle):
            _obstruct(step, in_scope, tally)
        elif in_scope:
            tally.ran(step)
            for verdict in (
                step.pack.judge(in_scope, step.settings, context) if step.settings else ()
            ):
                tally.add(verdict, step, in_scope)
    return tally.report(cases, outcome_of_objects(context))


def list_policies(library: Library, choices: Sequence[PackChoice]) -> list[PolicyInfo]:
    """The chosen packs' policies at their configured levels; with none, all the built-in ones."""
    policies = []
    for choice in choices or [PackChoice(name) for name in BUILT_IN]:
        pack = library.named_by_caller(choice.reference)
        # The list is how a user learns which parameters a pack requires.
        settings = pack.configure(choice.config or Config(), check=choice.config is not None)
        policies += pack.describe(settings)
    return policies


def _namespaces(targets: Targets) -> list[str]:
    named = {each.subject.namespace for each in targets.workloads}
    named |= {each.subject.namespace for each in targets.others}
    return sorted(named.union(targets.namespaces or ()) - {""})


def _group_names(groups: Mapping[str, Listing]) -> dict[str, tuple[str, ...]]:
    return {
        namespace: _UNKNOWN_GROUPS
        if isinstance(listing, ClusterError)
        else tuple(group.name for group in listing)
        for namespace, listing in groups.items()
    }


def _in_scope(
    scope: Scope, cases: list[Case], by_namespace: Mapping[str, list[Case]]
) -> list[Case]:
    if scope.namespace is not None:
        return by_namespace.get(scope.namespace, [])
    return [case for case in cases if case.subject.namespace not in scope.excluded]


def _obstruct(obstacle: Obstacle, cases: Sequence[Case], tally: Tally) -> None:
    for case in cases:
        tally.leave_unchecked(Undecided(case, obstacle.reason, obstacle.reason_code))
    if not cases and not obstacle.scope.excluded:
        gap = Gap(obstacle.reason, obstacle.reason_code, obstacle.scope.namespace)
        tally.cover(Coverage(gaps=(gap,)))
