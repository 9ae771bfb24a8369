"""`kubectl secaudit completion`, which prints the shell scripts and answers them."""

import click

from kubectl_secaudit.cli.completion.scripts import SCRIPTS


class _CompletionCommand(click.Command):
    """Handles the scripts' `--words WORD...`, whose words must not be parsed as our own flags."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args[:1] == ["--words"]:
            from kubectl_secaudit.cli.completion.words import print_candidates

            print_candidates(args[1:])
            ctx.exit()
        return super().parse_args(ctx, args)


@click.command(
    "completion",
    cls=_CompletionCommand,
    epilog="""\b
Examples:
  source <(kubectl secaudit completion bash)
  kubectl secaudit completion zsh > "${fpath[1]}/_kubectl-secaudit"
  kubectl secaudit completion fish > ~/.config/fish/completions/kubectl-secaudit.fish
  kubectl secaudit completion kubectl > ~/.krew/bin/kubectl_complete-secaudit""",
)
@click.argument("shell", type=click.Choice(list(SCRIPTS)))
def command(shell: str) -> None:
    """Print a shell completion script.

    The bash, zsh and fish scripts complete `kubectl-secaudit`. `kubectl secaudit` is completed by
    kubectl's own script, which needs an executable kubectl_complete-secaudit on PATH. pip installs
    one; for krew, `completion kubectl` prints it.
    """
    click.echo(SCRIPTS[shell], nl=False)
