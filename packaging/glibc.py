"""Check that a folder of programs needs nothing from its machine but glibc 2.28: glibc.py FOLDER

That is RHEL 8's, the oldest system that SELinux users still run.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

OLDEST_GLIBC = (2, 28)
_PART_OF_GLIBC = re.compile(r"(lib(c|dl|m|pthread|resolv|rt|util)|ld-linux[\w-]*)\.so\.\d")
# PyInstaller's loader needs zlib before it can open the bundle. Every distribution has it.
_FOR_THE_LOADER = "libz.so.1"


def problems(folder: Path) -> Iterator[str]:
    binaries = [path for path in sorted(folder.rglob("*")) if _is_elf(path)]
    if not binaries:
        yield f"{folder} holds no program"
    bundled = {path.name for path in binaries} | {_FOR_THE_LOADER}
    for path in binaries:
        libraries, versions = _needs(path)
        for library in libraries:
            if library not in bundled and not _PART_OF_GLIBC.fullmatch(library):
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
    if not version.startswith("GLIBC_"):
        return False
    numbers = tuple(int(number) for number in re.findall(r"\d+", version))
    # Names with no number, such as GLIBC_ABI_DT_RELR, all came later.
    return not re.fullmatch(r"GLIBC_[\d.]+", version) or numbers > OLDEST_GLIBC


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]))) or None)
