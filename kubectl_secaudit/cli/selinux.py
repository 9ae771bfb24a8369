"""`kubectl secaudit selinux`."""

from dataclasses import replace
from typing import TYPE_CHECKING

import click

from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.cli import flags, terminal
from kubectl_secaudit.cli.output import Output
from kubectl_secaudit.cli.parsing import KubectlCommand
from kubectl_secaudit.cli.selinux_flags import selinux_flags
from kubectl_secaudit.kube.options import ConnectionOptions
from kubectl_secaudit.model.masking import mask_text

if TYPE_CHECKING:
    from kubectl_secaudit.workloads.targets import TargetSpec


@click.command(
    "selinux",
    cls=KubectlCommand,
    epilog="""\b
Examples:
  kubectl secaudit selinux -A
  kubectl secaudit selinux -n shop --selinux-mount=on
  kubectl secaudit selinux -f backup-job.yaml
  kubectl secaudit selinux --offline --node-selinux=on -f manifests/ -R""",
)
@flags.target_flags
@flags.output_flags()
@selinux_flags
@click.option("--offline", is_flag=True, help="Read only the files. Admission is not seen.")
@flags.admission_flags(*flags.STAND_INS)
@flags.connection_flags
def command(
    spec: "TargetSpec",
    output: Output,
    selinux_mount: str,
    node_selinux: str,
    offline: bool,
    admission: AdmissionOptions,
    connection: ConnectionOptions,
) -> int:
    """Find pods that cannot share their volume, and give the fix.

    Judges existing pods, and the admitted pod of each workload, against everything else on their
    volumes: today, and once SELinuxMount is on, as it is from Kubernetes 1.37. Fixes are printed,
    never applied. With no target, checks the current namespace.
    """
    from kubectl_secaudit.kube.cluster import configured_namespace, connect
    from kubectl_secaudit.selinux.run import run_selinux
    from kubectl_secaudit.workloads.targets import load_targets

    cluster = None if offline else connect(connection)
    # The check streams a whole namespace's pods itself, so they are not listed twice.
    every_pod = not (spec.arguments or spec.selector or spec.files or spec.kustomize is not None)
    targets = load_targets(
        spec,
        cluster,
        default_namespace=cluster.namespace if cluster else configured_namespace(connection),
        warn=terminal.warn,
        running_pods=not every_pod,
    )
    if every_pod and not targets.workloads:
        # "Found no workloads" would be wrong about pods that have none above them.
        targets = replace(targets, coverage=replace(targets.coverage, notes=()))
    with terminal.progress_bar("Checking workloads") as progress:
        report = run_selinux(
            cluster,
            targets,
            admission,
            selinux_mount=selinux_mount,
            node_selinux=node_selinux,
            every_pod=every_pod,
            progress=progress,
        )
    from kubectl_secaudit.model.conflicts import SELinuxDetail
    from kubectl_secaudit.model.finding import conflict_finding
    from kubectl_secaudit.model.report import SELINUX, Checked, Report

    return output.deliver(
        Report(
            SELINUX,
            tuple(Checked(each.subject, each.outcome) for each in report.workloads),
            tuple(map(conflict_finding, report.conflicts)),
            report.coverage,
            detail=SELinuxDetail(report.selinux_mount, report.node_selinux, report.volumes_checked),
            kubectl_flags=_cluster_choice(connection),
        )
    )


def _cluster_choice(connection: ConnectionOptions) -> tuple[str, ...]:
    """The flags that say which cluster is meant. None of them holds a credential."""
    chosen = {
        name: getattr(connection, name) for name in ("kubeconfig", "context", "cluster", "server")
    }
    return tuple(f"--{name}={mask_text(value)}" for name, value in chosen.items() if value)
