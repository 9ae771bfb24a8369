"""The flags that `selinux` and `audit` share."""

import click

from kubectl_secaudit.cli.flags import Callback

_STATES = click.Choice(["auto", "on", "off"])


def selinux_flags(callback: Callback) -> Callback:
    mount = click.option(
        "--selinux-mount",
        type=_STATES,
        default="auto",
        show_default=True,
        help="Judge as if the SELinuxMount gate were on or off; auto asks the cluster.",
    )
    nodes = click.option(
        "--node-selinux",
        type=_STATES,
        default="auto",
        show_default=True,
        help="Whether nodes enforce SELinux; auto judges from Node objects.",
    )
    return mount(nodes(callback))
