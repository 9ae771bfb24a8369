"""Runs `selinux`: gathers each volume's consumers, finds their conflicts, and chooses the fixes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.parallel import Progress
from kubectl_secaudit.model.conflicts import Conflict, Fix, SELinuxReport, VolumeUser
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Coverage, Gap, Subject
from kubectl_secaudit.selinux.conflicts import find_conflicts
from kubectl_secaudit.selinux.consumers import VolumeConsumer, by_volume
from kubectl_secaudit.selinux.dry_runs import OUTAGES, DryRuns
from kubectl_secaudit.selinux.findings import describe_conflict
from kubectl_secaudit.selinux.fix.render import render_fix
from kubectl_secaudit.selinux.fix.search import CandidateFix
from kubectl_secaudit.selinux.fix.verify import EditVerifier, FixChooser, NoFix
from kubectl_secaudit.selinux.gate import find_gates
from kubectl_secaudit.selinux.gather import Gathered, NamespaceReader, gather
from kubectl_secaudit.selinux.owners import submitted_pod
from kubectl_secaudit.selinux.placement import Nodes
from kubectl_secaudit.selinux.pods import mounts_storage
from kubectl_secaudit.selinux.rules import ClusterTraits
from kubectl_secaudit.workloads.workload import Targets, Workload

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
_UNSEEN = (
    "Some targets name no volume that can be shared and could not be dry-run, "
    "so any that admission adds to them was not seen."
)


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
    """Check the targets against everything else on their volumes.

    `every_pod` says that the targets are whole namespaces, which were listed without pods.
    `injected` are the targets to which admission adds storage, if the caller has dry-run them.
    """
    reader = NamespaceReader(cluster, targets, every_pod=every_pod)
    dry_runs = DryRuns(cluster, targets, options, progress)
    nodes = Nodes("off") if node_selinux == "off" else reader.nodes(enforcing=node_selinux == "on")

    namespaces: Collection[str] | None = ()
    unseen = Coverage()
    if nodes.selinux != "off" and every_pod:
        namespaces = targets.namespaces
    elif nodes.selinux != "off":
        namespaces = namespaces_with_storage(targets)
        if injected is None:
            injected, unseen = _find_injected(targets.workloads if cluster else (), dry_runs)
            # Their pods may have a volume that admission no longer adds.
            namespaces |= {each.subject.namespace for each in targets.workloads if each.live}
        namespaces |= {subject.namespace for subject in injected}
    gathered = gather(reader, dry_runs, nodes, namespaces, injected or ())

    probed = _probe_namespaces(cluster, targets, gathered.consumers, options)
    gates = find_gates(cluster, probed, selinux_mount, probe=not options.running)
    traits = ClusterTraits(gates.selinux_mount, gates.change_policy, nodes)
    verifier = EditVerifier(cluster, dry_runs, gathered)
    chooser = FixChooser(gathered.consumers, traits, verifier, reader)
    conflicts = tuple(_conflicts(gathered.consumers, traits, chooser))

    target_volumes = {each.volume.id for each in gathered.consumers if each.owner.is_target}
    workloads, notes = _checked_workloads(gathered, target_volumes)
    coverage = targets.coverage + dry_runs.coverage() + unseen + reader.coverage + notes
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
        workloads=tuple(_without_false_passes(workloads, conflicts, reader.hiding_gaps)),
        volumes_checked=len(target_volumes),
        coverage=coverage,
    )


def namespaces_with_storage(targets: Targets) -> set[str]:
    """The namespaces in which a target's template mounts a volume that could be shared."""
    return {each.subject.namespace for each in targets.workloads if submitted_pod(each).volumes}


def _find_injected(
    workloads: Iterable[Workload], dry_runs: DryRuns
) -> tuple[set[Subject], Coverage]:
    """Find the workloads whose templates name no storage, but whose admitted pods do."""
    plain = [each for each in workloads if not mounts_storage(each.template()["spec"])]
    injected, coverage = set(), Coverage()
    for workload, (outcome, pod) in zip(plain, dry_runs.admit_all(plain), strict=True):
        if pod and mounts_storage(pod["spec"]):
            injected.add(workload.subject)
        if outcome.status != "unchecked":
            continue
        # A missing permission or a full quota is normal. A server fault must not pass as clean.
        if outcome.reason_code in OUTAGES:
            coverage += Coverage(gaps=(Gap(f"{_UNSEEN} {outcome.reason}", outcome.reason_code),))
        else:
            coverage += Coverage((_UNSEEN,))
    return injected, coverage


