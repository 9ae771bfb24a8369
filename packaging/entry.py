"""The script that the bundle runs."""

from kubectl_secaudit.cli.main import main

main()
