"""`kubectl secaudit version`."""

import subprocess
import sys

from kubectl_secaudit import __version__


def test_version_from_the_module():
    command = [sys.executable, "-m", "kubectl_secaudit", "version"]
    assert subprocess.check_output(command, text=True) == f"kubectl-secaudit {__version__}\n"
