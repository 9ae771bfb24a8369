"""setup.cfg declares each package that the source imports, and no other."""

import ast
import configparser
import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Packages whose name on PyPI is not the name that is imported.
PYPI_NAMES = {
    "cel_expr_python": "cel-expr-python",
    "google.protobuf": "protobuf",
    "grpc": "grpcio",
    "re2": "google-re2",
    "yaml": "PyYAML",
}
# Each extra is imported only from folders of its own name.
EXTRAS = ("cel", "pulumi")


def declared(section, key):
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg", encoding="utf-8")
    return {re.match(r"[\w.-]+", line)[0] for line in config[section][key].split("\n") if line}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def pypi_name(module):
    for prefix, name in PYPI_NAMES.items():
        if f"{module}.".startswith(f"{prefix}."):
            return name
    return module.partition(".")[0]


def imported_packages(extra):
    """The third-party imports of one extra's code, or of all other code for None."""
    packages = set()
    for path in (ROOT / "kubectl_secaudit").rglob("*.py"):
        folders = path.relative_to(ROOT).parts
        if next((name for name in EXTRAS if name in folders), None) == extra:
            packages.update(map(pypi_name, imported_modules(path)))
    return packages - sys.stdlib_module_names - {"kubectl_secaudit"}


def test_the_required_packages_are_those_that_the_core_imports():
    assert imported_packages(None) == declared("options", "install_requires")


@pytest.mark.parametrize("extra", EXTRAS)
def test_an_extra_holds_what_only_its_code_imports(extra):
    only_here = imported_packages(extra) - declared("options", "install_requires")
    assert only_here == declared("options.extras_require", extra)