def _probe_namespaces(
    cluster: Cluster | None,
    targets: Targets,
    consumers: Sequence[VolumeConsumer],
    options: AdmissionOptions,
) -> Iterator[str]:
    """The namespaces in which a dry-run is most likely to be allowed."""
    if consumers:
        yield consumers[0].owner.subject.namespace
    if cluster:
        yield options.stand_in_namespace or cluster.namespace
        yield from (workload.subject.namespace for workload in targets.workloads)


def _conflicts(
    all_consumers: Sequence[VolumeConsumer], traits: ClusterTraits, chooser: FixChooser
) -> Iterator[Conflict]:
    """Find the conflicts in which a target takes part, each with its fix."""
    consumers = by_volume(all_consumers)
    found = {volume: find_conflicts(consumers[volume], traits) for volume in sorted(consumers)}
    reported = defaultdict(list)
    for volume, conflicts in found.items():
        for conflict in conflicts:
            if any(consumer.owner.is_target for consumer in conflict.consumers()):
                reported[volume].append(conflict)

    # One fix may cover many volumes, and is rendered once.
    rendered: dict[frozenset[str], Fix] = {}
    for volume, chosen in chooser.choose(reported).items():
        if isinstance(chosen, CandidateFix) and chosen.volumes not in rendered:
            volumes = sorted(chosen.volumes & consumers.keys())
            rendered[chosen.volumes] = render_fix(
                chosen,
                [consumer for each in volumes for consumer in consumers[each]],
                [conflict for each in volumes for conflict in found[each]],
                traits,
            )
        fix = chosen if isinstance(chosen, NoFix) else rendered[chosen.volumes]
        for conflict in reported[volume]:
            yield describe_conflict(conflict, traits, fix)


def _checked_workloads(
    gathered: Gathered, target_volumes: set[str]
) -> tuple[list[VolumeUser], Coverage]:
    """List the targets and the workloads on their volumes. A denied neighbour is only a note."""
    neighbours = {each.owner for each in gathered.consumers if each.volume.id in target_volumes}
    listed, notes = [], []
    for owner, outcome in gathered.outcomes.items():
        is_rejected = outcome.status == "denied" or outcome.reason_code == ReasonCode.FORBIDDEN
        if owner.is_target or (owner in neighbours and not is_rejected):
            listed += [VolumeUser(subject, outcome) for subject in owner.subjects]
        elif owner in neighbours:
            basis = "by its existing pods" if owner.pods else "as written"
            notes.append(
                f"{owner.subject} shares a volume and was judged {basis}, "
                f"since its dry-run was rejected: {outcome.reason}"
            )
    return sorted(listed, key=lambda each: each.subject), Coverage(tuple(sorted(notes)))


def _without_false_passes(
    workloads: Sequence[VolumeUser], conflicts: Sequence[Conflict], gaps: Sequence[Gap]
) -> Iterator[VolumeUser]:
    """Mark a workload with no conflict as unchecked if a failed list may hide a consumer."""
    groups = (group for conflict in conflicts for group in conflict.groups)
    conflicting = {each for group in groups for each in (*group.workloads, *group.bare_pods)}
    for each in workloads:
        gap = next((g for g in gaps if g.namespace in (None, each.subject.namespace)), None)
        if gap is None or each.outcome.status != "admitted" or each.subject in conflicting:
            yield each
            continue
        reason = f"Not everyone who may share its volumes was seen. {gap.reason}"
        outcome = replace(
            each.outcome, status="unchecked", reason=reason, reason_code=gap.reason_code
        )
        yield replace(each, outcome=outcome)


def _node_coverage(nodes: Nodes) -> Coverage:
    if nodes.without_selinux:
        note = (
            f"{len(nodes.without_selinux)} of {len(nodes.labels)} nodes show no sign of SELinux. "
            "Pods that run only on those were left out."
        )
        return Coverage((note,))
    return Coverage((_ASSUMED,) if nodes.selinux == "assumed" else ())
