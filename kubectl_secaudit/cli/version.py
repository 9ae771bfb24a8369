"""`kubectl secaudit version`."""

import click

from kubectl_secaudit import __version__


@click.command("version")
def command() -> None:
    """Print the plugin's version."""
    click.echo(f"kubectl-secaudit {__version__}")
