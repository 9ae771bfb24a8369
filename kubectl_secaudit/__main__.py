"""`python -m kubectl_secaudit`."""

from kubectl_secaudit.cli.main import main

main()
