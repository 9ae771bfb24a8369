"""The `selinux` pack: the findings of `selinux`, laid on each workload that takes part."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kubectl_secaudit.audit.audited import AuditedObject
from kubectl_secaudit.audit.config import Policy, Settings
from kubectl_secaudit.audit.context import AuditOptions, Context
from kubectl_secaudit.audit.pack import Pack, PackResult, Unchecked, Violation
from kubectl_secaudit.model.checks import CONFLICT_CHECKS, conflict_check
from kubectl_secaudit.model.conflicts import Conflict, SELinuxReport
from kubectl_secaudit.model.results import Subject
from kubectl_secaudit.workloads.workload import Workload

_Key = tuple[str, str, str]


class SELinuxPack(Pack):
    name = "selinux"
    policies = tuple(
        Policy(name, rule.description, "advisory" if name == "low-severity" else "mandatory")
        for name, rule in CONFLICT_CHECKS.items()
    )

    def __init__(self, *, for_group: bool) -> None:
        self._for_group = for_group

    def judge(
        self, audited_objects: Sequence[AuditedObject], settings: Settings, context: Context
    ) -> Iterator[PackResult]:
        from kubectl_secaudit.selinux.run import namespaces_with_storage

        injected = frozenset(
            audited.subject for audited in audited_objects if _is_given_storage(audited)
        )
        written = context.view.once("storage", lambda: namespaces_with_storage(context.targets))
        if not (written or injected):
            return
        by_key: dict[_Key, list[AuditedObject]] = {}
        for audited in audited_objects:
            if audited.is_workload:
                by_key.setdefault(_key(audited.subject), []).append(audited)
        # A group does not take a file's word that a pod has finished: an apply would run it.
        revive = self._for_group and any(each.saved_finished for each in context.targets.workloads)
        for options in self._options(context) if by_key else ():
            report = _report(context, options, injected, revive=revive)
            for user in report.workloads:
                outcome = user.outcome
                for audited in by_key.get(_key(user.subject), ()):
                    if outcome.status == "unchecked" and outcome.reason_code:
                        yield Unchecked(audited, outcome.reason or "", outcome.reason_code)
            for conflict in report.conflicts:
                yield from _breaches(conflict, by_key, settings)

    def _options(self, context: Context) -> list[AuditOptions]:
        """A group goes by the cluster's facts. What the caller's flags claim can only add."""
        local = context.options
        if not self._for_group:
            return [local]
        admission = local.admission
        if not all(workload.live for workload in context.targets.workloads):
            admission = replace(admission, running=False)
        by_cluster = replace(local, admission=admission, selinux_mount="auto", node_selinux="auto")
        return [local] if by_cluster == local else [by_cluster, local]


def _is_given_storage(audited: AuditedObject) -> bool:
    """Whether its pods mount storage that its template does not name."""
    from kubectl_secaudit.selinux.pods import mounts_storage

    if not isinstance(audited.target, Workload) or mounts_storage(
        audited.target.template()["spec"]
    ):
        return False
    return any(mounts_storage(pod["spec"]) for each in audited.observations for pod in each.pods())


def _report(
    context: Context, options: AuditOptions, injected: frozenset[Subject], *, revive: bool
) -> SELinuxReport:
    def run() -> SELinuxReport:
        from kubectl_secaudit.selinux.run import run_selinux

        targets = context.targets
        if revive:
            workloads = tuple(replace(each, saved_finished=False) for each in targets.workloads)
            targets = replace(targets, workloads=workloads)
        report = run_selinux(
            None if context.view.is_offline else context.view.cluster,
            targets,
            options.admission,
            selinux_mount=options.selinux_mount,
            node_selinux=options.node_selinux,
            injected=injected,
            progress=context.listener.progress,
        )
        context.coverage += report.coverage
        return report

    return context.view.once(
        (
            "selinux",
            options.admission,
            options.selinux_mount,
            options.node_selinux,
            injected,
            revive,
        ),
        run,
    )


def _breaches(
    conflict: Conflict, by_key: dict[_Key, list[AuditedObject]], settings: Settings
) -> Iterator[Violation]:
    policy = conflict_check(conflict).name
    if policy not in settings:
        return
    message = (
        f"{conflict.message} Fix: {conflict.fix.summary}" if conflict.fix else conflict.full_message
    )
    identity = (conflict.type, conflict.volume.id)
    for group in conflict.groups:
        for subject in (*group.workloads, *group.bare_pods):
            for audited in by_key.get(_key(subject), ()):
                yield Violation(audited, policy, message, identity=identity)


def _key(subject: Subject) -> _Key:
    return subject.namespace, subject.kind, subject.name
