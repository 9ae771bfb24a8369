"""How the process starts, fails and ends. No test here has a cluster."""

import io
import signal
import subprocess
import sys

import pytest

from kubectl_secaudit import __version__
from kubectl_secaudit.cli import terminal
from kubectl_secaudit.cli.main import COMMANDS, run
from kubectl_secaudit.model.errors import InputError


@pytest.mark.parametrize("command", ["", "diff", "probe", "selinux", "audit"])
def test_help_names_the_plugin_and_has_examples(command, capsys):
    assert run([*command.split(), "--help"]) == 0
    text = capsys.readouterr().out
    assert text.startswith(f"Usage: kubectl secaudit {command}")
    assert f"kubectl secaudit {command}" in text.partition("Examples:")[2]


def test_help_imports_no_command():
    script = "import sys, kubectl_secaudit.cli.main as m; m.run(['-h']); print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert set(COMMANDS) <= set(words)
    ours = {word for word in words if word.startswith("kubectl_secaudit.")}
    assert ours == {"kubectl_secaudit.cli", "kubectl_secaudit.cli.main"}


def test_version_from_the_module():
    command = [sys.executable, "-m", "kubectl_secaudit", "version"]
    assert subprocess.check_output(command, text=True) == f"kubectl-secaudit {__version__}\n"


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("dif", "No such command 'dif'"),
        ("-n shop diff", "Flags go after the command"),
        ("diff --fail-on sometimes", "See 'kubectl secaudit diff --help'"),
        ("diff --running --as-controller", "--running cannot be used with --as-controller"),
        ("diff --no-stand-ins --stand-in-namespace a", "cannot be used with"),
        ("probe -A -n shop", "-A cannot be used with -n"),
        ("diff --exceptions absent.yaml", "Cannot read absent.yaml"),
        ("diff --write-exceptions .", "not a regular file"),
    ],
)
def test_bad_usage_is_one_line_and_exit_2(line, error, capsys):
    assert run(line.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert error in err


def fail_with(monkeypatch, error):
    def connect(_options):
        raise error

    monkeypatch.setattr("kubectl_secaudit.kube.cluster.connect", connect)


def test_an_error_is_masked_and_stays_text(monkeypatch, capsys):
    fail_with(monkeypatch, InputError("bad password=hunter22\n::error::\x1b[2J"))
    assert run(["diff"]) == 2
    assert capsys.readouterr().err == "error: bad password=*** ::error::\\u001b[2J\n"


@pytest.mark.parametrize("error", [KeyError("spec"), SystemExit(1), BrokenPipeError("socket")])
@pytest.mark.parametrize("flags", [[], ["-v"]])
def test_a_bug_is_never_taken_for_findings(error, flags, monkeypatch, capsys):
    fail_with(monkeypatch, error)
    assert run(["diff", *flags]) == 2
    err = capsys.readouterr().err
    assert f"unexpected {type(error).__name__}" in err
    assert ("Traceback" in err) == bool(flags) == (err.count("\n") > 1)


def test_a_terminal_that_is_not_utf8_gets_escapes():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    terminal.write("café", stream)
    assert stream.buffer.getvalue() == b"caf\\xe9"


POD = b'{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"hostPID": true, '
POD += b'"containers": [{"name": "a", "image": "a"}]}}'


def heed_ctrl_c():
    """A shell starts a background job, such as this test run may be, with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start(secaudit, *arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [secaudit.program, "audit", "--offline", "-f", "-", *arguments]
    return subprocess.Popen(command, env=secaudit.environment(), preexec_fn=heed_ctrl_c, **pipes)


def test_a_closed_pipe_is_silent_and_keeps_the_verdict(secaudit):
    with start(secaudit) as process:
        process.stdout.close()
        process.stdin.write(POD)
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_the_run_quietly(secaudit, number, code):
    with start(secaudit) as process:
        # More than a pipe holds, so this returns only once the plugin is reading.
        process.stdin.write(b"\n" * 200_000)
        process.stdin.flush()
        process.send_signal(number)
        assert (process.wait(timeout=30), process.stderr.read()) == (code, b"")
