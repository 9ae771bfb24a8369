"""How an expression fails. No failure may be read as a value."""

from kubectl_secaudit.model.errors import SecauditError, how_to_install


class CelError(SecauditError):
    """An expression does not compile, fails as it runs, or needs something that we lack."""


class CelUnavailable(CelError):
    def __init__(self, package: str) -> None:
        super().__init__(f"CEL expressions need the package {package}. {how_to_install('cel')}")
