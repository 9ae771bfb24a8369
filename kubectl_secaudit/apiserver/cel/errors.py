"""The errors of CEL expressions. A failure is always raised, and never returned as a value."""

from kubectl_secaudit.model.errors import SecauditError, how_to_install


class CelError(SecauditError):
    """An expression does not compile, fails as it runs, or needs an input that is unknown."""


class CelUnavailable(CelError):
    """The `cel` extra is not installed."""

    def __init__(self, package: str) -> None:
        super().__init__(f"CEL expressions need the package {package}. {how_to_install('cel')}")
