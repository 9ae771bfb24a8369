"""How to get an optional part of the plugin, which depends on how the plugin was installed."""

import sys


def how_to_install(extra: str) -> str:
    if getattr(sys, "frozen", False):
        return (
            "The krew build cannot take extras; "
            f"install the plugin from a clone with: pip install '.[{extra}]'"
        )
    # Anywhere else, pip would look the name up on PyPI, where it is not ours.
    return f"In the plugin's own Python environment, run: pip install 'kubectl-secaudit[{extra}]'"
