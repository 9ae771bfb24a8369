"""Run the plugin as a user does, with no kubeconfig but the sandbox's."""

import contextlib
import io
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from kubectl_secaudit.cli import main

SCRIPTS = Path(sys.executable).parent


@dataclass(frozen=True, repr=False)
class Result:
    code: int
    out_bytes: bytes
    err: str

    @property
    def out(self) -> str:
        return self.out_bytes.decode()

    @property
    def json(self) -> Any:
        assert self.out_bytes, f"no output: {self!r}"
        return json.loads(self.out_bytes)

    def __repr__(self) -> str:
        return f"exit {self.code}\n{self.err}{self.out_bytes.decode(errors='replace')}"


def run(command: list, *, stdin=None, env=None, cwd=None, timeout: float = 300) -> Result:
    done = subprocess.run(
        [str(word) for word in command],
        input=_as_bytes(stdin),
        env=env,
        cwd=cwd,
        capture_output=True,
        timeout=timeout,
    )
    return Result(done.returncode, done.stdout, done.stderr.decode(errors="replace"))


def _as_bytes(stdin: str | bytes | dict | list | None) -> bytes:
    if isinstance(stdin, dict):
        stdin = [stdin]
    if isinstance(stdin, list):
        stdin = "".join(f"---\n{json.dumps(obj)}\n" for obj in stdin)
    return stdin.encode() if isinstance(stdin, str) else stdin or b""


class Secaudit:
    """The CLI. `stdin` is text, bytes, an object or a list of objects; `env` adds variables."""

    program = SCRIPTS / "kubectl-secaudit"

    def __init__(self, kubeconfig: Path | None = None, kubectl_folder: Path | None = None) -> None:
        self._kubeconfig = kubeconfig
        self._kubectl_folder = kubectl_folder

    def __call__(self, *arguments, stdin=None, kubeconfig=None, env=None, cwd=None) -> Result:
        environment = self.environment(kubeconfig, env)
        return run([self.program, *arguments], stdin=stdin, env=environment, cwd=cwd)

    def in_process(self, *arguments, stdin=None, kubeconfig=None, env=None) -> Result:
        """Quicker, for tests of many runs. Blind to signals, the exit and children's output."""
        streams = [io.BytesIO(_as_bytes(stdin)), io.BytesIO(), io.BytesIO()]
        source, out, err = (io.TextIOWrapper(s, "utf-8", write_through=True) for s in streams)
        with (
            mock.patch.dict(os.environ, self.environment(kubeconfig, env), clear=True),
            mock.patch.object(sys, "stdin", source),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            code = main.run([str(word) for word in arguments])
        return Result(code, streams[1].getvalue(), streams[2].getvalue().decode())

    def environment(self, kubeconfig=None, env=None) -> dict[str, str]:
        """The environment of a run, for tests that start the process themselves."""
        folders = [SCRIPTS, self._kubectl_folder, os.environ["PATH"]]
        variables = os.environ | {"PATH": os.pathsep.join(str(f) for f in folders if f)}
        if chosen := kubeconfig or self._kubeconfig:
            variables["KUBECONFIG"] = str(chosen)
        variables |= env or {}
        return {name: str(value) for name, value in variables.items() if value is not None}
