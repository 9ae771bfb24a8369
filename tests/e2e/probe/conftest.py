import pytest


@pytest.fixture
def probe(secaudit, cluster, namespace):
    def run(*flags, **options):
        result = secaudit.in_process("probe", "-n", namespace, "-o", "json", *flags, **options)
        (found,) = result.json["namespaces"]
        return result.code, found

    return run
