"""The command that starts a Pulumi policy pack, from its PulumiPolicy.yaml."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from kubectl_secaudit.audit.pack import PackUnavailable
from kubectl_secaudit.audit.packs.pulumi.resources import PROJECT, STACK
from kubectl_secaudit.kube import children
from kubectl_secaudit.manifests.read import read_documents, read_file
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json, dig

_NODE_RUNNER = "node_modules/@pulumi/pulumi/cmd/run-policy-pack"
_FIND_SDK = "import importlib.util as u; raise SystemExit(not u.find_spec('pulumi_policy'))"
_FIND_SDK_SECONDS = 20


def project_file(folder: Path) -> Path | None:
    files = (folder / f"PulumiPolicy.{suffix}" for suffix in ("yaml", "yml", "json"))
    return next((file for file in files if file.is_file()), None)


def launch_command(project_path: Path) -> list[str]:
    """The arguments that run the pack, from its own folder."""
    documents = read_documents(read_file(str(project_path)), str(project_path), lambda _: None)
    project = documents[0].value if documents else None
    runtime = dig(project, "runtime", "name") or dig(project, "runtime")
    options = dig(project, "runtime", "options")
    folder = project_path.parent.absolute()
    if runtime == "python":
        command = [*_python(folder, options), "-u", "-m", "pulumi.policy"]
    elif runtime == "nodejs":
        command = _node(folder)
    else:
        raise InputError(f"{project_path} must set runtime to python or nodejs.")
    # The empty argument stands where Pulumi gives its engine's address.
    return [*command, "", str(dig(project, "main") or ".")]


def launch_environment() -> dict[str, str]:
    """The SDKs read these for `get_stack()` and the like."""
    stack = {"PROJECT": PROJECT, "STACK": STACK, "DRY_RUN": "true"}
    return {
        **{f"PULUMI_{name}": value for name, value in stack.items()},
        **{f"PULUMI_NODEJS_{name}": value for name, value in stack.items()},
        "PYTHONDONTWRITEBYTECODE": "1",
    }


def _python(folder: Path, options: Json | None) -> list[str]:
    if dig(options, "toolchain") == "poetry":
        return ["poetry", "run", "python"]
    named = dig(options, "virtualenv")
    for name in (str(named),) if named else ("venv", ".venv"):
        python = folder / name / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        if python.exists():
            return [str(python)]
    own = None if getattr(sys, "frozen", False) else sys.executable
    for candidate in (os.environ.get("PULUMI_PYTHON_CMD"), own, "python3", "python"):
        if candidate and _has_policy_sdk(candidate):
            return [candidate]
    venv = named or "venv"
    raise PackUnavailable(
        f"No Python with pulumi-policy was found for the pack in {folder}. In that folder, run "
        f"`python3 -m venv {venv} && {venv}/bin/pip install -r requirements.txt`."
    )


def _has_policy_sdk(python: str) -> bool:
    try:
        asked = children.run([python, "-c", _FIND_SDK], timeout=_FIND_SDK_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return asked.returncode == 0


def _node(folder: Path) -> list[str]:
    node = shutil.which("node")
    if node is None:
        raise PackUnavailable(f"The pack in {folder} needs Node.js. Put `node` on PATH.")
    # Node looks in parent folders too, which is where workspaces keep their modules.
    for parent in (folder.resolve(), *folder.resolve().parents):
        if (parent / _NODE_RUNNER).is_dir():
            return [node, str(parent / _NODE_RUNNER)]
    raise PackUnavailable(f"The pack in {folder} lacks @pulumi/pulumi. Run `npm install` there.")
