"""Collect the licence of every package that put code into the bundle. Runs in the bundled Python.

A file of unknown origin, or a package with no licence, fails the build: a library picked up from
the build machine would be both unlicensed and unportable.
"""

import json
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

_LICENCE_NAME = re.compile(r"licen[cs]e|copying|notice|authors", re.IGNORECASE)


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    files: frozenset[Path]
    licences: tuple[Path, ...]


def write_licences(bundled: Iterable[Path], folder: Path) -> None:
    unexplained = {path.resolve() for path in bundled}
    unexplained.discard(Path(__file__).with_name("entry.py").resolve())
    for package in [*_pip_packages(), *_conda_packages()]:
        if unexplained & package.files:
            unexplained -= package.files
            _copy_licences(package, folder / f"{package.name}-{package.version}")
    if unexplained:
        raise SystemExit(f"No package owns these bundled files: {sorted(map(str, unexplained))}")


def _copy_licences(package: Package, folder: Path) -> None:
    if not package.licences:
        raise SystemExit(f"{package.name} is bundled, but has no licence file.")
    folder.mkdir(parents=True)
    for licence in package.licences:
        name = licence.name
        if (folder / name).exists():
            name = f"{licence.parent.name}-{name}"
        shutil.copyfile(licence, folder / name)


def _pip_packages() -> Iterator[Package]:
    for package in metadata.distributions():
        files = [file.locate().resolve() for file in package.files or []]
        licences = [file for file in files if _is_licence(file)]
        yield Package(package.name, package.version, frozenset(files), tuple(licences))


def _is_licence(file: Path) -> bool:
    in_metadata = any(part.endswith(".dist-info") for part in file.parts)
    return in_metadata and ("licenses" in file.parts or bool(_LICENCE_NAME.match(file.name)))


def _conda_packages() -> Iterator[Package]:
    prefix = Path(sys.prefix)
    for record_file in sorted(prefix.glob("conda-meta/*.json")):
        record = json.loads(record_file.read_text(encoding="utf-8"))
        files = frozenset((prefix / name).resolve() for name in record["files"])
        recorded = Path(record["extracted_package_dir"], "info", "licenses").rglob("*")
        installed = (file for file in files if "licenses" in file.parts)
        licences = tuple(sorted(file for file in (*recorded, *installed) if file.is_file()))
        yield Package(record["name"], record["version"], files, licences)
