"""Check that a folder of programs needs nothing newer than RHEL 8 has: glibc.py FOLDER

That is the oldest system that SELinux users still run.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

NEWEST_SYMBOLS = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 25), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)}
# glibc, the compiler's runtime, and zlib for PyInstaller's loader.
_ON_EVERY_SYSTEM = re.compile(
    r"(lib(c|dl|m|pthread|resolv|rt|util|gcc_s|stdc\+\+|z)|ld-linux[\w-]*)\.so\.\d"
)


def problems(folder: Path) -> Iterator[str]:
    binaries = [path for path in sorted(folder.rglob("*")) if _is_elf(path)]
    if not binaries:
        yield f"{folder} holds no program"
    bundled = {path.name for path in binaries}
    for path in binaries:
        libraries, versions = _needs(path)
        for library in libraries:
            if library not in bundled and not _ON_EVERY_SYSTEM.fullmatch(library):
                yield f"{path.name} needs {library}, which is not bundled"
        for version in filter(_too_new, versions):
            yield f"{path.name} needs {version}"


def _is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _needs(path: Path) -> tuple[list[str], list[str]]:
    with path.open("rb") as file:
        elf = ELFFile(file)
        libraries = [
            tag.needed
            for section in elf.iter_sections("SHT_DYNAMIC")
            for tag in section.iter_tags("DT_NEEDED")
        ]
        versions = [
            version.name
            for section in elf.iter_sections("SHT_GNU_verneed")
            for _, needed in section.iter_versions()
            for version in needed
        ]
    return libraries, versions


def _too_new(version: str) -> bool:
    family, _, number = version.partition("_")
    if family not in NEWEST_SYMBOLS:
        return False
    if not re.fullmatch(r"[\d.]+", number):
        return True  # Such as GLIBC_ABI_DT_RELR, of 2.36.
    return tuple(map(int, number.split("."))) > NEWEST_SYMBOLS[family]


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]))) or None)
