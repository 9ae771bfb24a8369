"""The parts of a release that can be checked without building one."""

import hashlib
import os
import runpy
import sys
from pathlib import Path

import pytest
import yaml

from kubectl_secaudit import __version__
from tests.sandbox import tools
from tests.sandbox.commands import run

ROOT = Path(__file__).parents[2]
WORKFLOW = ROOT / ".github" / "workflows" / "release.yml"


def test_the_manifest_has_each_platform_that_the_workflow_builds(tmp_path):
    matrix = yaml.safe_load(WORKFLOW.read_text())["jobs"]["build"]["strategy"]["matrix"]
    names = sorted(entry["platform"] for entry in matrix["include"])
    for name in names:
        (tmp_path / f"kubectl-secaudit-{name}.tar.gz").write_text(name)
    manifest = tmp_path / "secaudit.yaml"
    command = [sys.executable, ROOT / "packaging" / "krew_manifest.py", tmp_path, manifest]
    assert run(command, env=os.environ | {"REPOSITORY": "https://example.org/r"}).code == 0

    spec = yaml.safe_load(manifest.read_text())["spec"]
    assert len(spec["shortDescription"]) <= 50
    assert len(names) == 5
    releases = f"https://example.org/r/releases/download/v{__version__}"
    for name, platform in zip(names, spec["platforms"], strict=True):
        assert "{os}-{arch}".format(**platform["selector"]["matchLabels"]) == name
        assert platform["uri"] == f"{releases}/kubectl-secaudit-{name}.tar.gz"
        assert platform["sha256"] == hashlib.sha256(name.encode()).hexdigest()
        assert platform["bin"].endswith(".exe") == name.startswith("windows")


@pytest.mark.slow
def test_actionlint_accepts_the_workflows():
    result = run([tools.tool("actionlint"), WORKFLOW, WORKFLOW.with_name("ci.yml")])
    assert result.code == 0, result


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        (b"", b"", None),
        (b"GLIBC_2.17\0", b"GLIBC_2.28\0", None),
        (b"GLIBC_2.17\0", b"GLIBC_2.29\0", "program needs GLIBC_2.29"),
        (b"GLIBC_2.17\0", b"GLIBC_ABI_\0", "program needs GLIBC_ABI_"),
        (b"libc.so.6\0", b"libq.so.6\0", "program needs libq.so.6, which is not bundled"),
    ],
)
def test_the_glibc_check_reads_what_a_real_program_needs(tmp_path, old, new, problem):
    problems = runpy.run_path(str(ROOT / "packaging" / "glibc.py"))["problems"]
    # conda-forge builds for glibc 2.17, so this library passes until it is tampered with.
    library = (tools.control_plane().parent / "lib" / "libgomp.so.1").read_bytes()
    assert old in library
    (tmp_path / "program").write_bytes(library.replace(old, new))
    assert list(problems(tmp_path)) == ([problem] if problem else [])
