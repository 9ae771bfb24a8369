"""`kubectl secaudit probe`."""

from collections.abc import Iterable

import click

from kubectl_secaudit.admission.options import AdmissionOptions, Listener
from kubectl_secaudit.cli import flags, terminal
from kubectl_secaudit.cli.output import Output
from kubectl_secaudit.cli.parsing import KubectlCommand
from kubectl_secaudit.kube.options import ConnectionOptions


def _annotations(
    _ctx: click.Context, _flag: click.Parameter, pairs: Iterable[str]
) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE.")
        if found.setdefault(key, value) != value:
            raise click.BadParameter(f"{key!r} is given two values.")
    return found


def _labels(ctx: click.Context, flag: click.Parameter, lists: Iterable[str]) -> dict[str, str]:
    # An annotation's value may hold a comma; a label's cannot.
    return _annotations(ctx, flag, (pair.strip() for text in lists for pair in text.split(",")))


@click.command(
    "probe",
    cls=KubectlCommand,
    epilog="""\b
Examples:
  kubectl secaudit probe -n shop
  kubectl secaudit probe -A -o json
  kubectl secaudit probe -n shop --annotation linkerd.io/inject=enabled""",
)
@flags.all_namespaces_flag
@click.option(
    "--label",
    "--labels",
    "labels",
    multiple=True,
    callback=_labels,
    metavar="KEY=VALUE",
    help="A label for every probe pod, which wins over those it sets by itself to meet webhooks' "
    "selectors; repeatable, or a comma list.",
)
@click.option(
    "--annotation",
    "--annotations",
    "annotations",
    multiple=True,
    callback=_annotations,
    metavar="KEY=VALUE",
    help="An annotation for the probe pods; repeatable.",
)
@click.option(
    "--image",
    default="busybox:1.37",
    show_default=True,
    help="The probe pods' image, to meet a registry policy. It is never pulled.",
)
@flags.output_flags()
@flags.admission_flags(*flags.BLAME)
@flags.connection_flags
def command(
    all_namespaces: bool,
    labels: dict[str, str],
    annotations: dict[str, str],
    image: str,
    output: Output,
    admission: AdmissionOptions,
    connection: ConnectionOptions,
) -> int:
    """Find the pod fields that this cluster would lose, before anyone uses them.

    Dry-runs small pods that between them set every recent field and every security setting.
    """
    if all_namespaces and connection.namespace:
        raise click.UsageError("-A cannot be used with -n.")
    from kubectl_secaudit.probe.run import ProbeOptions, run_probe

    options = ProbeOptions(connection, admission, all_namespaces, image, labels, annotations)
    with terminal.progress_bar("Probing namespaces") as progress:
        report = run_probe(options, Listener(terminal.warn, progress))
    return output.deliver(report)
