"""Write the krew manifest for the archives in a folder: krew_manifest.py DIST MANIFEST"""

import hashlib
import os
import runpy
import sys
from pathlib import Path
from string import Template

ROOT = Path(__file__).resolve().parents[1]

# Where releases are published. The release workflow sets it to the repository that it runs in.
REPOSITORY = os.environ.get("REPOSITORY", "https://example.com/kubectl-secaudit")

VERSION = runpy.run_path(str(ROOT / "kubectl_secaudit" / "__init__.py"))["__version__"]

_PLATFORM = """\
    - selector:
        matchLabels:
          os: {system}
          arch: {arch}
      uri: {repository}/releases/download/v{version}/{name}
      sha256: "{checksum}"
      bin: kubectl-secaudit{suffix}"""


def write_manifest(dist: Path, manifest: Path) -> None:
    archives = sorted(dist.glob("kubectl-secaudit-*-*.tar.gz"))
    if not archives:
        raise SystemExit(f"No archive in {dist}: run `make dist` first.")
    template = Template((ROOT / "krew" / "secaudit.template.yaml").read_text())
    platforms = "\n".join(map(_platform, archives))
    manifest.parent.mkdir(parents=True, exist_ok=True)
    manifest.write_text(
        template.substitute(version=VERSION, repository=REPOSITORY, platforms=platforms)
    )


def _platform(archive: Path) -> str:
    system, arch = archive.name.removesuffix(".tar.gz").split("-")[-2:]
    return _PLATFORM.format(
        system=system,
        arch=arch,
        repository=REPOSITORY,
        version=VERSION,
        name=archive.name,
        checksum=hashlib.sha256(archive.read_bytes()).hexdigest(),
        suffix=".exe" if system == "windows" else "",
    )


if __name__ == "__main__":
    write_manifest(Path(sys.argv[1]), Path(sys.argv[2]))
