"""Failures that a user can act on. The command line prints one as a sentence and exits 2."""

import sys


class SecauditError(Exception):
    """Its text names the cause and the next step."""


class InputError(SecauditError):
    """A flag, manifest or config file is wrong."""


def how_to_install(extra: str) -> str:
    """How to get an optional part of the plugin, given the way in which it was installed."""
    if getattr(sys, "frozen", False):
        return (
            "The krew build cannot take extras; "
            f"install the plugin from a clone with: pip install '.[{extra}]'"
        )
    # Anywhere else, pip would look the name up on PyPI, where it is not ours.
    return f"In the plugin's own Python environment, run: pip install 'kubectl-secaudit[{extra}]'"
