"""The completion scripts, through real kubectl and real shells."""

import contextlib
import os
import pty
import select
import subprocess
import time
from pathlib import Path

import pytest

from kubectl_secaudit.cli.completion.scripts import SCRIPTS
from kubectl_secaudit.cli.main import COMMANDS
from tests.sandbox import faulty_proxy, tools
from tests.sandbox.commands import run

COMPLETIONS = Path(__file__).parents[3] / "completions"


FILES = {
    "bash": "kubectl-secaudit.bash",
    "zsh": "_kubectl-secaudit",
    "fish": "kubectl-secaudit.fish",
    "kubectl": "kubectl_complete-secaudit",
}


@pytest.mark.parametrize("shell", SCRIPTS)
def test_the_checked_in_script_has_not_drifted(secaudit, shell):
    assert secaudit("completion", shell).out == (COMPLETIONS / FILES[shell]).read_text(), (
        f"kubectl-secaudit completion {shell} > completions/{FILES[shell]}"
    )


def test_through_kubectl(secaudit, shop):
    def ask(*words):
        return run(["kubectl", "__complete", "secaudit", *words], env=secaudit.environment()).out

    assert ask("di") == f"diff\t{COMMANDS['diff']}\n:4\n"
    assert ask("diff", "-n", "completion-") == f"{shop}\n:4\n"
    assert ask("diff", "-n", shop, "deploy/a") == "deploy/api\n:4\n"


def test_a_stalled_cluster_gives_nothing_and_says_nothing(cluster, secaudit):
    with faulty_proxy.FaultyProxy(cluster) as proxy:
        proxy.fail(faulty_proxy.stall)
        shim = [COMPLETIONS / FILES["kubectl"], "diff", "--request-timeout=0", "-v", "-n", ""]
        result = run(shim, env=secaudit.environment(proxy.kubeconfig()), timeout=10)
    assert (result.code, result.out, result.err) == (0, ":4\n", "")


@contextlib.contextmanager
def interactive(command, environment, folder):
    """A shell on a terminal, as a function that types keys and waits for text to appear."""
    ours, theirs = pty.openpty()
    shell = subprocess.Popen(
        ["setsid", "--ctty", *command],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        cwd=folder,
        env=environment | {"TERM": "dumb", "COLUMNS": "400"},
    )

    def type_keys(keys, expected):
        os.write(ours, keys.encode())
        screen, deadline = b"", time.monotonic() + 20
        while expected.encode() not in screen:
            assert time.monotonic() < deadline, screen
            if select.select([ours], [], [], 0.1)[0]:
                screen += os.read(ours, 4096)

    try:
        yield type_keys
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize("shell", ["bash", pytest.param("zsh", marks=pytest.mark.slow)])
def test_tab_in_a_real_shell(secaudit, shop, tmp_path, shell):
    (tmp_path / "app.yaml").touch()
    (tmp_path / "config").write_text("contexts: [{name: 'arn:aws:prod'}]")
    command, setup = ["bash", "--norc", "--noprofile"], ""
    if shell == "zsh":
        command, setup = [tools.tool("zsh"), "-f"], "autoload -U compinit; compinit -u -D; "
    with interactive(command, secaudit.environment(), tmp_path) as type_keys:
        type_keys(f"{setup}source {COMPLETIONS / FILES[shell]}; echo re''ady\n", "ready")
        # Once completed, each line is run as an echo, which shows what it came to.
        for keys, line in [
            ("di\t--namespace=completion-\tdeploy/a\t", f"diff --namespace={shop} deploy/api"),
            ("diff -f ap\t", "diff -f app.yaml"),
            ("diff --kubeconfig config --context arn:a\t", "--context arn:aws:prod"),
        ]:
            prefix = "bindkey -e; " if shell == "zsh" else ""
            type_keys(f"{prefix}echo ne''xt\n", "next")
            type_keys(f"kubectl-secaudit {keys} e''nd\x01echo \n", f"{line} end")


@pytest.mark.slow
def test_tab_after_kubectl_in_a_real_bash(secaudit, shop, tmp_path):
    helpers = tools.install("bash-completion") / "share/bash-completion/bash_completion"
    with interactive(["bash", "--norc"], secaudit.environment(), tmp_path) as type_keys:
        type_keys(f"source {helpers}; source <(kubectl completion bash); echo re''ady\n", "ready")
        type_keys(
            "kubectl secaudit di\t--namespace=completion-\tdeploy/a\t e''nd\x01echo \n",
            f"secaudit diff --namespace={shop} deploy/api end",
        )


@pytest.mark.slow
def test_fish(secaudit, shop, tmp_path):
    (tmp_path / "app.yaml").touch()
    lines = ["diff --namespace=completion-", f"diff -n {shop} deploy/a", "diff -f ap"]
    script = f"source {COMPLETIONS / FILES['fish']}"
    script += "".join(f"; complete -C 'kubectl-secaudit {line}'" for line in lines)
    result = run([tools.tool("fish"), "-c", script], env=secaudit.environment(), cwd=tmp_path)
    assert result.out.split() == [f"--namespace={shop}", "deploy/api", "app.yaml"]
