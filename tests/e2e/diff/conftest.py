import pytest


@pytest.fixture
def diff(secaudit, cluster, namespace):
    """Run `diff -o json` in the test's namespace: on the given objects as a file, or else live."""

    def run(*arguments, **options):
        objects = [argument for argument in arguments if isinstance(argument, dict)]
        flags = [argument for argument in arguments if isinstance(argument, str)]
        if objects:
            flags, options = ["-f", "-", *flags], {"stdin": objects, **options}
        return secaudit.in_process("diff", "-n", namespace, "-o", "json", *flags, **options)

    return run
