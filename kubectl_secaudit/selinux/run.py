"""`selinux` from end to end: who uses each volume, which of them conflict, and the fix."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.parallel import Progress
from kubectl_secaudit.model.conflicts import Conflict, Fix, SELinuxReport, VolumeUser
from kubectl_secaudit.model.results import Coverage, Gap, Subject
from kubectl_secaudit.selinux.census import Census
from kubectl_secaudit.selinux.conflicts import find_clashes
from kubectl_secaudit.selinux.consumers import Setting, by_volume
from kubectl_secaudit.selinux.dry_runs import Trials
from kubectl_secaudit.selinux.findings import conflict_of
from kubectl_secaudit.selinux.fix.render import fix_of
from kubectl_secaudit.selinux.fix.verify import Solution, Solver
from kubectl_secaudit.selinux.gate import find_gates
from kubectl_secaudit.selinux.gather import Survey
from kubectl_secaudit.selinux.nodes import Nodes
from kubectl_secaudit.selinux.owners import written_footprint
from kubectl_secaudit.workloads.workload import Targets

_TURNED_OFF = "With --node-selinux=off, no volume has an SELinux label to conflict over."
_NO_SIGN = (
    "No node shows a sign of SELinux, so volumes were not checked. "
    "Pass --node-selinux=on to check them anyway."
)
_ASSUMED = (
    "No Node could be read, so SELinux is assumed and conflicts are rated low. "
    "Pass --node-selinux=on or off to say which it is."
)
_FINISHED = (
    "Pods and Jobs that were saved as finished hold no mount, and were left out. "
    "To check a new run of one, remove its status from the file."
)

# The namespaces to survey, None for all, and the targets to which admission adds storage.
_Scope = tuple[Collection[str] | None, Collection[Subject]]


def run_selinux(
    cluster: Cluster | None,
    targets: Targets,
    options: AdmissionOptions,
    *,
    selinux_mount: str = "auto",
    node_selinux: str = "auto",
    every_pod: bool = False,
    injected: Collection[Subject] | None = None,
    progress: Progress | None = None,
) -> SELinuxReport:
    """`every_pod` says that the targets are whole namespaces, which were listed without pods.

    `injected` are the targets to which admission adds storage, if the caller has dry-run them.
    """
    survey = Survey(cluster, targets, every_pod=every_pod)
    nodes = Nodes("off") if node_selinux == "off" else survey.nodes(enforcing=node_selinux == "on")
    trials = Trials(cluster, targets, options, progress)
    scope: _Scope = ((), ())
    if nodes.selinux != "off":
        scope = (targets.namespaces, ()) if every_pod else _scope(targets, trials, injected)
    census = Census(survey, *scope, trials.admit, nodes)
    probed = _probe_namespaces(cluster, targets, census, options)
    gates = find_gates(cluster, probed, selinux_mount, probe=not options.running)
    setting = Setting(gates.selinux_mount, nodes)
    solver = Solver(
        census.users,
        setting,
        partial(trials.try_changes, census),
        cache(survey.namespace_level),
        opt_out=gates.change_policy,
    )
    conflicts = tuple(_conflicts(census, setting, solver))
    workloads, notes = census.outcomes()
    coverage = targets.coverage + trials.coverage() + survey.coverage + Coverage(tuple(notes))
    if nodes.selinux == "off":
        coverage += Coverage((_TURNED_OFF if node_selinux == "off" else _NO_SIGN,))
    elif workloads:
        coverage += _node_coverage(nodes) + gates.coverage
    if nodes.selinux != "off" and any(each.saved_finished for each in targets.workloads):
        coverage += Coverage((_FINISHED,))
    return SELinuxReport(
        selinux_mount="on" if gates.selinux_mount else "off",
        node_selinux=nodes.selinux,
        conflicts=conflicts,
        workloads=tuple(_without_false_passes(workloads, conflicts, survey.blind_spots)),
        volumes_checked=len(census.target_volumes),
        coverage=coverage,
    )


def namespaces_with_storage(targets: Targets) -> set[str]:
    """Where a target mounts something that could be shared. With none, there is nothing to find."""
    return {each.subject.namespace for each in targets.workloads if written_footprint(each).uses}


def _scope(targets: Targets, trials: Trials, injected: Collection[Subject] | None) -> _Scope:
    namespaces = namespaces_with_storage(targets)
    if injected is None:
        injected = trials.given_storage()
        # Their pods may have a volume that admission no longer adds.
        namespaces.update(each.subject.namespace for each in targets.workloads if each.live)
    return namespaces | {subject.namespace for subject in injected}, injected


def _probe_namespaces(
    cluster: Cluster | None, targets: Targets, census: Census, options: AdmissionOptions
) -> Iterator[str]:
    """Where a dry-run is likeliest to be allowed."""
    yield from [user.owner.subject.namespace for user in census.users[:1]]
    if cluster:
        yield options.stand_in_namespace or cluster.namespace
        yield from (workload.subject.namespace for workload in targets.workloads)


def _conflicts(census: Census, setting: Setting, solver: Solver) -> Iterator[Conflict]:
    users = by_volume(census.users)
    clashes = {volume: find_clashes(own, setting) for volume, own in sorted(users.items())}
    reported = {
        volume: concerning
        for volume, found in clashes.items()
        if (concerning := [c for c in found if any(user.owner.is_target for user in c.users())])
    }

    @cache
    def fix(solution: Solution) -> Fix:
        volumes = sorted(solution.volumes & users.keys())
        return fix_of(
            solution,
            [user for volume in volumes for user in users[volume]],
            [clash for volume in volumes for clash in clashes[volume]],
            setting,
        )

    for volume, solution in solver.solve(reported).items():
        for clash in reported[volume]:
            yield conflict_of(
                clash, setting, solution if isinstance(solution, str) else fix(solution)
            )


def _without_false_passes(
    users: Sequence[VolumeUser], conflicts: Sequence[Conflict], blind_spots: Sequence[Gap]
) -> Iterator[VolumeUser]:
    """Finding no conflict proves nothing where a list of possible neighbours failed."""
    groups = (group for conflict in conflicts for group in conflict.groups)
    conflicting = {each for group in groups for each in (*group.workloads, *group.bare_pods)}
    for user in users:
        gap = next((g for g in blind_spots if g.namespace in (None, user.subject.namespace)), None)
        if gap is None or user.outcome.status != "admitted" or user.subject in conflicting:
            yield user
            continue
        reason = f"Not everyone who may share its volumes was seen. {gap.reason}"
        outcome = replace(
            user.outcome, status="unchecked", reason=reason, reason_code=gap.reason_code
        )
        yield replace(user, outcome=outcome)


def _node_coverage(nodes: Nodes) -> Coverage:
    if nodes.plain:
        note = (
            f"{len(nodes.plain)} of {len(nodes.labels)} nodes show no sign of SELinux. "
            "Pods that run only on those were left out."
        )
        return Coverage((note,))
    return Coverage((_ASSUMED,) if nodes.selinux == "assumed" else ())
