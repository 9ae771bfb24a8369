"""Build this platform's self-contained archive, its krew manifest, the wheel and the sdist.

The archive holds conda-forge's Python, which is built for old systems, whatever this one runs.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from krew_manifest import ROOT, VERSION, write_manifest

BUNDLED_PYTHON = "3.13"
BUILD_TOOLS = ["pyinstaller>=6.10,<7", "pyelftools"]
SYSTEM = platform.system().lower()
MACHINE = platform.machine().lower()
ARCH = {"x86_64": "amd64", "aarch64": "arm64"}.get(MACHINE, MACHINE)
HERE = ROOT / "packaging"

# OpenSSL reads its settings, modules and trusted certificates from under the prefix that is written
# into it. On a user's machine anyone could create our temporary folder, but only root this one.
RECORDED_PREFIX = "/usr/lib/kubectl-secaudit"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT, help="where dist/ and krew/ go")
    output = parser.parse_args().output.resolve()
    dist = output / "dist"
    with tempfile.TemporaryDirectory(prefix="secaudit-build-") as temporary:
        work = Path(temporary)
        wheel = build_python_packages(work, dist)
        bundle = freeze(work, install_python(work, wheel))
        archive = pack(bundle, dist / f"kubectl-secaudit-{SYSTEM}-{ARCH}.tar.gz")
    manifest = output / "krew" / "secaudit.yaml"
    write_manifest(dist, manifest)
    print(f"Install it with:\n  kubectl krew install --manifest={manifest} --archive={archive}")


def build_python_packages(work: Path, dist: Path) -> Path:
    """The sdist, and the wheel made from it. A copy is built, as setuptools litters its source."""
    litter = shutil.ignore_patterns(".*", "*.egg-info", "build", "dist", "node_modules")
    source = shutil.copytree(ROOT, work / "source", ignore=litter)
    run("Building the sdist and the wheel", sys.executable, "-m", "build", "-o", dist, source)
    return dist / f"kubectl_secaudit-{VERSION}-py3-none-any.whl"


def install_python(work: Path, wheel: Path) -> Path:
    """A Python of the bundle's own, with the plugin and the build tools in it."""
    prefix = work / "python"
    # PyInstaller calls objdump on Linux.
    specs = [f"python={BUNDLED_PYTHON}", "pip", *(["binutils"] if SYSTEM == "linux" else [])]
    installer = [sys.executable, ROOT / "tests" / "sandbox" / "conda_install.py"]
    options = ["--recorded-prefix", RECORDED_PREFIX, prefix, work / "cache"]
    run("Installing conda-forge's Python", *installer, *options, *specs)

    python = prefix / ("python.exe" if SYSTEM == "windows" else "bin/python")
    pip = [python, "-I", "-m", "pip"]
    wheels = work / "wheels"
    wanted = [f"{wheel}[cel]", *BUILD_TOOLS]
    run("Fetching dependencies", *pip, "download", "-d", wheels, *portable_wheels(), *wanted)
    offline = ["--isolated", "--no-index", "--no-compile", "--find-links", wheels]
    run("Installing them", *pip, "install", *offline, *wanted)
    return python


def freeze(work: Path, python: Path) -> Path:
    # Windows keeps conda's libraries in Library/bin.
    folders = [python.parent, python.parent / "Library" / "bin", os.environ["PATH"]]
    variables = {"PATH": os.pathsep.join(map(str, folders)), "PYTHONPATH": str(HERE)}
    pyinstaller = [python, "-BPs", "-m", "PyInstaller", "--log-level=WARN"]
    options = ["--distpath", work / "frozen", "--workpath", work / "scratch"]
    run("Freezing", *pyinstaller, *options, HERE / "bundle.spec", **variables)
    bundle = work / "frozen" / "kubectl-secaudit"
    if SYSTEM == "linux":
        symbols = [*bundle.glob("*/libpython*.so*"), *bundle.glob("*/*/lib-dynload/*.so")]
        run("Dropping debug symbols", python.with_name("strip"), "--strip-debug", *symbols)
        run("Checking symbol versions", python, HERE / "glibc.py", bundle)
    shutil.copy(ROOT / "LICENSE", bundle)
    shutil.copytree(ROOT / "completions", bundle / "completions")
    return bundle


def portable_wheels() -> list[str]:
    """pip would otherwise take wheels that need this machine's glibc."""
    if SYSTEM != "linux":
        return []
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(28, 4, -1))]
    return ["--only-binary=:all:", *(f"--platform={tag}_{MACHINE}" for tag in tags)]


def pack(bundle: Path, archive: Path) -> Path:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        member.mode = 0o755 if member.mode & 0o100 else 0o644
        return member

    # krew refuses an archive with a link in it.
    with tarfile.open(archive, "w:gz", dereference=True, compresslevel=6) as tar:
        for entry in sorted(bundle.iterdir()):
            tar.add(entry, entry.name, filter=anonymous)
    return archive


def run(step: str, *command: str | Path, **variables: str) -> None:
    print(step, file=sys.stderr)
    done = subprocess.run(
        command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        raise SystemExit(f"{done.stdout.decode(errors='replace')[-6000:]}\n{step} failed.")


if __name__ == "__main__":
    main()
